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
class Refusal extends Error {}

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
      if (response.status < 500 && response.status !== 429) throw new Refusal(await response.text());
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

/**
 * Store `id` with your own order before you call this, so that after a crash you can finish or cancel it.
 * @param {string} user @param {string} id @param {object} basket @param {(total: number) => Promise<boolean>} charge
 */
async function checkOut(user, id, basket, charge) {
  const order = ["users", user, "orders", id];
  const { best } = await call("POST", ["users", user, "basket"], basket, PLACING_MILLISECONDS);
  const coupons = best.coupons.map((/** @type {{type: string}} */ coupon) => coupon.type);
  const terms = { basket, coupons, expected_discount: best.discount, hold_seconds: HOLD_SECONDS };
  const held = await call("PUT", order, terms, PLACING_MILLISECONDS).catch(async (error) => {
    // It may have been placed, or may still arrive. A cancel settles both.
    if (!(error instanceof Refusal)) await call("POST", [...order, "cancel"]);
    throw error;
  });
  console.log(`${held.status}: ${held.total} to pay, after ${held.discount} off`);
  return call("POST", [...order, (await charge(held.total)) ? "confirm" : "cancel"]);
}

const [user = "mert", id = randomUUID()] = process.argv.slice(2);
const lines = [{ id: "a", product_id: "p1", categories: ["shoes"], unit_price: 12_000, quantity: 2 }];
const { status } = await checkOut(user, id, { currency: "TRY", lines }, async () => true);
console.log(`${status}: order ${id}`);
const refund = await call("PUT", ["users", user, "orders", id, "refunds", "return-1"], {
  lines: [{ id: "a", quantity: 1 }],
});
console.log(`refunded: ${refund.amount}`);
