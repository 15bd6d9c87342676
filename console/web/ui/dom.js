// Builds elements. A string only ever becomes a text node, so users' text stays text.

/** @param {Child} child @returns {(Node | string)[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child instanceof Node) return [child];
  return child || child === 0 ? [String(child)] : [];
}

/** @template {HTMLElement | SVGElement} E @param {E} element @param {Attributes | null} attributes @param {Child} children */
function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    // The content security policy allows no `style` attribute, but does allow this.
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else if (value !== false && value !== null && value !== undefined)
      element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return element;
}

/**
 * @template {string} S
 * @param {S} selector A tag and its classes, such as `div.card.wide`.
 * @param {Attributes | null} [attributes] @param {Child[]} children
 */
export function h(selector, attributes = null, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = dress(document.createElement(tag), attributes, children);
  if (classes.length) element.classList.add(...classes);
  return /** @type {ElementOf<S>} */ (element);
}

/** @param {keyof SVGElementTagNameMap} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  element.replaceChildren(...nodes(children));
}
