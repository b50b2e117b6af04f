// @ts-check
// A chart fills its box. Its x is in percent and its y in pixels, so that text keeps its size.

/** @import {Child} from "./dom.js" */
/** @import {Link, Pair} from "./types.js" */
import { html, svg } from "./dom.js";
import { age, clock, level, plural } from "./format.js";

const height = 124;
const top = 18;
const floor = height - 18;
const bins = 24;
/** More points are drawn as a line without dots. */
const mostDots = 90;
/** In percent, a span is at least this wide, and has its name from this width on. */
const narrowestSpan = 0.8;
const narrowestNamed = 12;

/** @param {string} title @param {string} note @param {Child[]} drawing */
function chart(title, note, drawing) {
  return html("figure", {},
    html("figcaption", {}, html("b", {}, title), " ", html("span", { class: "quiet" }, note)),
    drawing.length > 0 && svg("svg", { height, role: "img", "aria-label": `${title}: ${note}` },
      ...drawing, rule("axis", floor)));
}

/** @param {string} style @param {number} y */
function rule(style, y) {
  return svg("line", { class: style, x1: 0, x2: "100%", y1: y, y2: y });
}

/** @param {number} x @param {number} y @param {"start" | "middle" | "end"} anchor @param {string} text @param {string} [style] */
function label(x, y, anchor, text, style) {
  return svg("text", { class: style, x: `${x}%`, y, "text-anchor": anchor }, text);
}

/** @param {string} start @param {string} middle @param {string} end */
function axisLabels(start, middle, end) {
  return [label(0, height - 3, "start", start), label(50, height - 3, "middle", middle), label(100, height - 3, "end", end)];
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
    return svg("rect", { class: "bin", x: `${(100 * i) / bins}%`, width: `${92 / bins}%`, y: floor - tall, height: tall },
      svg("title", {}, plural(count, "sample")));
  });
  return chart("Round trips", `${sorted.length} in 30 s, median ${level(kind, sorted[sorted.length >> 1])}`, [
    ...bars,
    ...axisLabels(level(kind, low), level(kind, Math.sqrt(low * high)), level(kind, high)),
  ]);
}

/**
 * A failure is a cross on the axis. Episodes and gaps in the record are shaded spans.
 * The line breaks at a failure and at a gap.
 * @param {Link} link @param {Pair} pair
 */
export function history({ history: points = [], episodes = [], usual = 0, kind }, pair) {
  const { window, gaps = [] } = pair;
  if (points.length === 0 && !window) return chart("History", "none yet", []);
  const now = Date.parse(pair.time);
  const start = window ? Date.parse(window.since) : now - 1000 * Math.max(points[0].ago, 1);
  const end = window ? Math.max(Date.parse(window.until), start + 1000) : now;
  const highest = Math.max(usual, ...points.map((point) => point.level));
  const x = (/** @type {number} */ time) => Math.min(100, Math.max(0, (100 * (time - start)) / (end - start)));
  const y = (/** @type {number} */ value) => floor - (0.8 * (floor - top) * value) / highest;

  const placed = points.map((point) => ({ x: x(now - 1000 * point.ago), level: point.level }));
  const unknown = gaps.map((gap) => ({ from: x(Date.parse(gap.since)), to: x(Date.parse(gap.until)) }));
  const spans = episodes
    .filter((e) => !e.ended || Date.parse(e.ended) >= start)
    .map((e) => span(e.state, x(Date.parse(e.began)), x(e.ended ? Date.parse(e.ended) : end)));
  const notes = [usual > 0 && `usually ${level(kind, usual)}`, placed.some((point) => !point.level) && "✕ failed", gaps.length > 0 && "grey: no record"];
  const time = (/** @type {number} */ at) => clock(new Date(at).toISOString(), pair.time);
  return chart("History", notes.filter(Boolean).join(", "), [
    ...unknown.map((gap) => span("no record", gap.from, gap.to)),
    ...spans,
    usual > 0 && rule("usual", y(usual)),
    svg("svg", { viewBox: `0 0 100 ${height}`, preserveAspectRatio: "none" }, svg("path", { class: "trace", d: trace(placed, unknown, y) })),
    ...placed.map((point) => (point.level
      ? placed.length <= mostDots && svg("circle", { class: "bin", cx: `${point.x}%`, cy: y(point.level), r: 2 }, svg("title", {}, level(kind, point.level)))
      : label(point.x, floor - 3, "middle", "✕", "failure"))),
    highest > 0 && label(0, y(highest) - 6, "start", level(kind, highest)),
    ...(window ? axisLabels(time(start), time((start + end) / 2), time(end)) : axisLabels(`${age((end - start) / 1000)} ago`, "", "now")),
  ]);
}

/** @param {{x: number, level: number}[]} points @param {{from: number, to: number}[]} gaps @param {(level: number) => number} y */
function trace(points, gaps, y) {
  return points.map((point, i) => {
    if (!point.level) return "";
    const previous = points[i - 1];
    const joined = previous?.level && !gaps.some((gap) => gap.from < point.x && gap.to > previous.x);
    return joined ? `L${point.x} ${y(point.level)}` : `M${point.x} ${y(point.level)}h0`; // h0 draws a lone point
  }).join("");
}

/** @param {string} state @param {number} from @param {number} to */
function span(state, from, to) {
  const width = Math.max(to - from, narrowestSpan);
  const left = Math.min(from, 100 - width);
  const style = ["down", "lossy", "slow"].includes(state) ? state : "unknown";
  return svg("g", { class: `span span-${style}` },
    svg("rect", { x: `${left}%`, width: `${width}%`, y: top - 3, height: floor - top + 3 }, svg("title", {}, state)),
    width >= narrowestNamed && label(left + width / 2, top - 7, "middle", state));
}
