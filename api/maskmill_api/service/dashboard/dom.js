// Elements are only ever made here, and text only as text nodes, so nothing that a user wrote can become markup.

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
export function show(parent, ...children) {
  update(parent, [...h("div", {}, ...children).childNodes]);
}

function update(parent, wanted) {
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    const alike = old?.nodeType === Node.ELEMENT_NODE && old.cloneNode().isEqualNode(node.cloneNode());
    if (!old) parent.append(node);
    else if (alike) update(old, [...node.childNodes]);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

export function card(title, ...children) {
  return h("section", { class: "card" }, title && h("h2", {}, title), children);
}

export function table(headings, rows, whenEmpty) {
  if (!rows.length) return card(null, h("div", { class: "empty" }, whenEmpty));
  const head = h("tr", {}, headings.map((heading) => h("th", {}, heading)));
  return card(null, h("table", {}, h("thead", {}, head), h("tbody", {}, rows)));
}

export function facts(entries, style = "") {
  const known = entries.filter(([, value]) => value != null);
  const pairs = known.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value)));
  return h("dl", { class: `facts ${style}` }, pairs);
}

export const badge = (state) => h("span", { class: `state ${state}` }, state);

export function announce(message) {
  Object.assign(document.getElementById("banner"), { textContent: message, hidden: !message });
}
