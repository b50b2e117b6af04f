// @ts-check
// A view that failed to refresh, was paused, or answers an earlier question must not pass for live.

/** @import {Feed} from "./feed.js" */
/** @import {View} from "./types.js" */
import { find, show } from "./dom.js";
import { Refusal } from "./feed.js";
import { subject, verdict } from "./findings.js";
import { age, clock } from "./format.js";
import { differ, place, questionKeys } from "./place.js";

/** @param {Feed<View>} views */
export function drawFreshness({ last, error, current }) {
  const seconds = last ? (Date.now() - last.arrived) / 1000 : 0;
  const overdue = last !== null && seconds > 2 * last.value.refresh_seconds + 10;
  const stale = error !== null || overdue;
  const superseded = last !== null && differ(last.asked, place(), questionKeys);
  document.body.classList.toggle("stale", stale);
  document.body.classList.toggle("superseded", superseded);
  find("main").setAttribute("aria-busy", String(!current && !error));
  find("#stale").hidden = !stale;
  show(find("#stale"), stale && cause(error), stale && last && ` ${kept(last.value, last.asked, !current)}`);

  if (stale) show(find("#pulse"), last ? `${age(seconds)} old` : "No answer");
  else if (!last || superseded) show(find("#pulse"), "Asking the fleet…");
  else show(find("#pulse"), pulse(last.value));

  const state = stale ? "Not live" : last && !superseded && verdict(last.value.diagnosis);
  document.title = state ? `${state} · rdmaprobed` : "rdmaprobed";
}

/** @param {Error | null} error */
function cause(error) {
  if (error instanceof Refusal) return `No answer to this question: ${error.message}.`;
  return `Not live: ${error?.message ?? (document.hidden ? "paused while hidden" : "waiting for the daemon")}.`;
}

/** Says what is still on the screen. @param {View} view @param {URLSearchParams} asked @param {boolean} isEarlier */
function kept(view, asked, isEarlier) {
  if (isEarlier) return `Below is still the earlier answer: ${subject(view, asked)}.`;
  return `This is the answer as it was at ${timeOf(view)}.`;
}

/** @param {View} view */
function pulse(view) {
  return view.window ? `The past, asked at ${timeOf(view)}` : `Live, ${timeOf(view)}, every ${age(view.refresh_seconds)}`;
}

/** @param {View} view */
function timeOf(view) {
  return clock(view.diagnosis.time, new Date().toISOString());
}
