import { api } from "../app/api.js";
import { chart } from "../ui/chart.js";
import { fill, h } from "../ui/dom.js";
import { selectField } from "../ui/fields.js";
import { filters } from "../ui/form.js";
import { count, percent, short, timeOfDay } from "../ui/format.js";
import { heading, notice } from "../ui/parts.js";
import { keepFresh } from "../ui/states.js";

/** @typedef {Schema<"TrafficStep">} Step */
/** @typedef {[title: string, format: (value: number) => string, series: [string, (step: Step) => Maybe<number>][], top?: number]} Panel */

const milliseconds = (/** @type {number} */ value) => `${count(value, 2)} ms`;

/** @type {Panel[]} */
const PANELS = [
  [
    "Requests a second",
    (value) => count(value, 1),
    [
      ["Baskets", (it) => it.baskets.per_second],
      ["Orders", (it) => it.orders.per_second],
      ["Other", (it) => it.others_per_second],
    ],
  ],
  ["Refused or failed, a second", (value) => count(value, 1), [["429 and 5xx", (it) => it.failures_per_second]]],
  [
    "Basket latency, in ms",
    milliseconds,
    [
      ["Median", (it) => it.baskets.p50_ms],
      ["p99", (it) => it.baskets.p99_ms],
    ],
  ],
  [
    "Order latency, in ms",
    milliseconds,
    [
      ["Median", (it) => it.orders.p50_ms],
      ["p99", (it) => it.orders.p99_ms],
    ],
  ],
  ["Cache hits", percent, [["Of wallet reads", (it) => it.cache_hit_rate]], 1],
  ["Hot wallets", count, [["In memory", (it) => it.cached_wallets]]],
];

/** @type {[string, string][]} */
const WINDOWS = [
  ["30", "Last minute"],
  ["150", "Last 5 minutes"],
];

/** @param {Panel} panel @param {Step[]} steps @returns {import("../ui/chart.js").Plot} */
function plot([, format, series, top], steps) {
  const labels = steps.map((it) => timeOfDay(it.at));
  return {
    labels,
    format,
    top,
    formatAxis: top ? format : short,
    series: series.map(([name, pick]) => [name, steps.map(pick)]),
  };
}

/** @param {PageRequest} request */
export async function trafficPage({ signal }) {
  const [first, span, missing] = [
    await api.get("/v1/cluster/traffic"),
    selectField("steps", "Window", WINDOWS),
    h("div.contents"),
  ];
  const charts = PANELS.map((panel) => chart(panel[0], plot(panel, [])));
  /** @param {Schema<"Traffic">} traffic */
  function show({ items, unreachable }) {
    charts.forEach((it, at) => it.update(plot(PANELS[at], items.slice(-Number(span.control.value)))));
    fill(
      missing,
      unreachable.length > 0 && notice("warn", `These leave out ${unreachable.join(", ")}, which did not answer.`),
    );
  }
  const update = () => api.get("/v1/cluster/traffic").then(show);
  show(first);
  return [
    heading(
      "Traffic",
      "All nodes together, measured inside them. For longer times, scrape /metrics.",
      filters(() => update().catch(() => {}), span),
    ),
    keepFresh(signal, 2000, update),
    missing,
    h("div.pair", null, charts),
  ];
}
