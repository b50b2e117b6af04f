// @ts-check

/** @import {Cell, Part, State, View} from "./types.js" */
import { html } from "./dom.js";
import { marks, plural, swatch, tone } from "./format.js";
import { choose, chosen, href, zoom } from "./place.js";

/** Cells have room for figures up to this many columns, and are roomy up to this many. */
const mostWithFigures = 8;
const mostRoomy = 32;

/** @param {View} view */
export function map(view) {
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
  // The whole grid is one stop for Tab.
  (table.querySelector("[aria-current]") ?? table.querySelector("td > a") ?? table.querySelector("a"))?.setAttribute("tabindex", "0");
  return [trail(view), html("div", { class: "scroll" }, table)];
}

/** @param {View} view */
function trail({ rows_of: rows, columns_of: columns, total }) {
  if (!rows.first && !columns.first) return html("p", { class: "trail quiet" }, total);
  return html("p", { class: "trail" },
    html("a", { href: href({ ...zoom("rows"), ...zoom("columns") }), "data-key": "whole" }, "Whole fleet"),
    ` › from ${rows.label} to ${columns.label}`);
}

/** @param {"rows" | "columns"} axis @param {Part} part */
function heading(axis, part) {
  return html("th", { scope: axis === "rows" ? "row" : "col" },
    html("a", { href: href(zoom(axis, part)), tabindex: -1, "data-key": `${axis} ${part.first}`, "aria-label": part.text }, part.label));
}

/** @param {Cell} cell @param {Part} row @param {Part} column @param {boolean} withFigure @param {boolean} current */
function box(cell, row, column, withFigure, current) {
  return html("a", {
    href: href(cell.only ? choose(cell.only) : { ...zoom("rows", row), ...zoom("columns", column) }),
    class: `${tone(cell.state)} shade${cell.shade ?? 0}`,
    tabindex: -1,
    "data-key": `${row.first} ${column.first}`,
    "aria-label": `${row.label} → ${column.label}: ${cell.text}`,
    "aria-current": current && "true",
  }, `${marks[cell.state]} ${(withFigure && cell.figure) || ""}`.trim());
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

/** What stands beside the map until a pair is chosen. @param {View} view */
export function worstPairs({ bad, bad_pairs: count }) {
  return [
    html("div", { class: "bar" },
      html("h2", {}, "Worst pairs"),
      count > bad.length && html("span", { class: "quiet" }, `${bad.length} of ${plural(count, "pair")}`)),
    count === 0 && html("p", { class: "quiet" }, "No pair on this map is down, lossy or slow. Click a cell for its links."),
    html("ul", { class: "pairs" }, ...bad.map((pair) => html("li", {},
      html("a", { href: href(choose(pair)), "data-key": `${pair.src} ${pair.dst}` },
        swatch(pair.state),
        html("b", {}, `${pair.src} → ${pair.dst}`),
        html("small", { class: "quiet" }, pair.share),
        html("span", {}, pair.worst))))),
  ];
}

/** @type {Record<string, [number, number]>} */
const steps = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

/** Moves the focus to the next cell or name that way. @param {KeyboardEvent} event */
export function walk(event) {
  const step = steps[event.key];
  const cell = event.target instanceof Element ? event.target.closest("td, th") : null;
  const table = cell?.closest("table");
  if (!step || event.altKey || !table || !(cell instanceof HTMLTableCellElement)) return;
  event.preventDefault();
  let [row, column] = [cell.closest("tr")?.rowIndex ?? 0, cell.cellIndex];
  for (;;) {
    [row, column] = [row + step[0], column + step[1]];
    const next = table.rows[row]?.cells[column];
    const link = next?.querySelector("a");
    if (link || !next) return link?.focus();
  }
}
