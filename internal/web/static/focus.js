// @ts-check
// The focus follows the user into a pair, a node or a part of the map, and back out.

import { find } from "./dom.js";
import { chosen, differ, place, zoomKeys } from "./place.js";

const pairKeys = ["src", "dst", "link_since"];
const linkKeys = ["link_rail", "link_probe", "link_path"];

/** This selects the link or the field that was used last. */
let used = "";
/** These select what opened the pair and the node. */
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
  const fromDetail = used.startsWith("#detail");
  const pairChanged = differ(from, to, fromDetail ? pairKeys : [...pairKeys, ...linkKeys]);
  const nodeChanged = differ(from, to, ["node"]);
  const inQuestion = document.activeElement?.closest("#question");
  mapWanted = false;
  if (inQuestion) return;
  if (chosen(to) && pairChanged) {
    if (!chosen(from) || !fromDetail) openers.pair = used;
    enterDetail();
  } else if (to.has("node") && nodeChanged) {
    if (!fromDetail) openers.node = used;
    enterDetail();
  } else if (differ(from, to, zoomKeys)) {
    mapWanted = true;
  } else if (pairChanged) {
    returnTo(openers.pair, to.has("node"));
  } else if (nodeChanged) {
    returnTo(openers.node, false);
  }
}

/** A link to what is already open changes no URL, and must still lead there. @param {MouseEvent} event */
function reenter({ target }) {
  const link = target instanceof Element ? target.closest("#findings a, #map a, #matches a") : null;
  const isOpen = chosen() !== null || place().has("node");
  if (isOpen && link instanceof HTMLAnchorElement && link.hash === location.hash) enterDetail();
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
addEventListener("click", reenter);
addEventListener("submit", remember, { capture: true });
