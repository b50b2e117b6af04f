// @ts-check

import { find, html, input, show } from "./dom.js";
import { plural } from "./format.js";
import { chooseNode, href } from "./place.js";

const mostMatches = 8;

const field = input("search");
/** @type {string[]} */
let names = [];

/** @param {string[]} all the names of the fleet's nodes */
export function searchAmong(all) {
  names = all;
  drawMatches();
}

/** The shortest names come first, so an exact match leads. */
function matches() {
  const text = field.value.trim().toLowerCase();
  return names.filter((name) => name.toLowerCase().includes(text)).sort((a, b) => a.length - b.length);
}

function drawMatches() {
  if (!field.value.trim()) return show(find("#matches"));
  const found = matches();
  const more = found.length - mostMatches;
  show(find("#matches"),
    ...found.slice(0, mostMatches).map((name) => html("a", { href: href(chooseNode(name)), "data-key": name }, name)),
    more > 0 && html("p", { class: "quiet" }, `and ${plural(more, "other")}`),
    found.length === 0 && html("p", { class: "quiet" }, "No name matches. Enter looks it up as an address or a GID."));
}

function clear() {
  field.value = "";
  drawMatches();
}

/** @param {SubmitEvent} event */
function submitted(event) {
  event.preventDefault();
  if (!field.value.trim()) return;
  location.hash = href(chooseNode(matches()[0] ?? field.value.trim()));
  clear();
}

/** The arrow keys move between the field and its matches. @param {KeyboardEvent} event */
function keyPressed(event) {
  const stops = [field, ...find("#matches").querySelectorAll("a")];
  const at = stops.findIndex((stop) => stop === event.target);
  if (event.key === "ArrowDown" || event.key === "ArrowUp") {
    event.preventDefault();
    stops[at + (event.key === "ArrowDown" ? 1 : -1)]?.focus();
  } else if (event.key === "Escape") {
    field.focus();
    clear();
  }
}

field.addEventListener("input", drawMatches);
find("#search").addEventListener("submit", submitted);
find("#search").addEventListener("keydown", keyPressed);
find("#matches").addEventListener("click", ({ target }) => {
  if (target instanceof HTMLAnchorElement) setTimeout(clear); // after the link has been followed
});
addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.closest("input, select, textarea") !== null;
  if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  field.focus();
});
