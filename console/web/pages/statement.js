import { api, download } from "../app/api.js";
import { typeLink } from "../ui/coupon.js";
import { h } from "../ui/dom.js";
import { selectField } from "../ui/fields.js";
import { filters } from "../ui/form.js";
import { count, date, money, plural, TIME_ZONE, wallClock } from "../ui/format.js";
import { action, card, heading, tiles } from "../ui/parts.js";
import { empty, region } from "../ui/states.js";
import { table } from "../ui/table.js";
import { askForSeller, sellerOf } from "./sellers.js";

const MONTHS_OFFERED = 36;

/** In the browser's zone. @param {number} monthsAgo */
function monthStart(monthsAgo) {
  const now = new Date();
  return new Date(now.getFullYear(), now.getMonth() - monthsAgo, 1);
}

/** @param {string} seller @param {number} monthsAgo */
async function statement(seller, monthsAgo) {
  const period = { from: monthStart(monthsAgo).toISOString(), to: monthStart(monthsAgo - 1).toISOString() };
  const { totals, types } = await api.get("/v1/sellers/{id}/statement", { id: seller, ...period });
  if (!totals.length) return card(null, empty("No coupon of this seller was used or refunded in this month."));
  const month = wallClock(monthStart(monthsAgo)).slice(0, 7);
  const entries = { funded_by: `seller:${seller}`, ...period, format: "csv" };
  return [
    totals.map((it) =>
      tiles([
        ["Funded", money(it.amount, it.currency), monthsAgo ? "after refunds and cancels" : "so far this month"],
        ["Used", money(it.used, it.currency), plural(it.uses, "use")],
        ["Refunded", money(it.refunded, it.currency), plural(it.refunds, "refund")],
        ["Cancelled", money(it.cancelled, it.currency), plural(it.cancels, "cancel")],
      ]),
    ),
    card(
      "By coupon",
      table(types, [
        ["Coupon", (it) => typeLink(it.type ?? "")],
        ["Uses", (it) => count(it.uses), "number"],
        ["Used", (it) => money(it.used, it.currency), "number"],
        ["Came back", (it) => money(it.refunded + it.cancelled, it.currency), "number"],
        ["Funded", (it) => h("strong", null, money(it.amount, it.currency)), "number"],
      ]),
      h(
        "div.actions",
        null,
        action("Download every entry", () => download("/v1/ledger", entries, `ledger-${month}.csv`)),
        h("small", null, "A CSV file for bookkeeping software, in minor units."),
      ),
    ),
  ];
}

/** @param {PageRequest} request */
export function statementPage({ query }) {
  const seller = sellerOf(query);
  if (!seller) return askForSeller("Statement", "statement");
  const months = Array.from(
    { length: MONTHS_OFFERED },
    (_, ago) =>
      /** @type {[string, string]} */ ([
        String(ago),
        date(monthStart(ago).toISOString(), { month: "long", year: "numeric" }),
      ]),
  );
  const month = selectField("month", "Month", months);
  const sums = region(() => statement(seller, Number(month.control.value)));
  return [
    heading("Statement", `What ${seller} has funded, by the months of ${TIME_ZONE}.`, filters(sums.reload, month)),
    sums,
  ];
}
