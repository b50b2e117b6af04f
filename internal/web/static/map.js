// @ts-check

/** @import {Cell, Part, State, View} from "./types.js" */
import { html } from "./dom.js";
import { filterText, plural, shortName, swatch } from "./format.js";
import { cellLink } from "./grid.js";
import { choose, chooseNode, chosen, href, zoom } from "./place.js";

/** Cells have room for figures up to this many columns, and are roomy up to this many. */
const mostWithFigures = 8;
const mostRoomy = 32;

/** @param {View} view @param {URLSearchParams} asked its parameters */
export function map(view, asked) {
  const count = view.columns.length;
  const size = count <= mostWithFigures ? "wide" : Math.max(count, view.rows.length) <= mostRoomy ? "roomy" : "dense";
  const link = chosen();
  const table = html("table", { class: `map ${size}`, role: "grid", "aria-label": "Rows probe columns. The arrow keys move." },
    html("thead", {}, html("tr", {},
      html("td", { class: "corner" }, "from ↓  to →"),
      ...view.columns.map((part) => heading("columns", part)))),
    html("tbody", {}, ...view.rows.map((row, i) => html("tr", {},
      heading("rows", row),
      ...view.columns.map((column, j) => {
        const cell = view.cells[i][j];
        const current = Boolean(link && cell?.only?.src === link.src && cell.only.dst === link.dst);
        return html("td", {}, cell && box(cell, row, column, size === "wide", current));
      }),
      html("td", { class: "notes" }, row.notes)))));
  return [trail(view, asked), html("div", { class: "scroll" }, table)];
}

/** @param {View} view @param {URLSearchParams} asked */
function trail({ rows_of: rows, columns_of: columns, total }, asked) {
  if (!rows.first && !columns.first) return html("p", { class: "trail quiet" }, filterText(asked), total);
  return html("p", { class: "trail" },
    html("a", { href: href({ ...zoom("rows"), ...zoom("columns") }), "data-key": "whole" }, "Whole map"),
    ` › ${filterText(asked)}from ${rows.label} to ${columns.label}`);
}

/** The name of one node opens it, and that of several zooms in. @param {"rows" | "columns"} axis @param {Part} part */
function heading(axis, part) {
  return html("th", { scope: axis === "rows" ? "row" : "col" }, html("a", {
    href: href(part.nodes === 1 ? chooseNode(part.first) : zoom(axis, part)),
    tabindex: -1,
    title: part.text,
    "data-key": `${axis} ${part.first}`,
    "aria-label": part.text,
    "aria-current": part.current && "true",
  }, shortName(part.label)));
}

/** @param {Cell} cell @param {Part} row @param {Part} column @param {boolean} withFigure @param {boolean} current */
function box(cell, row, column, withFigure, current) {
  return cellLink(cell, withFigure ? cell.figure : "", {
    href: href(cell.only ? choose(cell.only) : { ...zoom("rows", row), ...zoom("columns", column) }),
    "data-key": `${row.first} ${column.first}`,
    "aria-label": `${row.label} → ${column.label}: ${cell.text}`,
    "aria-current": current && "true",
  });
}

/** @param {View} view */
export function legend({ figures, rows }) {
  const states = /** @type {State[]} */ (["down", "lossy", "slow", "not measured"]);
  const shades = [0, 1, 2, 3].map((shade) => html("span", { class: `swatch healthy shade${shade}` }));
  return [
    html("p", { class: "keys" },
      ...states.map((state) => html("span", {}, swatch(state), state)),
      html("span", {}, html("span", { class: "ramp" }, ...shades), "healthy"),
      html("span", {}, html("span", { class: "swatch not-probed" }), "not probed")),
    html("p", { class: "quiet" },
      "Worst first. ",
      rows.some((row) => row.nodes > 1) && "A cell has the worst state among its nodes; click it or a name to look inside. ",
      figures && `Healthy cells go by ${figures}; a stronger blue is slower.`),
  ];
}

/** What stands beside the map until a pair or a node is chosen. @param {View} view */
export function worstPairs({ bad, bad_pairs: count }) {
  return [
    html("div", { class: "bar" },
      html("h2", {}, "Worst pairs"),
      count > bad.length && html("span", { class: "quiet" }, `${bad.length} of ${plural(count, "pair")}`)),
    count === 0 && html("p", { class: "quiet" }, "No pair on this map is down, lossy or slow. Click a cell for its links, or a name for its node."),
    html("ul", { class: "pairs" }, ...bad.map((pair) => html("li", {},
      html("a", { href: href(choose(pair)), "data-key": `${pair.src} ${pair.dst}` },
        swatch(pair.state),
        html("b", {}, `${pair.src} → ${pair.dst}`),
        html("small", { class: "quiet" }, pair.share),
        html("span", {}, pair.worst))))),
  ];
}
