// Elements are only ever made here, and text only as text nodes, so nothing that a user wrote can become markup.

import { moment } from "./format.js";

const SVG_TAGS = new Set(["svg", "g", "line", "polyline", "circle", "rect", "text", "title"]);

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

export function h(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

// Changes only what differs, so that a refresh takes neither focus, nor a selection, nor a click in progress.
// An element keeps the handlers that it was made with, so one that has any says what they act on in `data-key`.
export function show(parent, ...children) {
  update(parent, [...h("div", {}, ...children).childNodes]);
}

function update(parent, wanted) {
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName || old.dataset?.key !== node.dataset?.key) old.replaceWith(node);
    else if (!old.isEqualNode(node)) patch(old, node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function patch(old, node) {
  if (old instanceof Text) return old.replaceWith(node);
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) old.setAttribute(name, value);
  if (old instanceof HTMLInputElement && old.value !== node.value) old.value = node.value;
  update(old, [...node.childNodes]);
}

export const heading = (title, ...rest) => h("div", { class: "bar" }, h("h1", { dir: "auto" }, title), rest);
export const card = (title, ...children) => h("section", { class: "card" }, title && h("h2", {}, title), children);
export const columns = (...cards) => h("div", { class: "columns" }, cards);
export const note = (...words) => h("p", { class: "quiet" }, words);
export const badge = (state) => h("span", { class: `state ${state}` }, state);
export const time = (when) => h("time", { datetime: when }, moment(when));
export const empty = (...words) => card(null, h("div", { class: "empty" }, words));
export const buttonLink = (label, href, style = "") => h("a", { class: `button ${style}`, href }, label);

// A row is a list of cells, or `{ key, cells }`. On a phone it becomes a block, in which each cell has its heading.
export function table(headings, rows, style = "") {
  const cell = (content, index) => h("td", { "data-heading": headings[index] }, content);
  const row = (given) => h("tr", { "data-key": given.key }, (given.cells ?? given).map(cell));
  return h("table", { class: style },
    h("thead", {}, h("tr", {}, headings.map((text) => h("th", {}, text)))),
    h("tbody", {}, rows.map(row)));
}

// An entry is a name, a value, and optionally a remark below it. Those without a value are left out.
export function facts(entries, style = "") {
  const fact = ([name, value, remark]) =>
    h("div", {}, h("dt", {}, name), h("dd", {}, value, remark && h("small", {}, remark)));
  return h("dl", { class: `facts ${style}` }, entries.filter(([, value]) => value != null).map(fact));
}

export function labelled(label, control) {
  control.id = label.toLowerCase().replaceAll(" ", "-");
  return h("span", { class: "labelled" }, h("label", { for: control.id }, label), control);
}
