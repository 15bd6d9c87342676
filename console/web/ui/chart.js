// Lines or bars over time. The drawing stretches to its box, and the labels are text around it.

import { fill, h, svg } from "./dom.js";
import { NONE, short } from "./format.js";

const STEPS = 4;

/**
 * @typedef {object} Plot
 * @property {string[]} labels One for each point.
 * @property {[name: string, values: Maybe<number>[]][]} series
 * @property {(value: number) => string} format
 * @property {(value: number) => string} [formatAxis]
 * @property {number} [top] The end of the axis, unless the values decide.
 * @property {boolean} [isBars]
 */

/** A top whose steps are round. @param {number} highest @param {boolean} isWhole */
function roundTop(highest, isWhole) {
  const step = Math.max(highest / STEPS, isWhole ? 1 : Number.MIN_VALUE);
  const unit = 10 ** Math.floor(Math.log10(step));
  const factors = [1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10].filter((it) => !isWhole || Number.isInteger(it * unit));
  return STEPS * unit * (factors.find((factor) => factor * unit >= step) ?? 10);
}

/** @param {Maybe<number>[]} values @param {number} top @param {boolean | undefined} isBars @param {boolean} isFilled */
function marks(values, top, isBars, isFilled) {
  const y = (/** @type {number} */ value) => 100 - (100 * Math.max(value, 0)) / top;
  if (isBars)
    return values.map((it, at) => svg("rect", { x: at + 0.15, width: 0.7, y: y(it ?? 0), height: 100 - y(it ?? 0) }));
  const points = values.flatMap((it, at) => (typeof it === "number" ? [[at + 0.5, y(it)]] : []));
  if (!points.length) return null;
  const line = `M${points.join("L")}h0`;
  return [
    isFilled && svg("path", { class: "area", d: `${line}V100H${points[0][0]}z` }),
    svg("path", { class: "line", d: line }),
  ];
}

/** Pointing at it, or the arrow keys, show a point's values. @param {string} title @param {Plot} plot */
export function chart(title, plot) {
  /** @type {number | null} */
  let pointed = null;
  const [legend, axis, ends, cursor] = [h("div.legend"), h("div.axis"), h("div.ends"), h("i.cursor")];
  const drawing = svg("svg", { preserveAspectRatio: "none", "aria-hidden": "true" });

  /** @param {number | null} at */
  function point(at) {
    const last = plot.labels.length - 1;
    pointed = at === null ? null : Math.min(Math.max(at, 0), last);
    const shown = pointed ?? last;
    cursor.hidden = pointed === null;
    cursor.style.setProperty("--at", String((shown + 0.5) / plot.labels.length));
    fill(
      legend,
      plot.series.map(([name, values], nth) => {
        const value = values[shown];
        return h(
          "span",
          { class: `series-${nth}` },
          name,
          " ",
          h("b", null, typeof value === "number" ? plot.format(value) : NONE),
        );
      }),
      h("small", null, plot.labels[shown]),
    );
  }

  /** @param {Plot} next */
  function update(next) {
    const { labels, series, isBars, formatAxis = short } = (plot = next);
    const values = series.flatMap(([, values]) => values.map((value) => value ?? 0));
    const top = plot.top || roundTop(Math.max(0, ...values), values.every(Number.isInteger));
    drawing.setAttribute("viewBox", `0 0 ${labels.length} 100`);
    fill(
      drawing,
      series.map(([, values], nth) => svg("g", { class: `series-${nth}` }, marks(values, top, isBars, nth === 0))),
    );
    fill(
      axis,
      Array.from({ length: STEPS + 1 }, (_, step) => h("span", null, formatAxis((top * (STEPS - step)) / STEPS))),
    );
    fill(
      ends,
      [...new Set([0, (labels.length - 1) >> 1, labels.length - 1])].map((at) => h("span", null, labels[at])),
    );
    point(pointed);
  }

  const area = h(
    "div.plot",
    {
      tabindex: 0,
      role: "img",
      "aria-label": `${title}. The arrow keys go through its values.`,
      onpointermove: (event) =>
        point(Math.floor((event.offsetX / event.currentTarget.clientWidth) * plot.labels.length)),
      onpointerleave: () => point(null),
      onblur: () => point(null),
      onkeydown: (event) =>
        /^Arrow(Left|Right)$/.test(event.key) &&
        point((pointed ?? plot.labels.length - 1) + (event.key === "ArrowLeft" ? -1 : 1)),
    },
    drawing,
    cursor,
  );
  update(plot);
  return Object.assign(
    h("section.card.chart", null, h("h2", null, title), legend, h("div.frame", null, axis, area, ends)),
    { update },
  );
}
