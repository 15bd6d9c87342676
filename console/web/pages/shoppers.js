// All that support needs of one shopper: wallet, orders, messages and parcels.

import { api } from "../app/api.js";
import { go, href } from "../app/router.js";
import { isAmong, setup } from "../app/session.js";
import { conditionsText, discountText, typeLink } from "../ui/coupon.js";
import { tell } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { textField } from "../ui/fields.js";
import { form } from "../ui/form.js";
import { count, date, instant, money, NONE, sum, words } from "../ui/format.js";
import { action, badge, card, facts, heading, notice, tabs, twoLines } from "../ui/parts.js";
import { empty, region } from "../ui/states.js";
import { pagedTable, readAll, table } from "../ui/table.js";
import { deliveryTable } from "./deliveries.js";

/** @typedef {Schema<"Page_ListedOrder">["items"][number]} Order */

/** @param {string} user @param {string | null} status */
function wallet(user, status) {
  return pagedTable(
    (cursor) => api.get("/v1/users/{user}/coupons", { user, status, cursor }),
    empty(status ? "The archive has no coupon of this shopper." : "This wallet is empty."),
    [
      ["Coupon", (it) => twoLines(typeLink(it.type, it.name), it.type)],
      ["Offer", (it) => twoLines(`${discountText(it)} off`, conditionsText(it))],
      ["Given", (it) => date(it.issued_at)],
      ["Ends", (it) => instant(it.ends_at)],
      ["Status", (it) => badge(it.unusable ?? it.status)],
    ],
  );
}

/** @param {string} user @param {Order} order */
function showOrder(user, order) {
  const { currency, lines, coupons } = order;
  if (!currency) return tell(`Order ${order.id}`, h("p", null, "This id was cancelled before any order arrived."));
  const off = (/** @type {string} */ id) =>
    sum(
      coupons.flatMap((it) => it.lines),
      (share) => (share.id === id ? share.discount : 0),
    );
  return tell(
    `Order ${order.id}`,
    table(lines, [
      ["Line", (it) => twoLines(it.product_id ?? words(it.kind), it.seller_id)],
      [
        "Units",
        (it) => twoLines(count(it.quantity), it.refunded_quantity > 0 && `${it.refunded_quantity} refunded`),
        "number",
      ],
      ["Amount", (it) => twoLines(money(it.total, currency), off(it.id) > 0 && money(-off(it.id), currency)), "number"],
    ]),
    facts([
      [
        "Coupons",
        coupons.length
          ? coupons.map((it) => h("div", null, typeLink(it.type), `: ${money(it.discount, currency)}`))
          : "None",
      ],
      ["Total", h("strong", null, money(order.total, currency))],
      ["Refunded", order.refunded > 0 && money(order.refunded, currency)],
      ["Held until", order.hold_until && instant(order.hold_until)],
    ]),
    h("a", { href: href("basket", { user, order: order.id }) }, "Try this basket with today's wallet"),
  );
}

/** @param {string} user */
export function ordersOf(user) {
  return readAll((cursor) => api.get("/v1/users/{user}/orders", { user, limit: 1000, cursor }));
}

/** @param {string} user */
async function orders(user) {
  const { items, isWhole } = await ordersOf(user);
  if (!items.length) return empty("This shopper has no orders.");
  items.sort((a, b) => Date.parse(b.placed_at) - Date.parse(a.placed_at));
  const amount = (/** @type {"discount" | "total"} */ figure) => (/** @type {Order} */ it) =>
    it.currency ? money(it[figure], it.currency) : NONE;
  return [
    !isWhole && notice("warn", `These are the first ${count(items.length)} orders by id.`),
    table(items, [
      ["Order", (it) => action(it.id, () => showOrder(user, it), { class: "link" })],
      ["Placed", (it) => instant(it.placed_at)],
      ["Discount", amount("discount"), "number"],
      ["Total", amount("total"), "number"],
      [
        "Status",
        (it) => [badge(it.status), " ", it.refunded > 0 && it.status !== "refunded" && badge("", "Partly refunded")],
      ],
    ]),
  ];
}

/** @param {string} user */
function messages(user) {
  return pagedTable(
    (cursor) => api.get("/v1/users/{user}/messages", { user, limit: 10, cursor }),
    empty("This shopper has no messages."),
    [
      ["Message", (it) => twoLines(it.title, it.body)],
      ["Recipe", (it) => twoLines(it.recipe, it.variant)],
      ["Sent", (it) => twoLines(instant(it.at), it.clicked_at ? "clicked" : "not clicked")],
    ],
  );
}

/** @param {PageRequest} request */
export function shopperPage({ query }) {
  const user = query.get("user");
  const search = h(
    "div.inline",
    null,
    form(
      { submit: "Look up", onSubmit: (values) => go("shoppers", values) },
      textField("user", "User id", { value: user, required: true, attributes: { autofocus: !user } }),
    ),
  );
  if (!user) {
    const example = setup.demo && h("a.button", { href: href("shoppers", { user: "ayse" }) }, "Look up ayse");
    return [
      heading("Shoppers", "A shopper's wallet, orders and messages."),
      search,
      card(null, empty("Give the id that your shop has for the shopper.", example)),
    ];
  }
  const [seesOrders, archived] = [
    isAmong("support", "storefront"),
    query.get("wallet") === "archived" ? "archived" : null,
  ];
  return [
    heading(
      ["Shopper ", user],
      null,
      seesOrders && h("a.button.primary", { href: href("basket", { user }) }, "Try a basket"),
    ),
    search,
    card(
      "Wallet",
      tabs("Wallet", [
        ["Current", href("shoppers", { user }), !archived],
        ["Archived", href("shoppers", { user, wallet: "archived" }), Boolean(archived)],
      ]),
      region(() => wallet(user, archived)),
    ),
    seesOrders && [
      card(
        "Orders",
        region(() => orders(user)),
      ),
      card(
        "Deliveries",
        region(() => deliveryTable({ user_id: user, limit: 10 })),
      ),
    ],
    card(
      "Messages",
      region(() => messages(user)),
    ),
  ];
}
