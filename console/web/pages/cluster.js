// The cluster as it is now, and the three ways to move its shards.

import { api } from "../app/api.js";
import { href } from "../app/router.js";
import { ask, tell } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { selectField } from "../ui/fields.js";
import { count, NONE, plural, sum, words } from "../ui/format.js";
import { action, card, facts, heading, notice, tiles } from "../ui/parts.js";
import { empty, keepFresh, toast } from "../ui/states.js";
import { table } from "../ui/table.js";
import { isDrained, shardMap } from "./shard-map.js";

/** @typedef {Schema<"Cluster">} Cluster */

const DRAWS_SHOWN_MIN = 0.01;

/** @param {number} n @param {string} to */
function move(n, to) {
  return api.post("/v1/cluster/shards/{n}/move", { n }, { to });
}

/** @param {Cluster} cluster @param {number} shard */
function askToMove({ nodes, shards }, shard) {
  const { node, requests_per_second, cached_wallets, epoch } = shards[shard];
  const others = nodes
    .filter((it) => it.state === "up" && it.name !== node)
    .map(({ name }) => /** @type {[string, string]} */ ([name, name]));
  const known = facts([
    ["Node", node],
    ["Load", `${count(requests_per_second, 1)} requests/s`],
    ["Hot wallets", count(cached_wallets)],
    ["Epoch", count(epoch)],
  ]);
  if (!others.length) return tell(`Shard ${shard}`, known, h("p.muted", null, "No other node could take it."));
  const onSubmit = (/** @type {Values} */ { to }) =>
    move(shard, to).then(() => toast(`Shard ${shard} is moving to ${to}.`));
  return ask(`Shard ${shard}`, { submit: "Move", onSubmit }, known, selectField("to", "Move it to", others));
}

/** @param {Cluster} cluster @param {string} name */
function askToDrain({ nodes }, name) {
  const verb = nodes.some((it) => it.name === name && isDrained(it)) ? "undrain" : "drain";
  const onSubmit = () =>
    api
      .post(`/v1/cluster/nodes/{name}/${verb}`, { name })
      .then(({ moves }) => toast(`Moving ${plural(moves.length, "shard")}.`));
  ask(
    `${words(verb)} ${name}?`,
    { submit: words(verb), onSubmit },
    h(
      "p",
      null,
      verb === "drain"
        ? "Its shards move to the other nodes, with their hot wallets. It goes on answering requests."
        : "It takes its share of the shards again.",
    ),
  );
}

async function askToRebalance() {
  const [{ moves }, { nodes, shards }] = await Promise.all([
    api.post("/v1/cluster/rebalance", { dry_run: true }),
    api.get("/v1/cluster"),
  ]);
  if (!moves.length) return tell("Nothing to move", h("p", null, "No move would make the load clearly more even."));
  const targets = new Map(moves.map((it) => [it.shard, it.to]));
  const load = (/** @type {string} */ name, /** @type {boolean} */ isAfter) =>
    count(
      sum(
        shards.filter((it) => ((isAfter && targets.get(it.shard)) || it.node) === name),
        (it) => it.requests_per_second,
      ),
    );
  // A second rebalance would go by newer loads, and so make other moves than those shown.
  async function onSubmit() {
    for (const { shard, to } of moves) await move(shard, to);
    toast(`Moving ${plural(moves.length, "shard")}.`);
  }
  return ask(
    "The plan",
    { submit: `Move ${plural(moves.length, "shard")}`, onSubmit },
    table(nodes, [
      ["Node", (it) => it.name],
      ["Requests/s now", (it) => load(it.name, false), "number"],
      ["After", (it) => load(it.name, true), "number"],
    ]),
    table(
      [...Map.groupBy(moves, (it) => `${it.from} ${it.to}`).values()],
      [
        ["From", ([first]) => first.from ?? NONE],
        ["To", ([first]) => first.to],
        ["Shards", (same) => same.map((it) => it.shard).join(", ")],
      ],
    ),
  );
}

/** @param {Cluster} cluster */
function overview({ nodes, shards, moving, store }) {
  return [
    store.error && notice("bad", `The store does not answer: ${store.error}`),
    tiles([
      [
        "Nodes up",
        `${nodes.filter((it) => it.state === "up").length} of ${nodes.length}`,
        store.active_region ? `active region ${store.active_region}` : "",
      ],
      ["Shards", count(shards.length), moving ? `${count(moving)} moving` : "none moving"],
      ["Requests a second", count(sum(nodes, (it) => it.requests_per_second ?? 0)), "that reach a shard"],
      [
        "Store",
        store.healthy ? "Healthy" : "Down",
        store.healthy ? `a read takes ${count(store.read_ms ?? 0, 2)} ms` : "",
      ],
    ]),
  ];
}

function firstSteps() {
  const link = (/** @type {string} */ path, /** @type {string} */ text) => h("a", { href: href(path) }, text);
  return notice(
    "busy",
    "There are no coupons yet. Cap a campaign with a ",
    link("groups", "group"),
    ", make a ",
    link("types/new", "coupon type"),
    ", give it to an ",
    link("audiences", "audience"),
    ", and make a ",
    link("keys", "key"),
    " for your shop.",
  );
}

/** @param {PageRequest} request */
export async function clusterPage({ signal }) {
  let cluster = await api.get("/v1/cluster");
  const isNew = await api.get("/v1/coupon-types", { limit: 1 }).then(
    ({ items }) => !items.length,
    () => false,
  );
  const map = shardMap({ onShard: (shard) => askToMove(cluster, shard), onNode: (name) => askToDrain(cluster, name) });
  const [summary, groups] = [h("div.stack"), h("div")];
  function show() {
    const hot = cluster.hot_groups.filter((it) => it.draws_per_second >= DRAWS_SHOWN_MIN);
    fill(summary, overview(cluster));
    fill(
      groups,
      hot.length
        ? table(hot, [
            ["Group", (it) => it.id],
            ["Draws a second", (it) => count(it.draws_per_second, 2), "number"],
          ])
        : empty("No order has drawn on a group in the last seconds."),
    );
    map.update(cluster);
  }
  show();
  return [
    heading(
      "Cluster",
      "Each square is a shard of users. Choose one to move it.",
      action("Rebalance…", askToRebalance, { class: "primary" }),
    ),
    isNew && firstSteps(),
    keepFresh(signal, 1000, async () => ((cluster = await api.get("/v1/cluster")), show())),
    summary,
    map,
    card("Hottest groups", groups),
  ];
}
