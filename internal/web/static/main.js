// @ts-check

/** @import {Pair, View} from "./types.js" */
import { find, show } from "./dom.js";
import { Feed, watchDaemon } from "./feed.js";
import { findings } from "./findings.js";
import { focusMap, moveFocus } from "./focus.js";
import { drawFreshness } from "./freshness.js";
import { keepTabStops, walk } from "./grid.js";
import { legend, map, worstPairs } from "./map.js";
import { nodeDetail } from "./node.js";
import { pairDetail } from "./pair.js";
import { chosen, close, differ, href, normalize, pairUrl, pick, place, questionKeys, replace, viewUrl } from "./place.js";
import { drawFilters, drawQuestion } from "./question.js";
import { searchAmong } from "./search.js";
import { copyFinding } from "./ticket.js";

/** @type {Feed<View>} */
const views = new Feed(viewChanged);
/** @type {Feed<Pair>} */
const pairs = new Feed(drawDetail);

/** This is the place before the latest change of the URL. */
let before = place();

function viewChanged() {
  const period = views.current?.window;
  if (period && views.url === viewUrl()) {
    // The URL gets the absolute times of the answer, so that a shared link does not drift.
    replace(period);
    views.rename(viewUrl());
    pairs.follow(pairUrl());
  }
  draw();
}

/** Every label of the results comes from their own answer, and not from the URL. */
function draw() {
  const shown = views.last;
  drawFreshness(views);
  drawQuestion(shown?.value);
  drawFooter();
  if (!shown) return;
  find("main").hidden = false;
  drawFilters(shown.value, views.error ? shown.asked : place());
  searchAmong(shown.value.names);
  show(find("#findings"), ...findings(shown.value, shown.asked));
  show(find("#map"), ...map(shown.value, shown.asked));
  show(find("#legend"), ...legend(shown.value));
  drawDetail();
  if (views.current) focusMap();
  drawReadout();
}

function drawDetail() {
  if (!views.last) return;
  show(find("#detail"), ...detail(views.last.value, views.last.asked));
  keepTabStops();
}

/** @param {View} view @param {URLSearchParams} asked the view's parameters */
function detail(view, asked) {
  const link = chosen();
  const node = place().get("node");
  if (link) {
    const isSamePair = pairs.last !== null && !differ(pairs.last.asked, place(), ["src", "dst"]);
    return pairDetail(link, isSamePair ? pairs.last?.value : undefined, pairs.error);
  }
  if (node) return nodeDetail(node, asked.get("node") === node ? view : undefined, asked, views.error);
  return worstPairs(view);
}

function drawReadout() {
  const pointed = document.querySelector("#map table a:focus-visible") ?? document.querySelector("#map table a:hover");
  show(find("#readout"), pointed?.getAttribute("aria-label") ?? "Point at a cell, or use Tab and the arrow keys.");
}

/** The links to the fleet's JSON ask the same question as the page. */
function drawFooter() {
  for (const link of document.querySelectorAll("footer .asks")) {
    if (link instanceof HTMLAnchorElement) link.search = String(pick(place(), questionKeys));
  }
}

function placeChanged() {
  normalize();
  views.follow(viewUrl());
  pairs.follow(pairUrl());
  draw();
  moveFocus(before, place());
  if (views.current) focusMap();
  before = place();
}

/** @param {KeyboardEvent} event */
function keyPressed(event) {
  const inField = event.target instanceof Element && event.target.closest("input, select, dialog, #search") !== null;
  if (inField) return;
  if (event.key === "Escape" && (chosen() || place().has("node"))) location.hash = href(close());
  else walk(event);
}

/** @param {MouseEvent} event */
function clicked({ target }) {
  const button = target instanceof Element ? target.closest("[data-copy]") : null;
  if (button && views.last) copyFinding(views.last.value, Number(button.getAttribute("data-copy")), views.last.asked);
}

addEventListener("hashchange", placeChanged);
addEventListener("keydown", keyPressed);
addEventListener("click", clicked);
for (const type of ["mouseover", "focusin"]) find("#fleet").addEventListener(type, drawReadout);
setInterval(() => drawFreshness(views), 1000);
watchDaemon(views, pairs);
placeChanged();
