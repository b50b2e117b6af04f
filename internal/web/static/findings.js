// @ts-check

/** @import {Diagnosis, Finding, Focus, Period, State, Target, View} from "./types.js" */
import { html } from "./dom.js";
import { age, clock, elapsed, plural, swatch, tone, when, zonedTime } from "./format.js";
import { choose, chooseNode, href, linkDuring, zoom } from "./place.js";
import { wiring } from "./wiring.js";

/** More would push the map out of sight. */
const mostUnfolded = 4;
/** A longer list of names or reasons is cut. */
const mostListed = 8;
/** A finding's own window has at least this much time before it and after it. */
const marginSeconds = 300;

/** @param {Diagnosis} diagnosis */
export function verdict({ findings, conclusive }) {
  if (findings.length > 0) return plural(findings.length, "finding");
  return conclusive ? "No findings" : "Too little was seen to tell";
}

/** Names the time and the nodes that a view is about. @param {View} view @param {URLSearchParams} asked its parameters */
export function subject({ window, diagnosis }, asked) {
  const nodes = asked.get("nodes") ?? "all nodes";
  return `${when(window, diagnosis.time)}, ${nodes.length > 80 ? `${nodes.slice(0, 80)}…` : nodes}`;
}

/** @param {View} view @param {URLSearchParams} asked its parameters */
export function findings(view, asked) {
  const { diagnosis, unplaced = [] } = view;
  // The first dead daemon is never folded, since it explains why links are not measured.
  const daemon = diagnosis.findings.findIndex((f) => f.scope === "daemon" && f.symptom === "down" && !f.maintenance);
  const indexes = [...diagnosis.findings.keys()];
  const unfolded = indexes.filter((i) => i < mostUnfolded || i === daemon);
  const folded = indexes.filter((i) => !unfolded.includes(i));
  const foldedSummaries = listed(folded.map((i) => diagnosis.findings[i].summary), "; ", 3);
  const answered = `${diagnosis.nodes_answered.toLocaleString("en")} of ${plural(diagnosis.nodes_asked, "node")} answered, as seen from ${view.from}`;
  return [
    html("p", { id: "subject", class: "bar" }, html("b", {}, subject(view, asked)), html("span", { class: "quiet" }, answered)),
    html("p", { class: "unplaced error", hidden: unplaced.length === 0 && "" },
      html("b", {}, "Not in the peer list, and left out: "), listed(unplaced, ", ")),
    html("div", { class: "findings" }, ...(unfolded.length > 0 ? unfolded.map((i) => card(view, i)) : [nothingFound(view)])),
    folded.length > 0 && html("details", {},
      html("summary", {}, plural(folded.length, "more finding"), html("span", { class: "quiet" }, ` ${foldedSummaries}`)),
      html("div", { class: "findings" }, ...folded.map((i) => card(view, i)))),
    ...[...diagnosis.blind.map((gap) => `Not seen: ${gap}`), ...focusNotes(diagnosis.focus)]
      .map((note) => html("p", { class: "blind" }, swatch("not measured"), note)),
  ];
}

/** @param {string[]} items @param {string} separator */
function listed(items, separator, most = mostListed) {
  const more = items.length - most;
  return items.slice(0, most).join(separator) + (more > 0 ? `${separator}and ${more.toLocaleString("en")} more` : "");
}

/** Says what is not known of the chosen nodes. @param {Focus} [focus] */
function focusNotes(focus) {
  if (!focus) return [];
  const notes = [];
  const pairs = (focus.nodes.length * (focus.nodes.length - 1)) / 2;
  if (focus.pairs_probed.length < pairs) {
    notes.push(`Pairs among these ${plural(focus.nodes.length, "node")} that are probed: ${focus.pairs_probed.length} of ${pairs}`);
  }
  const unproven = focus.unproven.map(({ node, rail, kind, why }) => `${[node, rail, kind].filter(Boolean).join(" ")}: ${why}`);
  if (unproven.length > 0) notes.push(`Unproven: ${listed(unproven, "; ", 3)}`);
  return notes;
}

/** @param {View} view */
function nothingFound({ diagnosis, window, rules_out: rulesOut = "" }) {
  return html("article", { class: `card finding edge-${diagnosis.conclusive ? "healthy" : "not-measured"}` },
    html("h2", {}, verdict(diagnosis)),
    html("p", { class: "quiet" }, diagnosis.conclusive
      ? `No fault shows on ${plural(diagnosis.links, "link")}${window ? " in this window" : ""}. ${rulesOut}`.trim()
      : "That there is no finding does not mean that the fabric is healthy."));
}

/** @param {Finding} finding @returns {State} */
function stateOf({ scope, symptom }) {
  if (scope === "daemon") return "not measured";
  if (symptom === "loss") return "lossy";
  return symptom === "down" || symptom === "large_only" ? "down" : "slow";
}

/** Returns a finding's own window, which ends no later than the view's time. @param {Finding} finding @param {View} view @returns {Period} */
export function periodAround({ began, ended }, { diagnosis }) {
  const last = ended ?? diagnosis.until ?? diagnosis.time;
  const margin = 1000 * Math.max(marginSeconds, elapsed(began, last) / 4);
  const until = Math.min(Date.parse(last) + margin, Date.parse(diagnosis.time));
  return { since: zonedTime(Date.parse(began) - margin), until: zonedTime(until) };
}

/** Zooms the map to a finding's rows, without a filter that may hide it, and opens its node. @param {Finding} finding @param {Target} target */
function rowsOf({ node, src }, target) {
  return href({ ...chooseNode(node ?? src), ...zoom("rows", target), ...zoom("columns"), rail: "", probe: "", kind: "" });
}

/** @param {View} view @param {number} index */
function card(view, index) {
  const finding = view.diagnosis.findings[index];
  const target = view.targets[index];
  const now = view.diagnosis.time;
  const { began, ended } = finding;
  const lasted = age(elapsed(began, ended ?? now));
  const period = view.window || ended ? periodAround(finding, view) : undefined;
  const key = `${finding.id} ${ended ?? ""}`;
  return html("article", { class: `card finding edge-${tone(stateOf(finding))}` },
    html("div", { class: "bar" },
      html("h2", {}, swatch(stateOf(finding)), finding.summary),
      finding.maintenance && html("span", { class: "tag" }, "in maintenance"),
      html("span", { class: "quiet" }, ended ? `${clock(began, now)} to ${clock(ended, now)} (${lasted})` : `since ${clock(began, now)} (${lasted})`)),
    html("ul", {}, ...(finding.evidence ?? []).map((sentence) => html("li", {}, sentence))),
    target.around && wiring(target.around),
    html("div", { class: "next" },
      html("p", {}, html("span", { class: "quiet" }, "Next"), html("code", {}, finding.next)),
      html("p", { class: "actions" },
        target.link && html("a", { class: "link", href: href({ ...choose(target.link), ...linkDuring(period) }), "data-key": `link ${key}` }, "Show a link"),
        !["fabric", "switch", "cable"].includes(finding.scope) && html("a", { class: "rows", href: rowsOf(finding, target), "data-key": `rows ${key}` }, "Show its rows"),
        html("button", { type: "button", "data-copy": index, "data-key": `copy ${key}` }, "Copy as text"))));
}
