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
// focus, selection, scrolling and open disclosures. data-key tells like elements apart.
function show(parent, ...children) {
  patchChildren(parent, html("div", {}, ...children));
}

function patchChildren(parent, model) {
  const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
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
  nodes.forEach((node, i) => {
    if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
  });
}

function patch(node, wanted) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== wanted.data) node.data = wanted.data;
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

// facts lists the [term, value] pairs that have a value.
const facts = (pairs) =>
  html("dl", { class: "facts" },
    pairs.filter(([, value]) => value || value === 0).map(([term, value]) => [html("dt", {}, term), html("dd", {}, value)]));

const placeholder = (text) => html("li", { class: "placeholder", "data-key": "" }, text);
