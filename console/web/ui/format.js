// Numbers, money and times as text. Times are in the browser's zone.

import { setup } from "../app/session.js";
import { majorUnits } from "./money.js";

const LOCALE = "en-GB";
const SPANS = /** @type {const} */ ([
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
]);

export const DAY_MILLISECONDS = 86_400_000;
export const NONE = "–";
export const TIME_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** @param {number} units @param {string} currency @param {Intl.NumberFormatOptions} [options] */
export function money(units, currency, options = {}) {
  const decimals = setup.decimals[currency] ?? 0;
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  const format = new Intl.NumberFormat(LOCALE, { style: "currency", currency, ...digits, ...options });
  return format.format(/** @type {`${number}`} */ (majorUnits(units, decimals)));
}

/** Without zero decimals. @param {number} units @param {string} currency */
export function roundMoney(units, currency) {
  return money(units, currency, { trailingZeroDisplay: "stripIfInteger" });
}

/** For an axis. @param {number} units @param {string} currency */
export function shortMoney(units, currency) {
  return short(units / 10 ** (setup.decimals[currency] ?? 0));
}

/** @param {number} value */
export function count(value, decimals = 0) {
  return value.toLocaleString(LOCALE, { maximumFractionDigits: decimals });
}

/** @param {number} value */
export function short(value) {
  return value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
}

/** @param {number} value @param {string} noun */
export function plural(value, noun, nouns = `${noun}s`) {
  return `${count(value)} ${value === 1 ? noun : nouns}`;
}

/** @param {Maybe<number>} share */
export function percent(share) {
  return typeof share === "number"
    ? share.toLocaleString(LOCALE, { style: "percent", maximumFractionDigits: 1 })
    : NONE;
}

/** A plain date stays that date in any zone. @param {string} text @param {Intl.DateTimeFormatOptions} [options] */
export function date(text, options = { dateStyle: "medium" }) {
  return new Date(text).toLocaleDateString(LOCALE, { ...options, timeZone: isPlainDate(text) ? "UTC" : TIME_ZONE });
}

/** An instant that ends something is outside it, and a plain date inside. @param {string} end */
export function lastDay(end) {
  return date(isPlainDate(end) ? end : new Date(Date.parse(end) - 1).toISOString());
}

/** @param {string} text */
export function shortDate(text) {
  return date(text, { day: "numeric", month: "short" });
}

/** @param {string} text */
export function instant(text) {
  return isPlainDate(text)
    ? date(text)
    : new Date(text).toLocaleString(LOCALE, { dateStyle: "medium", timeStyle: "short" });
}

/** @param {string} text */
export function timeOfDay(text) {
  return new Date(text).toLocaleTimeString(LOCALE);
}

/** @param {string} text */
export function isPlainDate(text) {
  return !/t/i.test(text);
}

/** What a clock on the wall shows, as `2027-01-02T15:04`. @param {Date} moment */
export function wallClock(moment) {
  return new Date(moment.getTime() - moment.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

/** As `2027-01-02`. @param {string} timeZone */
export function today(timeZone) {
  return new Date().toLocaleDateString("sv", { timeZone });
}

/** In the largest unit that divides it. @param {number} seconds */
export function duration(seconds) {
  const [unit, length] = SPANS.find(([, length]) => seconds % length === 0) ?? SPANS[3];
  return plural(seconds / length, unit);
}

/** `out_for_delivery` as `Out for delivery`. @param {string} code */
export function words(code) {
  return code.charAt(0).toUpperCase() + code.slice(1).replace(/[_-]/g, " ");
}

/** @template T @param {T[]} items @param {(item: T) => number} part */
export function sum(items, part) {
  return items.reduce((total, item) => total + part(item), 0);
}
