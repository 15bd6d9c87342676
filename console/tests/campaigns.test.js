import assert from "node:assert/strict";
import { test } from "node:test";
import { field, follow, look, press, refusedAt, settled, shows, start, visit } from "./rig.js";

const { api, signIn } = await start("demo");

test("a seller picks an offer from the matrix, mends it after a rejection, and CRM approves it", async () => {
  const [seller, crm] = [await signIn("seller"), await signIn("crm")];
  await follow(seller, "New demand");
  await seller.getByRole("radio", { name: /recommended/, checked: true }).waitFor({ state: "attached" });
  await field(seller, "Budget").fill("12,500");
  await press(seller, "Send for approval");
  await refusedAt(field(seller, "Budget"), /two ways/);
  await field(seller, "Budget").fill("12.500,50");
  await field(seller, "Average basket").fill("400");
  const cell = seller.getByRole("radio", { name: /^TRY.60 off TRY.400, 208 coupons/ });
  await cell.press("Space");
  await cell.press("ArrowRight");
  await field(seller, "Name").fill("Boot week");
  await seller.getByRole("button", { name: /^boots/ }).click();
  await shows(seller, "3 products");
  await shows(seller.locator(".ticket"), /TRY.80/);
  await shows(seller.getByRole("row", { name: /Harbour rain boots/ }), /TRY.469.00/);
  await look(seller, "seller-demand");
  await press(seller, "Send for approval");
  await shows(seller, "Requested");
  const id = decodeURIComponent(seller.url().split("/").pop());
  const { budget, terms } = await api("GET", `demands/${id}`);
  assert.deepEqual(
    [budget, terms.discount, terms.min_spend, terms.include],
    [1_250_050, { amount: 8000 }, 40_000, { categories: ["boots"] }],
  );
  assert.equal(await seller.getByRole("button", { name: "Approve and issue" }).count(), 0);

  await crm.reload();
  await follow(crm, "Boot week");
  await press(crm, "Reject…");
  await field(crm, "Reason").fill("Make it a percentage.");
  await press(crm, "Reject");
  await shows(crm, "Make it a percentage.");
  await follow(seller, "Change");
  await field(seller, "Discount").selectOption("percent");
  await field(seller, "Percent off").fill("150");
  await press(seller, "Send for approval");
  await refusedAt(field(seller, "Percent off"), /at most 100/);
  await field(seller, "Percent off").fill("12,5");
  await field(seller, "At most").fill("125");
  await press(seller, "Send for approval");
  await shows(seller, "Requested");

  await api("PATCH", `demands/${id}`, { terms: { description: "Unfit to print" } });
  await follow(seller, "Change");
  await crm.reload();
  await field(crm, "Description").clear();
  await press(crm, "Approve and issue");
  await shows(crm, "100 shoppers got this coupon.");
  await field(seller, "Budget").fill("500");
  await seller.keyboard.press("Enter");
  await shows(seller, "The budget pays for 4 coupons");
  await shows(seller, "already approved");
  await look(crm, "crm-approved");
  const { type } = await api("GET", `demands/${id}`);
  const { discount, description } = await api("GET", `coupon-types/${type}`);
  assert.deepEqual([discount, description], [{ percent: 12.5, max: 12_500 }, undefined]);
});

test("a seller reads its usage ratio and its statement, and downloads the entries", async () => {
  const seller = await signIn("seller", { seller_id: "volt" });
  await shows(seller.getByRole("row", { name: /15% off at Volt/ }), /\d%$/);
  assert.doesNotMatch(await seller.locator("main").innerText(), /Nordic/);
  await look(seller, "seller-results");
  await api("POST", "coupon-types/volt-15/coupons", { user_ids: ["buyer"] });
  const lines = [{ id: "a", product_id: "p", seller_id: "volt", total: 70_000 }];
  await api("PUT", "users/buyer/orders/own-order", { coupons: ["volt-15"], basket: { currency: "TRY", lines } });
  await follow(seller, "Statement");
  await shows(seller, "15% off at Volt");
  const [download] = await Promise.all([seller.waitForEvent("download"), press(seller, "Download every entry")]);
  assert.match(String(await (await download.createReadStream()).toArray()), /own-order.*10500/);
});

test("CRM makes a group and a type, previews a file, gives it out and takes it back", async () => {
  const crm = await signIn("crm");
  await follow(crm, "Groups");
  await press(crm, "New group");
  await field(crm, "Id").fill("spring");
  await field(crm, "Most uses").fill("1,000");
  await press(crm, "Save");
  await crm.waitForURL(/groups\/show\/spring$/);
  await shows(crm, "of 1,000");
  await visit(crm, "types/new");
  for (const [label, text] of Object.entries({
    Name: "Spring",
    Id: "spring-20",
    "Amount off": "20.5",
    Ends: "2099-03-01T00:00",
    Group: "sprnig",
  })) {
    await field(crm, label).fill(text);
  }
  await follow(crm, "Groups");
  await press(crm, "Cancel");
  await press(crm, "Save");
  await refusedAt(field(crm, "Group"), /sprnig/);
  await field(crm, "Group").fill("spring");
  await press(crm, "Save");
  await follow(crm, "Give to shoppers");
  assert.equal((await api("GET", "coupon-types/spring-20")).ends_at, "2099-02-28T21:00:00Z");

  const buffer = Buffer.from("\ufeffUser ID\r\n007\r\nmert\r\nmert\r\n1.2E+11\r\n");
  await field(crm, "File").setInputFiles({ name: "spring.csv", mimeType: "text/csv", buffer });
  await press(crm, "Preview");
  await shows(crm, /^TRY.41$/);
  await shows(crm, "a spreadsheet has rounded");
  await look(crm, "crm-audience");
  const wallet = async () => (await api("GET", "users/007/coupons")).items.length;
  assert.equal(await wallet(), 0);
  await press(crm, "Give 2 coupons");
  await crm.getByRole("heading", { name: "spring.csv Done" }).waitFor();
  assert.equal(await wallet(), 1);
  await press(crm, "Undo…");
  await press(crm, "Take them back");
  await crm.getByRole("heading", { name: "Undo Done" }).waitFor();
  assert.equal(await wallet(), 0);
  await crm.goBack();
  await shows(crm, /^Undone$/);
  await press(crm, "Undo…");
  await press(crm, "Take them back");
  await shows(crm, "no unused coupons left to take");
});

