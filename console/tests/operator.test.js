import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, field, follow, look, press, refusedAt, settled, shows, start } from "./rig.js";

const { api, signIn } = await start("demo");

test("an operator moves a shard, drains a node, and rebalances by the plan shown", async () => {
  const page = await signIn("admin");
  const shardsOn = (node) => page.getByRole("region", { name: node }).getByRole("button", { name: /^Shard/ });
  const isSettled = async () => (await api("GET", "cluster")).moving === 0;
  await eventually(isSettled);
  await follow(page, "Cluster");
  const shard = await shardsOn("node-a").first().innerText();
  await shardsOn("node-a").first().press("Enter");
  await field(page, "Move it to").selectOption("node-c");
  await press(page, "Move");
  await shardsOn("node-c")
    .filter({ hasText: new RegExp(`^${shard}$`) })
    .waitFor();

  await press(page.getByRole("region", { name: "node-b" }), "Drain…");
  await press(page, "Drain");
  await shows(page, "Drained");
  assert.equal(await shardsOn("node-b").count(), 0);
  await look(page, "operator-drained");
  await press(page, "Undrain…");
  await press(page, "Undrain");
  await shows(page, "3 of 3");

  for (let n = 0; n < 30; n++) await api("POST", `cluster/shards/${n}/move`, { to: "node-a" });
  await eventually(isSettled);
  await press(page, "Rebalance…");
  const plan = page.getByRole("dialog").getByRole("table").last().locator("tbody tr");
  await plan.first().waitFor();
  await look(page, "operator-plan");
  const before = (await api("GET", "cluster")).shards.map((it) => it.target);
  assert.ok(before.slice(0, 30).every((node) => node === "node-a"));
  const rows = (await plan.allInnerTexts()).map((row) => row.trim().split(/[\s,]+/));
  const moves = new Map(rows.flatMap(([, to, ...shards]) => shards.map((n) => [Number(n), to])));
  await page.getByRole("button", { name: /^Move \d+ shard/ }).click();
  await page.getByRole("dialog").waitFor({ state: "detached" });
  assert.deepEqual(
    (await api("GET", "cluster")).shards.map((it) => it.target),
    before.map((node, n) => moves.get(n) ?? node),
  );

  await follow(page, "Traffic");
  await shows(page, /^Baskets [1-9]/);
});

test("an operator reads a job's errors, and replays a dead letter after mending its source", async () => {
  const page = await signIn("admin");
  await follow(page, "Jobs");
  await follow(page, "launch-audience.csv");
  await shows(page, 'there is no coupon type "site-100"');
  await follow(page, "Dead letters");
  const source = await api("GET", "delivery-sources/warehouse");
  await api("PUT", "delivery-sources/warehouse", { ...source, states: { ...source.states, 35: "returned" } });
  await press(page, "Try all again");
  await shows(page, "1 went on, and 1 failed again.");
  await settled(page);
  await press(page, "Give up…");
  await press(page, "Give it up");
  await shows(page, "No delivery source or webhook has any.");
});

test("a key is shown once, and revoking it signs its holder out", async () => {
  const [page, holder] = [await signIn("admin"), await signIn("crm")];
  await follow(page, "Keys");
  await press(page, "New key");
  await field(page, "Role").selectOption("seller");
  await press(page, "Make the key");
  await refusedAt(field(page, "Seller id"), /required/);
  await field(page, "Seller id").fill("volt");
  await page.keyboard.press("Enter");
  assert.match(await field(page, "The key").inputValue(), /^kupon_\w{48}$/);
  await page.keyboard.press("Escape");
  await press(page.getByRole("row", { name: holder.keyId }), "Revoke…");
  await press(page, "Revoke");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  await follow(holder, "Groups");
  await shows(holder, "This key is unknown or has been revoked.");
  assert.equal(await holder.evaluate(() => sessionStorage.getItem("kupon.key")), null);
});
