import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { promisify } from "node:util";
import { start } from "./rig.js";

const { api, url, adminKey } = await start("serve");
await api("PUT", "groups/g", { limit: 10 });
await api("PUT", "coupon-types/shoes50", {
  name: "Shoes",
  currency: "TRY",
  discount: { amount: 5000 },
  ends_at: "2099-01-01T00:00:00Z",
  group: "g",
});
await api("POST", "coupon-types/shoes50/coupons", { user_ids: ["mert", "ayse"] });

/** Every request reaches Kupon. `fate` then says what its sender hears: `lost`, `busy` or the reply. */
async function runExample(user, fate) {
  const attempts = new Map();
  const proxy = createServer(async (request, response) => {
    const { method, url: path, headers } = request;
    const reply = await fetch(url + path, {
      method,
      headers: { authorization: headers.authorization },
      body: await buffer(request),
    });
    attempts.set(path, (attempts.get(path) ?? 0) + 1);
    const [heard, body] = [fate(path, attempts.get(path)), await reply.text()];
    if (heard === "lost") response.destroy();
    else response.writeHead(heard === "busy" ? 503 : reply.status).end(body);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  const env = { KUPON_URL: `http://127.0.0.1:${proxy.address().port}`, KUPON_KEY: adminKey };
  const example = join(import.meta.dirname, "../../examples/checkout.mjs");
  return promisify(execFile)(process.execPath, [example, user, "1001"], { env }).finally(() => proxy.close());
}

test("each step of the example takes effect once, whatever replies are lost", async () => {
  const { stdout } = await runExample("mert", (_, attempt) => ["lost", "busy"][attempt - 1]);
  assert.equal(stdout, "held: 19000 to pay, after 5000 off\nconfirmed: order 1001\nrefunded: 9500\n");
  const { used, held, spent } = await api("GET", "groups/g");
  assert.deepEqual([used, held, spent], [1, 0, 2500]);
});

test("an order that is already confirmed is not charged again", async () => {
  await runExample("without-coupons", () => {});
  assert.doesNotMatch((await runExample("without-coupons", () => {})).stdout, /to pay/);
});

test("when the example gives up on an order, it frees the coupon", async () => {
  await assert.rejects(
    runExample("ayse", (path) => path.endsWith("/1001") && "lost"),
    /no answer to PUT/,
  );
  assert.equal((await api("GET", "users/ayse/orders/1001")).status, "cancelled");
  assert.equal((await api("GET", "users/ayse/coupons")).items[0].status, "active");
});
