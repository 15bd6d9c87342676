// The basket and the checkout, as a shop would do them: price, hold, take the payment, confirm.

import { api, randomId } from "../app/api.js";
import { go, href, refresh } from "../app/router.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { money, plural, timeOfDay } from "../ui/format.js";
import { action, card, notice, split, twoLines } from "../ui/parts.js";
import { receipt } from "../ui/pricing.js";
import { empty } from "../ui/states.js";
import { addUnits, changeVisit, CURRENCY, picture, shopHeading, visit } from "./shop.js";

const SHIPPING = 4999;
const HOLD_SECONDS = 300;

/** @typedef {{product: Schema<"Product">, quantity: number}} Item */

/** @param {Item[]} items */
function basketOf(items) {
  const lines = items.map(
    ({ product: { id, price, seller_id, brand_id, categories, tags, on_sale, coupons_allowed }, quantity }) => ({
      id,
      product_id: id,
      unit_price: price,
      quantity,
      seller_id,
      brand_id,
      categories,
      tags,
      on_sale,
      coupons_allowed,
    }),
  );
  return {
    currency: CURRENCY,
    channel: "web",
    lines: [...lines, { id: "delivery", kind: "shipping", total: SHIPPING }],
  };
}

/** @param {string} id The same for every attempt at this basket. @param {object} basket @param {Schema<"Best">} best */
async function checkOut(id, basket, best) {
  const [params, coupons] = [{ user: visit.user, id }, best.coupons.map((it) => it.type)];
  const body = { basket, coupons, expected_discount: best.discount, hold_seconds: HOLD_SECONDS };
  changeVisit({ unpaid: id });
  const held = await api.put("/v1/users/{user}/orders/{id}", params, body).catch(async (error) => {
    if (error.status === 409) await refresh();
    throw error;
  });
  let isPaid = false;
  async function onSubmit() {
    await api.post("/v1/users/{user}/orders/{id}/confirm", params);
    isPaid = true;
    changeVisit({ quantities: [], unpaid: undefined });
    go("shop/basket", { paid: id });
  }
  const dialog = ask(
    `Pay ${money(held.total, CURRENCY)}`,
    { submit: "Pay", onSubmit },
    h(
      "p",
      null,
      `Order ${id} holds your coupons until ${timeOfDay(held.hold_until ?? "")}. No money moves in the demo.`,
    ),
  );
  dialog.addEventListener("close", () => isPaid || refresh());
}

/** @param {string} id */
async function thanks(id) {
  const { total, discount } = await api.get("/v1/users/{user}/orders/{id}", { user: visit.user, id });
  return notice(
    "good",
    `Order ${id} is confirmed. You paid ${money(total, CURRENCY)} and saved ${money(discount, CURRENCY)}.`,
  );
}

/** @param {Item} item */
function basketLine({ product, quantity }) {
  /** @param {number} more @param {string} sign @param {string} verb */
  function step(more, sign, verb) {
    const [id, label] = [`${verb}-${product.id}`, `${verb} one: ${product.name}`];
    return action(
      sign,
      () => (addUnits(product.id, more), refresh().then(() => document.getElementById(id)?.focus())),
      { id, class: "small", "aria-label": label },
    );
  }
  return h(
    "li",
    null,
    picture(product),
    twoLines(
      h("a", { href: href("shop/product/:id", { id: product.id }) }, product.name),
      money(product.price * quantity, CURRENCY),
    ),
    h("div.actions", null, step(-1, "−", "Remove"), quantity, step(1, "+", "Add")),
  );
}

/** @param {PageRequest} request */
export async function basketPage({ query }) {
  // A payment that was left, by a reload too, must not keep the coupons.
  if (visit.unpaid) {
    await api.post("/v1/users/{user}/orders/{id}/cancel", { user: visit.user, id: visit.unpaid });
    changeVisit({ unpaid: undefined });
  }
  const [top, paid] = [shopHeading("shop/basket", "Basket", null), query.get("paid")];
  if (!visit.quantities.length)
    return [
      top,
      paid && (await thanks(paid)),
      card(null, empty("Your basket is empty.", h("a.button.primary", { href: href("shop") }, "See the top sellers"))),
    ];
  const items = await Promise.all(
    visit.quantities.map(async ([id, quantity]) => ({ product: await api.get("/v1/products/{id}", { id }), quantity })),
  );
  const [basket, order] = [basketOf(items), randomId()];
  const priced = await api.post("/v1/users/{user}/basket", { user: visit.user }, basket);
  const hints = priced.inapplicable
    .toSorted((a, b) => (a.missing ?? 0) - (b.missing ?? 0))
    .slice(0, 3)
    .map(({ type, name, reason, missing }) =>
      notice(
        "warn",
        `Add ${reason === "min_spend" ? money(missing ?? 0, CURRENCY) : plural(missing ?? 0, "unit")} for `,
        h("a", { href: href("shop/coupon/:id", { id: type }) }, name),
        ".",
      ),
    );
  return [
    top,
    split(
      [
        card(
          null,
          h("ul.basket", null, items.map(basketLine)),
          h("small", null, `Delivery costs ${money(SHIPPING, CURRENCY)}.`),
        ),
        hints,
      ],
      card(
        "Your best price",
        receipt(priced, CURRENCY),
        action("Check out", () => checkOut(order, basket, priced.best), { class: "primary" }),
      ),
    ),
  ];
}
