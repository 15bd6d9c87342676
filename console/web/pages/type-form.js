import { api, getVersionedType, Problem } from "../app/api.js";
import { go } from "../app/router.js";
import { hasPassed, ticket } from "../ui/coupon.js";
import { fill, h } from "../ui/dom.js";
import {
  checkField,
  countField,
  currencyField,
  listField,
  momentField,
  moneyField,
  selectField,
  textField,
} from "../ui/fields.js";
import { choice, folded, present, row } from "../ui/fieldsets.js";
import { form, onEdit, readForm } from "../ui/form.js";
import { isPlainDate, TIME_ZONE, words } from "../ui/format.js";
import { card, heading, split } from "../ui/parts.js";
import { empty, toast } from "../ui/states.js";
import { discountFields } from "./discount-fields.js";

const LISTS = /** @type {const} */ (["categories", "brands", "sellers", "products", "tags"]);
const BASKET_LISTS = /** @type {const} */ (["channels", "payment_methods", "regions", "segments"]);

/** @param {Partial<Terms>} terms @param {() => string} currency */
function goodsFields(terms, currency) {
  const lists = (/** @type {"include" | "exclude"} */ side, /** @type {string} */ verb) =>
    row(LISTS.map((kind) => listField(`${side}.${kind}`, `${verb} ${kind}`, { value: terms[side]?.[kind] })));
  return folded(
    "Which goods",
    Boolean(terms.include || terms.exclude || terms.unit_price || terms.exclude_on_sale),
    h("p.muted", null, "Lists take ids, with commas or on lines of their own."),
    lists("include", "Only"),
    lists("exclude", "Except"),
    row(
      moneyField("unit_price.min", "Unit price from", currency, { value: terms.unit_price?.min }),
      moneyField("unit_price.max", "Unit price up to", currency, { value: terms.unit_price?.max }),
    ),
    checkField("exclude_on_sale", "Not for items that are on sale", { value: terms.exclude_on_sale }),
  );
}

/** @param {Partial<Terms>} terms */
function basketFields(terms) {
  const { schedule, first_order, exclusive, stack } = terms;
  return folded(
    "Which baskets",
    Boolean(BASKET_LISTS.some((name) => terms[name]) || schedule || first_order || exclusive || stack),
    row(BASKET_LISTS.map((name) => listField(name, words(name), { value: terms[name] }))),
    row(
      listField("schedule.weekdays", "Weekdays", { value: schedule?.weekdays, hint: "Such as fri, sat" }),
      textField("schedule.from", "Daily from", { value: schedule?.from, hint: "Such as 20:00" }),
      textField("schedule.until", "Daily until", { value: schedule?.until }),
    ),
    textField("stack", "Stack", {
      value: stack,
      hint: "An order takes one coupon of each stack. Unless given, that of whoever pays.",
    }),
    checkField("first_order", "Only for a first order", { value: first_order }),
    checkField("exclusive", "Goes with no other coupon", { value: exclusive }),
  );
}

/** @param {Terms["collect"]} collect */
function collectFields(collect) {
  return choice("Shoppers", collect ? "collect" : "given", [
    ["given", "Are given it", null],
    [
      "collect",
      "Can collect it",
      present(
        "collect",
        countField("collect.limit", "At most, in all", { value: collect?.limit }),
        checkField("collect.requires_follow", "Followers only", { value: collect?.requires_follow }),
        checkField("collect.featured", "On Mega Coupons", { value: collect?.featured }),
      ),
    ],
  ]);
}

/** @param {PageRequest} request */
export async function typeFormPage({ id }) {
  const earlier = id ? await getVersionedType(id) : null;
  /** @type {Partial<Terms>} */
  const terms = earlier?.terms ?? {};
  const fixed = { disabled: Boolean(earlier) };
  const currencyInput = currencyField("currency", { value: terms.currency, required: true, attributes: fixed });
  const currency = () => currencyInput.control.value;
  const { items: groups } = await api.get("/v1/groups", { status: "active" });

  /** @param {Values} values */
  async function onSubmit({ id, ...changed }) {
    if (!earlier && hasPassed(changed.ends_at, changed.time_zone))
      throw new Problem({ detail: "This has passed.", field: "ends_at" });
    await api.put("/v1/coupon-types/{id}", { id }, changed, { version: earlier?.version });
    toast("The type is saved.");
    go("types/show/:id", { id });
  }

  const element = form(
    { submit: "Save", isLong: true, onSubmit, base: terms },
    card(
      "Offer",
      row(
        textField("name", "Name", { value: terms.name, required: true, hint: "Shoppers see it." }),
        textField("id", "Id", {
          value: id || null,
          required: true,
          attributes: fixed,
          hint: "Programs and files use it.",
        }),
        currencyInput,
      ),
      discountFields("", terms.discount, currency),
      row(
        selectField(
          "discount.on",
          "Taken off",
          [
            ["", "Goods"],
            ["shipping", "Shipping"],
          ],
          { value: terms.discount?.on },
        ),
        moneyField("min_spend", "Minimum spend", currency, { value: terms.min_spend }),
        countField("min_quantity", "Minimum units", { value: terms.min_quantity }),
      ),
      row(
        momentField("starts_at", "Starts", { value: terms.starts_at }),
        momentField("ends_at", "Ends", {
          value: terms.ends_at,
          required: true,
          hint:
            terms.ends_at && isPlainDate(terms.ends_at)
              ? `Through that day in ${terms.time_zone}.`
              : `Times are in ${TIME_ZONE}.`,
        }),
        countField("valid_for_hours", "Valid for hours", {
          value: terms.valid_for_hours,
          hint: "From when a shopper gets it.",
        }),
      ),
    ),
    card(
      "Money and reach",
      row(
        textField("seller_id", "Seller who pays", {
          value: terms.seller_id,
          attributes: { ...fixed, placeholder: "The platform" },
        }),
        textField("group", "Group", {
          value: terms.group,
          suggestions: groups.map((it) => it.id),
          attributes: { disabled: Boolean(terms.group) },
          hint: "It caps uses and money. Make it under Groups.",
        }),
        countField("per_user", "Coupons per shopper", { value: terms.per_user ?? 1 }),
      ),
      collectFields(terms.collect),
    ),
    card(
      null,
      goodsFields(terms, currency),
      basketFields(terms),
      folded(
        "Display and time zone",
        false,
        textField("description", "Description", { value: terms.description, attributes: { rows: 2 } }),
        row(
          textField("image_url", "Image URL", { value: terms.image_url }),
          textField("time_zone", "Time zone", {
            value: earlier ? terms.time_zone : TIME_ZONE,
            suggestions: Intl.supportedValuesOf("timeZone"),
            hint: "For the schedule and for plain dates.",
          }),
        ),
      ),
    ),
  );

  const shown = h("div");
  function preview() {
    const draft = /** @type {Terms} */ (readForm(element, terms).values);
    const isWhole = draft.currency && (draft.discount?.amount || draft.discount?.percent);
    fill(shown, isWhole ? ticket(draft) : empty("The coupon shows here once it has a discount."));
  }
  onEdit(element, preview);
  preview();
  const lead = earlier
    ? "A change also reaches the coupons that shoppers already have."
    : "Nobody has it until you give it out, or let shoppers collect it.";
  return [
    heading(earlier ? "Change a coupon type" : "New coupon type", lead),
    split(element, h("div.sticky", null, card("Preview", shown))),
  ];
}
