// A coupon type as people see it: a ticket, its terms in words, and its name in place of its id.

import { api } from "../app/api.js";
import { hasPage } from "../app/pages.js";
import { href } from "../app/router.js";
import { h } from "./dom.js";
import { textField } from "./fields.js";
import { onEdit } from "./form.js";
import { count, duration, instant, isPlainDate, lastDay, money, plural, roundMoney, today, words } from "./format.js";
import { facts, notice, twoLines } from "./parts.js";
import { table } from "./table.js";

const IDS_SHOWN = 12;

/** @typedef {Pick<Terms, "currency" | "discount" | "min_spend"> & {name?: string, ends_at?: string}} Offer */

/** @param {Pick<Offer, "currency" | "discount">} offer */
export function discountText({ discount, currency }) {
  return typeof discount.amount === "number" ? roundMoney(discount.amount, currency) : `${discount.percent}%`;
}

/** @param {Offer} offer */
export function conditionsText({ discount, min_spend, currency }) {
  const parts = [
    min_spend && `from ${roundMoney(min_spend, currency)}`,
    discount.max && `up to ${roundMoney(discount.max, currency)} off`,
  ];
  return words(parts.filter(Boolean).join(", ") || "no minimum");
}

/** @param {Offer} offer @param {Child[]} extras */
export function ticket(offer, ...extras) {
  const value = discountText(offer);
  return h(
    "article.ticket",
    null,
    h(
      "div.stub",
      { "--length": value.length },
      h("strong", null, value),
      offer.discount.on === "shipping" ? "off shipping" : "off",
    ),
    h(
      "div.body",
      null,
      h("strong", null, offer.name || "Unnamed coupon"),
      h(
        "small",
        null,
        conditionsText(offer),
        offer.ends_at && [" · ", h("span.unbroken", null, `until ${lastDay(offer.ends_at)}`)],
      ),
      extras.some(Boolean) && h("div.actions", null, extras),
    ),
  );
}

/** @param {Maybe<string[]>} ids */
function idsText(ids) {
  if (!ids?.length) return "";
  return (
    ids.slice(0, IDS_SHOWN).join(", ") + (ids.length > IDS_SHOWN ? ` and ${count(ids.length - IDS_SHOWN)} more` : "")
  );
}

/** Every term is here, since a demand is approved from it. @param {Terms} terms */
export function termsFacts(terms) {
  const { currency, discount, unit_price: price, schedule, collect } = terms;
  const joined = (/** @type {unknown[]} */ ...parts) => parts.filter(Boolean).join(", ");
  const lists = (/** @type {string} */ verb, /** @type {Terms["include"]} */ all) =>
    Object.entries(all ?? {}).map(([kind, ids]) => /** @type {[string, string]} */ ([`${verb} ${kind}`, idsText(ids)]));
  return facts([
    [
      "Discount",
      joined(
        `${discountText(terms)} off ${discount.on ?? "goods"}`,
        discount.max && `at most ${money(discount.max, currency)}`,
      ),
    ],
    [
      "Minimum",
      joined(
        terms.min_spend && money(terms.min_spend, currency),
        terms.min_quantity && plural(terms.min_quantity, "unit"),
      ),
    ],
    ["Paid by", terms.seller_id ?? "The platform"],
    ["Starts", terms.starts_at && instant(terms.starts_at)],
    ["Ends", instant(terms.ends_at)],
    ["Time zone", terms.time_zone],
    ["Valid for", terms.valid_for_hours && `${duration(terms.valid_for_hours * 3600)} from its issue`],
    ["Per shopper", count(terms.per_user ?? 1)],
    [
      "Group",
      terms.group &&
        (hasPage("groups/show/:id")
          ? h("a", { href: href("groups/show/:id", { id: terms.group }) }, terms.group)
          : terms.group),
    ],
    ...lists("Only", terms.include),
    ...lists("Except", terms.exclude),
    [
      "Unit price",
      joined(
        price?.min && `from ${money(price.min, currency)}`,
        typeof price?.max === "number" && `up to ${money(price.max, currency)}`,
      ),
    ],
    ["Channels", idsText(terms.channels)],
    ["Payment methods", idsText(terms.payment_methods)],
    ["Regions", idsText(terms.regions)],
    ["Segments", idsText(terms.segments)],
    [
      "Schedule",
      schedule &&
        joined(
          schedule.weekdays?.map(words).join(" "),
          schedule.from && `from ${schedule.from}`,
          schedule.until && `until ${schedule.until}`,
        ),
    ],
    ["Stack", terms.stack],
    [
      "Collectable",
      collect &&
        joined(
          collect.limit ? `${count(collect.limit)} in all` : "Without a limit",
          collect.requires_follow && "by followers",
          collect.featured && "on Mega Coupons",
        ),
    ],
    [
      "Also",
      words(
        joined(
          terms.paused && "paused",
          terms.exclusive && "goes with no other coupon",
          terms.first_order && "for a first order",
          terms.exclude_on_sale && "not for items on sale",
        ),
      ),
    ],
    ["Description", terms.description],
    ["Image", terms.image_url],
  ]);
}

