// @ts-check
// Figures in the same units as at the terminal.

/** @import {Period, State} from "./types.js" */
import { html } from "./dom.js";
import { filterKeys } from "./place.js";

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

/** @param {number} share */
export function percent(share) {
  return `${Number((100 * share).toPrecision(2)).toLocaleString("en", { maximumFractionDigits: 6 })}%`;
}

/** Writes a time in the browser's zone, as in "2026-01-02 03:10:00". @param {string | number} time */
export function localTime(time) {
  const at = new Date(time);
  return new Date(at.getTime() - 60000 * at.getTimezoneOffset()).toISOString().slice(0, 19).replace("T", " ");
}

/** Writes the browser's offset at a time, as in "+01:00". @param {string | number} time */
function offset(time) {
  const minutes = -new Date(time).getTimezoneOffset();
  const digits = [Math.abs(minutes) / 60, Math.abs(minutes) % 60].map((part) => String(Math.floor(part)).padStart(2, "0"));
  return `${minutes < 0 ? "-" : "+"}${digits.join(":")}`;
}

/** Writes a time with the browser's offset, as in "2026-01-02T03:10:00+01:00". @param {string | number} time */
export function zonedTime(time) {
  return localTime(time).replace(" ", "T") + offset(time);
}

/** Names the time that an answer is about, with its zone. @param {Period | undefined} period @param {string} now */
export function when(period, now) {
  const zone = (/** @type {string} */ time) => ` UTC${offset(time).replace("+00:00", "")}`;
  if (!period) return localTime(now) + zone(now);
  const { since, until } = period;
  const [day, time] = localTime(until).split(" ");
  const start = localTime(since) + (zone(since) === zone(until) ? "" : zone(since));
  return `${start} to ${start.startsWith(day) ? time : localTime(until)}${zone(until)}`;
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

/** Names the chosen links, as in "rail rail1, kind cm: ", or nothing for all. @param {URLSearchParams} asked */
export function filterText(asked) {
  const parts = filterKeys.filter((key) => asked.has(key)).map((key) => `${key} ${asked.get(key)}`);
  return parts.length > 0 ? `${parts.join(", ")}: ` : "";
}

const longestName = 17;

/** Shortens a name, or a range of two, for a table's heading. It drops the domain, and then the middle. @param {string} label */
export function shortName(label) {
  return label.split("–").map((name) => {
    if (name.length <= longestName) return name;
    const [host] = name.split(".");
    const half = longestName >> 1;
    return host.length <= longestName ? `${host}…` : `${host.slice(0, half)}…${host.slice(-half)}`;
  }).join("–");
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
