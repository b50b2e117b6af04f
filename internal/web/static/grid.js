// @ts-check
// A table of cells is one stop for Tab, and the arrow keys move within it.

/** @import {Attributes} from "./dom.js" */
/** @import {Cell} from "./types.js" */
import { html } from "./dom.js";
import { marks, tone } from "./format.js";

/** @param {Pick<Cell, "state" | "shade">} cell @param {string | undefined} figure @param {Attributes} attributes */
export function cellLink({ state, shade = 0 }, figure, attributes) {
  return html("a", { class: `${tone(state)} shade${shade}`, tabindex: -1, ...attributes }, `${marks[state]} ${figure ?? ""}`.trim());
}

/** Gives each grid its stop: the focused link, or else the current cell, or else the first. */
export function keepTabStops() {
  for (const grid of document.querySelectorAll("[role=grid]")) {
    const focused = grid.contains(document.activeElement) ? document.activeElement : null;
    const stop = focused ?? grid.querySelector("td > [aria-current]") ?? grid.querySelector("td > a") ?? grid.querySelector("a");
    for (const old of grid.querySelectorAll("[tabindex='0']")) old.setAttribute("tabindex", "-1");
    stop?.setAttribute("tabindex", "0");
  }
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
  let row = cell.closest("tr")?.rowIndex ?? 0;
  let column = cell.cellIndex;
  for (;;) {
    row += step[0];
    column += step[1];
    const next = table.rows[row]?.cells[column];
    const link = next?.querySelector("a");
    if (link || !next) return link?.focus();
  }
}

addEventListener("focusin", keepTabStops);
