// What the shop's pages share: who is shopping, the basket, and how a product looks.

import { href, refresh } from "../app/router.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { textField } from "../ui/fields.js";
import { money, sum, words } from "../ui/format.js";
import { drawing, icon } from "../ui/icons.js";
import { action, heading, tabs } from "../ui/parts.js";
import { toast } from "../ui/states.js";

const VISIT = "kupon.visit";
export const CURRENCY = "TRY";

/** @type {Record<string, [hue: number, outline: string]>} */
export const CATEGORIES = {
  shoes: [45, "M3 17V8h4c0 2 3 2 4 0 2 4 10 4 10 8v1zm0-3h17M12 10l-1 1.5m3.5 0-1 1.5"],
  stationery: [300, "M6 3h13v18H6zM4 7h4m-4 5h4m-4 5h4m3-9h5m-5 3h5"],
  electronics: [255, "M4 15v-3a8 8 0 0 1 16 0v3M4 14h4v6H5a1 1 0 0 1-1-1zm16 0h-4v6h3a1 1 0 0 0 1-1z"],
  groceries: [135, "M12 8c-4-3-9 0-8 6s5 8 8 6c3 2 7 0 8-6s-4-9-8-6m0 0c0-3 1-4 4-5"],
  home: [85, "M8 3h8l3 9H5zm4 9v9m-4 0h8m0-9v3"],
  outdoors: [190, "M2 20h20L12 5zm6 0 4-7 4 7M12 5V3"],
};

/** @type {{user: string, quantities: [product: string, units: number][], unpaid?: string}} */
export const visit = JSON.parse(sessionStorage.getItem(VISIT) ?? "null") ?? { user: "ayse", quantities: [] };

/** @param {Partial<typeof visit>} change */
export function changeVisit(change) {
  sessionStorage.setItem(VISIT, JSON.stringify(Object.assign(visit, change)));
  document.querySelector(".tabs a:last-child")?.replaceChildren(basketLabel());
}

/** @param {string} product @param {number} more */
export function addUnits(product, more) {
  const quantities = new Map(visit.quantities);
  quantities.set(product, (quantities.get(product) ?? 0) + more);
  changeVisit({ quantities: [...quantities].filter(([, units]) => units > 0) });
}

function basketLabel() {
  return `Basket (${sum(visit.quantities, ([, units]) => units)})`;
}

/** @param {string} path @param {string} title @param {Child} lead */
export function shopHeading(path, title, lead) {
  const change = () =>
    ask(
      "Shop as someone else",
      { submit: "Go on", onSubmit: ({ user }) => (changeVisit({ user, quantities: [] }), refresh()) },
      textField("user", "User id", {
        value: visit.user,
        required: true,
        hint: "A new id starts with an empty wallet.",
      }),
    );
  const pages = [
    ["shop", "Top sellers"],
    ["shop/mega", "Mega Coupons"],
    ["shop/wheel", "Wheel"],
    ["shop/wallet", "My coupons"],
    ["shop/basket", basketLabel()],
  ];
  return [
    tabs(
      "Shop",
      pages.map(([it, text]) => [text, href(it), it === path]),
    ),
    heading(title, lead, action([icon("user"), visit.user], change, { title: "Shop as someone else" })),
  ];
}

/** @param {Schema<"Product">} product */
export function picture({ id, categories }) {
  const [hue, outline] = CATEGORIES[Object.keys(CATEGORIES).find((it) => categories.includes(it)) ?? "home"];
  const shift = (sum([...id], (letter) => letter.charCodeAt(0)) % 40) - 20;
  return h("div.picture", { "--hue": hue + shift }, drawing(outline));
}

/** @param {Schema<"Product">} product */
export function addButton({ id, name }, attributes = {}) {
  return action("Add to basket", () => (addUnits(id, 1), toast(`${name} is in the basket.`)), attributes);
}

/** @param {Schema<"ListedProduct">} product @param {Child} [mark] */
export function productCard(product, mark) {
  const { id, name, price, price_after: after, currency, seller_id } = product;
  const isReduced = typeof after === "number" && after < price;
  return h(
    "article.product",
    null,
    h("a", { href: href("shop/product/:id", { id }) }, picture(product), h("strong", null, name)),
    mark,
    h("small", null, words(seller_id ?? "")),
    h(
      "p",
      null,
      h("b", { class: isReduced && "saving" }, money(isReduced ? after : price, currency)),
      " ",
      isReduced && h("s", null, money(price, currency)),
    ),
    addButton(product, { class: "small", "aria-label": `Add to basket: ${name}` }),
  );
}
