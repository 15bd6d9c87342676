// Labelled controls, each with how its text becomes a value for `readForm`.

import { setup } from "../app/session.js";
import { h } from "./dom.js";
import { readers } from "./form.js";
import { duration, isPlainDate, wallClock } from "./format.js";
import { majorUnits, minorUnits } from "./money.js";

/**
 * @template T
 * @typedef {{value?: Maybe<T>, hint?: string, required?: boolean, suggestions?: string[], attributes?: Attributes}} Options
 */
/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Control */

export const REQUIRED = "This is required.";

/** @type {Record<string, number>} */
const SECONDS = { s: 1, m: 60, h: 3600, d: 86400, w: 604800 };

let lastId = 0;

/** @template {Control} C @param {string} name @param {string} label @param {C} control @param {Options<unknown>} options @param {() => unknown} read */
export function field(name, label, control, { hint, required, suggestions }, read) {
  const id = `field-${++lastId}`;
  Object.assign(control, { id, required: Boolean(required) });
  if (name) control.dataset.name = name;
  control.setAttribute("aria-describedby", `${id}-notes`);
  if (suggestions) control.setAttribute("list", `${id}-list`);
  readers.set(control, () => {
    if (control.validity.badInput) throw new Error("This is not complete.");
    const value = read();
    if (value === undefined && required) throw new Error(REQUIRED);
    return value;
  });
  const element = h(
    "div.field",
    null,
    h("label", { for: id }, label),
    control,
    suggestions &&
      h(
        "datalist",
        { id: `${id}-list` },
        suggestions.map((value) => h("option", { value })),
      ),
    h("div", { id: `${id}-notes` }, h("p.fault"), hint && h("small", null, hint)),
  );
  return Object.assign(element, { control });
}

/**
 * A field that is left alone gives back the value that it was given, whatever its text would lose.
 * @template T
 * @param {string} name @param {string} label @param {Options<T>} options
 * @param {{write: (value: T) => string, parse: (text: string) => unknown, attributes?: Attributes}} kind
 */
function typed(name, label, options, { write, parse, attributes }) {
  /** @type {Attributes} */
  const all = { autocomplete: "off", ...attributes, ...options.attributes };
  const control = all.rows ? h("textarea", all) : h("input", all);
  const value = options.value ?? undefined;
  control.value = value === undefined ? "" : write(value);
  const first = control.value;
  return field(name, label, control, options, () => {
    if (control.value === first) return value;
    return control.value.trim() ? parse(control.value.trim()) : undefined;
  });
}

/** @param {string} name @param {string} label @param {Options<unknown>} [options] */
export function textField(name, label, options = {}) {
  return typed(name, label, options, { write: String, parse: String });
}

/** @param {string} name @param {string} label @param {Options<unknown[]>} [options] */
export function listField(name, label, options = {}) {
  // An id may have a comma in it. Then only lines separate.
  const isByLine = options.value?.some((item) => /[,;]/.test(String(item)));
  /** @param {string} text */
  function parse(text) {
    const items = text
      .split(isByLine ? "\n" : /[,;\t\n]/)
      .map((item) => item.trim())
      .filter(Boolean);
    return items.length ? items : undefined;
  }
  // An `input` would join pasted lines by spaces.
  return typed(
    name,
    label,
    { ...options, ...(isByLine && { hint: "One on each line." }) },
    { write: (items) => items.join(isByLine ? "\n" : ", "), parse, attributes: { rows: 1 } },
  );
}

/** A pasted table would give coupons to names and headers, so only one plain list passes. @param {string} name */
export function userIdsField(name) {
  /** @param {string} text */
  function parse(text) {
    const ids = text
      .split(text.includes("\n") ? "\n" : /[,;]/)
      .map((id) => id.trim())
      .filter((id, at) => id && (at > 0 || !/^user[ _-]?ids?$/i.test(id)));
    const odd = ids.find((id) => /[\s,;]/.test(id));
    if (odd)
      throw new Error(
        `"${odd.slice(0, 60)}" looks like more than an id. Give one id on each line, and no other column.`,
      );
    return ids.length ? ids : undefined;
  }
  const options = { required: true, hint: "One on each line, or all on one line with commas." };
  return typed(name, "User ids", options, { write: String, parse, attributes: { rows: 5 } });
}

