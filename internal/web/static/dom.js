// @ts-check
// Elements are built from text nodes and attributes alone, since names and
// errors come from other hosts.

/** @typedef {Record<string, string | number | false | undefined>} Attributes */
/** @typedef {Node | string | false | null | undefined} Child */

/** @param {Element} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  for (const child of children) {
    if (child) element.append(child);
  }
  return element;
}

/** @param {string} tag @param {Attributes} [attributes] @param {Child[]} children */
export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} [attributes] @param {Child[]} children */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} name its class @param {string[]} headings @param {Child[][]} rows */
export function table(name, headings, rows) {
  return html("table", { class: `list ${name}` },
    html("thead", {}, html("tr", {}, ...headings.map((text) => html("th", { scope: "col" }, text)))),
    html("tbody", {}, ...rows.map((cells) => html("tr", {}, ...cells.map((cell) => html("td", {}, cell))))));
}

/** @param {string} name */
export function input(name) {
  return /** @type {HTMLInputElement} */ (find(`input[name=${name}]`));
}

/** @param {string} selector */
export function find(selector) {
  const element = document.querySelector(selector);
  if (!(element instanceof HTMLElement)) throw new Error(`the page lacks ${selector}`);
  return element;
}

/**
 * Gives an element these children, touching only what differs, so that scroll
 * positions and selected text outlast a refresh. The focus follows its data-key.
 * @param {Element} parent @param {Child[]} children
 */
export function show(parent, ...children) {
  const focused = document.activeElement;
  const key = parent.contains(focused) && focused?.getAttribute("data-key");
  patch(parent, html("div", {}, ...children));
  if (key && document.activeElement?.getAttribute("data-key") !== key) {
    const moved = parent.querySelector(`[data-key="${CSS.escape(key)}"]`);
    if (moved instanceof HTMLElement) moved.focus({ preventScroll: true });
  }
}

/** @param {Element} old @param {Element} fresh */
function patch(old, fresh) {
  const have = [...old.childNodes];
  const want = [...fresh.childNodes];
  want.forEach((node, i) => {
    const present = have[i];
    if (!present) {
      old.append(node);
    } else if (present.isEqualNode(node)) {
      return;
    } else if (present instanceof Element && node instanceof Element && present.tagName === node.tagName) {
      copyAttributes(present, node);
      patch(present, node);
    } else {
      present.replaceWith(node);
    }
  });
  have.slice(want.length).forEach((node) => node.remove());
}

/** @param {Element} old @param {Element} fresh */
function copyAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    // Whether a details element is open is the user's choice.
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}
