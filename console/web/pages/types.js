import { api } from "../app/api.js";
import { href, refresh, remember } from "../app/router.js";
import { caller, isAmong } from "../app/session.js";
import { discountText, productTable, standingOf, termsFacts, ticket, typeLink } from "../ui/coupon.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { selectField, textField } from "../ui/fields.js";
import { filters } from "../ui/form.js";
import { lastDay } from "../ui/format.js";
import { action, badge, card, heading, split, twoLines } from "../ui/parts.js";
import { empty, region } from "../ui/states.js";
import { pagedTable } from "../ui/table.js";
import { typeFigures } from "./figures.js";

/** @type {[string, string][]} */
const STATUSES = [
  ["", "Any"],
  ["active", "Active"],
  ["scheduled", "Scheduled"],
  ["paused", "Paused"],
  ["expired", "Expired"],
];

/** @param {Params} narrowing */
export function typeTable(narrowing) {
  return pagedTable(
    (cursor) => api.get("/v1/coupon-types", { ...narrowing, limit: 50, cursor }),
    empty("No coupon type is here."),
    [
      ["Type", (it) => twoLines(typeLink(it.id, it.name), it.id)],
      ["Discount", discountText, "number"],
      ["Paid by", (it) => it.seller_id ?? "The platform"],
      ["Last day", (it) => lastDay(it.ends_at)],
      ["Status", (it) => badge(it.status)],
    ],
  );
}

/** @param {PageRequest} request */
export function typesPage({ query }) {
  /** @type {Values} */
  let chosen = { q: query.get("q"), status: query.get("status"), seller_id: query.get("seller_id") };
  const list = region(() => typeTable(chosen));
  return [
    heading(
      "Coupon types",
      "A type holds the terms that all its coupons share.",
      h("a.button.primary", { href: href("types/new") }, "New type"),
    ),
    filters(
      (values) => (remember((chosen = values)), list.reload()),
      textField("q", "Search", { value: chosen.q, attributes: { type: "search", placeholder: "Name or id" } }),
      textField("seller_id", "Seller", { value: chosen.seller_id }),
      selectField("status", "Status", STATUSES, { value: chosen.status }),
    ),
    card(null, list),
  ];
}

/** @param {string} id @param {boolean} paused */
function askToPause(id, paused) {
  const onSubmit = () => api.patch("/v1/coupon-types/{id}", { id }, { paused }).then(refresh);
  ask(
    paused ? "Pause this coupon?" : "Resume this coupon?",
    { submit: paused ? "Pause" : "Resume", onSubmit },
    h(
      "p",
      null,
      paused
        ? "Nobody can use it from now on. Orders that already hold it can still be confirmed."
        : "Shoppers who have it can use it again.",
    ),
    paused && caller.seller_id && h("p", null, "If a demand made it, only CRM can resume it."),
  );
}

/** @param {PageRequest} request */
export async function typePage({ id }) {
  const terms = await api.get("/v1/coupon-types/{id}", { id });
  const products = region(async () => productTable(await api.get("/v1/coupon-types/{id}/products", { id, limit: 6 })));
  return [
    heading(
      [terms.name, " ", badge(await standingOf(terms))],
      id,
      isAmong("crm", "seller") && action(terms.paused ? "Resume…" : "Pause…", () => askToPause(id, !terms.paused)),
      isAmong("crm") && [
        h("a.button", { href: href("types/edit/:id", { id }) }, "Change"),
        h("a.button.primary", { href: href("audiences", { type: id }) }, "Give to shoppers"),
      ],
    ),
    isAmong("crm", "seller") && typeFigures(id),
    split(card("Terms", termsFacts(terms)), card("Coupon", ticket(terms), products)),
  ];
}
