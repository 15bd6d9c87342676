// Lists of products: the top sellers, and where a coupon can be used.

import { api, unlessMissing } from "../app/api.js";
import { href } from "../app/router.js";
import { ticket } from "../ui/coupon.js";
import { h } from "../ui/dom.js";
import { selectField, textField } from "../ui/fields.js";
import { filters } from "../ui/form.js";
import { words } from "../ui/format.js";
import { empty, region } from "../ui/states.js";
import { fillByPage } from "../ui/table.js";
import { CATEGORIES, productCard, shopHeading, visit } from "./shop.js";

/** @type {[string, string][]} */
const SORTS = [
  ["popular", "Most popular"],
  ["price_asc", "Lowest price"],
  ["price_desc", "Highest price"],
  ["newest", "Newest"],
];

/** @param {PageRequest} request */
export async function topSellersPage({ query }) {
  const category = query.get("category") ?? "";
  const { items } = await api.get("/v1/top-sellers", { category, limit: 15 });
  const products = (
    await Promise.all(items.map((it) => unlessMissing(api.get("/v1/products/{id}", { id: it.product_id }))))
  ).filter((it) => it !== null);
  return [
    shopHeading("shop", "Top sellers", "Ranked by purchases, the newest counting most."),
    h(
      "div.actions",
      null,
      ["", ...Object.keys(CATEGORIES)].map((it) =>
        h(
          "a.chip",
          { href: href("shop", { category: it }), "aria-current": it === category && "true" },
          words(it || "everything"),
        ),
      ),
    ),
    products.length
      ? h(
          "div.products",
          null,
          products.map((it, at) => productCard(it, h("span.rank", null, at + 1))),
        )
      : empty("Nothing has sold here yet."),
  ];
}

/** @param {PageRequest} request */
export async function couponProductsPage({ id }) {
  const { items: wallet } = await api.get("/v1/users/{user}/coupons", { user: visit.user, limit: 1000 });
  const [coupon, { facets }] = [
    wallet.find((it) => it.type === id),
    await api.get("/v1/coupon-types/{id}/products", { id, limit: 1 }),
  ];
  /** @type {Values} */
  let chosen = {};
  const list = region(async () => {
    const grid = h("div.products");
    const more = await fillByPage(
      (cursor) => api.get("/v1/coupon-types/{id}/products", { id, ...chosen, limit: 20, cursor }),
      grid,
      (it) => productCard(it),
    );
    return grid.hasChildNodes() ? [grid, more] : empty("No product matches.");
  });
  /** @param {string} name @param {Record<string, number>} counts */
  const facet = (name, counts) =>
    selectField(name, words(name), [
      ["", "Any"],
      ...Object.entries(counts).map(
        ([it, products]) => /** @type {[string, string]} */ ([it, `${words(it)} (${products})`]),
      ),
    ]);
  return [
    shopHeading(
      "shop/wallet",
      "Where can I use this?",
      "Prices are with the coupon, where one unit meets its minimum.",
    ),
    coupon && h("div.cards", null, ticket(coupon)),
    filters(
      (values) => ((chosen = values), list.reload()),
      textField("q", "Search", { attributes: { type: "search" } }),
      facet("category", facets.categories),
      facet("brand", facets.brands),
      selectField("sort", "Order", SORTS),
    ),
    list,
  ];
}
