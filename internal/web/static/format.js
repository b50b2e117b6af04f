// @ts-check
// Figures in the same units as at the terminal.

/** @import {State} from "./types.js" */
import { html } from "./dom.js";

/** @param {number} value in the first unit @param {string[]} units each a thousand of the one before */
function scaled(value, ...units) {
  while (value >= 999.5 && units.length > 1) {
    value /= 1000;
    units.shift();
  }
  return `${value.toFixed(value < 9.995 ? 2 : value < 99.95 ? 1 : 0)} ${units[0]}`;
}

/** @param {string} kind @param {number} value bytes a second for bandwidth, and else seconds */
export function level(kind, value) {
  return kind === "bandwidth" ? scaled((value * 8) / 1e3, "kbit/s", "Mbit/s", "Gbit/s") : scaled(value * 1e6, "µs", "ms", "s");
}

/** @param {number} seconds */
export function age(seconds) {
  if (seconds < 120) return `${Math.max(0, Math.floor(seconds))} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
}

/** Seconds from one time to another. @param {string} from @param {string} to */
export function elapsed(from, to) {
  return (Date.parse(to) - Date.parse(from)) / 1000;
}

/** A time in the browser's zone, with its date unless that is now's. @param {string} time @param {string} now */
export function clock(time, now) {
  const at = new Date(time);
  const date = at.toDateString() === new Date(now).toDateString() ? "" : `${at.toLocaleDateString("en", { month: "short", day: "numeric" })} `;
  return date + at.toLocaleTimeString("en-GB");
}

/** @param {number} count @param {string} thing */
export function plural(count, thing) {
  return `${count.toLocaleString("en")} ${thing}${count === 1 ? "" : "s"}`;
}

/** Each state has a mark, since colour is never the only signal. @type {Record<State, string>} */
export const marks = { down: "✕", lossy: "!", slow: "~", healthy: "", "not measured": "?" };

/** The class that colours a state. @param {State} state */
export function tone(state) {
  return state.replace(" ", "-");
}

/** @param {State} state */
export function swatch(state) {
  return html("span", { class: `swatch ${tone(state)}`, "aria-hidden": "true" }, marks[state]);
}
