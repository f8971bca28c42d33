// Draws a long list a page at a time, and all of it for printing.

import { element, number } from "./dom.js";

export const PAGE = 40;
/** How many items a list inside a card shows at first. */
export const FEW = 6;

/** For each "Show more" button, what draws all that it stands for. @type {WeakMap<Element, () => void>} */
const drawRest = new WeakMap();

/** @param {number} left */
export function moreButton(left) {
  return element("button", "more", `Show more (${number(left)} left)`);
}

/**
 * Appends the first items, and a button for more.
 * @template Item
 * @param {HTMLElement} parent @param {Item[]} items @param {number} first
 * @param {(item: Item) => HTMLElement} draw
 */
export function appendPaged(parent, items, first, draw) {
  // A button for one item would take the room of that item.
  if (items.length === first + 1) first++;
  const drawn = items.slice(0, first).map((item) => parent.appendChild(draw(item)));
  if (items.length > first) {
    const more = parent.appendChild(moreButton(items.length - first));
    /** @param {number} amount */
    const expand = (amount) => {
      more.remove();
      return appendPaged(parent, items.slice(first), amount, draw);
    };
    drawRest.set(more, () => expand(Infinity));
    more.addEventListener("click", () => {
      // The keyboard carries on from where the button was.
      const [next] = expand(PAGE);
      next.tabIndex = -1;
      next.focus();
    });
  }
  return drawn;
}

/** Draws every item of every list, also of the lists that those items hold. */
export function drawEverything() {
  const pending = [...document.querySelectorAll(".more")].flatMap((more) => drawRest.get(more) ?? []);
  for (const draw of pending) draw();
  if (pending.length) drawEverything();
}
