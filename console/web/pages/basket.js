// Prices a made-up basket against a real wallet, with a verdict on every coupon. Nothing is stored.

import { api, unlessMissing } from "../app/api.js";
import { setup } from "../app/session.js";
import { typeLink } from "../ui/coupon.js";
import { fill, h } from "../ui/dom.js";
import { checkField, countField, currencyField, listField, momentField, moneyField, textField } from "../ui/fields.js";
import { folded, repeated, row } from "../ui/fieldsets.js";
import { form } from "../ui/form.js";
import { money, sum } from "../ui/format.js";
import { badge, card, heading, notice, split, twoLines } from "../ui/parts.js";
import { reasonText, receipt } from "../ui/pricing.js";
import { empty } from "../ui/states.js";
import { ordersOf } from "./shoppers.js";

const EXAMPLE = {
  user: "ayse",
  lines: [{ product_id: "trail-runners" }, { product_id: "fountain-pen" }],
  shipping: 4999,
};

/** What a basket says of a product, as far as the catalog knows it. @param {string} id */
async function catalogLine(id) {
  const product = await unlessMissing(api.get("/v1/products/{id}", { id }));
  if (!product) return null;
  const { price, seller_id, brand_id, categories, tags, on_sale, coupons_allowed, currency } = product;
  return { unit_price: price, seller_id, brand_id, categories, tags, on_sale, no_coupons: !coupons_allowed, currency };
}

/** @param {string} user @param {string} id */
async function fromOrder(user, id) {
  const order = (await ordersOf(user)).items.find((it) => it.id === id);
  const [goods, shipping] = ["goods", "shipping"].map((kind) => order?.lines.filter((it) => it.kind === kind) ?? []);
  // A line whose amount does not divide by its units, such as weighed goods, keeps its amount as one unit.
  const lines = goods.map(({ product_id, seller_id, quantity, total }) =>
    total % quantity
      ? { product_id, seller_id, unit_price: total }
      : { product_id, seller_id, quantity, unit_price: total / quantity },
  );
  return { user, lines, shipping: sum(shipping, (it) => it.total) || undefined, currency: order?.currency };
}

/** @param {Values} line @param {ReturnType<typeof currencyField>} currency @returns {HTMLElement} */
function lineFields(line, currency) {
  const product = textField("product_id", "Product id", { value: line.product_id, required: true });
  const quantity = countField("quantity", "Units", { value: line.quantity ?? 1 });
  const price = moneyField("unit_price", "Unit price", () => currency.control.value, {
    value: line.unit_price,
    required: true,
  });
  const details = (/** @type {Values} */ it) =>
    folded(
      it.seller_id ? `Sold by ${it.seller_id}` : "Seller, brand and categories",
      false,
      row(
        textField("seller_id", "Seller", { value: it.seller_id }),
        textField("brand_id", "Brand", { value: it.brand_id }),
        listField("categories", "Categories", { value: it.categories }),
        listField("tags", "Tags", { value: it.tags }),
      ),
      row(
        checkField("on_sale", "On sale", { value: it.on_sale }),
        checkField("no_coupons", "Takes no coupons", { value: it.no_coupons }),
      ),
    );
  const rest = h("div", null, details(line));
  let wasKnown = "tags" in line;
  /** The last product's details are not this one's. */
  function forget() {
    wasKnown = false;
    price.set(null);
    fill(rest, details({}));
  }
  product.control.addEventListener("change", async () => {
    const id = product.control.value.trim();
    const known = id ? await catalogLine(id).catch(() => null) : null;
    if (id !== product.control.value.trim()) return;
    if (!known) return wasKnown ? forget() : undefined;
    wasKnown = true;
    currency.control.value ||= known.currency;
    if (known.currency === currency.control.value) price.set(known.unit_price);
    fill(rest, details(known));
  });
  return h("div.stack", null, row(product, price, quantity), rest);
}

