// @ts-check

/** @import {Link} from "./types.js" */
import { html, svg } from "./dom.js";
import { age, level, plural } from "./format.js";

const width = 300;
const height = 110;
const top = 16;
const floor = height - 18;
const bins = 24;

/** @param {string} title @param {string} note @param {Element[]} drawing */
function chart(title, note, drawing) {
  return html("figure", {},
    html("figcaption", {}, html("b", {}, title), " ", html("span", { class: "quiet" }, note)),
    drawing.length > 0 && svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${title}: ${note}` },
      svg("line", { class: "axis", x1: 0, x2: width, y1: floor, y2: floor }), ...drawing));
}

/** @param {number} x @param {number} y @param {"start" | "middle" | "end"} anchor @param {string} text */
function label(x, y, anchor, text) {
  return svg("text", { x, y, "text-anchor": anchor }, text);
}

/** Its bins widen geometrically, so that a long tail hides nothing. @param {Link} link */
export function histogram({ samples = [], kind }) {
  const sorted = samples.filter((sample) => sample > 0).sort((a, b) => a - b);
  if (sorted.length === 0) return chart("Round trips", "none in the last 30 s", []);
  const low = sorted[0];
  const high = Math.max(sorted[sorted.length - 1], low * 1.1);
  /** @type {number[]} */
  const counts = Array(bins).fill(0);
  for (const sample of sorted) counts[Math.min(bins - 1, Math.floor((bins * Math.log(sample / low)) / Math.log(high / low)))]++;
  const tallest = Math.max(...counts);
  const bars = counts.map((count, i) => {
    const tall = count && Math.max(2, ((floor - top) * count) / tallest);
    return svg("rect", { class: "bin", x: (i * width) / bins + 0.5, width: width / bins - 1, y: floor - tall, height: tall }, svg("title", {}, plural(count, "sample")));
  });
  return chart("Round trips", `${sorted.length} in 30 s, median ${level(kind, sorted[sorted.length >> 1])}`, [
    ...bars,
    label(0, height - 3, "start", level(kind, low)),
    label(width / 2, height - 3, "middle", level(kind, Math.sqrt(low * high))),
    label(width, height - 3, "end", level(kind, high)),
  ]);
}

/** A failure breaks the line and is a cross on the axis. @param {Link} link */
export function history({ history: points = [], usual = 0, kind }) {
  if (points.length === 0) return chart("History", "none yet", []);
  const oldest = Math.max(points[0].ago, 1);
  const highest = Math.max(usual, ...points.map((point) => point.level));
  const x = (/** @type {number} */ ago) => 6 + (width - 12) * (1 - ago / oldest);
  const y = (/** @type {number} */ value) => floor - ((floor - top) * value) / highest;
  const path = points.map((point, i) => (point.level ? `${points[i - 1]?.level ? "L" : "M"}${x(point.ago)} ${y(point.level)}` : "")).join("");
  const failures = points.filter((point) => !point.level).length;
  const notes = [usual > 0 && `usually ${level(kind, usual)}`, failures > 0 && "✕ failed"];
  return chart("History", notes.filter(Boolean).join(", "), [
    ...(usual > 0 ? [svg("line", { class: "usual", x1: 0, x2: width, y1: y(usual), y2: y(usual) })] : []),
    svg("path", { class: "trace", d: path }),
    ...points.map((point) => (point.level
      ? svg("circle", { class: "bin", cx: x(point.ago), cy: y(point.level), r: 2 }, svg("title", {}, level(kind, point.level)))
      : svg("path", { class: "failure", d: `M${x(point.ago) - 3} ${floor - 9}l6 6m0 -6l-6 6` }))),
    label(0, 10, "start", highest > 0 ? level(kind, highest) : ""),
    label(0, height - 3, "start", `${age(oldest)} ago`),
    label(width, height - 3, "end", "now"),
  ]);
}
