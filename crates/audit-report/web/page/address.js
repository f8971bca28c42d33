// The view, which is the tab, the search and the filters. Only the page's address holds it, so a
// reload, Back and a shared link all give the same page.

import { element } from "./dom.js";

/** @typedef {Record<string, string>} Changes New values, by name. An empty one is taken out of the view. */

export function currentView() {
  return new URLSearchParams(location.hash.slice(1));
}

/** @param {Changes} changes */
function addressWith(changes) {
  const view = currentView();
  for (const [name, value] of Object.entries(changes)) {
    if (value) view.set(name, value);
    else view.delete(name);
  }
  return `#${view}`;
}

/** Changes the view. With `replace`, Back skips the view that it had. @param {Changes} changes */
export function go(changes, replace = false) {
  history[replace ? "replaceState" : "pushState"](null, "", addressWith(changes));
  dispatchEvent(new Event("viewchange"));
}

/** @param {string} label @param {Changes} changes */
export function link(label, changes) {
  const anchor = element("a", "", label);
  anchor.href = addressWith(changes);
  anchor.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    // Following a link to an empty fragment would scroll the page.
    event.preventDefault();
    go(changes);
  });
  return anchor;
}

/** @param {() => void} draw */
export function onViewChange(draw) {
  for (const name of ["viewchange", "hashchange"]) addEventListener(name, draw);
}
