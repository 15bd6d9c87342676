import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, field, follow, look, press, settled, shows, start } from "./rig.js";

const { api, greeting, newPage } = await start("demo");

test("the demo's link signs in, and a shopper collects, wins and checks out with a storefront's key", async () => {
  const page = await newPage();
  await page.goto(/http\S+#key=\S+/.exec(greeting)[0]);
  await press(page, "Go as shopper");
  await shows(page.locator(".who"), "Storefront");
  assert.ok(!page.url().includes("key="));
  await press(page, "ayse");
  await field(page, "User id").fill("new/comer");
  await press(page, "Go on");
  await page.getByRole("button", { name: "new/comer" }).waitFor();
  const mine = (path) => api("GET", `users/new%2Fcomer/${path}`);

  await follow(page, "Electronics");
  await follow(page, "Wireless earbuds");
  await press(page, "Follow and win");
  await press(page.locator(".ticket", { hasText: "15% off at Volt" }), "Collect");
  await shows(page.locator(".ticket", { hasText: "15% off at Volt" }), "Collected");
  assert.equal((await mine("relations/follow")).items[0].target, "volt");
  await press(page, "Add to basket");
  await follow(page, "Mega Coupons");
  await press(page.locator(".ticket", { hasText: "off electronics" }), "Collect");
  await follow(page, "Where can I use this?");
  await field(page, "Search").fill("HEADPHONES");
  await eventually(async () => (await page.locator(".product").count()) === 1);
  await shows(page, /TRY.1,817.00/);

  await follow(page, "Basket (1)");
  await shows(page, /Add TRY.601.00 for 300 TL off electronics/);
  await look(page, "shop-near-miss");
  await press(page, "Add one: Wireless earbuds");
  await shows(page.locator(".total"), /TRY.1,397.99/);
  await press(page, "Check out");
  const spentButton = await page.locator("main button.primary").elementHandle();
  await press(page, "Cancel");
  await spentButton.waitForElementState("hidden");
  await eventually(async () => (await mine("orders")).items[0].status === "cancelled");
  await settled(page);
  await press(page, "Check out");
  await page.getByRole("dialog").waitFor();
  await page.reload();
  await press(page, "Check out");
  await press(page, "Pay");
  await shows(page, /You paid TRY.1,397.99 and saved TRY.450.00/);
  assert.deepEqual((await mine("orders")).items.map((it) => it.status).sort(), ["cancelled", "cancelled", "confirmed"]);

  await follow(page, "Wheel");
  let won = 0;
  for (let spin = 0; spin < 3; spin++) {
    await press(page, "Spin");
    await settled(page);
    won += await page.getByText("You won").count();
  }
  assert.equal((await mine("coupons")).items.length, 3 + won);
  await press(page, "Spin");
  await page.locator(".toast.bad").waitFor();
  await field(page, "See the demo as").selectOption("admin");
  await shows(page.locator(".who"), "Admin");
});
