// Money as people read and type it. The API counts minor units, and no step here uses a float.

/** @param {number} units @param {number} decimals */
export function majorUnits(units, decimals) {
  const digits = String(BigInt(Math.abs(Math.round(units)))).padStart(decimals + 1, "0");
  const whole = digits.slice(0, digits.length - decimals);
  return `${units < 0 ? "-" : ""}${whole}${decimals ? "." : ""}${digits.slice(whole.length)}`;
}

/** Groups of three, or India's groups of two before the last. @param {string} whole */
function isGrouped(whole) {
  return /^[1-9]\d{0,2}([.,' ])(\d{3}\1)*\d{3}$/.test(whole) || /^[1-9]\d?(,\d\d)+,\d{3}$/.test(whole);
}

/**
 * Takes `1299.9`, `1,299.90` and `1.299,90`. It refuses `1,299`, where a guess could be out by a thousand times.
 * @param {string} typed @param {number} decimals
 */
export function minorUnits(typed, decimals) {
  const text = typed.trim().replace(/\s+/g, " ");
  const example = `such as ${majorUnits(1250 * 10 ** decimals + Math.floor(10 ** decimals / 2), decimals)}`;
  if (/^[1-9]\d{0,2}[.,]\d{3}$/.test(text) && decimals > 0 && !(decimals >= 3 && text.includes("."))) {
    throw new Error(`"${text}" can be read in two ways. Leave out the thousands separator, ${example}.`);
  }
  const [, before = "", point = "", after = ""] = /^(.*)([.,])(\d*)$/.exec(text) ?? [];
  const hasFraction = point && !before.includes(point) && !(decimals === 0 && isGrouped(text));
  const [whole, fraction] = hasFraction ? [before, after] : [text, ""];
  if (!/\d/.test(text) || !(/^\d*$/.test(whole) || isGrouped(whole))) throw new Error(`Enter an amount, ${example}.`);
  if (/[1-9]/.test(fraction.slice(decimals))) throw new Error(`This currency has ${decimals || "no"} decimals.`);
  const units = Number(whole.replace(/\D/g, "") + fraction.slice(0, decimals).padEnd(decimals, "0"));
  if (units > 1e15) throw new Error(`The most is ${majorUnits(1e15, decimals)}.`);
  return units;
}
