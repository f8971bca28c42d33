// The search field and the dropdowns. They show the view, and keep nothing of their own.

import { currentView, go } from "./address.js";
import { byId, element } from "./dom.js";
import { facets } from "./facets.js";
import { SEVERITIES } from "./rows.js";

const searchField = /** @type {HTMLInputElement} */ (byId("search"));

/** @param {import("./facets.js").Facet} facet */
function makeDropdown({ name, title, texts }) {
  const select = element("select", "");
  select.id = name;
  select.add(new Option(name === "state" ? "Current" : "All", ""));
  const values = [...texts.keys()].sort();
  if (name === "severity") values.sort((a, b) => SEVERITIES.indexOf(b) - SEVERITIES.indexOf(a));
  for (const value of values) select.add(new Option(value, value));
  select.addEventListener("input", () => go({ [name]: select.value }));
  const label = element("label", "", title, select);
  byId("clear").before(label);
  // Few policies have a severity or a category.
  const isUseless = ["severity", "category"].includes(name) && values.every((value) => value === `(no ${name})`);
  return { select, label, isUseless };
}

const dropdowns = facets.map(makeDropdown);

/** @param {URLSearchParams} view */
export function drawForm(view) {
  if (searchField.value !== (view.get("q") ?? "")) searchField.value = view.get("q") ?? "";
  for (const { select, label, isUseless } of dropdowns) {
    const value = view.get(select.id) ?? "";
    select.value = value;
    // A link may name a team that has no violation left.
    if (select.value !== value) select.add(new Option(value, value, false, true));
    label.hidden = isUseless && !value;
  }
}

// A search is one step of the history, however many keys it took.
searchField.addEventListener("input", () => go({ q: searchField.value }, currentView().has("q") && !!searchField.value));
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("clear").addEventListener("click", () => go({ q: "", ...Object.fromEntries(facets.map(({ name }) => [name, ""])) }));
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== searchField) {
    event.preventDefault();
    searchField.focus();
  }
});
