// The list of demands, which is CRM's queue, and one demand with its decision.

import { api, unlessMissing } from "../app/api.js";
import { href, refresh } from "../app/router.js";
import { caller, isAmong } from "../app/session.js";
import { conditionsText, discountText, productTable, termsFacts, ticket } from "../ui/coupon.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { countField, textField, userIdsField } from "../ui/fields.js";
import { choice } from "../ui/fieldsets.js";
import { form } from "../ui/form.js";
import { count, date, NONE, plural, roundMoney } from "../ui/format.js";
import { action, badge, card, heading, notice, split, tabs, twoLines } from "../ui/parts.js";
import { empty, keepFresh, region, sentence, toast } from "../ui/states.js";
import { pagedTable } from "../ui/table.js";
import { typeFigures } from "./figures.js";

const STATUSES = [
  ["requested", "Requested"],
  ["issuing", "Issuing"],
  ["issued", "Issued"],
  ["rejected", "Rejected"],
  ["all", "All"],
];

/** @param {Schema<"Demand">} demand */
function termsOf(demand) {
  return /** @type {Terms} */ (/** @type {unknown} */ (demand.terms));
}

/** @param {PageRequest} request */
export async function demandsPage({ query }) {
  const status = query.get("status") ?? (caller.seller_id ? "all" : "requested");
  const create = () => h("a.button.primary", { href: href("demands/new") }, "New demand");
  const nothing = empty(
    status === "requested" ? "No demand is waiting." : "There are no such demands yet.",
    caller.seller_id && create(),
  );
  const list = await pagedTable(
    (cursor) => api.get("/v1/demands", { status: status === "all" ? null : status, limit: 50, cursor }),
    nothing,
    [
      [
        "Demand",
        (it) =>
          twoLines(
            h("a", { href: href("demands/show/:id", { id: it.id }) }, termsOf(it).name ?? "Unnamed demand"),
            it.seller_id,
          ),
      ],
      ["Offer", (it) => twoLines(`${discountText(termsOf(it))} off`, conditionsText(termsOf(it)))],
      ["Budget", (it) => roundMoney(it.budget, termsOf(it).currency), "number"],
      ["Coupons", (it) => (it.job ? count(it.issued) : NONE), "number"],
      ["Asked", (it) => date(it.requested_at)],
      ["Status", (it) => badge(it.status)],
    ],
  );
  return [
    heading("Demands", "Campaigns that sellers ask for and pay for.", create()),
    tabs(
      "Status",
      STATUSES.map(([key, text]) => [text, href("demands", { status: key }), key === status]),
    ),
    card(null, list),
  ];
}

/** @param {Schema<"Demand">} demand */
function decision(demand) {
  const [{ id, version }, terms] = [demand, termsOf(demand)];
  /** @param {"approve" | "reject"} verdict @param {Values} body */
  async function decide(verdict, body) {
    await api.post(`/v1/demands/{id}/${verdict}`, { id }, body, { version });
    toast(verdict === "approve" ? "Approved. The coupons are on their way." : "Rejected.");
    await refresh();
  }
  const reject = () =>
    ask(
      "Reject this demand",
      { submit: "Reject", onSubmit: (body) => decide("reject", body) },
      textField("reason", "Reason", {
        hint: "The seller sees it, and can change the demand.",
        attributes: { rows: 3 },
      }),
    );
  return card(
    "Decide",
    form(
      {
        submit: "Approve and issue",
        onSubmit: (body) => decide("approve", { description: "", image_url: "", ...body }),
        beside: action("Reject…", reject),
      },
      textField("name", "Name", { value: terms.name, required: true, hint: "Shoppers see it." }),
      textField("description", "Description", { value: terms.description, attributes: { rows: 2 } }),
      textField("image_url", "Image URL", { value: terms.image_url }),
      choice("Audience", "budget", [
        ["budget", "As many as the budget pays for", null],
        ["size", "A number of shoppers", countField("audience_size", "Shoppers", { required: true })],
        ["list", "These shoppers", h("div.whole", null, userIdsField("user_ids"))],
      ]),
    ),
  );
}

/** @param {PageRequest} request */
export async function demandPage({ id, signal }) {
  const demand = await api.get("/v1/demands/{id}", { id });
  const [asked, { status, type, seller_id }] = [termsOf(demand), demand];
  const live = status === "issued" && type ? await unlessMissing(api.get("/v1/coupon-types/{id}", { id: type })) : null;
  const terms = live ?? asked;
  async function follow() {
    const isIssuing = (await api.get("/v1/demands/{id}", { id })).status === "issuing";
    if (!isIssuing && !signal.aborted) refresh();
    return isIssuing;
  }
  const products = region(async () =>
    productTable(await api.post("/v1/sellers/{id}/preview", { id: seller_id, limit: 6 }, { terms: asked })),
  );
  return [
    heading(
      [terms.name ?? "Unnamed demand", " ", badge(status)],
      `${seller_id} asked on ${date(demand.requested_at)}, with a budget of ${roundMoney(demand.budget, terms.currency)}.`,
      !demand.job && h("a.button", { href: href("demands/edit/:id", { id }) }, "Change"),
      live && h("a.button", { href: href("types/show/:id", { id: type }) }, "Open the coupon type"),
    ),
    demand.reason && notice(status === "rejected" ? "bad" : "warn", sentence(demand.reason)),
    status === "issuing" && [
      notice("busy", "Kupon is choosing the audience and giving out the coupons."),
      keepFresh(signal, 500, follow),
    ],
    live && [
      notice("good", `${plural(demand.issued, "shopper")} got this coupon.`),
      demand.issued > 0 && typeFigures(type ?? ""),
    ],
    split(
      [card("Terms", termsFacts(terms)), status === "requested" && isAmong("crm") && decision(demand)],
      card("Coupon", ticket(terms), products),
    ),
  ];
}
