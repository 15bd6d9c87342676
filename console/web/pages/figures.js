// The statistics of a seller, a type or the whole site, as tiles and charts.

import { api } from "../app/api.js";
import { chart } from "../ui/chart.js";
import { h } from "../ui/dom.js";
import { count, DAY_MILLISECONDS, money, percent, roundMoney, shortDate, shortMoney, sum } from "../ui/format.js";
import { card, tiles } from "../ui/parts.js";
import { empty, region } from "../ui/states.js";
import { readAll } from "../ui/table.js";

/** @typedef {Schema<"StatisticsRow">} Row */

/** @param {Row} row */
export function given(row) {
  return row.issued + row.collected + row.won;
}

/** Statistics go by the days of UTC. @param {number} daysAgo */
export function utcDay(daysAgo) {
  return new Date(Date.now() - daysAgo * DAY_MILLISECONDS).toISOString().slice(0, 10);
}

/** From `first` to today, since the API leaves out days without figures. @param {string} first */
export function daysFrom(first) {
  const length = Math.max(Math.floor((Date.now() - Date.parse(first)) / DAY_MILLISECONDS), 1) + 1;
  return Array.from({ length }, (_, at) => utcDay(length - 1 - at));
}

/** @param {Params} scope */
export async function rowsByDay(scope) {
  return (await readAll((cursor) => api.get("/v1/statistics", { ...scope, by: "day", limit: 1000, cursor }))).items;
}

/** @param {Row[]} rows Of one currency, oldest first. */
export function figures(rows) {
  if (!rows.length) return card(null, empty("No coupon was given or used in this time."));
  const [{ currency, day }, byDay] = [rows[0], new Map(rows.map((row) => [row.day, row]))];
  const [days, gave, used] = [daysFrom(day ?? utcDay(0)), sum(rows, given), sum(rows, (row) => row.used)];
  const [spend, sales] = [sum(rows, (row) => row.spend), sum(rows, (row) => row.basket_value)];
  const labels = days.map(shortDate);
  return [
    tiles([
      ["Coupons given", count(gave), `${count(sum(rows, (row) => row.collected))} of them collected`],
      ["Usage ratio", percent(gave ? used / gave : null), `${count(used)} used`],
      ["Discounts", roundMoney(spend, currency), used ? `${money(spend / used, currency)} a use` : ""],
      [
        "Sales with coupons",
        roundMoney(sales, currency),
        spend ? `${count(sales / spend, 1)} times the discounts` : "",
      ],
    ]),
    h(
      "div.pair",
      null,
      chart("Uses by day", {
        labels,
        isBars: true,
        format: count,
        series: [["Used", days.map((it) => byDay.get(it)?.used ?? 0)]],
      }),
      chart(`Sales and discounts, in ${currency}`, {
        labels,
        format: (units) => roundMoney(units, currency),
        formatAxis: (units) => shortMoney(units, currency),
        series: [
          ["Sales", days.map((it) => byDay.get(it)?.basket_value ?? 0)],
          ["Discounts", days.map((it) => byDay.get(it)?.spend ?? 0)],
        ],
      }),
    ),
  ];
}

/** @param {string} type */
export function typeFigures(type) {
  return region(async () => figures(await rowsByDay({ type })));
}