/** @param {string} name @param {string} label @param {Options<number>} [options] */
export function countField(name, label, options = {}) {
  /** @param {string} text */
  function parse(text) {
    if (!/^(\d{1,15}|[1-9]\d{0,2}([,. ]\d{3}){1,4})$/.test(text)) throw new Error("Enter a whole number.");
    return Number(text.replace(/\D/g, ""));
  }
  return typed(name, label, options, { write: String, parse, attributes: { inputmode: "numeric" } });
}

/** @param {string} name @param {string} label @param {Options<number>} [options] */
export function decimalField(name, label, options = {}) {
  /** @param {string} text */
  function parse(text) {
    if (/^[1-9]\d{0,2}[.,]\d{3}$/.test(text)) throw new Error("Leave out the thousands separator.");
    const digits = /^(-?\d+(\.\d+|,\d\d?)?) ?%?$/.exec(text)?.[1];
    if (!digits) throw new Error("Enter a number, such as 12.5.");
    return Number(digits.replace(",", "."));
  }
  return typed(name, label, options, { write: String, parse, attributes: { inputmode: "decimal" } });
}

/** In seconds, typed as `90 minutes` or `7d`. @param {string} name @param {string} label @param {Options<number>} [options] */
export function durationField(name, label, options = {}) {
  /** @param {string} text */
  function parse(text) {
    const [, number, unit] =
      /^(\d{1,9}) ?(s|sec|second|m|min|minute|h|hour|d|day|w|week)s?$/.exec(text.toLowerCase()) ?? [];
    if (!unit || text.toLowerCase().endsWith("ms")) throw new Error("Enter a time, such as 12 hours or 7 days.");
    return Number(number) * SECONDS[unit[0]];
  }
  return typed(name, label, options, { write: duration, parse, attributes: { placeholder: "Such as 7 days" } });
}

/** In major units. @param {string} name @param {string} label @param {() => string} currency @param {Options<number>} [options] */
export function moneyField(name, label, currency, options = {}) {
  const control = h("input", { inputmode: "decimal", autocomplete: "off", ...options.attributes });
  /** @param {Maybe<number>} units */
  function set(units) {
    control.value =
      typeof units === "number" ? majorUnits(units, setup.decimals[currency()] ?? 0).replace(/\.0+$/, "") : "";
  }
  set(options.value);
  const element = field(name, label, control, options, () => {
    if (!control.value.trim()) return undefined;
    if (!Object.hasOwn(setup.decimals, currency())) throw new Error("Choose a currency first.");
    return minorUnits(control.value, setup.decimals[currency()]);
  });
  return Object.assign(element, { set });
}

/** A plain date stays one; all else is an instant, shown in the browser's zone. @param {string} name @param {string} label @param {Options<string>} [options] */
export function momentField(name, label, options = {}, isDate = Boolean(options.value && isPlainDate(options.value))) {
  return typed(name, label, options, {
    write: (value) => (isDate ? value : wallClock(new Date(value))),
    parse: (text) => (isDate ? text : new Date(text).toISOString()),
    attributes: { type: isDate ? "date" : "datetime-local", max: isDate ? "9999-12-31" : "9999-12-31T23:59" },
  });
}

/** @param {string} name @param {string} label @param {[value: string, text: string][]} choices @param {Options<string>} [options] */
export function selectField(name, label, choices, options = {}) {
  const control = h(
    "select",
    options.attributes,
    choices.map(([value, text]) => h("option", { value, selected: value === options.value }, text)),
  );
  return field(name, label, control, options, () => control.value || undefined);
}

/** Starts from the one that was last chosen. @param {string} name @param {Options<string>} [options] */
export function currencyField(name, options = {}) {
  const codes = Object.keys(setup.decimals).map((code) => /** @type {[string, string]} */ ([code, code]));
  const value = options.value ?? localStorage.getItem("kupon.currency") ?? (setup.demo ? "TRY" : "");
  const element = selectField(name, "Currency", [["", "Choose…"], ...codes], { ...options, value });
  element.control.addEventListener("change", () => localStorage.setItem("kupon.currency", element.control.value));
  return element;
}

/** Absent unless it is ticked. @param {string} name @param {string} label @param {Options<boolean>} [options] */
export function checkField(name, label, options = {}) {
  const control = h("input", { type: "checkbox", checked: Boolean(options.value) });
  const element = field(name, label, control, options, () => control.checked || undefined);
  element.classList.add("check");
  return element;
}
