// Jobs, and one job with its progress, its rejected rows and its undo.

import { api } from "../app/api.js";
import { go, href, refresh } from "../app/router.js";
import { typeField, typeLink } from "../ui/coupon.js";
import { ask } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { count, instant, plural, words } from "../ui/format.js";
import { action, badge, card, heading, meter, notice, tabs, tiles, twoLines } from "../ui/parts.js";
import { empty, keepFresh } from "../ui/states.js";
import { pagedTable, table } from "../ui/table.js";

const ERRORS_SHOWN = 100;
/** @type {Record<Schema<"JobKind">, string>} */
const KINDS = {
  "coupon-types": "Import of coupon types",
  coupons: "Audience",
  products: "Import of products",
  purchases: "Import of purchases",
  relations: "Import of relations",
  deliveries: "Import of deliveries",
  demand: "Demand",
  revocation: "Undo",
  erasure: "Erasure",
};

/** @typedef {Schema<"Job">} Job */

/** @param {Job} job */
export function isGift(job) {
  return ["coupons", "demand"].includes(job.kind) && !job.dry_run;
}

/** @param {Job} job */
function kindOf(job) {
  return KINDS[job.kind] + (job.dry_run ? " (preview)" : "");
}

/** @param {Params} narrowing @param {(job: Job) => boolean} keep @param {string} whenEmpty */
export function jobTable(narrowing, keep, whenEmpty) {
  /** @type {Pager<Job>} */
  const load = (cursor) =>
    api
      .get("/v1/jobs", { ...narrowing, limit: 50, cursor })
      .then(({ items, next }) => ({ items: items.filter(keep), next }));
  return pagedTable(load, empty(whenEmpty), [
    [
      "Job",
      (it) =>
        twoLines(
          h("a", { href: href("jobs/show/:id", { id: it.id }) }, it.name ?? kindOf(it)),
          it.name ? kindOf(it) : it.type && typeLink(it.type),
        ),
    ],
    ["Started", (it) => instant(it.created_at)],
    ["Accepted", (it) => count(it.accepted), "number"],
    ["Rejected", (it) => count(it.rejected), "number"],
    ["Status", (it) => badge(it.status)],
  ]);
}

/** @param {Job} job */
export function rejectedRows({ errors, rejected }) {
  if (!errors?.length) return null;
  // What stopped a job is its last error.
  const shown = errors.length > ERRORS_SHOWN ? [...errors.slice(0, ERRORS_SHOWN - 1), ...errors.slice(-1)] : errors;
  return [
    table(shown, [
      ["Line", (it) => count(it.row)],
      ["What is wrong", (it) => it.detail],
    ]),
    rejected > shown.length && h("small", null, `${count(shown.length)} of ${plural(rejected, "rejected row")}.`),
  ];
}

/** @param {PageRequest} request */
export async function jobsPage({ query }) {
  const status = query.get("status") ?? "";
  return [
    heading("Jobs", "Imports, demands, undos and erasures of the last 30 days.", action("Refresh", refresh)),
    tabs(
      "Status",
      ["", "running", "failed", "cancelled", "done"].map((it) => [
        words(it || "all"),
        href("jobs", { status: it }),
        it === status,
      ]),
    ),
    card(null, await jobTable({ status }, () => true, "There are no such jobs.")),
  ];
}

/** @param {Job} job */
function askToUndo(job) {
  /** @param {Values} values */
  async function onSubmit({ type = job.type }) {
    await api.post("/v1/jobs/{id}/cancel", { id: job.id });
    const { id } = await api.post("/v1/coupon-types/{id}/revoke", { id: type }, { job: job.id });
    go("jobs/show/:id", { id });
  }
  ask(
    "Take these coupons back?",
    { submit: "Take them back", isDanger: true, onSubmit },
    h("p", null, "The coupons that this job gave leave the wallets. Those that are already held or used stay."),
    !job.type &&
      typeField("type", {
        required: true,
        hint: "This job does not say which. If it gave several, undo it once for each.",
      }),
  );
}

/** @param {Job} job */
function progressOf(job) {
  const isUndo = job.kind === "revocation";
  return [
    job.status === "running" &&
      (job.bytes
        ? meter(job.bytes_done / job.bytes, "Progress")
        : notice("busy", "This is under way, and goes on if you leave.")),
    tiles(
      isUndo
        ? [["Coupons taken back", count(job.accepted)]]
        : [
            ["Rows accepted", count(job.accepted)],
            ["Rows rejected", count(job.rejected)],
          ],
    ),
  ];
}

/** @param {PageRequest} request */
export async function jobPage({ id, signal }) {
  const job = await api.get("/v1/jobs/{id}", { id });
  const undos = isGift(job) ? (await api.get("/v1/jobs", { limit: 1000 })).items.filter((it) => it.undoes === id) : [];
  const [progress, isRunning] = [h("div.stack", null, progressOf(job)), job.status === "running"];
  async function follow() {
    const now = await api.get("/v1/jobs/{id}", { id });
    if (now.status === "running") return fill(progress, progressOf(now));
    if (!signal.aborted) refresh();
    return false;
  }
  const stop = () =>
    ask(
      "Stop this job?",
      { submit: "Stop it", isDanger: true, onSubmit: () => api.post("/v1/jobs/{id}/cancel", { id }) },
      h("p", null, "What it has done so far stays."),
    );
  return [
    heading(
      [job.name ?? kindOf(job), " ", badge(job.status)],
      [`${kindOf(job)}, started ${instant(job.created_at)}`, job.type && [", for ", typeLink(job.type)], "."],
      isRunning && job.kind !== "erasure" && action("Stop…", stop),
      isGift(job) && action("Undo…", () => askToUndo(job)),
    ),
    undos.map((it) =>
      notice(
        "warn",
        h("a", { href: href("jobs/show/:id", { id: it.id }) }, "Undone"),
        ` on ${instant(it.created_at)}.`,
      ),
    ),
    isRunning && keepFresh(signal, 400, follow),
    progress,
    job.undoes &&
      job.status === "done" &&
      !job.accepted &&
      notice(
        "warn",
        "That job had no unused coupons left to take. If the list was given twice, the first job gave them: undo that one.",
      ),
    Boolean(job.errors?.length) && card("Rejected rows", rejectedRows(job)),
  ];
}