/** @param {Schema<"PricedBasket">} priced @param {string} currency */
function verdicts(priced, currency) {
  const chosen = new Set(priced.best.coupons.map((it) => it.type));
  /** @param {{type: string, name: string}} coupon @param {string} text @param {Child} mark */
  const verdict = ({ type, name }, text, mark) => h("li", null, twoLines(typeLink(type, name), text), mark);
  const all = [
    ...priced.applicable
      .toSorted((a, b) => Number(chosen.has(b.type)) - Number(chosen.has(a.type)))
      .map((it) =>
        chosen.has(it.type)
          ? verdict(it, `By itself it saves ${money(it.discount, currency)}.`, badge("applies", "Best set"))
          : verdict(
              it,
              `It would save ${money(it.discount, currency)}, but does not go with the best set: an order takes one coupon of each seller and one of the platform, unless they name other stacks.`,
              badge("held", "Applies"),
            ),
      ),
    ...priced.inapplicable
      .toSorted((a, b) => Number(!a.missing) - Number(!b.missing))
      .map((it) => verdict(it, reasonText(it, currency), it.missing ? badge("late", "Near miss") : badge("no"))),
  ];
  return [
    priced.stale && notice("warn", "The store is out of reach, so this may lack a recent change."),
    card("Best price", receipt(priced, currency)),
    card("Each coupon", all.length ? h("ul.verdicts", null, all) : empty("This wallet is empty.")),
  ];
}

/** @param {PageRequest} request */
export async function tryBasketPage({ query }) {
  const [user, order] = [query.get("user"), query.get("order")];
  /** @type {Values} */
  const start =
    user && order
      ? await fromOrder(user, order)
      : setup.demo
        ? { ...EXAMPLE, user: user ?? EXAMPLE.user }
        : { user, lines: [{}] };
  const lines = await Promise.all(
    start.lines.map(async (/** @type {Values} */ line) => ({
      ...(line.product_id && (await catalogLine(line.product_id))),
      ...line,
    })),
  );
  const currency = currencyField("currency", { value: start.currency, required: true });
  const untried = () => card(null, empty("The price shows here, and why each coupon does or does not apply."));
  const shown = h("div.stack", null, untried());

  /** @param {Values} values */
  async function onSubmit({ user, at, shipping, lines, ...basket }) {
    const goods = lines.map((/** @type {Values} */ { no_coupons, ...line }, /** @type {number} */ at) => ({
      ...line,
      id: `line-${at + 1}`,
      coupons_allowed: !no_coupons,
    }));
    const sellers = new Set(goods.map((/** @type {Values} */ line) => line.seller_id));
    const delivery = shipping
      ? [
          {
            id: "shipping",
            kind: "shipping",
            total: shipping,
            seller_id: sellers.size === 1 ? goods[0].seller_id : null,
          },
        ]
      : [];
    const priced = await api.post(
      "/v1/users/{user}/basket",
      { user, at, explain: true },
      { ...basket, lines: [...goods, ...delivery] },
    );
    fill(shown, verdicts(priced, basket.currency));
    if (element.contains(document.activeElement)) shown.firstElementChild?.scrollIntoView({ block: "nearest" });
  }

  const element = form(
    { submit: "Price it", onSubmit },
    card(
      null,
      row(
        textField("user", "User id", { value: start.user, required: true }),
        currency,
        moneyField("shipping", "Shipping", () => currency.control.value, { value: start.shipping }),
      ),
      repeated("lines", "line", lines, (line = {}) => lineFields(line, currency)),
      folded(
        "Channel, payment and time",
        Boolean(order),
        row(
          textField("channel", "Channel"),
          textField("payment_method", "Payment method"),
          textField("region", "Region"),
          listField("segments", "Segments"),
          momentField("at", "As if it were"),
        ),
        checkField("first_order", "A first order"),
      ),
    ),
  );
  element.addEventListener("input", () => fill(shown, untried()));
  if (start.user && lines.length && lines.every((line) => line.unit_price)) setTimeout(() => element.requestSubmit());
  return [
    heading(
      "Try a basket",
      "Against a shopper's real wallet. Nothing is stored. A product's id fills in the rest from the catalog.",
    ),
    order &&
      notice(
        "warn",
        "An order does not keep its channel, payment method, region or segments. Fill them in if a coupon depends on them. Categories are those of today's catalog.",
      ),
    split(element, shown),
  ];
}
