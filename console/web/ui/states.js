// What stands in a place while its data loads, when there is none, and when it fails.

import { fill, h } from "./dom.js";
import { icon } from "./icons.js";

const TOAST_MILLISECONDS = 5000;

export function loading() {
  return h("div.loading", { role: "progressbar", "aria-label": "Loading" }, h("i"), h("i"), h("i"));
}

/** @param {string} text @param {Child} [next] What to do about it. */
export function empty(text, next) {
  return h("div.state", null, icon("ticket"), h("p", null, text), next);
}

/** The API's details start in lower case. @param {unknown} error */
export function sentence(error) {
  const text = error instanceof Error ? error.message : String(error);
  return (/^\S+:/.test(text) ? text : text.charAt(0).toUpperCase() + text.slice(1)).replace(/[^.]$/, "$&.");
}

/** @param {unknown} error @param {() => void} retry */
export function failure(error, retry) {
  return h(
    "div.state.failed",
    { role: "alert" },
    icon("warning"),
    h("p", null, sentence(error)),
    h("button", { type: "button", onclick: retry }, "Try again"),
  );
}

/**
 * A part of a page that loads by itself. Only the newest load shows, and the old content stays until then.
 * @param {() => Promise<Child>} load
 */
export function region(load) {
  let newest = 0;
  const element = h("div.region", null, loading());
  async function reload() {
    const own = ++newest;
    element.ariaBusy = "true";
    const content = await load().catch((error) => failure(error, reload));
    if (own !== newest) return;
    element.ariaBusy = "false";
    fill(element, content);
  }
  reload();
  return Object.assign(element, { reload });
}

/** @param {number} milliseconds */
export function pause(milliseconds) {
  return new Promise((resume) => setTimeout(resume, milliseconds));
}

/**
 * Repeats `update` while the page is shown, until it returns false. Returns a line that tells when it fails.
 * @param {AbortSignal} signal @param {number} milliseconds @param {() => Promise<boolean | void>} update
 */
export function keepFresh(signal, milliseconds, update) {
  const warning = h("p.notice.warn", { role: "alert", hidden: true });
  (async () => {
    for (await pause(milliseconds); !signal.aborted; await pause(milliseconds)) {
      try {
        if (!document.hidden && (await update()) === false) return void (warning.hidden = true);
        warning.hidden = true;
      } catch (error) {
        warning.hidden = false;
        warning.textContent = `This page is out of date. ${sentence(error)}`;
      }
    }
  })();
  return warning;
}

/** @param {string} text */
export function toast(text, isBad = false) {
  const element = h(isBad ? "p.toast.bad" : "p.toast", null, icon(isBad ? "warning" : "check"), text);
  document.getElementById("toasts")?.replaceChildren(element);
  setTimeout(() => element.remove(), isBad ? TOAST_MILLISECONDS * 2 : TOAST_MILLISECONDS);
}
