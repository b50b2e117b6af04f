// @ts-check

/** @import {Episode, Link, LinkName, Pair} from "./types.js" */
import { histogram, history } from "./charts.js";
import { html } from "./dom.js";
import { age, clock, elapsed, level, marks, plural, tone } from "./format.js";
import { choose, href } from "./place.js";

/** @param {LinkName} name @param {Pair | Error | null} pair null while it is being asked for */
export function pairDetail(name, pair) {
  const heading = html("div", { class: "bar" },
    html("h2", {}, `${name.src} → ${name.dst}`),
    html("a", { href: href(choose({ ...name, src: name.dst, dst: name.src })), "data-key": "reverse" }, "Other way"),
    html("a", { href: href(choose()), "data-key": "close" }, "Close"));
  if (!pair) return [heading, html("p", { class: "quiet" }, `Asking ${name.src}…`)];
  if (pair instanceof Error) return [heading, html("p", { class: "error" }, `No links from ${name.src}: ${pair.message}`)];
  const links = pair.links ?? [];
  if (links.length === 0) return [heading, html("p", { class: "quiet" }, `${name.src} has no links to ${name.dst}.`)];

  const link = links.find((l) => l.src_rail === name.rail && l.probe === name.probe && l.path === (name.path ?? 0))
    ?? links.find((l) => l.state === "down") ?? links.find((l) => l.kind === "latency") ?? links[0];
  return [heading, html("div", { class: "scroll" }, chooser(pair, links, link)), ...linkDetail(link, pair.time)];
}

/** @param {Link} link */
function probeOf(link) {
  return link.path > 0 ? `${link.probe}/${link.path}` : link.probe;
}

/** An old figure would mislead, so only a link that is up has one. @param {Link} link */
function result(link) {
  const figure = link.recent_latency_seconds ?? link.last_bandwidth_bytes_per_second ?? link.last_cm_setup_seconds;
  return link.state === "up" && figure ? level(link.kind, figure) : link.state;
}

/** A row for each rail and a column for each probe. @param {Pair} pair @param {Link[]} links @param {Link} current */
function chooser({ src, dst, states }, links, current) {
  const rails = [...new Set(links.map((link) => link.src_rail))];
  const probes = [...new Set(links.map(probeOf))];
  /** @param {Link | undefined} link */
  const box = (link) => link && html("a", {
    href: href(choose({ src, dst, rail: link.src_rail, probe: link.probe, path: link.path })),
    class: `${tone(states[links.indexOf(link)])} shade1`,
    tabindex: link === current ? 0 : -1,
    "data-key": `${link.src_rail} ${probeOf(link)}`,
    "aria-current": link === current && "true",
  }, `${marks[states[links.indexOf(link)]]} ${result(link)}`.trim());
  return html("table", { class: "map wide", role: "grid", "aria-label": "The pair's links" },
    html("thead", {}, html("tr", {}, html("td"), ...probes.map((probe) => html("th", { scope: "col" }, probe)))),
    html("tbody", {}, ...rails.map((rail) => html("tr", {},
      html("th", { scope: "row" }, rail),
      ...probes.map((probe) => html("td", {}, box(links.find((link) => link.src_rail === rail && probeOf(link) === probe))))))));
}

/** @param {Link} link @param {string} now */
function linkDetail(link, now) {
  const counters = [plural(link.attempts, "attempt"), plural(link.failures, "failure"), link.kind === "latency" && plural(link.stalls, "stall"), plural(link.skips, "skip")];
  return [
    html("h3", {}, `${link.src_rail} → ${link.dst_rail}, ${probeOf(link)}: ${link.state} since ${clock(link.since, now)}`),
    link.reason && html("p", { class: "error" }, html("b", {}, link.reason), link.detail && ` ${link.detail}`),
    html("p", { class: "quiet" }, counters.filter(Boolean).join(" · ")),
    html("div", { class: "charts" }, history(link), link.kind === "latency" && histogram(link)),
    episodeTable(link, now),
  ];
}

/** @param {Link} link @param {string} now */
function episodeTable({ episodes = [], kind }, now) {
  if (episodes.length === 0) return html("p", { class: "quiet" }, "No errors are remembered.");
  /** @param {Episode} e */
  const detail = (e) => {
    if (e.state === "lossy") return plural(e.count ?? 0, "stall");
    return e.reason ?? [e.level && level(kind, e.level), e.usual && `usually ${level(kind, e.usual)}`].filter(Boolean).join(", ");
  };
  /** @param {string} tag @param {string[]} cells */
  const row = (tag, ...cells) => html("tr", {}, ...cells.map((text) => html(tag, {}, text)));
  return html("table", { class: "episodes" },
    html("thead", {}, row("th", "Began", "Lasted", "State", "Detail")),
    html("tbody", {}, ...episodes.toReversed().map((e) => row("td", clock(e.began, now), e.ended ? age(elapsed(e.began, e.ended)) : "goes on", e.state, detail(e)))));
}
