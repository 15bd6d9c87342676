// Fields in rows, in lists that grow, and behind a choice.

import { h } from "./dom.js";
import { selectField } from "./fields.js";
import { readers } from "./form.js";
import { icon } from "./icons.js";

/** @param {Child[]} fields */
export function row(...fields) {
  return h("div.fields", null, fields);
}

/** @param {string} title @param {boolean} isOpen @param {Child[]} fields */
export function folded(title, isOpen, ...fields) {
  return h("details.folded", { open: isOpen }, h("summary", null, title), h("div.stack", null, fields));
}

/** An object that means something even when it is empty. @param {string} name @param {Child[]} fields */
export function present(name, ...fields) {
  return h("div.contents", { "data-name": name, "data-keeps": true }, fields);
}

/** Only the fields of the chosen case are read. @param {string} label @param {string} chosen @param {[key: string, text: string, fields: Child][]} cases */
export function choice(label, chosen, cases) {
  const select = selectField(
    "",
    label,
    cases.map(([key, text]) => [key, text]),
    { value: chosen },
  );
  const panes = cases.map(([, , fields]) => h("div.contents", null, fields));
  const show = () => panes.forEach((pane, at) => (pane.hidden = at !== select.control.selectedIndex));
  select.control.addEventListener("input", show);
  show();
  return Object.assign(row(select, panes), { control: select.control });
}

/**
 * A JSON array, whose rows name their fields from the row on.
 * @template T
 * @param {string} name @param {string} noun @param {T[]} items @param {(item?: T) => Child} draw
 */
export function repeated(name, noun, items, draw) {
  const rows = h("div.stack", { "data-name": name });
  readers.set(rows, () => Array.from(rows.children, () => ({})));
  const changed = () => rows.dispatchEvent(new Event("input", { bubbles: true }));
  /** @param {T} [item] */
  function add(item) {
    const onclick = () => (element.remove(), adder.focus(), changed());
    const remover = h("button.plain", { type: "button", "aria-label": `Remove this ${noun}`, onclick }, icon("close"));
    const element = h("div.repeat", { "data-row": true }, h("div.stack", null, draw(item)), remover);
    return rows.appendChild(element);
  }
  const onclick = () => /** @type {HTMLElement} */ (add().querySelector("input, select, textarea")).focus();
  const adder = h(
    "button.small",
    { type: "button", onclick },
    icon("plus"),
    `Add ${/^[aeiou]/.test(noun) ? "an" : "a"} ${noun}`,
  );
  items.forEach(add);
  return h("div.repeated", null, rows, adder);
}
