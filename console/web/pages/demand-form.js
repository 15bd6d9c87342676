// A seller asks for a campaign, and sees the coupon and its products while typing.

import { api, Problem, randomId } from "../app/api.js";
import { go } from "../app/router.js";
import { hasPassed, productTable, ticket } from "../ui/coupon.js";
import { fill, h } from "../ui/dom.js";
import { checkField, currencyField, listField, momentField, moneyField, REQUIRED, textField } from "../ui/fields.js";
import { row } from "../ui/fieldsets.js";
import { form, onEdit, readForm, showFaults } from "../ui/form.js";
import { DAY_MILLISECONDS, isPlainDate, plural, TIME_ZONE, wallClock } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { card, heading, notice, split } from "../ui/parts.js";
import { empty, loading, sentence, toast } from "../ui/states.js";
import { demandMatrix } from "./demand-matrix.js";
import { discountFields } from "./discount-fields.js";
import { utcDay } from "./figures.js";
import { askForSeller, sellerOf } from "./sellers.js";

const DEFAULT_DAYS = 14;
/** The first budget shown, in average baskets. */
const DEFAULT_BASKETS = 20;

/** The seller's recent orders, in the currency that has most. @param {string} seller */
async function salesOf(seller) {
  const { items } = await api.get("/v1/statistics", { by: "seller", seller_id: seller, from: utcDay(179) });
  return items.filter((row) => row.orders > 0).sort((a, b) => b.orders - a.orders)[0];
}

/** @param {string} seller @param {Values} terms @param {number | undefined} budget */
async function preview(seller, terms, budget) {
  const products = await api.post("/v1/sellers/{id}/preview", { id: seller, limit: 6 }, { terms });
  const cost = terms.discount.amount ?? terms.discount.max;
  const reach =
    budget && cost && `The budget pays for ${plural(Math.floor(budget / cost), "coupon")}, and is never exceeded.`;
  const isGiveaway = terms.discount.amount >= (terms.min_spend ?? 0);
  return {
    products,
    content: [
      ticket(/** @type {Terms} */ (terms)),
      reach ? h("p.muted", null, reach) : null,
      isGiveaway && notice("warn", "With this minimum, a small basket is free."),
      productTable(products),
    ],
  };
}

/** @param {HTMLElement} picker @param {HTMLInputElement | HTMLTextAreaElement} list @param {Record<string, number>} counts */
function offerCategories(picker, list, counts) {
  const add = (/** @type {string} */ id) => {
    list.value = [list.value.trim(), id].filter(Boolean).join(", ");
    list.dispatchEvent(new Event("input", { bubbles: true }));
  };
  const largest = Object.entries(counts)
    .sort(([, a], [, b]) => b - a)
    .slice(0, 8);
  fill(
    picker,
    largest.map(([id, products]) =>
      h("button.chip", { type: "button", onclick: () => add(id) }, icon("plus"), id, h("small", null, products)),
    ),
  );
}

