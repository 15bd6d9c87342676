// Groups, and how fast each burns through its uses and its budget.

import { api } from "../app/api.js";
import { go, href } from "../app/router.js";
import { chart } from "../ui/chart.js";
import { typeLink } from "../ui/coupon.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { countField, currencyField, moneyField, textField } from "../ui/fields.js";
import { row } from "../ui/fieldsets.js";
import { count, NONE, plural, roundMoney, shortDate, shortMoney, sum } from "../ui/format.js";
import { action, badge, card, heading, meter, notice, tiles, twoLines } from "../ui/parts.js";
import { empty, region } from "../ui/states.js";
import { pagedTable } from "../ui/table.js";
import { daysFrom, rowsByDay, utcDay } from "./figures.js";
import { typeTable } from "./types.js";

const TYPES_CHARTED = 100;
const PACE_DAYS = 7;

/** @typedef {Schema<"Group">} Group */

/** @param {number} taken @param {Maybe<number>} cap @param {(value: number) => string} format @param {string} label */
function against(taken, cap, format, label) {
  if (typeof cap !== "number") return h("small", null, label === "Uses" ? `${format(taken)}, without a cap` : "No cap");
  return h("div.two-lines", null, meter(taken / cap, label), h("small", null, `${format(taken)} of ${format(cap)}`));
}

/** @param {Group} [group] */
function askForCaps(group) {
  const currency = currencyField("currency", {
    value: group?.currency,
    attributes: { disabled: Boolean(group?.currency) },
  });
  /** @param {Values} values */
  async function onSubmit({ id = group?.id, limit, budget, currency }) {
    const caps = {
      limit,
      budget,
      currency: budget === undefined ? group?.currency : currency,
      seller_id: group?.seller_id,
    };
    await api.put("/v1/groups/{id}", { id }, caps, { version: group?.version });
    go("groups/show/:id", { id });
  }
  ask(
    group ? "Change the caps" : "New group",
    { submit: "Save", onSubmit },
    !group && textField("id", "Id", { required: true }),
    countField("limit", "Most uses", { value: group?.limit, hint: "Give this, a budget, or both." }),
    row(
      currency,
      moneyField("budget", "Budget", () => currency.control.value, { value: group?.budget }),
    ),
  );
}

export async function groupsPage() {
  const list = await pagedTable(
    (cursor) => api.get("/v1/groups", { limit: 50, cursor }),
    empty("There are no groups yet."),
    [
      [
        "Group",
        (it) =>
          twoLines(
            h("a", { href: href("groups/show/:id", { id: it.id }) }, it.id),
            it.id.startsWith("demand-") ? typeLink(it.id) : (it.seller_id ?? "The platform"),
          ),
      ],
      ["Uses", (it) => against(it.used + it.held, it.limit, count, "Uses")],
      ["Budget", (it) => against(it.spent, it.budget, (units) => roundMoney(units, it.currency ?? ""), "Budget")],
      ["Status", (it) => badge(it.status)],
    ],
  );
  return [
    heading(
      "Groups",
      "A group caps the uses and the money of its types, exactly.",
      action("New group", () => askForCaps(), { class: "primary" }),
    ),
    card(null, list),
  ];
}

/**
 * Goes back from what is left now, which is exact, by what each day took.
 * @param {string} title @param {number} left @param {Schema<"StatisticsRow">[]} rows @param {"used" | "spend"} figure
 * @param {Pick<import("../ui/chart.js").Plot, "format" | "formatAxis">} formats
 */
function burnDown(title, left, rows, figure, formats) {
  const days = daysFrom(rows.reduce((first, row) => (row.day && row.day < first ? row.day : first), utcDay(1)));
  const byDay = Map.groupBy(rows, (row) => row.day);
  const taken = days.map((day) => sum(byDay.get(day) ?? [], (row) => row[figure]));
  const values = [...taken, 0].map((_, at) => left + sum(taken.slice(at), Number));
  const pace = sum(taken.slice(-PACE_DAYS), Number) / Math.min(PACE_DAYS, taken.length);
  const outlook =
    left <= 0
      ? "Nothing is left."
      : pace > 0
        ? `At the last week's pace it lasts ${plural(Math.ceil(left / pace), "more day")}.`
        : "Nothing was taken in the last week.";
  const element = chart(title, { labels: ["Start", ...days.map(shortDate)], series: [["Left", values]], ...formats });
  element.append(h("p.muted", null, outlook));
  return element;
}

/** @param {Group} group */
async function burnDowns({ id, limit, budget, used, held, spent, currency }) {
  const types = await api.get("/v1/coupon-types", { group: id, limit: TYPES_CHARTED });
  const rows = (await Promise.all(types.items.map((type) => rowsByDay({ type: type.id })))).flat();
  return [
    types.next &&
      notice("warn", `The days count only the group's first ${TYPES_CHARTED} types. What is left now is exact.`),
    h(
      "div.pair",
      null,
      typeof limit === "number" && burnDown("Uses left", limit - used - held, rows, "used", { format: count }),
      typeof budget === "number" &&
        currency &&
        burnDown(`Budget left, in ${currency}`, budget - spent, rows, "spend", {
          format: (units) => roundMoney(units, currency),
          formatAxis: (units) => shortMoney(units, currency),
        }),
    ),
  ];
}

/** @param {PageRequest} request */
export async function groupPage({ id }) {
  const group = await api.get("/v1/groups/{id}", { id });
  const { limit, budget, currency } = group;
  return [
    heading(
      [id, " ", badge(group.status)],
      group.seller_id ? `A group of ${group.seller_id}.` : "A group of the platform.",
      action("Change the caps", () => askForCaps(group)),
    ),
    tiles([
      ["Used", count(group.used), typeof limit === "number" ? `of ${count(limit)}` : "without a cap"],
      ["Held", count(group.held), "by orders that are being paid"],
      [
        "Spent",
        currency ? roundMoney(group.spent, currency) : NONE,
        currency && typeof budget === "number" ? `of ${roundMoney(budget, currency)}` : "without a budget",
      ],
    ]),
    region(() => burnDowns(group)),
    card(
      "Its coupon types",
      region(() => typeTable({ group: id })),
    ),
  ];
}
