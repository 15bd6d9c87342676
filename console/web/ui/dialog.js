// A question on top of the page. The browser's own dialog keeps the focus inside, and closes on Escape.

import { h } from "./dom.js";
import { form } from "./form.js";

/** @param {string} title @param {(close: () => void) => Child} content */
function openDialog(title, content) {
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() });
  dialog.append(
    h(
      "div.stack",
      null,
      h("h2", null, title),
      content(() => dialog.close()),
    ),
  );
  document.body.appendChild(dialog).showModal();
  return dialog;
}

/**
 * Stays open, with the refusal in it, until `onSubmit` succeeds.
 * @param {string} title @param {Parameters<typeof form>[0]} options @param {Child[]} content
 */
export function ask(title, options, ...content) {
  return openDialog(title, (close) => {
    const beside = h("button", { type: "button", onclick: close, autofocus: options.isDanger }, "Cancel");
    const onSubmit = async (/** @type {Values} */ values) => (await options.onSubmit(values), close());
    return form({ ...options, beside, onSubmit }, content);
  });
}

/** @param {string} title @param {Child[]} content */
export function tell(title, ...content) {
  return openDialog(title, (close) => [
    content,
    h("div.actions", null, h("button", { type: "button", onclick: close }, "Close")),
  ]);
}
