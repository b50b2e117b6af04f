// @ts-check
// These controls choose the time, the nodes and the links that the page asks about.

/** @import {View} from "./types.js" */
import { find, html, input, show } from "./dom.js";
import { localTime } from "./format.js";
import { during, href, place, questionKeys } from "./place.js";

const quickChoices = { "15m": "15 min", "1h": "1 h", "6h": "6 h", "24h": "day", "168h": "week" };

/** This has the URL's value that each field was last filled from. @type {Map<string, string>} */
const filledFrom = new Map();

/** A field shows an absolute time in the browser's zone. @param {string} key @param {string} value */
function fieldText(key, value) {
  const isAbsolute = key !== "nodes" && /^\d{4}-\d\d-\d\dT[\d:]+(Z|[+-]\d\d:\d\d)$/.test(value) && !Number.isNaN(Date.parse(value));
  return isAbsolute ? localTime(value) : value;
}

/** It leaves a field alone until the URL's value changes, since the user may be typing. @param {View} [view] */
export function drawQuestion(view) {
  for (const key of questionKeys) {
    const value = place().get(key) ?? "";
    if (filledFrom.get(key) !== value) input(key).value = fieldText(key, value);
    filledFrom.set(key, value);
  }
  show(find("#quick"),
    html("a", { href: href(during()), "data-key": "now", "aria-current": view !== undefined && !view.window && "true" }, "Now"),
    html("span", { class: "quiet" }, "Last"),
    ...Object.entries(quickChoices).map(([since, text]) => (
      html("a", { href: href(during({ since })), "data-key": since, "aria-label": `Last ${text}` }, text))));
}

/** An unchanged field keeps the URL's value, whose zone tells apart an hour that the clocks repeat. @param {string} key */
function entered(key) {
  const value = filledFrom.get(key) ?? "";
  return input(key).value === fieldText(key, value) ? value : input(key).value.trim();
}

/** @param {View} view @param {URLSearchParams} values */
export function drawFilters({ rails, probes }, values) {
  const choices = { rail: rails ?? [], probe: probes ?? [], kind: ["latency", "bandwidth", "cm"] };
  for (const [name, known] of Object.entries(choices)) {
    const select = /** @type {HTMLSelectElement} */ (find(`select[name=${name}]`));
    const value = values.get(name) ?? "";
    show(select, ...[...new Set(["", ...known, value])].map((choice) => html("option", { value: choice }, choice || "all")));
    if (select.value !== value) select.value = value;
  }
}

find("#question").addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = href({ ...during({ since: entered("since"), until: entered("until") }), nodes: entered("nodes") });
});
find("#fleet").addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement) location.hash = href({ [target.name]: target.value });
});
