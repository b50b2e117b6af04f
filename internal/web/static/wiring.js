// @ts-check
// The switches around a faulty cable or switch are drawn as two tiers.

/** @import {Drawn, Surroundings} from "./types.js" */
import { svg } from "./dom.js";

/** These are pixels. */
const [column, box, boxHeight, height] = [132, 120, 24, 120];
const mostLetters = 16;

/** @param {Surroundings} around */
export function wiring({ upper, lower, cables }) {
  const width = column * Math.max(upper.length, lower.length);
  /** @param {Drawn[]} tier @param {number} index */
  const centre = (tier, index) => (width * (index + 0.5)) / tier.length;
  /** @param {Drawn[]} tier @param {number} top */
  const switches = (tier, top) => tier.map(({ name, faulty }, index) =>
    svg("g", { class: faulty && "faulty" },
      svg("title", {}, name),
      svg("rect", { x: centre(tier, index) - box / 2, y: top, width: box, height: boxHeight, rx: 4 }),
      svg("text", { x: centre(tier, index), y: top + boxHeight / 2 }, shortened(name))));
  // The faulty cable comes last, so that no other covers it.
  const lines = [...cables].sort((a, b) => Number(a.faulty ?? false) - Number(b.faulty ?? false)).map((cable) =>
    svg("line", {
      class: cable.faulty && "faulty",
      x1: centre(upper, cable.upper), y1: boxHeight + 1, x2: centre(lower, cable.lower), y2: height - boxHeight - 1,
    }, svg("title", {}, cable.name)));
  return svg("svg", { class: "wiring", viewBox: `0 0 ${width} ${height}`, width, role: "img", "aria-label": "The switches around the fault" },
    ...lines, ...switches(upper, 1), ...switches(lower, height - boxHeight - 1));
}

/** Keeps the end of a name, where switches differ. @param {string} name */
function shortened(name) {
  return name.length > mostLetters ? `…${name.slice(1 - mostLetters)}` : name;
}