test("a pasted list must be only ids, and a coupon that nobody can use is marked", async () => {
  const crm = await signIn("crm");
  await visit(crm, "audiences?type=midnight");
  await field(crm, "Shoppers").selectOption("typed");
  for (const pasted of ["u1\tAyse\nu2\tMert", "u1,Ayse\nu2,Mert", "ayse mert"]) {
    await field(crm, "User ids").fill(pasted);
    await press(crm, "Preview");
    await refusedAt(field(crm, "User ids"), /more than an id/);
  }
  await field(crm, "User ids").fill("User ID\nu1\n\nu2\n");
  await press(crm, "Preview");
  await shows(crm, "Give 2 coupons");
  await shows(crm, "This coupon is sold out");
});

test("a burn-down starts at the cap", async () => {
  const crm = await signIn("crm");
  await visit(crm, "groups/show/first-1000");
  await shows(crm, "Nothing is left.");
  for (let step = 0; step < 3; step++) await crm.getByRole("img", { name: /^Uses left/ }).press("ArrowLeft");
  await shows(crm, "Left 1,000");
});

test("CRM writes a recipe, tries it, and caps pushes", async () => {
  const crm = await signIn("crm");
  await visit(crm, "recipes/new");
  await field(crm, "Id").fill("price-drop");
  await field(crm, "Title").fill("{nmae} is cheaper");
  await press(crm, "Save");
  await refusedAt(field(crm, "Id"), /already/);
  await field(crm, "Id").fill("cheaper");
  await press(crm, "Save");
  await refusedAt(field(crm, "Title"), /nmae/);
  await field(crm, "Title").fill("It is cheaper");
  await field(crm, "The event's target").fill("tent");
  await press(crm, "Preview");
  await shows(crm, /\d+ shoppers in the audience/);
  await press(crm, "Save");
  await shows(crm, "No event has reached anyone yet.");

  await follow(crm, "Fatigue");
  await field(crm, "From one sender").selectOption("free");
  await press(crm, "Add a joint cap");
  const cap = crm.locator(".repeat");
  await field(cap, "Services").fill("cheaper, price-drop");
  await field(cap, "Most pushes").fill("2");
  await field(cap, "In any").fill("7d");
  await press(crm, "Save");
  await shows(crm, "The caps are saved.");
  const { user, sender, services } = await api("GET", "fatigue");
  assert.deepEqual(
    [user.max, sender, services],
    [3, null, [{ services: ["cheaper", "price-drop"], max: 2, per_seconds: 604_800 }]],
  );
});

test("saving a form changes only what was edited, and never overwrites a newer type", async () => {
  const crm = await signIn("crm");
  const stored = await api("PUT", "coupon-types/intricate", {
    name: " Odd ",
    currency: "KWD",
    discount: { percent: 7.25, max: 1500 },
    min_spend: 0,
    starts_at: "2020-01-01T00:00:07.5Z",
    ends_at: "2099-01-01",
    time_zone: "Asia/Seoul",
    include: { products: ["a,b", "c"] },
    exclude: { tags: ["x"] },
    unit_price: { max: 9 },
    collect: {},
    paused: true,
    schedule: { weekdays: ["fri"], from: "20:00", until: "02:00" },
    channels: ["app"],
    exclusive: true,
    per_user: 4,
    description: "Two\nlines",
  });
  await visit(crm, "types/edit/intricate");
  await field(crm, "Minimum units").fill("2");
  await field(crm, "Only products").fill("a,b\nc\nd");
  await press(crm, "Save");
  await follow(crm, "Change");
  assert.deepEqual(await api("GET", "coupon-types/intricate"), {
    ...stored,
    min_quantity: 2,
    include: { products: ["a,b", "c", "d"] },
  });
  await field(crm, "Name").fill("Mine");
  await api("PATCH", "coupon-types/intricate", { name: "Theirs" });
  await press(crm, "Save");
  await shows(crm, "someone has changed this meanwhile");

  const recipe = await api("GET", "recipes/price-drop");
  await visit(crm, "recipes/edit/price-drop");
  await press(crm, "Save");
  await shows(crm, /with-coupon brings clearly more buyers/);
  assert.deepEqual(await api("GET", "recipes/price-drop"), recipe);
  await api("PUT", "recipes/price-drop", { ...recipe, variants: [{ name: "holdout" }] });
  await follow(crm, "Change");
  await crm.getByRole("button", { name: "Save", exact: true }).waitFor();
  await settled(crm);
  await api("PUT", "recipes/price-drop", { ...recipe, paused: true });
  await press(crm, "Save");
  await shows(crm, "someone has changed this meanwhile");
});
