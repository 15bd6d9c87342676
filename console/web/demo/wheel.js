import { api, randomId } from "../app/api.js";
import { fill, h, svg } from "../ui/dom.js";
import { plural } from "../ui/format.js";
import { action, notice } from "../ui/parts.js";
import { whereLink } from "./coupons.js";
import { shopHeading, visit } from "./shop.js";

const WHEEL = "daily";
const FULL_TURNS = 4;

/** @param {Schema<"WheelPrize">[]} prizes */
function disc(prizes) {
  const half = Math.PI / prizes.length;
  const [x, y] = [100 * Math.sin(half), -100 * Math.cos(half)];
  const slices = prizes.map(({ name }, at) =>
    svg(
      "g",
      { transform: `rotate(${(360 * at) / prizes.length})`, class: name ? `slice-${at % 2}` : "blank" },
      svg("path", { d: `M0 0L${-x} ${y}A100 100 0 0 1 ${x} ${y}z` }),
      svg("text", { transform: "rotate(-90)", x: 88 }, name ?? "Not this time"),
    ),
  );
  return svg("svg", { viewBox: "-101 -101 202 202", "aria-hidden": "true" }, slices, svg("circle", { r: 12 }));
}

export async function wheelPage() {
  const { prizes, spins_per_day } = await api.get("/v1/wheels/{id}", { id: WHEEL });
  const [wheel, result] = [disc(prizes), h("div.stack", { role: "status" })];
  let [angle, spin] = [0, randomId()];
  async function play() {
    // The id changes only after a reply, so that a spin whose reply was lost is not a second one.
    const { prize, position } = await api.put("/v1/users/{user}/wheels/{id}/spins/{spin}", {
      user: visit.user,
      id: WHEEL,
      spin,
    });
    spin = randomId();
    fill(result);
    const next =
      (Math.ceil(angle / 360) + FULL_TURNS) * 360 -
      (360 * (position ?? prizes.findIndex((it) => !it.type))) / prizes.length;
    const duration = matchMedia("(prefers-reduced-motion: reduce)").matches ? 0 : 3200;
    await wheel.animate(
      { rotate: [`${angle}deg`, `${(angle = next)}deg`] },
      { duration, easing: "cubic-bezier(.15, .7, .15, 1)", fill: "forwards" },
    ).finished;
    fill(
      result,
      prize
        ? notice("good", `You won ${prizes[position ?? 0].name}! `, whereLink(prize))
        : notice("busy", "Nothing this time."),
    );
  }
  return [
    shopHeading(
      "shop/wheel",
      "Wheel of Fortune",
      `${plural(spins_per_day, "spin")} a day. The server draws the prize.`,
    ),
    h("div.game", null, h("div.wheel", null, wheel), action("Spin", play, { class: "primary" }), result),
  ];
}
