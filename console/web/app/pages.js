// Every page, with the roles beside admin that see it. This only tidies the menu: the API decides what a key may do.

import { caller, isAmong, setup } from "./session.js";

/**
 * @typedef {object} Entry
 * @property {string} path A part that starts with a colon is an id.
 * @property {Role[]} roles
 * @property {() => Promise<Page>} load
 * @property {[section: string, label: string, icon: IconName]} [menu]
 * @property {boolean} [isDemo]
 */

/** Where the demo keeps the keys of the roles that a tab has taken. */
export const TOUR_KEYS = "kupon.tour";

/** @type {Entry[]} */
const PAGES = [
  {
    path: "tour",
    roles: [],
    load: async () => (await import("../demo/tour.js")).tourPage,
    menu: ["Demo", "Start here", "compass"],
    isDemo: true,
  },
  {
    path: "shop",
    roles: ["storefront"],
    load: async () => (await import("../demo/shelves.js")).topSellersPage,
    menu: ["Demo", "Shop", "bag"],
    isDemo: true,
  },
  {
    path: "shop/product/:id",
    roles: ["storefront"],
    load: async () => (await import("../demo/product.js")).productPage,
    isDemo: true,
  },
  {
    path: "shop/mega",
    roles: ["storefront"],
    load: async () => (await import("../demo/coupons.js")).megaPage,
    isDemo: true,
  },
  {
    path: "shop/wallet",
    roles: ["storefront"],
    load: async () => (await import("../demo/coupons.js")).walletPage,
    isDemo: true,
  },
  {
    path: "shop/coupon/:id",
    roles: ["storefront"],
    load: async () => (await import("../demo/shelves.js")).couponProductsPage,
    isDemo: true,
  },
  {
    path: "shop/wheel",
    roles: ["storefront"],
    load: async () => (await import("../demo/wheel.js")).wheelPage,
    isDemo: true,
  },
  {
    path: "shop/basket",
    roles: ["storefront"],
    load: async () => (await import("../demo/checkout.js")).basketPage,
    isDemo: true,
  },
  {
    path: "results",
    roles: ["seller", "crm"],
    load: async () => (await import("../pages/results.js")).resultsPage,
    menu: ["Campaigns", "Results", "chart"],
  },
  {
    path: "demands",
    roles: ["seller", "crm"],
    load: async () => (await import("../pages/demands.js")).demandsPage,
    menu: ["Campaigns", "Demands", "inbox"],
  },
  {
    path: "demands/new",
    roles: ["seller", "crm"],
    load: async () => (await import("../pages/demand-form.js")).demandFormPage,
    menu: ["Campaigns", "New demand", "plus"],
  },
  {
    path: "demands/show/:id",
    roles: ["seller", "crm"],
    load: async () => (await import("../pages/demands.js")).demandPage,
  },
  {
    path: "demands/edit/:id",
    roles: ["seller", "crm"],
    load: async () => (await import("../pages/demand-form.js")).demandFormPage,
  },
  {
    path: "statement",
    roles: ["seller"],
    load: async () => (await import("../pages/statement.js")).statementPage,
    menu: ["Campaigns", "Statement", "receipt"],
  },
  {
    path: "types",
    roles: ["crm"],
    load: async () => (await import("../pages/types.js")).typesPage,
    menu: ["CRM", "Coupon types", "ticket"],
  },
  { path: "types/new", roles: ["crm"], load: async () => (await import("../pages/type-form.js")).typeFormPage },
  {
    path: "types/show/:id",
    roles: ["crm", "seller", "support"],
    load: async () => (await import("../pages/types.js")).typePage,
  },
  { path: "types/edit/:id", roles: ["crm"], load: async () => (await import("../pages/type-form.js")).typeFormPage },
  {
    path: "groups",
    roles: ["crm"],
    load: async () => (await import("../pages/groups.js")).groupsPage,
    menu: ["CRM", "Groups", "gauge"],
  },
  { path: "groups/show/:id", roles: ["crm"], load: async () => (await import("../pages/groups.js")).groupPage },
  {
    path: "audiences",
    roles: ["crm"],
    load: async () => (await import("../pages/audiences.js")).audiencesPage,
    menu: ["CRM", "Audiences", "upload"],
  },
  {
    path: "recipes",
    roles: ["crm"],
    load: async () => (await import("../pages/recipes.js")).recipesPage,
    menu: ["CRM", "Recipes", "bolt"],
  },
  { path: "recipes/new", roles: ["crm"], load: async () => (await import("../pages/recipe-form.js")).recipeFormPage },
  { path: "recipes/show/:id", roles: ["crm"], load: async () => (await import("../pages/recipes.js")).recipePage },
  {
    path: "recipes/edit/:id",
    roles: ["crm"],
    load: async () => (await import("../pages/recipe-form.js")).recipeFormPage,
  },
  {
    path: "fatigue",
    roles: ["crm"],
    load: async () => (await import("../pages/fatigue.js")).fatiguePage,
    menu: ["CRM", "Fatigue", "bell"],
  },
  {
    path: "shoppers",
    roles: ["support", "storefront", "crm"],
    load: async () => (await import("../pages/shoppers.js")).shopperPage,
    menu: ["Support", "Shoppers", "user"],
  },
  {
    path: "basket",
    roles: ["support", "storefront"],
    load: async () => (await import("../pages/basket.js")).tryBasketPage,
    menu: ["Support", "Try a basket", "basket"],
  },
  {
    path: "deliveries",
    roles: ["support", "storefront", "seller"],
    load: async () => (await import("../pages/deliveries.js")).deliveriesPage,
    menu: ["Support", "Deliveries", "truck"],
  },
  {
    path: "deliveries/show/:id",
    roles: ["support", "storefront", "seller"],
    load: async () => (await import("../pages/deliveries.js")).deliveryPage,
  },
  {
    path: "cluster",
    roles: [],
    load: async () => (await import("../pages/cluster.js")).clusterPage,
    menu: ["Operations", "Cluster", "grid"],
  },
  {
    path: "traffic",
    roles: [],
    load: async () => (await import("../pages/traffic.js")).trafficPage,
    menu: ["Operations", "Traffic", "pulse"],
  },
  {
    path: "jobs",
    roles: [],
    load: async () => (await import("../pages/jobs.js")).jobsPage,
    menu: ["Operations", "Jobs", "list"],
  },
  { path: "jobs/show/:id", roles: ["crm"], load: async () => (await import("../pages/jobs.js")).jobPage },
  {
    path: "dead-letters",
    roles: [],
    load: async () => (await import("../pages/dead-letters.js")).deadLettersPage,
    menu: ["Operations", "Dead letters", "mail"],
  },
  {
    path: "keys",
    roles: [],
    load: async () => (await import("../pages/keys.js")).keysPage,
    menu: ["Operations", "Keys", "key"],
  },
  {
    path: "api",
    roles: ["seller", "crm", "support", "storefront"],
    load: async () => (await import("../pages/reference.js")).referencePage,
    menu: ["Developers", "API reference", "code"],
  },
];

export function ownPages() {
  const isTouring = TOUR_KEYS in sessionStorage;
  return PAGES.filter(
    (page) => (isAmong(...page.roles) || (page.path === "tour" && isTouring)) && (setup.demo || !page.isDemo),
  );
}

/** @param {string} path Such as `types/show/:id`. */
export function hasPage(path) {
  return ownPages().some((page) => page.path === path);
}

export function homePath() {
  if (caller.role === "crm") return "demands";
  return caller.role === "admin" && !setup.demo
    ? "cluster"
    : ownPages().filter((page) => page.menu && isAmong(...page.roles))[0].path;
}
