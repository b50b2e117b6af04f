// @ts-check

/** @import {Diagnosis, Finding, LinkName, State, View} from "./types.js" */
import { html } from "./dom.js";
import { age, clock, elapsed, plural, swatch, tone } from "./format.js";
import { choose, href } from "./place.js";

/** More would push the map out of sight. */
const mostUnfolded = 4;

/** @param {Diagnosis} diagnosis */
export function verdict({ findings, conclusive }) {
  if (findings.length > 0) return plural(findings.length, "finding");
  return conclusive ? "No findings" : "Too little was seen to tell";
}

/** @param {View} view */
export function findings({ diagnosis, examples, rules_out }) {
  const cards = diagnosis.findings.map((finding, i) => card(finding, examples[i], diagnosis.time));
  const rest = cards.slice(mostUnfolded);
  return [
    html("div", { class: "findings" }, ...(cards.length > 0 ? cards.slice(0, mostUnfolded) : [nothingFound(diagnosis, rules_out)])),
    rest.length > 0 && html("details", {}, html("summary", {}, plural(rest.length, "more finding")), html("div", { class: "findings" }, ...rest)),
    ...diagnosis.blind.map((gap) => html("p", { class: "blind" }, swatch("not measured"), `Not seen: ${gap}`)),
  ];
}

/** @param {Diagnosis} diagnosis */
function nothingFound(diagnosis, rulesOut = "") {
  const when = diagnosis.since ? ` since ${clock(diagnosis.since, diagnosis.time)}` : "";
  return html("article", { class: `card finding edge-${diagnosis.conclusive ? "healthy" : "not-measured"}` },
    html("h2", {}, verdict(diagnosis)),
    html("p", { class: "quiet" }, diagnosis.conclusive
      ? `No fault shows on ${plural(diagnosis.links, "link")}${when}. ${rulesOut}`.trim()
      : "That there is no finding does not mean that the fabric is healthy."));
}

/** @param {Finding} finding @returns {State} */
function stateOf({ scope, symptom }) {
  if (scope === "daemon") return "not measured";
  if (symptom === "loss") return "lossy";
  return symptom === "down" || symptom === "large_only" ? "down" : "slow";
}

/** @param {Finding} finding @param {LinkName | null} example @param {string} now */
function card(finding, example, now) {
  const { began, ended } = finding;
  const lasted = age(elapsed(began, ended ?? now));
  return html("article", { class: `card finding edge-${tone(stateOf(finding))}` },
    html("div", { class: "bar" },
      html("h2", {}, swatch(stateOf(finding)), finding.summary),
      finding.maintenance && html("span", { class: "tag" }, "in maintenance"),
      html("span", { class: "quiet" }, ended ? `${clock(began, now)} to ${clock(ended, now)} (${lasted})` : `since ${clock(began, now)} (${lasted})`)),
    html("ul", {}, ...(finding.evidence ?? []).map((sentence) => html("li", {}, sentence))),
    html("p", { class: "next" },
      html("span", { class: "quiet" }, "Next"),
      html("code", {}, finding.next),
      example && html("a", { href: href(choose(example)), "data-key": finding.summary }, "Show a link")));
}
