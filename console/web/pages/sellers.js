// Whose pages these are: a seller's own, or those of the seller that staff name.

import { api } from "../app/api.js";
import { go, href } from "../app/router.js";
import { caller } from "../app/session.js";
import { h } from "../ui/dom.js";
import { textField } from "../ui/fields.js";
import { form } from "../ui/form.js";
import { card, heading } from "../ui/parts.js";

/** @param {URLSearchParams} query */
export function sellerOf(query) {
  return caller.seller_id ?? query.get("seller") ?? "";
}

/** @param {string} title @param {string} path */
export async function askForSeller(title, path) {
  const { items } = await api.get("/v1/statistics", { by: "seller", limit: 12 });
  const sellers = [...new Set(items.flatMap((row) => row.seller_id ?? []))];
  return [
    heading(title, "This page belongs to one seller."),
    h(
      "div.narrow",
      null,
      card(
        null,
        form(
          { submit: "Go on", onSubmit: ({ seller }) => go(path, { seller }) },
          textField("seller", "Seller id", { required: true }),
        ),
        sellers.length > 0 &&
          h(
            "div.actions",
            null,
            sellers.map((seller) => h("a.chip", { href: href(path, { seller }) }, seller)),
          ),
      ),
    ),
  ];
}
