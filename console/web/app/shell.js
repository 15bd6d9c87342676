// The frame around every page: the menu, and who is signed in.

import { h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { ownPages } from "./pages.js";
import { href } from "./router.js";
import { caller, setup, signOut } from "./session.js";
import { toggleTheme } from "./theme.js";

/** @type {Record<Role, string>} */
export const ROLE_NAMES = {
  admin: "Admin",
  crm: "CRM",
  seller: "Seller",
  support: "Support",
  storefront: "Storefront",
};

export function brand() {
  return h("div.brand", null, h("img", { src: "icon.svg", alt: "", width: 28, height: 28 }), "Kupon");
}

function menu() {
  const entries = ownPages().flatMap(({ path, menu }) => (menu ? [{ path, menu }] : []));
  const sections = Map.groupBy(entries, ({ menu: [section] }) => section);
  return h(
    "nav.menu",
    { "aria-label": "Pages" },
    Array.from(sections, ([section, links]) =>
      h(
        "div",
        null,
        h("div.section", null, section),
        links.map(({ path, menu: [, label, name] }) => h("a", { href: href(path) }, icon(name), label)),
      ),
    ),
  );
}

/** @param {HTMLElement} main */
export function shell(main) {
  const roles = h("div");
  if (setup.demo) import("../demo/tour.js").then(({ roleSwitch }) => roles.append(roleSwitch() ?? ""));
  const who = h(
    "div.who",
    null,
    h(
      "div",
      null,
      h("strong", null, ROLE_NAMES[caller.role]),
      h("small", null, caller.seller_id ?? `Kupon ${setup.version}`),
    ),
    h(
      "button.plain",
      { type: "button", onclick: toggleTheme, title: "Light or dark", "aria-label": "Light or dark" },
      icon("contrast"),
    ),
    h(
      "button.plain",
      { type: "button", onclick: () => signOut(), title: "Sign out", "aria-label": "Sign out" },
      icon("leave"),
    ),
  );
  const open = (/** @type {boolean} */ isOpen) => opener.setAttribute("aria-expanded", String(isOpen));
  const opener = h(
    "button.plain.opener",
    {
      type: "button",
      "aria-label": "Menu",
      "aria-expanded": "false",
      onclick: () => open(opener.ariaExpanded !== "true"),
    },
    icon("list"),
  );
  addEventListener("hashchange", () => open(false));
  return h(
    "div.shell",
    null,
    h(
      "header.side",
      null,
      h("button.skip", { type: "button", onclick: () => main.focus() }, "Skip to the page"),
      h("div.top", null, brand(), opener),
      menu(),
      h("div.bottom", null, roles, who),
    ),
    main,
  );
}