/** @param {PageRequest} request */
export async function demandFormPage({ id, query }) {
  const earlier = id ? await api.get("/v1/demands/{id}", { id }) : null;
  const seller = earlier?.seller_id ?? sellerOf(query);
  if (!seller) return askForSeller("New demand", "demands/new");
  const sales = await salesOf(seller);
  /** @type {Values} */
  const terms = earlier?.terms ?? {};
  const ownId = id || `${seller.slice(0, 24)}-${randomId()}`;

  const currencyInput = currencyField("terms.currency", { value: terms.currency ?? sales?.currency, required: true });
  const currency = () => currencyInput.control.value;
  const firstBudget = sales && Number(((sales.order_value / sales.orders) * DEFAULT_BASKETS).toPrecision(1));
  const average = moneyField("average_basket", "Average basket", currency, {
    hint: sales ? "Unless given, that of recent orders." : "There are no orders to go by yet.",
  });
  const amount = moneyField("terms.discount.amount", "Amount off", currency, {
    value: terms.discount?.amount,
    required: true,
  });
  const minimum = moneyField("terms.min_spend", "Minimum spend", currency, { value: terms.min_spend });
  const discount = discountFields("terms.", terms.discount, currency, amount);
  const categories = listField("terms.include.categories", "Only these categories", {
    value: terms.include?.categories,
    attributes: { placeholder: "All" },
  });
  const [advice, shown, picker] = [h("div", null, loading()), h("div.stack", null, loading()), h("div.actions")];

  /** @param {Schema<"Choice">} choice */
  function pick(choice) {
    amount.set(choice.discount);
    minimum.set(choice.min_spend);
    discount.control.value = "amount";
    discount.control.dispatchEvent(new Event("input"));
  }

  /** @type {ReturnType<typeof demandMatrix> | null} */
  let matrix = null;
  let [asked, newest, isSubmitted] = ["", 0, false];
  async function advise() {
    const { budget, average_basket } = readForm(element).values;
    const params = { id: seller, budget, currency: currency(), average_basket };
    if (asked === (asked = JSON.stringify(params))) return;
    const isAnswerable = budget && currency() && (average_basket || sales?.currency === currency());
    const reply = isAnswerable
      ? await api.get("/v1/sellers/{id}/recommendation", params).catch(sentence)
      : "Give a budget and an average basket to see what it buys.";
    if (asked !== JSON.stringify(params)) return;
    matrix = typeof reply === "string" ? null : demandMatrix(reply, pick);
    fill(advice, matrix ?? empty(String(reply)));
    if (
      typeof reply !== "string" &&
      !amount.control.value &&
      !minimum.control.value &&
      discount.control.value === "amount"
    )
      pick(reply.recommended);
  }

  async function update() {
    await advise();
    const [own, { values, faults }] = [++newest, readForm(element, base)];
    matrix?.mark(values.terms.discount?.amount, values.terms.min_spend);
    const isWhole = !faults.some(({ field }) => field.startsWith("terms."));
    const seen = isWhole
      ? await preview(seller, values.terms, values.budget).catch((error) => void faults.push(error))
      : null;
    if (own !== newest) return;
    const typos = faults.filter(({ message }) => message !== REQUIRED);
    // What a submission has shown stays until the next edit.
    if (!isSubmitted) showFaults(element, typos, true);
    fill(shown, seen?.content ?? empty("The coupon shows here once its terms are complete."));
    if (seen && !picker.hasChildNodes()) offerCategories(picker, categories.control, seen.products.facets.categories);
  }

  /** @param {Values} values */
  async function onSubmit({ budget, terms }) {
    if (hasPassed(terms.ends_at, terms.time_zone))
      throw new Problem({ detail: "This has passed.", field: "terms.ends_at" });
    if (budget < terms.discount.amount)
      throw new Problem({ detail: "This does not pay for one coupon.", field: "budget" });
    await api.put(
      "/v1/demands/{id}",
      { id: ownId },
      { seller_id: seller, budget, terms },
      { version: earlier?.version },
    );
    toast("The demand is with CRM.");
    go("demands/show/:id", { id: ownId });
  }

  const base = { terms: { time_zone: TIME_ZONE, ...terms } };
  const lastDay = terms.ends_at ?? wallClock(new Date(Date.now() + DEFAULT_DAYS * DAY_MILLISECONDS)).slice(0, 10);
  const element = form(
    { submit: "Send for approval", isLong: true, onSubmit, base },
    card(
      "Budget and offer",
      row(
        currencyInput,
        moneyField("budget", "Budget", currency, {
          value: earlier?.budget ?? firstBudget,
          required: true,
          hint: "The most that the seller pays.",
        }),
        average,
      ),
      advice,
    ),
    card(
      "Terms",
      discount,
      row(
        minimum,
        momentField(
          "terms.starts_at",
          "First day",
          { value: terms.starts_at },
          !terms.starts_at || isPlainDate(terms.starts_at),
        ),
        momentField("terms.ends_at", "Last day", { value: lastDay, required: true }),
      ),
      textField("terms.name", "Name", { value: terms.name, hint: "Shoppers see it. CRM can also write it." }),
      categories,
      picker,
      listField("terms.include.products", "Only these products", {
        value: terms.include?.products,
        attributes: { placeholder: "All" },
        hint: "Ids, with commas or on lines of their own.",
      }),
      checkField("terms.exclude_on_sale", "Not for items that are on sale", { value: terms.exclude_on_sale }),
    ),
  );
  for (const kind of ["submit", "input"]) element.addEventListener(kind, () => (isSubmitted = kind === "submit"));
  onEdit(element, update);
  update();
  return [
    heading(
      earlier ? "Change a demand" : "New demand",
      `${seller} sets a budget and an offer. CRM approves it, and Kupon finds the shoppers.`,
    ),
    split(element, h("div.sticky", null, card("Preview", shown))),
  ];
}
