// The small parts that pages are made of.

import { h } from "./dom.js";
import { count, percent, words } from "./format.js";
import { sentence, toast } from "./states.js";

/** @type {Record<string, string[]>} */
const TONES = {
  good: ["active", "confirmed", "delivered", "done", "issued", "up", "served", "applies"],
  busy: [
    "running",
    "issuing",
    "held",
    "scheduled",
    "not_started",
    "shipped",
    "out_for_delivery",
    "draining",
    "leaving",
  ],
  warn: ["requested", "paused", "late", "sold_out", "drained", "withheld"],
  bad: ["failed", "rejected", "unreachable"],
};

/** @param {Child} title @param {Child} [lead] @param {Child[]} actions */
export function heading(title, lead, ...actions) {
  return h(
    "div.heading",
    null,
    h("div", null, h("h1", null, title), lead && h("p.lead", null, lead)),
    h("div.actions", null, actions),
  );
}

/** @param {Child} title @param {Child[]} content */
export function card(title, ...content) {
  return h("section.card", null, title && h("h2", null, title), content);
}

/** @param {Child} wide @param {Child} narrow */
export function split(wide, narrow) {
  return h("div.split", null, h("div.stack", null, wide), h("div.stack", null, narrow));
}

/** @param {string} status */
export function badge(status, label = words(status)) {
  return h("span.badge", { class: Object.keys(TONES).find((tone) => TONES[tone].includes(status)) }, label);
}

/** @param {"good" | "warn" | "bad" | "busy"} tone @param {Child[]} content */
export function notice(tone, ...content) {
  return h("p.notice", { class: tone }, content);
}

/** @param {[label: string, value: string, note?: string][]} figures */
export function tiles(figures) {
  return h(
    "dl.tiles",
    { "--length": Math.max(...figures.map(([, value]) => value.length), 1) },
    figures.map(([label, value, note]) =>
      h("div", null, h("dt", null, label), h("dd", null, value, note && h("small", null, note))),
    ),
  );
}

/** Leaves out those without a value. @param {[label: string, value: Child][]} pairs */
export function facts(pairs) {
  return h(
    "dl.facts",
    null,
    pairs.map(([label, value]) => (value ? [h("dt", null, label), h("dd", null, value)] : null)),
  );
}

/** @param {number} share @param {string} label */
export function meter(share, label) {
  const [value, text] = [Math.min(Math.max(share || 0, 0), 1), percent(share || 0)];
  return h("div.meter", {
    role: "meter",
    "aria-label": label,
    "aria-valuenow": count(value * 100),
    "aria-valuetext": text,
    "--share": value,
  });
}

/** @param {Child} first @param {Child} second */
export function twoLines(first, second) {
  return h("div.two-lines", null, h("div", null, first), h("small", null, second));
}

/** @param {string} label @param {[text: string, href: string, isCurrent: boolean][]} links */
export function tabs(label, links) {
  return h(
    "nav.tabs",
    { "aria-label": label },
    links.map(([text, href, isCurrent]) => h("a", { href, "aria-current": isCurrent && "page" }, text)),
  );
}

/**
 * A button whose work may take a while or fail. It is never disabled, which would drop the keyboard's focus.
 * @param {Child} label @param {() => unknown} act @param {Attributes} [attributes]
 */
export function action(label, act, attributes = {}) {
  async function onclick() {
    if (button.ariaBusy === "true") return;
    button.ariaBusy = "true";
    try {
      await act();
    } catch (error) {
      toast(sentence(error), true);
    }
    button.ariaBusy = "false";
  }
  const button = h("button", { type: "button", ...attributes, onclick }, label);
  return button;
}
