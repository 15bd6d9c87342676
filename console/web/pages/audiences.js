// Gives a coupon to a list of shoppers. The list is tried first, and nothing is given until a person agrees.

import { api, Problem, uploadCoupons } from "../app/api.js";
import { go } from "../app/router.js";
import { standingOf, typeField, typeLink } from "../ui/coupon.js";
import { fill, h } from "../ui/dom.js";
import { field, REQUIRED, userIdsField } from "../ui/fields.js";
import { choice } from "../ui/fieldsets.js";
import { form } from "../ui/form.js";
import { count, plural, roundMoney, words } from "../ui/format.js";
import { action, card, facts, heading, meter, notice } from "../ui/parts.js";
import { empty, pause, region } from "../ui/states.js";
import { isGift, jobTable, rejectedRows } from "./jobs.js";

/** @typedef {{file: Blob, name: string, type?: string}} Audience */

/** @param {Values} values @returns {Audience} */
function audienceOf({ type, file, user_ids }) {
  if (/\.(xlsx?|ods|numbers)$/i.test(file?.name))
    throw new Problem({ detail: "Save the spreadsheet as CSV first.", field: "file" });
  if (file) return { file, name: file.name, type };
  if (!type) throw new Problem({ detail: REQUIRED, field: "type" });
  const rows = user_ids.map((/** @type {string} */ user_id) => `${JSON.stringify({ user_id })}\n`);
  return { file: new Blob(rows), name: "Typed list", type };
}

/** @param {Audience} audience @param {boolean} isDryRun @param {HTMLElement} place */
function upload({ file, name, type }, isDryRun, place) {
  const show = (/** @type {number} */ share) => fill(place, h("p", null, `Uploading ${name}…`), meter(share, "Upload"));
  show(0);
  return uploadCoupons({ type, name, dry_run: isDryRun }, file, show);
}

/** @param {Audience} audience @param {Schema<"Job">} job @param {string} standing */
function verdict(audience, job, standing) {
  const { users = 0, coupons = 0, worst_case_cost: costs = [] } = job.preview ?? {};
  const cost = costs.map(({ amount, currency }) =>
    typeof amount === "number" ? roundMoney(amount, currency) : `Unbounded in ${currency}`,
  );
  const progress = h("div.stack");
  async function give() {
    const { id } = await upload(audience, false, progress).finally(() => fill(progress));
    go("jobs/show/:id", { id });
  }
  const next = coupons
    ? action(`Give ${plural(coupons, "coupon")}`, give, { class: "primary" })
    : notice("warn", "This list would give no coupon.");
  return [
    job.status === "done"
      ? [
          audience.type && h("p", null, "Coupon: ", typeLink(audience.type)),
          standing !== "active" &&
            notice("warn", `This coupon is ${words(standing).toLowerCase()}, so nobody can use it now.`),
          facts([
            ["Shoppers", count(users)],
            ["New coupons", count(coupons)],
            ["Have it already", job.accepted > coupons && plural(job.accepted - coupons, "row")],
            ["Rejected", job.rejected > 0 && plural(job.rejected, "row")],
            ["Worst-case cost", cost.length > 0 && h("strong", null, cost.join(" + "))],
          ]),
          h("div.actions", null, next),
          progress,
        ]
      : notice("bad", "The list could not be read to its end. Mend it, and try again."),
    rejectedRows(job),
  ];
}

/** @param {PageRequest} request */
export function audiencesPage({ query, signal }) {
  const untried = () =>
    empty("A preview shows here: how many shoppers, which rows are wrong, and the most that it can cost.");
  const shown = h("div.stack", null, untried());
  let edits = 0;

  /** @param {Values} values */
  async function onSubmit(values) {
    const [audience, own, place] = [audienceOf(values), edits, h("div.stack")];
    fill(shown, place);
    try {
      let job = await upload(audience, true, place);
      for (; job.status === "running" || !job.errors; job = await api.get("/v1/jobs/{id}", { id: job.id })) {
        if (signal.aborted || own !== edits) return;
        fill(
          place,
          h("p", null, `Checked ${plural(job.accepted + job.rejected, "row")}…`),
          meter(job.bytes_done / job.bytes, "Check"),
        );
        await pause(250);
      }
      const terms = audience.type ? await api.get("/v1/coupon-types/{id}", { id: audience.type }) : null;
      fill(place, verdict(audience, job, terms ? await standingOf(terms) : "active"));
    } catch (error) {
      fill(place, untried());
      throw error;
    }
  }

  const picker = h("input", { type: "file" });
  const hint =
    "CSV or NDJSON with the column user_id. It may be gzipped, and may name each row's coupon in a column called type.";
  const element = form(
    { submit: "Preview", onSubmit },
    typeField("type", { value: query.get("type"), hint: "Leave it empty if the file names the coupons." }),
    choice("Shoppers", "file", [
      [
        "file",
        "From a file",
        h(
          "div.whole",
          null,
          field("file", "File", picker, { required: true, hint }, () => picker.files?.[0]),
        ),
      ],
      ["typed", "Typed or pasted", h("div.whole", null, userIdsField("user_ids"))],
    ]),
  );
  // A preview must not outlive the list that it was made from.
  element.addEventListener("input", () => (edits++, fill(shown, untried())));
  return [
    heading("Audiences", "Give a coupon to a list of shoppers. You see the cost first, and can undo it afterwards."),
    h("div.pair", null, card("List", element), card("Preview", shown)),
    card(
      "Given so far",
      region(() => jobTable({}, isGift, "No list has been given a coupon in the last 30 days.")),
    ),
  ];
}
