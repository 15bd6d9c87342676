// A checkout against Kupon with its retries done right: price, hold, pay, confirm, and later refund.
// It runs after the first steps of docs/getting-started.md: node examples/checkout.mjs mert

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

const { KUPON_URL = "http://127.0.0.1:7340", KUPON_KEY } = process.env;
const ATTEMPT_MILLISECONDS = 3000;
/** What a shopper will wait. */
const PLACING_MILLISECONDS = 10_000;
/** Longer than a payment can take. */
const HOLD_SECONDS = 900;

/** Kupon has answered, and sending the same again would not help. */
class Refusal extends Error {
  /** @param {{code?: string, detail?: string}} problem */
  constructor({ code, detail }) {
    super(detail);
    this.code = code;
  }
}

/**
 * Sends the very same request until Kupon answers it, or the patience is used up.
 * @param {string} method @param {string[]} path @param {object} [body]
 */
async function call(method, path, body, patience = HOLD_SECONDS * 1000) {
  const url = `${KUPON_URL}/v1/${path.map(encodeURIComponent).join("/")}`;
  const request = { method, headers: { authorization: `Bearer ${KUPON_KEY}` }, body: JSON.stringify(body) };
  for (let [deadline, backoff] = [Date.now() + patience, 100]; ; backoff = Math.min(backoff * 2, 5000)) {
    let asked = 0;
    try {
      const response = await fetch(url, { ...request, signal: AbortSignal.timeout(ATTEMPT_MILLISECONDS) });
      if (response.ok) return await response.json();
      if (response.status < 500 && response.status !== 429) throw new Refusal(await response.json().catch(() => ({})));
      asked = 1000 * Number(response.headers.get("retry-after")) || 0;
    } catch (error) {
      // Without a reply it may or may not have taken effect. Sending it again is safe either way.
      if (error instanceof Refusal) throw error;
    }
    // The jitter keeps all clients from coming back at once.
    const wait = asked + Math.random() * backoff;
    if (Date.now() + wait > deadline) throw new Error(`no answer to ${method} ${url}`);
    await sleep(wait);
  }
}

/** @typedef {{user: string, id: string, terms: object}} Attempt */
/** @typedef {{charge(id: string, total: number): Promise<boolean>, giveBack(id: string): Promise<void>}} Payments */

/** @param {string} user @param {string} id @param {object} basket @returns {Promise<Attempt>} */
async function price(user, id, basket) {
  const { best } = await call("POST", ["users", user, "basket"], basket, PLACING_MILLISECONDS);
  const coupons = best.coupons.map((/** @type {{type: string}} */ coupon) => coupon.type);
  return { user, id, terms: { basket, coupons, expected_discount: best.discount, hold_seconds: HOLD_SECONDS } };
}

/**
 * After a crash, or a payment without an answer, call it again with the same attempt.
 * @param {Attempt} attempt @param {Payments} payments Each of its calls must take effect once for an id.
 */
async function checkOut({ user, id, terms }, payments) {
  const order = ["users", user, "orders", id];
  const cancel = () => call("POST", [...order, "cancel"]);
  try {
    const placed = await call("PUT", order, terms, PLACING_MILLISECONDS).catch(async (error) => {
      // It may have been placed, or may still arrive. A cancel settles both.
      if (!(error instanceof Refusal)) await cancel().then(() => payments.giveBack(id));
      throw error;
    });
    if (placed.status !== "held") return placed;
    console.log(`held: ${placed.total} to pay, after ${placed.discount} off`);
    return await ((await payments.charge(id, placed.total)) ? call("POST", [...order, "confirm"]) : cancel());
  } catch (error) {
    // The hold ran out, perhaps after the shopper had paid.
    if (error instanceof Refusal && error.code === "order_closed") await payments.giveBack(id);
    throw error;
  }
}

const [user = "mert", id = randomUUID()] = process.argv.slice(2);
const lines = [{ id: "a", product_id: "p1", categories: ["shoes"], unit_price: 12_000, quantity: 2 }];
// A real shop stores the attempt with its own order here: pricing again would not see the held coupons.
const attempt = await price(user, id, { currency: "TRY", lines });
const { status } = await checkOut(attempt, { charge: async () => true, giveBack: async () => {} });
console.log(`${status}: order ${id}`);
const refund = await call("PUT", ["users", user, "orders", id, "refunds", "return-1"], {
  lines: [{ id: "a", quantity: 1 }],
});
console.log(`refunded: ${refund.amount}`);
