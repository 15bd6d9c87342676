import { svg } from "./dom.js";

export const ICONS = {
  bag: "M5 8h14l1 12H4zM9 11V7a3 3 0 0 1 6 0v4",
  basket: "M3 10h18l-2 10H5zM8 10l3-6m5 6-3-6m-3 10v2m4-2v2",
  bell: "M5 17h14l-2-3v-4a5 5 0 0 0-10 0v4zm5 3h4",
  bolt: "M13 3 5 14h6l-1 7 9-11h-6z",
  chart: "M4 4v16h16M9 16v-5m4 5V7m4 9v-3",
  check: "m5 13 4 4L19 7",
  close: "m6 6 12 12M18 6 6 18",
  code: "m8 7-5 5 5 5m8-10 5 5-5 5M13 5l-2 14",
  compass: "M3 12a9 9 0 1 0 18 0 9 9 0 1 0-18 0m13-4-2 6-6 2 2-6z",
  contrast: "M4 12a8 8 0 1 0 16 0 8 8 0 1 0-16 0m8-8v16m0-12h6m-6 4h8m-8 4h6",
  gauge: "M5 18a9 9 0 1 1 14 0zm7-4 4-5",
  grid: "M4 4h6v6H4zm10 0h6v6h-6zM4 14h6v6H4zm10 0h6v6h-6z",
  inbox: "M3 13 6 5h12l3 8v6H3zm0 0h5l1 3h6l1-3h5",
  key: "M3 16a4 4 0 1 0 8 0 4 4 0 1 0-8 0m7-3 10-9m-4 4 3 3",
  leave: "M10 4H5v16h5m5-12 4 4-4 4m4-4H10",
  list: "M4 6h16M4 12h16M4 18h16",
  mail: "M3 6h18v12H3zm0 1 9 6 9-6",
  plus: "M12 5v14M5 12h14",
  pulse: "M3 12h4l3-7 4 14 3-7h4",
  receipt: "M6 3h12v18l-3-2-3 2-3-2-3 2zm3 5h6m-6 4h6",
  ticket: "M3 6h18v4a2 2 0 0 0 0 4v4H3v-4a2 2 0 0 0 0-4zm11 3v1m0 4v1",
  truck: "M5 17H2V6h12v11H9m5-8h4l3 4v4h-2m-4 0h-1M5 17a2 2 0 1 0 4 0 2 2 0 1 0-4 0m10 0a2 2 0 1 0 4 0 2 2 0 1 0-4 0",
  upload: "M12 15V4M7 9l5-5 5 5M4 15v5h16v-5",
  user: "M8 8a4 4 0 1 0 8 0 4 4 0 1 0-8 0M4 21a8 6 0 0 1 16 0",
  warning: "M12 4 2 20h20zm0 6v4m0 3v0",
};

/** @param {string} outline On a grid of 24. */
export function drawing(outline) {
  return svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: outline }));
}

/** @param {IconName} name */
export function icon(name) {
  return drawing(ICONS[name]);
}
