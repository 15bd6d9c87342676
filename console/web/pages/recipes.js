// Recipes, and one recipe with how its variants compare.

import { api } from "../app/api.js";
import { go, href, refresh } from "../app/router.js";
import { setup } from "../app/session.js";
import { typeLink } from "../ui/coupon.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { count, NONE, percent, plural, sum, words } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { action, badge, card, facts, heading, notice, twoLines } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { pagedTable, table } from "../ui/table.js";

/** @typedef {Schema<"RecipeRequest">} Recipe */
/** @typedef {Schema<"VariantResults">} Results */

/** `kupon.product.price_dropped` as `Product price dropped`. @param {string} kind */
function eventText(kind) {
  return Object.hasOwn(setup.events, kind) ? words(kind.split(".").slice(1).join(" ")) : kind;
}

/** @param {Recipe["audience"]} audience */
function audienceText({ relation, of, user }) {
  return relation ? `Shoppers with a ${relation} on ${of ? `the event's ${of}` : "its target"}` : `The event's ${user}`;
}

/** @param {Schema<"Filter">} filter */
function filterText(filter) {
  const [kind, settings] = Object.entries(filter)[0];
  const parts = Object.entries(settings).map(([name, value]) =>
    `${name === "field" ? "" : name.replace("_", " ")} ${value}`.trim(),
  );
  return `${words(kind)}: ${parts.join(", ")}`;
}

export async function recipesPage() {
  const nothing = empty(
    "There are no recipes yet. One could be: when a favourite drops in price, send a push and a coupon.",
  );
  const list = await pagedTable((cursor) => api.get("/v1/recipes", { cursor }), nothing, [
    ["Recipe", (it) => h("a", { href: href("recipes/show/:id", { id: it.id }) }, it.id)],
    ["When", (it) => eventText(it.on)],
    ["To", (it) => audienceText(it.audience)],
    ["Variants", (it) => count(it.variants.length), "number"],
    ["Status", (it) => badge(it.paused ? "paused" : "active")],
  ]);
  return [
    heading(
      "Recipes",
      "If this happens, send those shoppers a push, a coupon or both.",
      h("a.button.primary", { href: href("recipes/new") }, "New recipe"),
    ),
    card(null, list),
  ];
}

/** @param {Results[]} variants @param {"buyer_rate" | "click_through_rate" | "coupon_use_rate"} measure */
function intervals(variants, measure) {
  const top = Math.max(...variants.map((it) => it[measure]?.high ?? 0)) || 1;
  return (/** @type {Results} */ { [measure]: it }) =>
    it
      ? h(
          "div.two-lines",
          null,
          h(
            "div",
            null,
            h("strong", null, percent(it.rate)),
            " ",
            h("small", null, `${percent(it.low)} to ${percent(it.high)}`),
          ),
          h("div.interval", { "--low": it.low / top, "--rate": it.rate / top, "--high": it.high / top }),
        )
      : NONE;
}

/** Intervals that do not overlap are a cautious test. @param {Results[]} variants */
function conclusion(variants) {
  const rated = variants
    .flatMap((it) => (it.buyer_rate ? [{ ...it, ...it.buyer_rate }] : []))
    .sort((a, b) => b.rate - a.rate);
  if (rated.length < 2) return null;
  const [best, ...rest] = rated;
  const beaten = rest.filter((it) => it.high < best.low).map((it) => it.name);
  return beaten.length
    ? notice("good", `${best.name} brings clearly more buyers than ${beaten.join(" and ")}.`)
    : notice("busy", `${best.name} has the most buyers so far, but the intervals overlap, so that may be chance.`);
}

/** @param {Results[]} variants */
function comparison(variants) {
  if (!variants.some((it) => it.users)) return empty("No event has reached anyone yet.");
  return [
    conclusion(variants),
    table(variants, [
      ["Variant", (it) => twoLines(h("strong", null, it.name), plural(it.users, "shopper"))],
      ["Pushes", (it) => twoLines(count(it.sends), `${count(it.fatigued)} dropped by fatigue`)],
      ["Clicked", intervals(variants, "click_through_rate")],
      ["Coupon used", intervals(variants, "coupon_use_rate")],
      ["Bought since", intervals(variants, "buyer_rate")],
    ]),
    h("small", null, "Each rate has its 95% interval."),
  ];
}

/** @param {Schema<"Variant">} variant @param {number} weights */
function variantCard({ name, weight, actions }, weights) {
  return card(
    [name, " ", h("small", null, `${percent((weight ?? 1) / weights)} of shoppers`)],
    actions?.length
      ? actions.map((it) =>
          "push" in it
            ? h("div.push", null, icon("bell"), twoLines(it.push.title, it.push.body))
            : h("div.push", null, icon("ticket"), typeLink(it.grant.type)),
        )
      : h("p.muted", null, "Gets nothing, to compare the others with."),
  );
}

/** @param {PageRequest} request */
export async function recipePage({ id }) {
  const [recipe, { variants }] = await Promise.all([
    api.get("/v1/recipes/{id}", { id }),
    api.get("/v1/recipes/{id}/results", { id }),
  ]);
  async function togglePause() {
    // A `PUT` replaces it all, so it starts from what is stored now.
    await api.put(
      "/v1/recipes/{id}",
      { id },
      { ...(await api.get("/v1/recipes/{id}", { id })), paused: !recipe.paused },
    );
    await refresh();
  }
  const remove = () =>
    ask(
      "Delete this recipe?",
      {
        submit: "Delete",
        isDanger: true,
        onSubmit: () => api.delete("/v1/recipes/{id}", { id }).then(() => go("recipes")),
      },
      h("p", null, "Its results go with it. To keep them, pause it."),
    );
  const weights = sum(recipe.variants, (it) => it.weight ?? 1);
  return [
    heading(
      [id, " ", badge(recipe.paused ? "paused" : "active")],
      null,
      action("Delete…", remove),
      action(recipe.paused ? "Resume" : "Pause", togglePause),
      h("a.button.primary", { href: href("recipes/edit/:id", { id }) }, "Change"),
    ),
    card("A/B results", comparison(variants)),
    h(
      "div.cards",
      null,
      recipe.variants.map((it) => variantCard(it, weights)),
    ),
    card(
      "Rule",
      facts([
        ["When", eventText(recipe.on)],
        ["To", audienceText(recipe.audience)],
        ["Fatigue service", recipe.service ?? id],
        ["Filters", recipe.filters?.length ? recipe.filters.map((it) => h("div", null, filterText(it))) : "None"],
      ]),
    ),
  ];
}
