import { api } from "../app/api.js";
import { href, remember } from "../app/router.js";
import { caller } from "../app/session.js";
import { typeLink } from "../ui/coupon.js";
import { h } from "../ui/dom.js";
import { selectField, textField } from "../ui/fields.js";
import { filters } from "../ui/form.js";
import { count, money, percent } from "../ui/format.js";
import { card, heading, meter, notice, tabs } from "../ui/parts.js";
import { empty, region } from "../ui/states.js";
import { pagedTable, readAll } from "../ui/table.js";
import { figures, given, rowsByDay, utcDay } from "./figures.js";

const ROWS_A_PAGE = 15;
/** @type {[string, string][]} */
const PERIODS = [
  ["7", "Last 7 days"],
  ["30", "Last 30 days"],
  ["90", "Last 90 days"],
  ["365", "Last year"],
];

/** @param {Params} scope @param {string} currency */
async function byType(scope, currency) {
  const { items, isWhole } = await readAll((cursor) =>
    api.get("/v1/statistics", { ...scope, by: "type", limit: 1000, cursor }),
  );
  const rows = items.filter((row) => row.currency === currency).sort((a, b) => b.spend - a.spend);
  /** @type {Pager<Schema<"StatisticsRow">>} */
  const load = async (cursor) => {
    const end = Number(cursor) + ROWS_A_PAGE;
    return { items: rows.slice(end - ROWS_A_PAGE, end), next: end < rows.length ? String(end) : null };
  };
  const list = await pagedTable(load, empty("No coupon has figures in this time."), [
    ["Coupon", (row) => typeLink(row.type ?? "")],
    ["Given", (row) => count(given(row)), "number"],
    ["Used", (row) => count(row.used), "number"],
    [
      "Usage ratio",
      (row) => h("div.measured", null, meter(row.usage_ratio ?? 0, "Usage ratio"), percent(row.usage_ratio)),
    ],
    ["Discounts", (row) => money(row.spend, currency), "number"],
    ["Sales", (row) => money(row.basket_value, currency), "number"],
  ]);
  return [
    !isWhole && notice("warn", `These are of the first ${count(items.length)} types by id. Choose a seller for more.`),
    list,
  ];
}

/** @param {PageRequest} request */
export function resultsPage({ query }) {
  /** @type {Values} */
  let chosen = { days: "30", ...Object.fromEntries(query) };
  const results = region(async () => {
    const scope = { seller_id: chosen.seller, from: utcDay((Number(chosen.days) || 30) - 1) };
    const byCurrency = Map.groupBy(await rowsByDay(scope), (row) => row.currency);
    const [currency = ""] = byCurrency.has(chosen.currency) ? [chosen.currency] : byCurrency.keys();
    return [
      byCurrency.size > 1 &&
        tabs(
          "Currency",
          Array.from(byCurrency.keys(), (it) => [it, href("results", { ...chosen, currency: it }), it === currency]),
        ),
      figures(byCurrency.get(currency) ?? []),
      currency && card("By coupon, the costliest first", await byType(scope, currency)),
    ];
  });
  const narrow = (/** @type {Values} */ values) => (remember((chosen = values)), results.reload());
  return [
    heading(
      "Results",
      "What coupons cost, and what they sold. Days are those of UTC.",
      filters(
        narrow,
        !caller.seller_id &&
          textField("seller", "Seller", { value: chosen.seller, attributes: { placeholder: "All" } }),
        selectField("days", "Period", PERIODS, { value: chosen.days }),
      ),
    ),
    results,
  ];
}
