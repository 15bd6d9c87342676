import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, field, follow, look, PHONE_IN_THE_DARK, press, refusedAt, shows, start, visit } from "./rig.js";

const { api, newPage, signIn, adminKey } = await start("serve");

test("outside the demo a link signs nobody in, and a wrong key is refused beside its field", async () => {
  const page = await newPage();
  await page.goto(`#key=${adminKey}`);
  await field(page, "API key").fill("anahtarım");
  await press(page, "Sign in");
  await refusedAt(field(page, "API key"), /unknown/);
  await look(page, "sign-in");
  await field(page, "API key").fill(` ${adminKey} `);
  await field(page, "Stay signed in on this device").check();
  await press(page, "Sign in");
  await shows(page, "Nodes up");
  const tab = await page.context().newPage();
  await tab.goto("");
  await shows(tab, "Nodes up");
  await press(tab, "Sign out");
  await field(page, "API key").waitFor();
  assert.deepEqual(await page.context().cookies(), []);
});

test("users' text stays text, in a page and in a path", async () => {
  const text = `<img src=x onerror=alert(1)>/../?a=$&#%2F"'${"W".repeat(60)}`;
  const id = encodeURIComponent(text);
  const terms = {
    name: text,
    description: text,
    currency: "JPY",
    discount: { amount: 500 },
    ends_at: "2099-01-01T00:00:00Z",
  };
  await api("PUT", `groups/${id}`, { limit: 5 });
  await api("PUT", `coupon-types/${id}`, { ...terms, group: text });
  await api("POST", `coupon-types/${id}/coupons`, { user_ids: [text] });
  await api("PUT", `demands/${id}`, { seller_id: text, budget: 9000, terms });
  await api("POST", "delivery-sources/native/events", {
    delivery_no: text,
    state: "created",
    at: "2026-01-01T00:00:00Z",
    recipient: text,
    user_id: text,
  });
  await api("POST", "delivery-sources/native/events", { state: text });
  await api("PUT", `recipes/${id}`, {
    on: text,
    audience: { relation: text },
    variants: [{ name: text, actions: [{ push: { title: text } }] }],
  });
  const page = await signIn("admin", PHONE_IN_THE_DARK);
  for (const list of ["types", "groups", "demands", "deliveries", "recipes"]) {
    await visit(page, list);
    await look(page, `text-${list}`);
    await follow(page, text);
    await page.locator("h1", { hasText: text }).waitFor();
    await look(page, `text-${list}-one`);
    assert.equal(await page.locator("main img, .failed").count(), 0, list);
  }
  await visit(page, `shoppers?user=${id}`);
  await shows(page, /¥500 off/);
  await visit(page, "shoppers?user=..");
  await shows(page, 'cannot ask for the id ".."');
});

test("a page that cannot load says so, and recovers", async () => {
  const page = await signIn("crm");
  await page.route("**/v1/groups?*", (route) => route.abort(), { times: 1 });
  await follow(page, "Groups");
  await shows(page.getByRole("alert"), "Kupon did not answer.");
  await look(page, "failure");
  await press(page, "Try again");
  await shows(page, "A group caps");
});

test("the menu opens on a phone, the theme lasts, and the reference opens by keyboard", async () => {
  const page = await signIn("support", PHONE_IN_THE_DARK);
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const dark = await background();
  await press(page, "Menu");
  await press(page, "Light or dark");
  await follow(page, "API reference");
  await page.reload();
  await field(page, "Search").fill("refunds/");
  await eventually(async () => (await page.locator(".operation").count()) === 1);
  assert.notEqual(await background(), dark);
  await page.locator(".operation summary").press("Enter");
  await shows(page, "For keys of the role admin, storefront.");
  await page.locator(".schema summary").first().press("Enter");
  await shows(page, /^quantity$/);
  await look(page, "reference");
});
