// Shards on their nodes, coloured by load. Its buttons last through updates, so that a click or the focus is never lost.

import { fill, h } from "../ui/dom.js";
import { count, percent, plural } from "../ui/format.js";
import { badge } from "../ui/parts.js";

/** @typedef {Schema<"Cluster">} Cluster */

const HEAT_LEVELS = 5;
const NOWHERE = "";

/** @param {Schema<"NodeStatus">} node */
function nodeFigures({ shards, requests_per_second: rate, cached_wallets: wallets, cache_hit_rate: hits, zone }) {
  const measured =
    typeof rate === "number"
      ? [`${count(rate)} requests/s`, plural(wallets ?? 0, "hot wallet"), `${percent(hits)} cache hits`]
      : ["no answer"];
  return [zone, plural(shards, "shard"), ...measured].filter(Boolean).join(" · ");
}

/** Moves only what is out of place. @param {Element} parent @param {Element[]} children */
function arrange(parent, children) {
  [...parent.children].filter((child) => !children.includes(child)).forEach((child) => child.remove());
  children.forEach(
    (child, at) => parent.children[at] === child || parent.insertBefore(child, parent.children[at] ?? null),
  );
}

/** @param {{onShard: (shard: number) => void, onNode: (name: string) => void}} handlers */
export function shardMap({ onShard, onNode }) {
  /** @type {HTMLButtonElement[]} */
  const cells = [];
  /** @type {Map<string, ReturnType<typeof nodeCard>>} */
  const cards = new Map();
  const [nodes, hottest] = [h("div.cards.nodes"), h("span")];

  /** @param {string} name */
  function nodeCard(name) {
    const parts = {
      state: h("span"),
      figures: h("small"),
      shards: h("div.shards"),
      button: h("button.small", { type: "button", hidden: !name, onclick: () => onNode(name) }),
    };
    const title = h("div.spread", null, h("h2", null, name || "Without a node", " ", parts.state), parts.button);
    return {
      ...parts,
      element: h("section.card", { "aria-label": name || "Without a node" }, title, parts.shards, parts.figures),
    };
  }

  /** @param {Schema<"ShardStatus">} status @param {number} top */
  function cell({ shard, node, target, requests_per_second: rate }, top) {
    const button = (cells[shard] ??= h("button", { type: "button", onclick: () => onShard(shard) }, shard));
    const isMoving = target && target !== node;
    button.className = `heat-${Math.round(Math.sqrt(rate / top) * HEAT_LEVELS)} ${isMoving ? "moving" : ""}`;
    button.title =
      button.ariaLabel = `Shard ${shard}: ${count(rate, 1)} requests/s${isMoving ? `, moving to ${target}` : ""}`;
    return button;
  }

  /** @param {Cluster} cluster */
  function update(cluster) {
    const top = Math.max(1, ...cluster.shards.map((it) => it.requests_per_second));
    const byNode = Map.groupBy(cluster.shards, (it) => it.node ?? NOWHERE);
    const names = [...new Set([...cluster.nodes.map((it) => it.name), ...byNode.keys()])];
    arrange(
      nodes,
      names.map((name) => {
        const [parts, node] = [cards.get(name) ?? nodeCard(name), cluster.nodes.find((it) => it.name === name)];
        cards.set(name, parts);
        fill(parts.state, node && badge(node.state));
        fill(parts.figures, node && nodeFigures(node));
        const label = node && isDrained(node) ? "Undrain…" : "Drain…";
        if (parts.button.textContent !== label) parts.button.textContent = label;
        arrange(
          parts.shards,
          (byNode.get(name) ?? []).map((it) => cell(it, top)),
        );
        return parts.element;
      }),
    );
    fill(hottest, `${count(top)} requests/s`);
  }

  const scale = h(
    "div.scale",
    null,
    "Idle",
    Array.from({ length: HEAT_LEVELS + 1 }, (_, level) => h("i", { class: `heat-${level}` })),
    hottest,
  );
  return Object.assign(h("div.stack", null, nodes, scale), { update });
}

/** @param {Schema<"NodeStatus">} node */
export function isDrained({ state }) {
  return ["draining", "drained"].includes(state);
}