/** @param {Schema<"ProductList">} list */
export function productTable({ items, total }) {
  if (!total)
    return notice(
      "warn",
      "The catalog has no product for these terms. Check their ids, unless you keep no catalog in Kupon.",
    );
  return [
    table(items, [
      [plural(total, "product"), (it) => twoLines(it.name, it.id)],
      [
        "With the coupon",
        (it) =>
          typeof it.price_after === "number"
            ? twoLines(
                money(it.price_after, it.currency),
                it.price_after < it.price && h("s", null, money(it.price, it.currency)),
              )
            : twoLines(money(it.price, it.currency), "needs a larger basket"),
        "number",
      ],
    ]),
    total > items.length && h("small", null, `The ${items.length} that sell best.`),
  ];
}

/** Whether an instant, or a whole day in the type's zone, is over. @param {string} boundary @param {Maybe<string>} zone */
export function hasPassed(boundary, zone) {
  if (!isPlainDate(boundary)) return Date.parse(boundary) <= Date.now();
  return boundary < today(zone ?? "UTC");
}

/** A type's status, or `sold_out` if this key can see that of its group. @param {Terms} terms */
export async function standingOf({ ends_at, starts_at: start, time_zone, paused, group }) {
  if (hasPassed(ends_at, time_zone)) return "expired";
  if (paused) return "paused";
  if (start && (isPlainDate(start) ? start > today(time_zone ?? "UTC") : !hasPassed(start, null))) return "scheduled";
  const found = group ? await api.get("/v1/groups/{id}", { id: group }).catch(() => null) : null;
  return found?.status ?? "active";
}

/** Shows the id until the name is known. @param {string} id @param {string} [name] */
export function typeLink(id, name) {
  if (!hasPage("types/show/:id")) return h("span", null, name ?? id);
  const link = h("a", { href: href("types/show/:id", { id }) }, name ?? id);
  if (!name)
    api.get("/v1/coupon-types/{id}", { id }).then(
      (terms) => (link.textContent = terms.name),
      () => {},
    );
  return link;
}

/** Suggests types as their ids or names are typed. @param {string} name @param {import("./fields.js").Options<string>} options */
export function typeField(name, options) {
  const element = textField(name, "Coupon type", { ...options, suggestions: [] });
  async function suggest() {
    const { items } = await api
      .get("/v1/coupon-types", { q: element.control.value, limit: 30 })
      .catch(() => ({ items: [] }));
    element.querySelector("datalist")?.replaceChildren(...items.map((it) => h("option", { value: it.id }, it.name)));
  }
  element.control.addEventListener("focus", suggest, { once: true });
  onEdit(element, suggest);
  return element;
}
