// @ts-check

/** @import {Episode, Link, LinkName, Pair, State} from "./types.js" */
import { histogram, history } from "./charts.js";
import { html, table } from "./dom.js";
import { age, clock, elapsed, level, plural, when } from "./format.js";
import { cellLink } from "./grid.js";
import { choose, chooseNode, href, switchLink } from "./place.js";

/**
 * @param {LinkName} name
 * @param {Pair | undefined} pair the latest answer for these nodes, which stays after an error
 * @param {Error | null} error
 */
export function pairDetail(name, pair, error) {
  const reverse = { ...name, src: name.dst, dst: name.src };
  const heading = html("div", { class: "bar" },
    html("h2", {}, nodeLink(name.src), " → ", nodeLink(name.dst)),
    pair?.reverse && html("a", { href: href(switchLink(reverse)), "data-key": "reverse" }, "Other way"),
    html("a", { href: href(choose()), "data-key": "close" }, "Close"));
  if (!pair && error) return [heading, html("p", { class: "error" }, `No links from ${name.src}: ${error.message}`)];
  if (!pair) return [heading, html("p", { class: "quiet" }, `Asking ${name.src}…`)];
  return [
    heading,
    html("p", { class: "quiet period" }, when(pair.window, pair.time), !pair.reverse && " · no probe is known to run the other way"),
    error && html("p", { class: "error" }, `Not live: ${error.message}. This is the last answer.`),
    pair.present_only && html("p", { class: "error" }, `The daemon on ${name.src} cannot show a pair's past. This is the present.`),
    ...links(name, pair),
  ];
}

/** @param {string} name */
function nodeLink(name) {
  return html("a", { href: href(chooseNode(name)), "data-key": `node ${name}` }, name);
}

/** @param {LinkName} name @param {Pair} pair */
function links(name, pair) {
  const all = pair.links ?? [];
  if (all.length === 0) {
    return [html("p", { class: "quiet" }, `${name.src} has ${pair.window ? "no record of" : "no"} links to ${name.dst}.`)];
  }
  const link = all.find((l) => l.src_rail === name.rail && l.probe === name.probe && l.path === (name.path ?? 0))
    ?? all.find((l) => l.state === "down") ?? all.find((l) => l.kind === "latency") ?? all[0];
  return [chooser(pair, all, link), ...linkDetail(link, pair.states[all.indexOf(link)], pair)];
}

/** @param {Link} link */
function probeOf(link) {
  return link.path > 0 ? `${link.probe}/${link.path}` : link.probe;
}

/** An old figure would mislead, so only a link that is up now has one. @param {Link} link @param {State} state @param {Pair} pair */
function result(link, state, pair) {
  if (pair.window) return pastState(link, state, pair);
  const figure = link.recent_latency_seconds ?? link.last_bandwidth_bytes_per_second ?? link.last_cm_setup_seconds;
  return link.state === "up" && figure ? level(link.kind, figure) : link.state;
}

/** A link with a gap in its record is not called up. @param {Link} link @param {State} state @param {Pair} pair */
function pastState(link, state, { watched = [] }) {
  if (state !== "not measured") return state;
  if (watched.length === 0) return "no record";
  return link.state === "up" ? "unknown" : link.state;
}

/** A row for each rail and a column for each probe. @param {Pair} pair @param {Link[]} links @param {Link} current */
function chooser(pair, links, current) {
  const rails = [...new Set(links.map((link) => link.src_rail))];
  const probes = [...new Set(links.map(probeOf))];
  /** @param {Link} link */
  const box = (link) => {
    const state = pair.states[links.indexOf(link)];
    return cellLink({ state, shade: 1 }, result(link, state, pair), {
      href: href(switchLink({ src: pair.src, dst: pair.dst, rail: link.src_rail, probe: link.probe, path: link.path })),
      "data-key": `${link.src_rail} ${probeOf(link)}`,
      "aria-current": link === current && "true",
    });
  };
  /** @param {string} rail @param {string} probe */
  const cell = (rail, probe) => {
    const link = links.find((l) => l.src_rail === rail && probeOf(l) === probe);
    return html("td", {}, link && box(link));
  };
  return html("div", { class: "scroll" }, html("table", { class: "map compact", role: "grid", "aria-label": "The pair's links" },
    html("thead", {}, html("tr", {}, html("td", { class: "corner" }), ...probes.map((probe) => html("th", { scope: "col" }, probe)))),
    html("tbody", {}, ...rails.map((rail) => html("tr", {}, html("th", { scope: "row" }, rail), ...probes.map((probe) => cell(rail, probe)))))));
}

/** @param {Link} link @param {State} state @param {Pair} pair */
function linkDetail(link, state, pair) {
  const isLatency = link.kind === "latency";
  const counters = [plural(link.attempts, "attempt"), plural(link.failures, "failure"), isLatency && plural(link.stalls, "stall"), plural(link.skips, "skip")];
  const status = pair.window ? `${pastState(link, state, pair)} in this window` : `${link.state} since ${clock(link.since, pair.time)}`;
  return [
    html("h3", {}, `${link.src_rail} → ${link.dst_rail}, ${probeOf(link)}: ${status}`),
    link.reason && html("p", { class: "error" }, html("b", {}, link.reason), link.detail && ` ${link.detail}`),
    html("p", { class: "quiet" }, counters.filter(Boolean).join(" · ")),
    html("div", { class: "charts" }, history(link, pair), isLatency && !pair.window && histogram(link)),
    episodeTable(link, pair),
  ];
}

/** It lists the gaps in the record among the episodes, latest first. @param {Link} link @param {Pair} pair */
function episodeTable({ episodes = [], kind }, { gaps = [], time, window }) {
  /** @type {Episode[]} */
  const all = [...episodes, ...gaps.map((gap) => ({ state: "unknown", reason: "no record", began: gap.since, ended: gap.until }))];
  if (all.length === 0) return html("p", { class: "quiet" }, window ? "No errors in this window." : "No errors are remembered.");
  /** @param {Episode} e */
  const detail = (e) => {
    if (e.state === "lossy") return plural(e.count ?? 0, "stall");
    return e.reason ?? [e.level && level(kind, e.level), e.usual && `usually ${level(kind, e.usual)}`].filter(Boolean).join(", ");
  };
  const rows = all.sort((a, b) => elapsed(a.began, b.began)).map((e) => [clock(e.began, time), lasted(e), e.state, detail(e)]);
  return table("episodes", ["Began", "Lasted", "State", "Detail"], rows);
}

/** An episode whose record stopped may have lasted longer. @param {Episode} episode */
function lasted({ began, ended, unfinished }) {
  if (!ended) return "goes on";
  return `${unfinished ? "at least " : ""}${age(elapsed(began, ended))}`;
}
