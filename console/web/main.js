// Decides between the sign-in form and the console.

import { startRouter } from "./app/router.js";
import { loadSetup, resume, setup, signIn } from "./app/session.js";
import { shell } from "./app/shell.js";
import { signInPage } from "./app/sign-in.js";
import { applyTheme } from "./app/theme.js";
import { fill, h } from "./ui/dom.js";
import { failure } from "./ui/states.js";

const app = /** @type {HTMLElement} */ (document.getElementById("app"));

/** Only the demo takes a key from a link: elsewhere a stranger's link could sign someone in as the stranger. */
function takeLinkedKey() {
  if (!location.hash.startsWith("#key=")) return null;
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  history.replaceState(null, "", location.pathname);
  return setup.demo ? key : null;
}

function enter() {
  const main = h("main", { id: "main", tabindex: -1 });
  fill(app, shell(main));
  startRouter(main);
}

async function start() {
  applyTheme();
  await loadSetup();
  if (setup.demo) document.head.append(h("link", { rel: "stylesheet", href: "demo/shop.css" }));
  const linked = takeLinkedKey();
  const refusal = await (linked ? signIn(linked, false) : resume()).then(
    (caller) => (caller ? undefined : ""),
    (error) => String(error.message),
  );
  if (refusal === undefined) enter();
  else fill(app, signInPage(refusal, enter));
}

addEventListener("hashchange", () => location.hash.startsWith("#key=") && location.reload());
start().catch((error) =>
  fill(
    app,
    h(
      "main",
      null,
      failure(error, () => location.reload()),
    ),
  ),
);
