// What a delivery source, a webhook or a Kafka topic could not take or send.

import { api } from "../app/api.js";
import { go, refresh } from "../app/router.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { textField } from "../ui/fields.js";
import { form } from "../ui/form.js";
import { count, instant } from "../ui/format.js";
import { action, badge, card, heading } from "../ui/parts.js";
import { empty, toast } from "../ui/states.js";
import { pagedTable } from "../ui/table.js";

const ORIGINS = /** @type {const} */ ({
  "delivery-sources": "Delivery source",
  webhooks: "Webhook",
  "kafka/topics": "Kafka topic",
});

/** @typedef {[kind: keyof typeof ORIGINS, id: string]} Origin */

/** @param {Origin} origin */
async function replay([kind, id]) {
  let [replayed, rejected, cursor] = [0, 0, /** @type {Maybe<string>} */ (null)];
  do {
    const round = await api.post(`/v1/${kind}/{id}/dead-letters/replay`, { id, cursor });
    [replayed, rejected, cursor] = [replayed + round.replayed, rejected + round.rejected, round.next];
  } while (cursor);
  toast(`${count(replayed)} went on, and ${count(rejected)} failed again.`, rejected > 0);
  await refresh();
}

/** @param {Origin} origin @param {string} letter */
function askToDiscard([kind, id], letter) {
  const onSubmit = () => api.delete(`/v1/${kind}/{id}/dead-letters/{letter}`, { id, letter }).then(refresh);
  ask(
    "Give this message up?",
    { submit: "Give it up", isDanger: true, onSubmit },
    h("p", null, "It cannot be tried again afterwards."),
  );
}

/** Nothing for an origin without any. @param {Origin} origin */
async function letters(origin) {
  const [kind, id] = origin;
  const list = await pagedTable((cursor) => api.get(`/v1/${kind}/{id}/dead-letters`, { id, limit: 20, cursor }), null, [
    ["Reason", (it) => h("details", null, h("summary", null, it.reason), h("pre", null, it.body))],
    ["First failed", (it) => instant(it.at)],
    ["Actions", (it) => action("Give up…", () => askToDiscard(origin, it.id), { class: "small" }), "end"],
  ]);
  return (
    list &&
    card(
      null,
      h(
        "div.spread",
        null,
        h("h2", null, id, " ", badge("", ORIGINS[kind])),
        action("Try all again", () => replay(origin)),
      ),
      list,
    )
  );
}

/** @param {PageRequest} request */
export async function deadLettersPage({ query }) {
  const [sources, webhooks] = await Promise.all([
    api.get("/v1/delivery-sources", { limit: 1000 }),
    api.get("/v1/webhooks", { limit: 1000 }),
  ]);
  const topic = query.get("topic");
  const origins = /** @type {Origin[]} */ ([
    ...(topic ? [["kafka/topics", topic]] : []),
    ...["native", ...sources.items.map((it) => it.id)].map((id) => ["delivery-sources", id]),
    ...webhooks.items.map((it) => ["webhooks", it.id]),
  ]);
  const cards = (await Promise.all(origins.map(letters))).filter(Boolean);
  return [
    heading(
      "Dead letters",
      "Messages that could not be taken in or sent. Mend the cause, then try them again. They are kept for 30 days.",
    ),
    cards.length
      ? cards
      : card(null, empty(`No delivery source or webhook has any${topic ? `, nor has ${topic}` : ""}.`)),
    h(
      "div.inline",
      null,
      form(
        { submit: "Show its letters too", onSubmit: (values) => go("dead-letters", values) },
        textField("topic", "Kafka topic", { value: topic, required: true }),
      ),
    ),
  ];
}
