// Shows the page that the address's fragment names.

import { ask } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { empty, failure, loading } from "../ui/states.js";
import { homePath, ownPages } from "./pages.js";
import { caller } from "./session.js";

let leaving = new AbortController();
/** @type {HTMLElement} */
let main;

/** @param {string} path @param {Params} params `id` takes the place of `:id`, and the rest go in the query. */
export function href(path, { id, ...rest } = {}) {
  const given = Object.entries(rest).filter(([, value]) => (value ?? "") !== "");
  const query = String(new URLSearchParams(given.map(([name, value]) => [name, String(value)])));
  return `#/${path.replace(":id", () => encodeURIComponent(String(id)))}${query && `?${query}`}`;
}

/** @param {string} path @param {Params} [params] */
export function go(path, params) {
  const before = location.hash;
  location.hash = href(path, params);
  if (location.hash === before) refresh();
}

/** Keeps a filter in the address, without drawing the page anew. @param {Params} query */
export function remember(query) {
  history.replaceState(null, "", href(location.hash.slice(2).split("?")[0], query));
}

/** Draws the page again in place. */
export function refresh() {
  return show(false);
}

/** @param {AbortSignal} signal */
async function draw(signal) {
  const [path, query = ""] = location.hash.slice(2).split(/\?(.*)/s);
  const [parts, section] = [path.split("/"), path.split("/")[0]];
  const matches = (/** @type {string[]} */ own) =>
    own.length === parts.length && own.every((it, at) => it === ":id" || it === parts[at]);
  const page = ownPages().find((it) => matches(it.path.split("/")));
  for (const link of document.querySelectorAll(".menu a")) {
    const isCurrent = link.getAttribute("href") === `#/${page?.menu ? path : section}`;
    link.setAttribute("aria-current", isCurrent ? "page" : "false");
  }
  if (!page) {
    const home = h("a.button", { href: href(homePath()) }, "Go to the start");
    return [h("h1", null, "No such page"), empty(`There is no such page for a key of the role ${caller.role}.`, home)];
  }
  const id = page.path.endsWith(":id") ? decodeURIComponent(parts[parts.length - 1]) : "";
  return (await page.load())({ id, query: new URLSearchParams(query), signal });
}

/** @param {boolean} isNew */
async function show(isNew) {
  if (location.hash.length <= 2) history.replaceState(null, "", href(homePath()));
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  main.ariaBusy = "true";
  if (isNew) {
    document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
    fill(main, loading());
  }
  const content = await draw(signal).catch((error) => [
    h("h1", null, error.status === 404 ? "Not found" : "This page did not load"),
    failure(error, () => show(true)),
  ]);
  if (signal.aborted) return;
  main.ariaBusy = "false";
  fill(main, content);
  document.title = `${main.querySelector("h1")?.textContent} · Kupon`;
  if (isNew) scrollTo(0, 0);
  const first = isNew ? main.querySelector("[autofocus]") : null;
  (first instanceof HTMLElement ? first : main).focus({ preventScroll: true });
}

/** @param {MouseEvent} event */
function guardEdits(event) {
  const link = event.target instanceof Element && event.target.closest('a[href^="#"]');
  if (!(link instanceof HTMLAnchorElement) || event.ctrlKey || event.metaKey || !main.querySelector("[data-unsaved]"))
    return;
  event.preventDefault();
  ask(
    "Leave without saving?",
    { submit: "Leave", isDanger: true, onSubmit: () => location.assign(link.href) },
    h("p", null, "What you have typed here is lost."),
  );
}

/** @param {HTMLElement} element */
export function startRouter(element) {
  main = element;
  addEventListener("click", guardEdits);
  addEventListener("beforeunload", (event) => main.querySelector("[data-unsaved]") && event.preventDefault());
  addEventListener("hashchange", () => show(true));
  show(true);
}
