import { api } from "../app/api.js";
import { hasPage } from "../app/pages.js";
import { href, remember } from "../app/router.js";
import { caller } from "../app/session.js";
import { fill, h } from "../ui/dom.js";
import { checkField, momentField, selectField, textField } from "../ui/fields.js";
import { filters } from "../ui/form.js";
import { count, instant, NONE, plural, words } from "../ui/format.js";
import { badge, card, facts, heading, split, twoLines } from "../ui/parts.js";
import { empty, region } from "../ui/states.js";
import { pagedTable } from "../ui/table.js";

/** @type {Schema<"DeliveryState">[]} */
const STATES = ["created", "approved", "shipped", "out_for_delivery", "delivered", "returned", "cancelled"];

/** @typedef {Schema<"Delivery">} Delivery */

/** @param {Delivery} delivery */
function badges({ state, late }) {
  return [badge(state), " ", late && badge("late")];
}

/** @param {Params} search */
export async function deliveryTable(search) {
  const summary = h("p.muted", { role: "status" });
  /** @type {Pager<Delivery>} */
  async function load(cursor) {
    const page = await api.get("/v1/deliveries", { limit: 25, ...search, cursor });
    const byState = Object.entries(page.counts).map(
      ([state, parcels]) => `${count(parcels)} ${words(state).toLowerCase()}`,
    );
    fill(
      summary,
      page.total > 0 && [h("strong", null, plural(page.total, "delivery", "deliveries")), `: ${byState.join(", ")}`],
    );
    return page;
  }
  return [
    summary,
    await pagedTable(
      load,
      empty(search.q ? "No delivery matches. Numbers and words must be given whole." : "No delivery matches."),
      [
        [
          "Delivery",
          (it) =>
            twoLines(
              h("a", { href: href("deliveries/show/:id", { id: it.delivery_no }) }, it.delivery_no),
              it.order_id && `order ${it.order_id}`,
            ),
        ],
        ["To", (it) => twoLines(it.recipient ?? NONE, it.city)],
        ["From", (it) => twoLines(it.seller_id ?? NONE, it.carrier)],
        ["Began", (it) => instant(it.first_event_at)],
        ["State", badges],
      ],
    ),
  ];
}

/** @param {string | undefined} day In the browser's zone. @param {number} later */
function midnight(day, later) {
  const moment = new Date(`${day}T00:00`);
  moment.setDate(moment.getDate() + later);
  return moment.toJSON();
}

/** @param {PageRequest} request */
export function deliveriesPage({ query }) {
  /** @type {Values} */
  let chosen = Object.fromEntries(query);
  const list = region(async () => {
    const { q, state, user_id, seller_id, late, from, to } = chosen;
    if (caller.role === "storefront" && !user_id)
      return empty(
        "A storefront's key searches one shopper's deliveries. Give a user id, or sign in with a support key.",
      );
    return deliveryTable({ q, state, user_id, seller_id, late, from: midnight(from, 0), to: midnight(to, 1) });
  });
  return [
    heading("Deliveries", "Every team's events, merged into one record for each parcel."),
    filters(
      (values) => (remember((chosen = values)), list.reload()),
      h(
        "div.double",
        null,
        textField("q", "Search", {
          value: chosen.q,
          attributes: { type: "search", placeholder: "Number, order, name, city or carrier" },
        }),
      ),
      selectField(
        "state",
        "State",
        [["", "Any"], ...STATES.map((it) => /** @type {[string, string]} */ ([it, words(it)]))],
        { value: chosen.state },
      ),
      textField("user_id", "User id", { value: chosen.user_id }),
      !caller.seller_id && textField("seller_id", "Seller", { value: chosen.seller_id }),
      momentField("from", "From", { value: chosen.from }, true),
      momentField("to", "Through", { value: chosen.to }, true),
      checkField("late", "Only late ones", { value: Boolean(chosen.late) }),
    ),
    card(null, list),
  ];
}

/** @param {Delivery} delivery */
function timeline({ history, promised_at, late }) {
  const steps = history.map(({ state, at }) => ({ at, label: words(state), kind: "past" }));
  if (promised_at) steps.push({ at: promised_at, label: "Promised by", kind: late ? "missed" : "promise" });
  steps.sort((a, b) => Date.parse(a.at) - Date.parse(b.at));
  return h(
    "ol.timeline",
    null,
    steps.map(({ at, label, kind }) => h("li", { class: kind }, twoLines(label, instant(at)))),
  );
}

/** @param {PageRequest} request */
export async function deliveryPage({ id }) {
  const it = await api.get("/v1/deliveries/{no}", { no: id });
  const hoursLate = Math.ceil((Date.parse(it.delivered_at ?? "") - Date.parse(it.promised_at ?? "")) / 3_600_000);
  const user =
    it.user_id &&
    (hasPage("shoppers") ? h("a", { href: href("shoppers", { user: it.user_id }) }, it.user_id) : it.user_id);
  return [
    heading(
      ["Delivery ", id, " ", badges(it)],
      it.late && `It came ${plural(hoursLate, "hour")} after it was promised.`,
    ),
    split(
      card("Timeline", timeline(it)),
      card(
        "Parcel",
        facts([
          ["Recipient", it.recipient],
          ["City", it.city],
          ["Region", it.region],
          ["Shopper", user],
          ["Order", it.order_id],
          ["Seller", it.seller_id],
          ["Carrier", it.carrier],
        ]),
      ),
    ),
  ];
}
