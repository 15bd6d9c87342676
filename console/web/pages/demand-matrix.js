import { h } from "../ui/dom.js";
import { money, plural, roundMoney } from "../ui/format.js";

/**
 * The recommendation as a grid of radio buttons, which the arrow keys go through.
 * @param {Schema<"RecommendationReply">} advice @param {(choice: Schema<"Choice">) => void} onPick
 */
export function demandMatrix({ matrix, recommended, currency, average_basket, orders }, onPick) {
  /** @type {Map<HTMLInputElement, Schema<"Choice">>} */
  const radios = new Map();
  /** @param {Schema<"Choice">} it */
  function cell(it) {
    const [off, from] = [it.discount, it.min_spend].map((units) => roundMoney(units, currency));
    const isRecommended = it.discount === recommended.discount && it.min_spend === recommended.min_spend;
    const label = `${off} off ${from}, ${plural(it.coupons, "coupon")}${isRecommended ? ", recommended" : ""}`;
    const radio = h("input.unseen", { type: "radio", name: "choice", "aria-label": label, oninput: () => onPick(it) });
    radios.set(radio, it);
    return h(
      "label.cell",
      null,
      radio,
      isRecommended && h("em", null, "Recommended"),
      h("strong", null, `${off} off`),
      h("small", null, plural(it.coupons, "coupon")),
    );
  }
  const basis = orders ? `Over ${plural(orders, "order")}, the` : "The";
  const element = h(
    "div.stack",
    null,
    h(
      "p.muted",
      null,
      `${basis} average basket is ${money(average_basket, currency)}. A minimum a little above it makes baskets grow.`,
    ),
    h(
      "div.matrix",
      { role: "radiogroup", "aria-label": "Minimum and discount" },
      matrix.map((choices) =>
        h(
          "div",
          null,
          h("div.limit", null, h("small", null, "from"), roundMoney(choices[0].min_spend, currency)),
          choices.map(cell),
        ),
      ),
    ),
  );
  /** Marks the cell that has these figures, if any does. @param {unknown} discount @param {unknown} minimum */
  function mark(discount, minimum) {
    radios.forEach((it, radio) => (radio.checked = it.discount === discount && it.min_spend === minimum));
  }
  return Object.assign(element, { mark });
}
