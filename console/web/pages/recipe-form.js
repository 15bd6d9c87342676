import { api, Problem, unlessMissing } from "../app/api.js";
import { go } from "../app/router.js";
import { setup } from "../app/session.js";
import { typeField } from "../ui/coupon.js";
import { fill, h } from "../ui/dom.js";
import { checkField, decimalField, durationField, listField, selectField, textField } from "../ui/fields.js";
import { choice, repeated, row } from "../ui/fieldsets.js";
import { form, readers, readForm, showFaults } from "../ui/form.js";
import { count, plural, TIME_ZONE, words } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { card, heading, notice, split, twoLines } from "../ui/parts.js";
import { toast } from "../ui/states.js";

const FIRST_VARIANT = { name: "", actions: [{ push: { title: "" } }] };
/** Fields of Kupon's own events, which carry no currency of their own until they happen. */
const MONEY_FIELDS = ["price", "old_price", "amount", "discount", "total"];
const MINOR_UNITS = "This is money in minor units of the event's currency: 5000 for 50.00.";

/** @param {string} name @param {string} label @param {import("../ui/fields.js").Options<string>} options */
function dataFieldName(name, label, options) {
  const [element, warning] = [
    textField(name, label, { ...options, required: true }),
    h("p.notice.warn.whole", null, MINOR_UNITS),
  ];
  const show = () => (warning.hidden = !MONEY_FIELDS.includes(element.control.value.trim()));
  element.control.addEventListener("input", show);
  show();
  return [element, warning];
}

/** @param {Values} [filter] */
function filterFields({ data, relation_age: age, suppressed, quiet_hours: quiet } = {}) {
  const presence = selectField(
    "data.present",
    "Is",
    [
      ["", "There or not"],
      ["true", "There"],
      ["false", "Missing"],
    ],
    { value: String(data?.present) },
  );
  readers.set(presence.control, () => (presence.control.value ? presence.control.value === "true" : undefined));
  return choice("Filter", age ? "age" : suppressed ? "suppressed" : quiet ? "quiet" : "data", [
    [
      "data",
      "The event's data",
      [
        dataFieldName("data.field", "Field", { value: data?.field }),
        decimalField("data.at_least", "At least", { value: data?.at_least }),
        decimalField("data.at_most", "At most", { value: data?.at_most }),
        textField("data.equals", "Equals", { value: data?.equals }),
        listField("data.one_of", "One of", { value: data?.one_of }),
        listField("data.none_of", "None of", { value: data?.none_of }),
        presence,
      ],
    ],
    [
      "age",
      "Age of the relation",
      [
        durationField("relation_age.min_seconds", "At least", { value: age?.min_seconds }),
        durationField("relation_age.max_seconds", "At most", { value: age?.max_seconds }),
      ],
    ],
    [
      "suppressed",
      "Leave some out",
      [
        textField("suppressed.list", "Those on the list", { value: suppressed?.list }),
        listField("suppressed.user_ids", "These users", { value: suppressed?.user_ids }),
      ],
    ],
    [
      "quiet",
      "Quiet hours",
      [
        textField("quiet_hours.from", "From", { value: quiet?.from ?? "22:00", required: true }),
        textField("quiet_hours.until", "Until", { value: quiet?.until ?? "08:00", required: true }),
        textField("quiet_hours.time_zone", "Time zone", { value: quiet?.time_zone ?? TIME_ZONE, required: true }),
      ],
    ],
  ]);
}

/** @param {Values} [action] */
function actionFields({ push, grant } = {}) {
  return choice("Action", grant ? "grant" : "push", [
    [
      "push",
      "Send a push",
      [
        textField("push.title", "Title", { value: push?.title || null, required: true }),
        h("div.whole", null, textField("push.body", "Text", { value: push?.body || null, attributes: { rows: 1 } })),
      ],
    ],
    ["grant", "Give a coupon", typeField("grant.type", { value: grant?.type, required: true })],
  ]);
}

/** @param {Partial<Schema<"Variant">>} [variant] */
function variantFields(variant = FIRST_VARIANT) {
  return [
    row(
      textField("name", "Variant name", { value: variant.name || null, required: true }),
      decimalField("weight", "Weight", { value: variant.weight ?? 1 }),
    ),
    repeated("actions", "action", /** @type {Values[]} */ (variant.actions ?? []), actionFields),
  ];
}

/** @param {Schema<"RecipePreview">} reach */
function reachText({ audience, skipped, variants, exact }) {
  if (skipped) return notice("warn", `Nobody would get it: ${skipped}`);
  return [
    notice("good", `${exact ? "" : "About "}${plural(audience, "shopper")} in the audience.`),
    variants.map((it) =>
      h(
        "div.push",
        null,
        icon("bell"),
        twoLines(
          `${it.name}: ${plural(it.users, "shopper")}`,
          [it.title, ...Object.entries(it.withheld).map(([why, users]) => `${count(users)} withheld: ${words(why)}`)]
            .filter(Boolean)
            .join(" · "),
        ),
      ),
    ),
  ];
}

