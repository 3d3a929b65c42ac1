// Building pages. Every string becomes a text node or an attribute's value, never markup.

const SVG = new Set(["svg", "path"]);

// `kind` is a tag with its classes, such as "a.card". The attributes may be left out.
export function h(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

// Give `old` the children of `fresh`. What is the same stays, with its focus and its selection.
export function patch(old, fresh) {
  const wanted = [...fresh.childNodes];
  wanted.forEach((node, index) => {
    const present = old.childNodes[index];
    if (!present) old.append(node);
    else if (present.nodeName !== node.nodeName || present.id !== node.id) present.replaceWith(node);
    else if (node.nodeType === Node.TEXT_NODE) {
      if (present.data !== node.data) present.data = node.data;
    } else if (!node.hasAttribute("data-keep") && !present.isEqualNode(node)) {
      for (const { name } of [...present.attributes]) {
        if (!node.hasAttribute(name)) present.removeAttribute(name);
      }
      for (const { name, value } of node.attributes) present.setAttribute(name, value);
      patch(present, node);
    }
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}
