// @ts-check

/** @import {Cell, LinkName, NodeView, Port, View} from "./types.js" */
import { html, table } from "./dom.js";
import { filterText, percent, plural, shortName, when } from "./format.js";
import { cellLink } from "./grid.js";
import { choose, chooseNode, during, href } from "./place.js";

/**
 * @param {string} name
 * @param {View | undefined} view the latest with this node, if there is one
 * @param {URLSearchParams} asked that view's parameters
 * @param {Error | null} error
 */
export function nodeDetail(name, view, asked, error) {
  const node = view?.node;
  const heading = html("div", { class: "bar" },
    html("h2", {}, node?.name ?? name),
    node?.maintenance && html("span", { class: "tag" }, "in maintenance"),
    html("a", { href: href(chooseNode()), "data-key": "close" }, "Close"));
  if (!view || !node) return [heading, html("p", { class: error ? "error" : "quiet" }, error ? `No answer: ${error.message}` : "Asking the fleet…")];
  if (node.unknown) return [heading, html("p", { class: "error" }, "No node has this name, address or GID.")];
  if (node.excluded) {
    return [heading, html("p", {}, `It is not among the chosen nodes (${asked.get("nodes")}). `,
      html("a", { href: href({ nodes: "" }), "data-key": "all nodes" }, "Show all nodes"))];
  }
  return [
    heading,
    html("p", { class: "quiet" }, [node.group, when(view.window, view.diagnosis.time)].filter(Boolean).join(" · ")),
    node.silence && html("p", { class: "error" }, html("b", {}, "It gives no report: "), node.silence.reason, node.silence.detail && ` (${node.silence.detail})`),
    ...ports(node, view),
    html("h3", {}, "Pairs ", html("span", { class: "quiet" }, `${filterText(asked)}worst first`)),
    peers(node),
  ];
}

/** @param {NodeView} node @param {View} view */
function ports({ ports = [], ranked = 0 }, view) {
  if (view.window) {
    return [html("p", { class: "quiet" }, "Ports are ranked only for ", html("a", { href: href(during()), "data-key": "present" }, "the present"), ".")];
  }
  if (ports.length === 0) return [];
  return [
    html("h3", {}, "Ports ", html("span", { class: "quiet" }, `rank 1 is the worst of ${plural(ranked, "port")}`)),
    table("ports", ["Rail", "Rank", "Bandwidth", "Latency", "Loss", "Note"], ports.map(portRow)),
    html("p", { class: "quiet small" }, "Bandwidth and latency are relative to like ports. A dash means not known."),
  ];
}

/** @param {Port} port */
function portRow({ rail, device, rank, bandwidth_ratio: bandwidth, latency_ratio: latency, loss, findings = [], busy, detail }) {
  const notes = [...findings.map((symptom) => `finding: ${symptom}`), detail, busy && "loaded by jobs"];
  return [
    html("span", {}, rail, " ", device !== rail && html("small", { class: "quiet" }, device)),
    rank.toLocaleString("en"),
    bandwidth ? `${(100 * bandwidth).toFixed(1)}%` : "–",
    latency ? `${latency.toFixed(2)}×` : "–",
    loss === undefined ? "–" : percent(loss),
    html("b", {}, notes.filter(Boolean).join(", ")),
  ];
}

/** @param {NodeView} node */
function peers({ name, peers = [] }) {
  if (peers.length === 0) return html("p", { class: "quiet" }, "No pair from it or to it is known.");
  return html("table", { class: "map compact peers", role: "grid", "aria-label": "The node's pairs" },
    html("thead", {}, html("tr", {},
      html("td"),
      html("th", { scope: "col" }, `from ${shortName(name)}`),
      html("th", { scope: "col" }, `to ${shortName(name)}`))),
    html("tbody", {}, ...peers.map((peer) => html("tr", {},
      html("th", { scope: "row" },
        html("a", { href: href(chooseNode(peer.name)), tabindex: -1, title: peer.name, "data-key": `node ${peer.name}` }, shortName(peer.name))),
      html("td", {}, peer.out && pairCell(peer.out, { src: name, dst: peer.name })),
      html("td", {}, peer.in && pairCell(peer.in, { src: peer.name, dst: name }))))));
}

/** @param {Cell} cell @param {LinkName} pair */
function pairCell(cell, pair) {
  const text = `${pair.src} → ${pair.dst}: ${cell.text}`;
  const attributes = { href: href(choose(cell.only ?? pair)), "data-key": `${pair.src} ${pair.dst}`, "aria-label": text, title: text };
  return cellLink(cell, cell.figure ?? cell.state, attributes);
}
