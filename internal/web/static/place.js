// @ts-check
// The user's place is all in the URL's fragment, so Back works and a view can be shared.

/** @import {LinkName, Period} from "./types.js" */
/** @typedef {Record<string, string | undefined>} Changes */

export const questionKeys = ["since", "until", "nodes"];
export const filterKeys = ["rail", "probe", "kind"];
export const zoomKeys = ["rows_first", "rows_last", "columns_first", "columns_last"];

export function place() {
  return new URLSearchParams(location.hash.slice(1));
}

/** Returns the parameters with those keys, in that order. @param {URLSearchParams} from @param {string[]} keys */
export function pick(from, keys) {
  return new URLSearchParams(keys.map((key) => [key, from.get(key) ?? ""]).filter(([, value]) => value));
}

/** Reports whether two places differ in any of the keys. @param {URLSearchParams} a @param {URLSearchParams} b @param {string[]} keys */
export function differ(a, b, keys) {
  return String(pick(a, keys)) !== String(pick(b, keys));
}

/** A link to here, with some keys changed. An empty value removes its key. @param {Changes} changes */
export function href(changes, from = place()) {
  const next = new URLSearchParams(from);
  next.delete("all");
  for (const [key, value] of Object.entries(changes)) {
    if (value) next.set(key, value);
    else next.delete(key);
  }
  const readable = String(next).replaceAll("%3A", ":").replaceAll("%2C", ",");
  return `#${readable || "all"}`; // a bare # would scroll to the top
}

/** Changes the URL without a new entry in the browser's history. @param {Changes} changes */
export function replace(changes) {
  const url = new URL(location.href);
  url.search = "";
  url.hash = href(changes);
  if (url.href !== location.href) history.replaceState(null, "", url);
}

/** Accepts a question after "?", as the API takes it, and the "past" of older links. */
export function normalize() {
  const asked = { ...Object.fromEntries(pick(new URLSearchParams(location.search), questionKeys)), ...Object.fromEntries(place()) };
  /** A URL reads the plus of a typed zone as a space. @param {string} [time] */
  const withPlus = (time) => time?.replace(/(T[\d:.]+) (\d\d:?\d\d)$/, "$1+$2");
  replace({ since: withPlus(asked.since ?? asked.past), until: withPlus(asked.until), nodes: asked.nodes, past: "" });
}

/** The daemon reads a time without a zone in the browser's. @param {string} path @param {URLSearchParams} query */
function withZone(path, query) {
  if (query.has("since")) {
    query.set("zone", Intl.DateTimeFormat().resolvedOptions().timeZone);
    query.set("offset", String(-60 * new Date().getTimezoneOffset()));
  }
  return `${path}?${query}`;
}

export function viewUrl() {
  return withZone("ui/view", pick(place(), [...questionKeys, ...filterKeys, ...zoomKeys, "node"]));
}

/** It is empty if no pair is open. A pair may have a window of its own. */
export function pairUrl() {
  if (!chosen()) return "";
  const here = place();
  const query = pick(here, ["src", "dst", ...questionKeys]);
  if (here.has("link_since")) {
    query.set("since", here.get("link_since") ?? "");
    query.set("until", here.get("link_until") ?? "");
  }
  return withZone("ui/pair", query);
}

/** @param {Partial<Period>} [period] the present if left out @returns {Changes} */
export function during(period) {
  return { since: period?.since, until: period?.until, ...linkDuring() };
}

/** @param {Period} [period] the page's own if left out @returns {Changes} */
export function linkDuring(period) {
  return { link_since: period?.since, link_until: period?.until };
}

/** @param {"rows" | "columns"} axis @param {{first?: string, last?: string}} [span] all nodes if left out @returns {Changes} */
export function zoom(axis, span) {
  return { [`${axis}_first`]: span?.first, [`${axis}_last`]: span?.last };
}

/** Shows another link, and keeps the pair's window. @param {LinkName} [link] @returns {Changes} */
export function switchLink(link) {
  return { src: link?.src, dst: link?.dst, link_rail: link?.rail, link_probe: link?.probe, link_path: link?.path ? String(link.path) : "" };
}

/** Opens a link in the page's window. @param {LinkName} [link] none if left out @returns {Changes} */
export function choose(link) {
  return { ...switchLink(link), ...linkDuring() };
}

/** @param {string} [node] none if left out @returns {Changes} */
export function chooseNode(node) {
  return { ...choose(), node };
}

/** @returns {LinkName | null} */
export function chosen(from = place()) {
  const { src, dst, link_rail: rail, link_probe: probe, link_path: path } = Object.fromEntries(from);
  return src && dst ? { src, dst, rail, probe, path: Number(path ?? 0) } : null;
}

/** Closes the open pair, or else the open node. @returns {Changes} */
export function close() {
  return chosen() ? choose() : chooseNode();
}
