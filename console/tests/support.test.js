import assert from "node:assert/strict";
import { test } from "node:test";
import { field, follow, look, press, shows, start } from "./rig.js";

const { api, signIn } = await start("demo");

test("support finds a wallet, an order, and why each coupon does or does not apply", async () => {
  const page = await signIn("support");
  await page.keyboard.type("ayse\n");
  await shows(page.getByRole("row", { name: /opening week/ }), "Expired");
  await page
    .getByRole("row", { name: /Partly refunded/ })
    .getByRole("button")
    .click();
  await shows(page.getByRole("dialog"), "1 refunded");
  await look(page, "support-order");
  await follow(page, "Try this basket with today's wallet");
  const verdict = (name, text) => shows(page.getByRole("listitem").filter({ hasText: name }), text);
  await verdict("60 TL off in the app", "It is for another channel.");
  await verdict("first 1,000", "All its uses are taken.");
  await field(page, "Product id").fill("tent");
  await page.keyboard.press("Tab");
  await shows(page, "Sold by trailhead");
  await field(page, "Unit price").fill("1999.99");
  await field(page, "Units").fill("1");
  await press(page, "Price it");
  await verdict("400 TL off", /needs TRY.0.01 more/);
  await field(page, "Units").fill("2");
  await page.keyboard.press("Enter");
  await verdict("400 TL off", "Best set");
  await look(page, "support-basket");
});

test("support searches for a late parcel, and reads its timeline", async () => {
  const page = await signIn("support");
  const { total, items } = await api("GET", "deliveries?q=izmir&late=true");
  await follow(page, "Deliveries");
  await field(page, "Search").fill("IZMIR");
  await field(page, "Only late ones").check();
  await shows(page, new RegExp(`^${total} deliveries$`));
  await follow(page, items[0].delivery_no);
  await shows(page, "after it was promised");
  assert.match(await page.locator(".timeline").innerText(), /Created.*Shipped.*Promised by.*Delivered/s);
  await look(page, "support-delivery");
  await page.goBack();
  assert.equal(await field(page, "Search").inputValue(), "IZMIR");
});
