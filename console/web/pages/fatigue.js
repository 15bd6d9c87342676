import { api, Problem } from "../app/api.js";
import { h } from "../ui/dom.js";
import { countField, durationField, listField } from "../ui/fields.js";
import { choice, repeated, row } from "../ui/fieldsets.js";
import { form } from "../ui/form.js";
import { card, heading } from "../ui/parts.js";
import { toast } from "../ui/states.js";

/** @param {string} prefix @param {Maybe<Schema<"FatigueCap">>} cap */
function capFields(prefix, cap) {
  return [
    countField(`${prefix}max`, "Most pushes", { value: cap?.max, required: true }),
    durationField(`${prefix}per_seconds`, "In any", { value: cap?.per_seconds ?? 86400, required: true }),
  ];
}

/** @param {string} label @param {"user" | "sender"} name @param {Maybe<Schema<"FatigueCap">>} cap */
function optionalCap(label, name, cap) {
  return choice(label, cap ? "capped" : "free", [
    ["free", "No cap", null],
    ["capped", "Capped", capFields(`${name}.`, cap)],
  ]);
}

export async function fatiguePage() {
  let stored = await api.get("/v1/fatigue");
  const { user, sender, services } = stored;
  /** @param {Values} caps */
  async function onSubmit(caps) {
    if (JSON.stringify(await api.get("/v1/fatigue")) !== JSON.stringify(stored))
      throw new Problem({ code: "version_conflict" });
    stored = await api.put("/v1/fatigue", {}, caps);
    toast("The caps are saved.");
  }
  return [
    heading(
      "Fatigue",
      "Caps on the pushes that one shopper gets. A push over any cap is dropped, and its coupon is still given.",
    ),
    h(
      "div.narrow",
      null,
      form(
        { submit: "Save", onSubmit },
        card("For each shopper", optionalCap("In all", "user", user), optionalCap("From one sender", "sender", sender)),
        card(
          "Over several services",
          h("p.muted", null, "Their pushes count together. A recipe's service is its id, unless it names one."),
          repeated("services", "joint cap", services ?? [], (cap) =>
            row(listField("services", "Services", { value: cap?.services, required: true }), capFields("", cap)),
          ),
        ),
      ),
    ),
  ];
}
