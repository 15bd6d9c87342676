// Forms whose fields are named by their paths in a request's JSON, so that the API's refusals land beside them.

import { Problem } from "../app/api.js";
import { fill, h } from "./dom.js";
import { sentence } from "./states.js";

const TYPING_MILLISECONDS = 250;

/** How each control's text becomes a value. One that is empty gives undefined. @type {WeakMap<Element, () => unknown>} */
export const readers = new WeakMap();

/** @typedef {(string | number)[]} Path */

/** A row of a list adds its position, and the list its name. @param {HTMLElement} element @returns {Path} */
function pathOf(element) {
  const row = element.parentElement?.closest("[data-row]");
  const own = (element.dataset.name ?? "").split(".").filter(Boolean);
  if (!row?.parentElement) return own;
  return [...pathOf(row.parentElement), [...row.parentElement.children].indexOf(row), ...own];
}

/** As the API writes it: `variants[0].name`. @param {HTMLElement} element */
function fieldName(element) {
  return pathOf(element)
    .map((part) => (typeof part === "number" ? `[${part}]` : `.${part}`))
    .join("")
    .slice(1);
}

/** Undefined removes the value, and any object that this leaves empty. @param {Values} target @param {Path} path @param {unknown} value */
function assign(target, [first, ...rest], value) {
  if (rest.length) {
    assign((target[first] ??= {}), rest, value);
    if (!Object.keys(target[first]).length && !Array.isArray(target)) delete target[first];
  } else if (value === undefined) delete target[first];
  else target[first] = value;
}

/** @param {HTMLElement} root */
function controlsOf(root) {
  return [.../** @type {NodeListOf<HTMLElement>} */ (root.querySelectorAll("[data-name]"))];
}

/** @param {HTMLElement} control */
function isHidden(control) {
  return control.closest("[hidden]") !== null;
}

/**
 * Writes the fields over `base`, so that what the form does not show is kept.
 * @param {HTMLElement} root @param {object} [base]
 */
export function readForm(root, base = {}) {
  /** @type {Values} */
  const values = structuredClone(base);
  /** @type {Problem[]} */
  const faults = [];
  const [controls, inLists] = [controlsOf(root), (/** @type {Element} */ it) => it.closest("[data-row]")];
  controls.filter((it) => isHidden(it) && !inLists(it)).forEach((it) => assign(values, pathOf(it), undefined));
  const shown = controls.filter((control) => !isHidden(control));
  for (const control of shown.filter((it) => it.dataset.keeps === undefined)) {
    try {
      assign(values, pathOf(control), readers.get(control)?.());
    } catch (error) {
      faults.push(new Problem({ detail: sentence(error), field: fieldName(control) }));
    }
  }
  for (const path of shown.filter((it) => it.dataset.keeps !== undefined).map(pathOf)) {
    path.reduce((parent, part) => (parent[part] ??= {}), values);
  }
  return { values, faults };
}

/** The control that is named, or the first inside what is named, or the nearest around it. @param {HTMLElement} root @param {string} field */
function controlFor(root, field) {
  const controls = controlsOf(root).filter((it) => !isHidden(it) && it.hasAttribute("aria-describedby"));
  for (let name = field; name; name = name.replace(/(^|\.|\[)[^.[]*$/, "")) {
    const isInside = (/** @type {HTMLElement} */ it) =>
      [".", "["].some((next) => `${fieldName(it)}.`.startsWith(name + next));
    const found = controls.find(isInside);
    // A wider match than the field's own object would point at the wrong control.
    if (found) return name === field || fieldName(found) === name ? found : undefined;
  }
  return undefined;
}

/** @param {HTMLFormElement} root @param {unknown[]} faults @param {boolean} [isQuiet] Leaves the focus where it is. */
export function showFaults(root, faults, isQuiet = false) {
  root.querySelectorAll(".fault").forEach((fault) => fill(fault));
  root.querySelectorAll("[aria-invalid]").forEach((control) => control.removeAttribute("aria-invalid"));
  for (const fault of faults) {
    const isConflict = fault instanceof Problem && fault.code === "version_conflict";
    const isTaken = isConflict && root.querySelector('[data-name="id"]:enabled');
    const field = isTaken ? "id" : fault instanceof Problem ? fault.field : "";
    const control = controlFor(root, field);
    const conflict = isTaken ? "This id is taken." : "Someone has changed this meanwhile. Reload to see what is there.";
    const message = isConflict ? conflict : sentence(fault);
    const place = control?.closest(".field")?.querySelector(".fault") ?? root.querySelector(":scope > .fault");
    control?.setAttribute("aria-invalid", "true");
    control?.closest("details")?.setAttribute("open", "");
    if (place) fill(place, control ? sentence(message.replace(`${field}: `, "")) : message);
  }
  const first = root.querySelector("[aria-invalid]");
  if (first instanceof HTMLElement && !isQuiet) first.focus();
}

/** Calls `listener` once the typing pauses. @param {HTMLElement} root @param {() => void} listener */
export function onEdit(root, listener) {
  let timer = 0;
  root.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => root.isConnected && listener(), TYPING_MILLISECONDS);
  });
}

/**
 * @param {{submit: string, onSubmit: (values: Values) => unknown, base?: object, beside?: Child, isDanger?: boolean, isLong?: boolean}} options
 *   Leaving a long form with edits in it asks first.
 * @param {Child[]} fields
 */
export function form({ submit, onSubmit, base, beside, isDanger, isLong }, ...fields) {
  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (button.ariaBusy === "true") return;
    const { values, faults } = readForm(element, base);
    showFaults(element, faults);
    if (faults.length) return;
    button.ariaBusy = "true";
    try {
      await onSubmit(values);
      delete element.dataset.unsaved;
    } catch (error) {
      showFaults(element, [error]);
    }
    button.ariaBusy = "false";
  }
  const button = h(isDanger ? "button.danger" : "button.primary", { type: "submit" }, submit);
  const element = h(
    "form.stack",
    { novalidate: true, onsubmit },
    fields,
    h("p.fault", { role: "alert" }),
    h("div.actions", null, button, beside),
  );
  if (isLong) element.addEventListener("input", () => (element.dataset.unsaved = ""));
  return element;
}

/**
 * Filters that apply as they are typed.
 * @param {(values: Values) => void} onChange @param {Child[]} fields
 */
export function filters(onChange, ...fields) {
  function apply() {
    const { values, faults } = readForm(element);
    showFaults(element, faults, true);
    if (!faults.length) onChange(values);
  }
  const element = h(
    "form.filters",
    { role: "search", novalidate: true, onsubmit: (event) => (event.preventDefault(), apply()) },
    fields,
  );
  onEdit(element, apply);
  return element;
}
