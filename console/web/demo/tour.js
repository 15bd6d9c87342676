// The demo's first page, and its way to look through each role's eyes.

import { api, credentials } from "../app/api.js";
import { TOUR_KEYS } from "../app/pages.js";
import { href } from "../app/router.js";
import { caller, signIn } from "../app/session.js";
import { h } from "../ui/dom.js";
import { selectField } from "../ui/fields.js";
import { icon } from "../ui/icons.js";
import { action, heading } from "../ui/parts.js";
import { sentence, toast } from "../ui/states.js";

const SELLER = "nordic-shoes";

/** @type {[role: Role, name: string, icon: IconName, path: string, task: string][]} */
const STOPS = [
  ["storefront", "Shopper", "bag", "shop", "Collect a coupon, spin the wheel, and see the basket find the best set."],
  [
    "seller",
    "Seller",
    "plus",
    "demands/new",
    "Pick an offer from the matrix, and watch the coupon and its products take shape.",
  ],
  ["crm", "CRM", "inbox", "demands", "Approve a demand, give a coupon to a list and undo it, and read an A/B test."],
  ["support", "Support", "user", "basket", "Find out why a coupon does not apply, and where a parcel is."],
  ["admin", "Operator", "grid", "cluster", "Drain a node under live traffic, and see its shards move."],
];

/** This tab's keys by role. Only one that was signed in as an admin has any. @returns {Partial<Record<Role, string>>} */
function tourKeys() {
  return {
    ...(caller.role === "admin" && { admin: credentials.key }),
    ...JSON.parse(sessionStorage.getItem(TOUR_KEYS) ?? "{}"),
  };
}

/** With a real key of that role, which the admin's key makes. @param {Role} role @param {string} path */
async function become(role, path) {
  const keys = tourKeys();
  const request = { role, name: "Demo tour", seller_id: role === "seller" ? SELLER : null };
  keys[role] ??= (await api.post("/v1/keys", {}, request, { key: keys.admin })).key ?? "";
  sessionStorage.setItem(TOUR_KEYS, JSON.stringify(keys));
  await signIn(keys[role], false);
  history.pushState(null, "", href(path));
  location.reload();
}

export function roleSwitch() {
  if (!tourKeys().admin) return null;
  const element = selectField(
    "",
    "See the demo as",
    STOPS.map(([role, name]) => [role, role === "admin" ? "Admin" : name]),
    { value: caller.role },
  );
  element.control.addEventListener("change", () =>
    become(/** @type {Role} */ (element.control.value), "").catch((error) => toast(sentence(error), true)),
  );
  return element;
}

export function tourPage() {
  return [
    heading(
      "A marketplace to look around in",
      "Six sellers, three weeks of orders, and shoppers who are still coming. All of it is generated, and goes when the demo stops.",
    ),
    h(
      "div.cards",
      null,
      STOPS.map(([role, name, picture, path, task]) =>
        h(
          "section.card.stop",
          null,
          icon(picture),
          h("h2", null, name),
          h("p.muted", null, task),
          action(`Go as ${role === "crm" ? name : name.toLowerCase()}`, () => become(role, path)),
        ),
      ),
      h(
        "section.card.stop",
        null,
        icon("code"),
        h("h2", null, "Checkout engineer"),
        h("p.muted", null, "Every page here runs on the public API. Browse its routes and fields."),
        h("a.button", { href: href("api", { q: "checkout" }) }, "Read the reference"),
      ),
    ),
    h("p.muted", null, "As an admin you see every page. The switch below the menu changes roles at any time."),
  ];
}
