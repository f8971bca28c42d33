// Makes elements. Users' text reaches the page only as text nodes.

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} className @param {(Node | string)[]} children
 */
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

export const number = new Intl.NumberFormat("en").format;

/** @param {number} amount @param {string} noun */
export function count(amount, noun) {
  return `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/** @param {(string | undefined | false)[]} parts Those that are empty are left out. */
export function dotted(...parts) {
  return parts.filter(Boolean).join(" · ");
}

/** @param {string} tone @param {string} text */
export function tag(tone, text) {
  return element("span", `tag ${tone}`, text);
}

/** A card with a heading, and a note at the heading's right. @param {string} kind @param {string} name @param {Node | string} note */
export function card(kind, name, note) {
  const title = element("h3", "", element("span", "quiet", kind), ` ${name}`);
  return element("article", "card entry", element("div", "heading", title, element("span", "quiet", note)));
}

/** A bar with a part for each tone. @param {Record<string, number>} amounts @param {number} whole What fills the bar. */
export function track(amounts, whole) {
  const parts = Object.entries(amounts).filter(([, amount]) => amount).map(([tone, amount]) => {
    const part = element("span", tone);
    part.style.width = `${(100 * amount) / whole}%`;
    return part;
  });
  return element("span", "track", ...parts);
}
