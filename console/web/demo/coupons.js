// Coupons to collect, and those in the wallet.

import { api } from "../app/api.js";
import { href, refresh } from "../app/router.js";
import { ticket } from "../ui/coupon.js";
import { h } from "../ui/dom.js";
import { count } from "../ui/format.js";
import { action, badge } from "../ui/parts.js";
import { empty, toast } from "../ui/states.js";
import { shopHeading, visit } from "./shop.js";

/** @param {string} type */
export function whereLink(type) {
  return h("a", { href: href("shop/coupon/:id", { id: type }) }, "Where can I use this?");
}

/** @param {Schema<"Page_Collectable">["items"][number]} offer */
export function collectable(offer) {
  const [{ type, requires_follow, seller_id, left }, { user }] = [offer, visit];
  async function collect() {
    if (requires_follow)
      await api.put("/v1/users/{user}/relations/{kind}/{target}", { user, kind: "follow", target: seller_id });
    await api.post("/v1/users/{user}/coupons", { user }, { type });
    toast(`${offer.name} is in your wallet.`);
    await refresh();
  }
  return offer.collected
    ? ticket(offer, badge("done", "Collected"), whereLink(type))
    : ticket(
        offer,
        action(requires_follow ? "Follow and win" : "Collect", collect, { class: "primary small" }),
        typeof left === "number" && h("small", null, `${count(left)} left`),
      );
}

export async function megaPage() {
  const { items } = await api.get("/v1/collectable", { featured: true, user: visit.user });
  return [
    shopHeading("shop/mega", "Mega Coupons", "The biggest offers, while they last."),
    items.length ? h("div.cards", null, items.map(collectable)) : empty("All are taken."),
  ];
}

export async function walletPage() {
  const { items } = await api.get("/v1/users/{user}/coupons", { user: visit.user, limit: 1000 });
  const { usable = [], gone = [] } = Object.groupBy(items, (it) =>
    it.status === "active" && !it.unusable ? "usable" : "gone",
  );
  return [
    shopHeading("shop/wallet", "My coupons", "The basket picks the set that saves most."),
    usable.length
      ? h(
          "div.cards",
          null,
          usable.map((it) => ticket(it, whereLink(it.type))),
        )
      : empty("You have no coupons to use.", h("a.button", { href: href("shop/mega") }, "Collect one")),
    gone.length > 0 && [
      h("h2", null, "Not usable now"),
      h(
        "div.cards.gone",
        null,
        gone.map((it) => ticket(it, badge(it.unusable ?? it.status))),
      ),
    ],
  ];
}
