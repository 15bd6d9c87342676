// Every page of every role's menu: full in the demo, and empty on a new node.

import assert from "node:assert/strict";
import { test } from "node:test";
import { look, PHONE_IN_THE_DARK, start, visit } from "./rig.js";

const MENUS = {
  seller: "results demands demands/new statement deliveries api",
  crm: "results demands demands/new types groups audiences recipes fatigue shoppers api",
  support: "shoppers basket deliveries api",
  storefront: "shoppers basket deliveries api",
};
const DETAILS = [
  "shop/product/earbuds",
  "shop/mega",
  "shop/wallet",
  "shop/coupon/site-10",
  "shop/wheel",
  "demands/new?seller=volt",
  "demands/show/volt-audio",
  "demands/show/volt-regulars",
  "statement?seller=volt",
  "types/new",
  "types/show/site-10",
  "groups/show/season-sale",
  "recipes/show/price-drop",
  "recipes/edit/price-drop",
  "shoppers?user=ayse",
  "deliveries/show/KP100200",
];

const [demo, fresh] = await Promise.all([start("demo"), start("serve")]);

function menuOf(page) {
  return page.locator(".menu a").evaluateAll((links) => links.map((link) => link.hash.slice(2)));
}

async function lookAtAll(page, prefix, paths) {
  for (const path of paths) {
    await visit(page, path);
    await look(page, `${prefix}-${path.replace(/\W/g, "-")}`);
    assert.deepEqual(await page.locator(".failed").allInnerTexts(), [], path);
  }
}

test("a key sees only its role's pages, and each loads with that key", async () => {
  for (const [role, menu] of Object.entries(MENUS)) {
    const page = await fresh.signIn(role);
    assert.equal((await menuOf(page)).join(" "), menu);
    for (const path of [...menu.split(" "), "keys", "shop"]) {
      await visit(page, path);
      assert.equal(await page.locator(".failed").count(), 0, `${role}: ${path}`);
      assert.equal((await page.locator("h1").innerText()) === "No such page", ["keys", "shop"].includes(path));
    }
    await page.close();
  }
});

test("a new node's pages say that they are empty", async () => {
  const page = await fresh.signIn("admin");
  await lookAtAll(page, "empty", [...(await menuOf(page)), "demands/new?seller=new", "shoppers?user=nobody"]);
  await page.close();
});

for (const [name, options] of Object.entries({ desktop: {}, phone: PHONE_IN_THE_DARK })) {
  test(`the demo fills every page, on a ${name}`, async () => {
    const page = await demo.signIn("admin", options);
    await lookAtAll(page, name, [...(await menuOf(page)), ...DETAILS]);
    await page.close();
  });
}
