// Tables, and lists that the API gives a page at a time.

import { h } from "./dom.js";
import { action } from "./parts.js";

/**
 * @template T
 * @typedef {[title: string, cell: (item: T) => Child, kind?: "number" | "end"]} Column
 */

/** @template T @param {Column<T>[]} columns @param {T} item */
function row(columns, item) {
  return h(
    "tr",
    null,
    columns.map(([title, cell, kind]) =>
      h("td", { class: kind, "data-title": kind === "end" ? null : title }, h("div", null, cell(item))),
    ),
  );
}

/** @template T @param {T[]} items @param {Column<T>[]} columns */
export function table(items, columns) {
  const titles = columns.map(([title, , kind]) =>
    h("th", { scope: "col", class: kind }, h("span", { class: kind === "end" && "unseen" }, title)),
  );
  return h(
    "table.rows",
    null,
    h("thead", null, h("tr", null, titles)),
    h(
      "tbody",
      null,
      items.map((item) => row(columns, item)),
    ),
  );
}

/** A filtered page can be empty before the end. @template T @param {Pager<T>} load @param {Maybe<string>} cursor */
async function nextItems(load, cursor) {
  let page = await load(cursor);
  while (!page.items.length && page.next) page = await load(page.next);
  return page;
}

/** Reads up to about `most` items. @template T @param {Pager<T>} load */
export async function readAll(load, most = 5000) {
  let { items, next } = await load(null);
  while (next && items.length < most) {
    const page = await load(next);
    [items, next] = [items.concat(page.items), page.next];
  }
  return { items, isWhole: !next };
}

/**
 * @template T
 * @param {Pager<T>} load @param {Element} list @param {(item: T) => Element} draw
 * @returns {Promise<Child>} The button that appends the next page.
 */
export async function fillByPage(load, list, draw) {
  /** @type {Maybe<string>} */
  let cursor = null;
  const more = h("div.more", null, action("Show more", extend));
  async function extend() {
    const { items, next } = await nextItems(load, cursor);
    list.append(...items.map(draw));
    [cursor, more.hidden] = [next, !next];
  }
  await extend();
  return more;
}

/** @template T @param {Pager<T>} load @param {Child} whenEmpty @param {Column<T>[]} columns */
export async function pagedTable(load, whenEmpty, columns) {
  const element = table([], columns);
  const more = await fillByPage(load, element.tBodies[0], (item) => row(columns, item));
  return element.tBodies[0].rows.length ? [element, more] : whenEmpty;
}
