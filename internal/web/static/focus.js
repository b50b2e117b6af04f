// @ts-check
// The focus follows the user into a pair, a node or a part of the map, and back out.

import { find } from "./dom.js";
import { chosen, differ, zoomKeys } from "./place.js";

const pairKeys = ["src", "dst", "link_since"];

/** A selector of the link or the field that was used last. */
let used = "";
/** The same for what opened the pair and the node. */
const openers = { pair: "", node: "" };
/** It is set from a zoom until the new map is drawn. */
let mapWanted = false;

/** Remembers a link by its key, since a refresh may move or replace the element. @param {Event} event */
function remember({ target }) {
  if (!(target instanceof Element)) return;
  const key = target.closest("[data-key]")?.getAttribute("data-key");
  const section = target.closest("section");
  if (target.closest("#search")) used = "#search input";
  else used = key && section ? `#${section.id} [data-key="${CSS.escape(key)}"]` : "";
}

/** @param {URLSearchParams} from the place before @param {URLSearchParams} to the place now */
export function moveFocus(from, to) {
  const pairChanged = differ(from, to, pairKeys);
  const nodeChanged = differ(from, to, ["node"]);
  const inQuestion = document.activeElement?.closest("#question");
  mapWanted = false;
  if (inQuestion) return;
  if (chosen(to) && pairChanged) {
    if (!chosen(from) || !used.startsWith("#detail")) openers.pair = used;
    enterDetail();
  } else if (to.has("node") && nodeChanged) {
    if (!used.startsWith("#detail")) openers.node = used;
    enterDetail();
  } else if (differ(from, to, zoomKeys)) {
    mapWanted = true;
  } else if (pairChanged) {
    returnTo(openers.pair, to.has("node"));
  } else if (nodeChanged) {
    returnTo(openers.node, false);
  }
}

/** Completes a zoom, once its map is on the screen. */
export function focusMap() {
  if (!mapWanted) return;
  mapWanted = false;
  focus("#map [tabindex='0']");
}

/** The panel is scrolled to only if its top is off the screen, or near the bottom as on a phone. */
function enterDetail() {
  const detail = find("#detail");
  detail.focus({ preventScroll: true });
  detail.scrollTop = 0;
  const { top } = detail.getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) detail.scrollIntoView({ block: "start" });
}

/** @param {string} opener @param {boolean} nodeIsOpen */
function returnTo(opener, nodeIsOpen) {
  if (opener && focus(opener)) return;
  if (nodeIsOpen) enterDetail();
  else focus("#map [tabindex='0']");
}

/** Returns whether an element took the focus. @param {string} selector */
function focus(selector) {
  const element = document.querySelector(selector);
  if (element instanceof HTMLElement) element.focus();
  return element === document.activeElement;
}

addEventListener("click", remember, { capture: true });
addEventListener("submit", remember, { capture: true });
