import { api } from "../app/api.js";
import { href } from "../app/router.js";
import { h } from "../ui/dom.js";
import { money, words } from "../ui/format.js";
import { badge } from "../ui/parts.js";
import { collectable } from "./coupons.js";
import { addButton, picture, shopHeading, visit } from "./shop.js";

/** @param {PageRequest} request */
export async function productPage({ id }) {
  const [product, { items }] = await Promise.all([
    api.get("/v1/products/{id}", { id }),
    api.get("/v1/collectable", { product: id, user: visit.user }),
  ]);
  return [
    shopHeading("shop", product.name, `Sold by ${words(product.seller_id ?? "the marketplace")}`),
    h(
      "div.pair",
      null,
      picture(product),
      h(
        "div.stack",
        null,
        h("p.price", null, money(product.price, product.currency), " ", product.on_sale && badge("late", "On sale")),
        h(
          "div.actions",
          null,
          addButton(product, { class: "primary" }),
          h("a.button", { href: href("shop/basket") }, "Go to the basket"),
        ),
        h("h2", null, "Coupons for this product"),
        items.length ? items.map(collectable) : h("p.muted", null, "There are none to collect."),
      ),
    ),
  ];
}
