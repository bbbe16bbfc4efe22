// Builds and updates elements. A string only ever becomes a text node or an attribute's value.

const byID = (id) => document.getElementById(id);

// fill skips false, null, undefined and "", so that `condition && child` can be a child.
function fill(element, attributes, children) {
  const present = (value) => value != null && value !== false && value !== "";
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(present));
  return element;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// show gives parent these children, but keeps each node that it can, and with it the reader's
// focus, selection, scrolling and open disclosures. data-key, or else the first class, tells
// like elements apart.
function show(parent, ...children) {
  patchChildren(parent, html("div", {}, ...children));
}

function patchChildren(parent, model) {
  const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0] ?? ""}`;
  const unused = new Map();
  for (const node of parent.childNodes) {
    const id = identity(node);
    unused.set(id, [...(unused.get(id) ?? []), node]);
  }
  const nodes = [...model.childNodes].map((wanted) => {
    const old = unused.get(identity(wanted))?.shift();
    return old ? patch(old, wanted) : wanted;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  // To move a node would reset it, so the others move around one that is in use.
  nodes.reduceRight((next, node) => {
    if (node.parentNode !== parent || (node.nextSibling !== next && !inUse(node))) parent.insertBefore(node, next);
    return node;
  }, null);
}

const isSelected = (node) => !getSelection().isCollapsed && getSelection().containsNode(node, true);

const inUse = (node) => node.contains(document.activeElement) || isSelected(node) || Boolean(node.querySelector?.("[open]"));

function patch(node, wanted) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== wanted.data && !isSelected(node)) node.data = wanted.data;
    return node;
  }
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (name !== "open" && node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patchChildren(node, wanted);
  return node;
}

const rowsShown = new WeakMap();

// showRows fills a list. A row that is in use stays in its place, even once items lack it, for as
// long as the scope is the same; revise then brings its item up to date. It reports a new scope.
function showRows(list, scope, items, { key, row, empty, revise = (item) => item }) {
  const before = rowsShown.get(list);
  const all = [...items];
  if (before?.scope === scope) {
    const missing = new Set(keysInUse(list));
    for (const item of items) missing.delete(key(item));
    before.items.forEach((item, i) => missing.has(key(item)) && all.splice(i, 0, revise(item)));
  }
  rowsShown.set(list, { scope, key, items: all });
  show(list, all.length ? all.map((item) => html("li", { "data-key": key(item) }, row(item))) : placeholder(empty));
  return before?.scope !== scope;
}

const keysInUse = (list) => [...list.children].filter(inUse).map((row) => row.dataset.key);

function itemsInUse(list) {
  const { items = [], key } = rowsShown.get(list) ?? {};
  const keys = keysInUse(list);
  return items.filter((item) => keys.includes(key(item)));
}

// facts lists the [term, value] pairs that have a value.
const facts = (pairs) =>
  html("dl", { class: "facts" }, pairs.filter(([, value]) => value || value === 0).map(([term, value]) =>
    [html("dt", { "data-key": term }, term), html("dd", { "data-key": term }, value)]));

const disclosure = (summary, more) => html("details", {}, html("summary", {}, summary), html("div", { class: "more" }, more));

// table takes each row as its cells, of which the first heads it.
const table = (headings, rows) =>
  html("table", {},
    html("thead", {}, html("tr", {}, headings.filter(Boolean).map((text) => html("th", { scope: "col" }, text)))),
    html("tbody", {}, rows.map(([head, ...cells]) =>
      html("tr", {}, html("th", { scope: "row" }, head), cells.filter((cell) => cell !== false).map((cell) => html("td", {}, cell))))));

// bar draws { kind, from, to, title } parts, whose ends are fractions of its width.
const bar = (parts, label) =>
  svg("svg", label ? { class: "bar", role: "img", "aria-label": label } : { class: "bar", "aria-hidden": "true" },
    parts.map(({ kind, from, to, title }) =>
      svg("rect", { class: kind, x: `${100 * from}%`, width: `${100 * Math.max(0, to - from)}%`, height: "100%" }, title && svg("title", {}, title))));

const placeholder = (text) => html("li", { class: "placeholder", "data-key": "" }, text);
