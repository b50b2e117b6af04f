// @ts-check
// The user's place is all in the URL's fragment, so Back works and a view can be shared.

/** @import {LinkName, Part} from "./types.js" */
/** @typedef {Record<string, string | undefined>} Changes */

const viewKeys = ["past", "rail", "probe", "kind", "rows_first", "rows_last", "columns_first", "columns_last"];

export function place() {
  return new URLSearchParams(location.hash.slice(1));
}

/** The query for ui/view. */
export function viewQuery() {
  return String(new URLSearchParams([...place()].filter(([key]) => viewKeys.includes(key))));
}

/** A link to here, with some keys changed. An empty value removes its key. @param {Changes} changes */
export function href(changes) {
  const next = place();
  next.delete("all");
  for (const [key, value] of Object.entries(changes)) {
    if (value) next.set(key, value);
    else next.delete(key);
  }
  return `#${String(next) || "all"}`; // a bare # would scroll to the top
}

/** @param {"rows" | "columns"} axis @param {Part} [part] all nodes if left out @returns {Changes} */
export function zoom(axis, part) {
  return { [`${axis}_first`]: part?.first, [`${axis}_last`]: part?.last };
}

/** @param {LinkName} [link] none if left out @returns {Changes} */
export function choose(link) {
  return { src: link?.src, dst: link?.dst, link_rail: link?.rail, link_probe: link?.probe, link_path: link?.path ? String(link.path) : "" };
}

/** @returns {LinkName | null} */
export function chosen() {
  const { src, dst, link_rail: rail, link_probe: probe, link_path: path } = Object.fromEntries(place());
  return src && dst ? { src, dst, rail, probe, path: Number(path ?? 0) } : null;
}
