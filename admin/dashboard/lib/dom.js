// A minimal virtual DOM. A view is a tree of h() calls (hyperscript), and
// patchChildren() updates the DOM to match it. Strings only become text nodes,
// so untrusted text cannot become markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

// h describes an element, such as h("a.button.small", {href}, "Text"). A child
// with a `key` keeps its element when its index changes.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const first = children[0];
  const attributes = first?.constructor === Object ? children.shift() : {};
  return new View(tag, { ...attributes, class: [...classes, attributes.class].filter(Boolean).join(" ") || null }, children);
}

class View {
  constructor(tag, { key, ...attributes }, children) {
    Object.assign(this, { tag, key, attributes, children });
  }
}

const renderedNodes = new WeakMap(); // node → {key, attributes}

// Unless `force` is set, patchChildren does not change selected text, and keeps a
// selected node or a focused table row even if `views` no longer contains it.
export function patchChildren(parent, views, force = false) {
  const oldNodes = [...parent.childNodes];
  const unused = new Map(oldNodes.map((node) => [renderedNodes.get(node)?.key ?? node, node]));
  const nodes = flattenViews([views]).map(([key, view]) => {
    const node = unused.get(key) ?? createNode(parent, view);
    unused.delete(key);
    updateNode(node, key, view, force);
    return node;
  });
  for (const node of unused.values()) {
    if (!force && (isSelected(node) || node.matches?.("tr:has(:focus-visible)"))) {
      node.classList?.add("stale");
      nodes.splice(oldNodes.indexOf(node), 0, node);
    } else {
      removeNode(node);
    }
  }
  reorderNodes(parent, nodes);
}

function flattenViews(views, path = "") {
  return views.flatMap((view, i) => {
    if (Array.isArray(view)) return flattenViews(view, `${path}${i}.`);
    if (view instanceof View) return [[`${view.tag}:${view.key === undefined ? path + i : `=${view.key}`}`, view]];
    return view || view === 0 ? [[path + i, String(view)]] : [];
  });
}

function createNode(parent, view) {
  if (!(view instanceof View)) return document.createTextNode("");
  const inSVG = view.tag === "svg" || parent.namespaceURI === SVG_NAMESPACE;
  return inSVG ? document.createElementNS(SVG_NAMESPACE, view.tag) : document.createElement(view.tag);
}

function updateNode(node, key, view, force) {
  const oldAttributes = renderedNodes.get(node)?.attributes ?? {};
  renderedNodes.set(node, { key, attributes: view.attributes });
  if (!(view instanceof View)) {
    const text = escapeControlCharacters(view);
    if (node.data !== text && (force || !isSelected(node))) node.data = text;
    return;
  }
  node.classList.remove("stale");
  for (const name of Object.keys({ ...oldAttributes, ...view.attributes })) {
    const value = view.attributes[name];
    if (value === oldAttributes[name]) continue;
    if (name.startsWith("on") || name === "value" || name === "checked") node[name] = value ?? null;
    else if (value === false || value === null || value === undefined) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  patchChildren(node, view.children, force);
}

// escapeControlCharacters escapes invisible characters and bidirectional overrides.
function escapeControlCharacters(text) {
  return text.replace(/[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g,
    (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function isSelected(node) {
  const selection = getSelection();
  return selection.type === "Range" && node.isConnected && selection.containsNode(node, true);
}

function removeNode(node) {
  if (node.contains(document.activeElement)) node.parentElement.closest("[tabindex]")?.focus({ preventScroll: true });
  node.remove();
}

// reorderNodes does not move the focused or selected node, because that would blur it.
function reorderNodes(parent, nodes) {
  if (nodes.length === parent.childNodes.length && nodes.every((node, i) => node === parent.childNodes[i])) return;
  const isInUse = (node) => node.contains(document.activeElement) || isSelected(node);
  const pinned = nodes.find(isInUse) ?? nodes.find((node) => node.parentNode) ?? parent.appendChild(nodes[0]);
  const pinnedIndex = nodes.indexOf(pinned);
  for (let i = pinnedIndex - 1; i >= 0; i--) if (nodes[i].nextSibling !== nodes[i + 1]) nodes[i + 1].before(nodes[i]);
  for (let i = pinnedIndex + 1; i < nodes.length; i++) if (nodes[i].previousSibling !== nodes[i - 1]) nodes[i - 1].after(nodes[i]);
}
