// @ts-check

/** @import {Pair, View} from "./types.js" */
import { find, html, show } from "./dom.js";
import { Feed } from "./feed.js";
import { findings, verdict } from "./findings.js";
import { age, clock, plural } from "./format.js";
import { legend, map, walk, worstPairs } from "./map.js";
import { pairDetail } from "./pair.js";
import { choose, chosen, href, place, viewQuery } from "./place.js";

/** A pair is one question to one node, whatever the fleet's size. */
const pairSeconds = 2;

/** @type {Feed<View>} */
const views = new Feed((view) => view.refresh_seconds, viewChanged);
/** @type {Feed<Pair>} */
const pairs = new Feed(() => pairSeconds, drawDetail);

/** What is on the screen, which stays there while another view is asked for. @type {View | null} */
let shown = null;
/** When it arrived, by the browser's clock. */
let arrived = 0;
/** Set from the choice of a pair until it has been scrolled into view. */
let reveal = false;

function viewChanged() {
  if (views.value && !views.error) [shown, arrived] = [views.value, Date.now()];
  draw();
}

function draw() {
  drawPulse();
  drawChoices("past");
  if (!shown) return;
  const { diagnosis, from, rails, probes } = shown;
  find("main").hidden = false;
  show(find("#scope"), `from ${from}: ${diagnosis.nodes_answered.toLocaleString("en")} of ${plural(diagnosis.nodes_asked, "node")} answer`);
  drawChoices("rail", rails ?? []);
  drawChoices("probe", probes ?? []);
  drawChoices("kind", ["latency", "bandwidth", "cm"]);
  show(find("#findings"), ...findings(shown));
  show(find("#map"), ...map(shown));
  show(find("#legend"), ...legend(shown));
  drawReadout();
  drawDetail();
}

/** Says how fresh the view is. One that has failed to refresh, or was paused, must not pass for live. */
function drawPulse() {
  const seconds = (Date.now() - arrived) / 1000;
  const overdue = shown !== null && seconds > 2 * shown.refresh_seconds + 10;
  const stale = views.error !== null || overdue;
  const time = shown && clock(shown.diagnosis.time, new Date().toISOString());
  document.body.classList.toggle("stale", stale);
  find("main").setAttribute("aria-busy", String(!views.value));
  find("#stale").hidden = !stale;
  const why = views.error?.message ?? (document.hidden ? "paused while hidden" : "waiting for the daemon");
  show(find("#stale"), stale && `Not live: ${why}. ${time ? `This is the fleet as it was at ${time}.` : ""}`);
  if (shown) show(find("#pulse"), stale ? `${age(seconds)} old` : `Live, ${time}, every ${age(shown.refresh_seconds)}`);
  document.title = `${stale ? "Not live · " : shown ? `${verdict(shown.diagnosis)} · ` : ""}rdmaprobed`;
}

/** @param {string} name @param {string[]} [choices] if the markup does not have them */
function drawChoices(name, choices) {
  const select = /** @type {HTMLSelectElement} */ (find(`select[name=${name}]`));
  const value = place().get(name) ?? "";
  if (choices) show(select, ...[...new Set(["", ...choices, value])].map((choice) => html("option", { value: choice }, choice || "all")));
  if (select.value !== value) select.value = value;
}

function drawDetail() {
  const link = chosen();
  const answer = pairs.error ?? pairs.value;
  if (!shown) return;
  show(find("#detail"), ...(link ? pairDetail(link, answer) : worstPairs(shown)));
  if (reveal && answer) find("#detail").scrollIntoView({ block: "nearest" });
  reveal &&= !answer;
}

function drawReadout() {
  const pointed = document.querySelector("#map table a:focus-visible") ?? document.querySelector("#map table a:hover");
  show(find("#readout"), pointed?.getAttribute("aria-label") ?? "Point at a cell, or use Tab and the arrow keys.");
}

function placeChanged() {
  const link = chosen();
  const asked = link ? `ui/pair?${new URLSearchParams({ src: link.src, dst: link.dst })}` : "";
  reveal = asked !== "" && asked !== pairs.url;
  views.follow(`ui/view?${viewQuery()}`);
  pairs.follow(asked);
  draw();
}

addEventListener("hashchange", placeChanged);
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && chosen()) location.hash = href(choose());
  else walk(event);
});
addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement) location.hash = href({ [target.name]: target.value });
});
for (const type of ["mouseover", "focusin"]) find("#fleet").addEventListener(type, drawReadout);
setInterval(drawPulse, 1000);
placeChanged();
