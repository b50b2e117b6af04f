// @ts-check
// A finding is copied as plain text, with times and a link that mean the same to every reader.

/** @import {Finding, View} from "./types.js" */
import { find, html, show } from "./dom.js";
import { absolute } from "./feed.js";
import { periodAround } from "./findings.js";
import { age, elapsed, zonedTime } from "./format.js";
import { href, pick, switchLink } from "./place.js";

const noticeSeconds = 4;
let noticeTimer = 0;

/** @param {View} view @param {number} index of the finding @param {URLSearchParams} asked the view's parameters */
export function copyFinding(view, index, asked) {
  const finding = view.diagnosis.findings[index];
  const link = href({ ...periodAround(finding, view), ...switchLink(view.targets[index].link) }, pick(asked, ["nodes"]));
  const text = ticket(finding, view, absolute(link));
  if (!copy(text)) return offer(text);
  show(find("#copied"), `Copied: ${finding.summary}`);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => show(find("#copied")), noticeSeconds * 1000);
}

/** @param {Finding} finding @param {View} view @param {URL} link */
function ticket({ summary, maintenance, began, ended, evidence, next }, { diagnosis, from }, link) {
  const lasted = age(elapsed(began, ended ?? diagnosis.time));
  const lines = [
    maintenance ? `${summary} (in maintenance)` : summary,
    ended ? `From ${zonedTime(began)} to ${zonedTime(ended)} (${lasted})` : `Since ${zonedTime(began)} (${lasted}, and not over)`,
    ...(evidence ?? []).map((sentence) => `- ${sentence}`),
    `Next: ${next}`,
    `Seen by rdmaprobed on ${from} at ${zonedTime(diagnosis.time)}; ${diagnosis.nodes_answered} of ${diagnosis.nodes_asked} nodes answered.`,
    link.href,
  ];
  return `${lines.join("\n")}\n`;
}

/** It uses execCommand, because a page that is served over plain HTTP has no navigator.clipboard. @param {string} text */
function copy(text) {
  const focused = document.activeElement;
  const area = /** @type {HTMLTextAreaElement} */ (html("textarea", { class: "offscreen", readonly: "" }, text));
  document.body.append(area);
  area.select();
  const copied = document.execCommand("copy");
  area.remove();
  if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
  return copied;
}

/** Shows the text, selected, if the browser refuses to copy. @param {string} text */
function offer(text) {
  const area = /** @type {HTMLTextAreaElement} */ (find("#copy textarea"));
  area.value = text;
  dialog.showModal();
  area.select();
}

const dialog = /** @type {HTMLDialogElement} */ (find("#copy"));
find("#copy button").addEventListener("click", () => dialog.close());
