// A priced basket in words: the sum, and why a coupon does not apply.

import { h } from "./dom.js";
import { money, plural } from "./format.js";

/** @type {Record<Schema<"Reason">, string>} */
const REASONS = {
  not_owned: "The shopper does not have it.",
  used: "It has been used.",
  held: "An order that is being paid holds it.",
  not_started: "It is not valid yet.",
  expired: "It has expired.",
  paused: "It is paused.",
  currency: "It is for another currency.",
  channel: "It is for another channel.",
  payment_method: "It is for another payment method.",
  region: "It is for another region.",
  segment: "It is for another segment.",
  first_order: "It is for a first order.",
  schedule: "It is for other days or hours.",
  no_eligible_items: "Nothing in the basket is among its goods.",
  sold_out: "All its uses are taken.",
  min_quantity: "The basket has too few of its goods.",
  min_spend: "The basket is below its minimum.",
  nothing_to_discount: "It would take nothing off.",
  budget: "Too little of its budget is left.",
  not_combinable: "It does not go with another coupon of the order.",
};

/** @param {Schema<"Inapplicable">} miss @param {string} currency */
export function reasonText({ reason, missing }, currency) {
  if (missing && reason === "min_spend") return `It needs ${money(missing, currency)} more of its goods.`;
  if (missing && reason === "min_quantity") return `It needs ${plural(missing, "more unit")} of its goods.`;
  return REASONS[reason];
}

/** @param {Schema<"PricedBasket">} priced @param {string} currency */
export function receipt({ subtotal, applicable, best }, currency) {
  const line = (/** @type {string} */ kind, /** @type {Child} */ label, /** @type {number} */ units) =>
    h("div", { class: kind }, h("dt", null, label), h("dd", null, money(units, currency)));
  return h(
    "dl.receipt",
    null,
    line("", "Subtotal", subtotal),
    best.coupons.map(({ type, discount }) =>
      line("saving", applicable.find((it) => it.type === type)?.name ?? type, -discount),
    ),
    line("total", "To pay", best.total),
  );
}
