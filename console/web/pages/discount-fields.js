import { decimalField, moneyField } from "../ui/fields.js";
import { choice } from "../ui/fieldsets.js";

/**
 * An amount, or a percentage with its maximum.
 * @param {string} prefix The path to the terms. @param {Maybe<Schema<"Discount">>} discount @param {() => string} currency
 */
export function discountFields(
  prefix,
  discount,
  currency,
  amount = moneyField(`${prefix}discount.amount`, "Amount off", currency, { value: discount?.amount, required: true }),
) {
  return choice("Discount", discount?.percent ? "percent" : "amount", [
    ["amount", "An amount", amount],
    [
      "percent",
      "A percentage",
      [
        decimalField(`${prefix}discount.percent`, "Percent off", { value: discount?.percent, required: true }),
        moneyField(`${prefix}discount.max`, "At most", currency, { value: discount?.max }),
      ],
    ],
  ]);
}