/** @param {HTMLFormElement} recipeForm @param {() => string[]} fieldsOfEvent */
function trial(recipeForm, fieldsOfEvent) {
  const shown = h("div.stack", { role: "status" });
  /** @param {Values} values */
  async function onSubmit({ target, fields }) {
    const {
      values: { id, ...recipe },
      faults,
    } = readForm(recipeForm);
    fill(shown);
    showFaults(recipeForm, faults);
    if (faults.length) return;
    const data = Object.fromEntries(fields.map((/** @type {Values} */ it) => [it.name, it.value]));
    fill(shown, reachText(await api.post("/v1/recipes/{id}/preview", { id }, { target, data, recipe })));
  }
  const dataField = () =>
    row(
      dataFieldName("name", "Data field", { suggestions: fieldsOfEvent() }),
      textField("value", "Value", { required: true }),
    );
  return card(
    "Try it",
    h("p.muted", null, "See whom an event would reach. Nothing is sent."),
    form(
      { submit: "Preview", onSubmit },
      textField("target", "The event's target", { required: true, hint: "Such as a product's id." }),
      repeated("fields", "data field", [], dataField),
    ),
    shown,
  );
}

/** @param {PageRequest} request */
export async function recipeFormPage({ id }) {
  /** @type {Schema<"RecipeRequest">} */
  const recipe = id
    ? await api.get("/v1/recipes/{id}", { id })
    : {
        on: "kupon.product.price_dropped",
        audience: { relation: "favorite" },
        variants: [{ ...FIRST_VARIANT, name: "all" }],
      };
  const { audience } = recipe;
  const on = textField("on", "When", {
    value: recipe.on,
    required: true,
    suggestions: Object.keys(setup.events),
    hint: "One of Kupon's events, or a kind that your shop sends.",
  });
  const fieldsOfEvent = () => (Object.hasOwn(setup.events, on.control.value) ? setup.events[on.control.value] : []);
  const fieldsHint = h("p.muted");
  const showFields = () =>
    fill(
      fieldsHint,
      "A text takes the event's data",
      fieldsOfEvent().length ? ": " : " as {field}.",
      fieldsOfEvent().map((name) => [h("code", null, `{${name}}`), " "]),
    );
  on.control.addEventListener("input", showFields);
  showFields();

  /** @param {Values} values */
  async function onSubmit({ id: ownId, ...changed }) {
    // A `PUT` without `If-Match` would replace a newer recipe without a word.
    const stored = await unlessMissing(api.get("/v1/recipes/{id}", { id: ownId }));
    if (!id && stored) throw new Problem({ detail: "A recipe already has this id.", field: "id" });
    if (id && JSON.stringify(stored) !== JSON.stringify(recipe)) throw new Problem({ code: "version_conflict" });
    await api.put("/v1/recipes/{id}", { id: ownId }, changed);
    toast("The recipe is saved.");
    go("recipes/show/:id", { id: ownId });
  }

  const element = form(
    { submit: "Save", isLong: true, onSubmit },
    card(
      "If this",
      row(textField("id", "Id", { value: id || null, required: true, attributes: { disabled: Boolean(id) } }), on),
      choice("To", audience.user ? "user" : "relation", [
        [
          "relation",
          "Those related to it",
          [
            textField("audience.relation", "Relation", {
              value: audience.relation,
              required: true,
              suggestions: ["favorite", "follow", "view"],
            }),
            textField("audience.of", "To the data field", {
              value: audience.of,
              attributes: { placeholder: "The event's target" },
            }),
          ],
        ],
        [
          "user",
          "The user that it names",
          [
            textField("audience.user", "Data field", { value: audience.user ?? "user_id", required: true }),
            textField("audience.prefix", "Prefix of the id", { value: audience.prefix }),
          ],
        ],
      ]),
      repeated("filters", "filter", /** @type {Values[]} */ (recipe.filters ?? []), filterFields),
    ),
    card(
      "Then that",
      fieldsHint,
      repeated("variants", "variant", recipe.variants, variantFields),
      h("small", null, "A variant without actions is a holdout. Renaming or removing a variant deletes its results."),
      textField("service", "Fatigue service", {
        value: recipe.service,
        hint: "What its pushes count under. Unless given, its id.",
      }),
      checkField("paused", "Paused", { value: recipe.paused }),
    ),
  );
  return [
    heading(id ? "Change a recipe" : "New recipe", "It answers the events that come after it is saved."),
    split(element, h("div.sticky", null, trial(element, fieldsOfEvent))),
  ];
}
