// The totals and the bar charts. Both follow the filters.

import { go } from "./address.js";
import { data } from "./data.js";
import { element, number, track } from "./dom.js";
import { facets, narrow } from "./facets.js";
import { FEW, moreButton, PAGE } from "./paging.js";
import { Column, groupBy, strictestFirst, tally, text } from "./rows.js";

/** @param {number[]} shown @param {number[]} inAnyState The same rows, had no state been chosen. */
export function drawTotals(shown, inAnyState) {
  const totals = element("dl", "");
  totals.id = "totals";
  /** @param {string} title @param {string} tone @param {number} amount */
  const tile = (title, tone, amount, prefix = "") =>
    totals.append(element("div", `card ${tone}`, element("dt", "", title), element("dd", "", prefix + number(amount))));
  const { deny, warn, other } = tally(shown);
  tile("Violations", "", shown.length, data.coverage.gaps.length ? "≥ " : "");
  tile("Deny", "deny", deny);
  tile("Warn", "warn", warn);
  tile("Audit, dry run", "other", other);
  if (data.baseline === null) return totals;
  for (const [title, state] of [["New", "new"], ["Fixed", "fixed"], ["Not checked", "unchecked"]]) {
    const { length } = inAnyState.filter((row) => text(row, Column.state) === state);
    if (length || state !== "unchecked") tile(title, state, length);
  }
  return totals;
}

/** For each chart that was expanded, how many bars it shows. @type {Map<string, number>} */
const barLimits = new Map();

/** @param {string} name The facet's. @param {string} value */
function barCaption(name, value) {
  if (name !== "constraint") return element("span", "label", value);
  // A constraint's name says more than its kind, so it comes first.
  const [kind, ...own] = value.split("/");
  return element("span", "label", own.join("/"), element("span", "quiet", ` ${kind}`));
}

/**
 * A chart ignores its own filter, so that the chosen bar still stands beside the others.
 * @param {import("./facets.js").Facet} facet @param {number[]} rows @param {URLSearchParams} view
 */
function drawChart({ name, title, column, valuesOf }, rows, view) {
  const groups = groupBy(narrow(rows, view, name), column).sort(strictestFirst);
  const longest = groups.reduce((most, { rows }) => Math.max(most, rows.length), 0);
  const chart = element("div", "chart");
  chart.id = `${name}-chart`;

  /** @param {import("./rows.js").Group} group */
  const valueOf = (group) => valuesOf(text(group.rows[0], column))[0];
  /** @param {import("./rows.js").Group} group */
  const drawBar = (group) => {
    const { rows, deny, warn, other } = group;
    const [value, total] = [valueOf(group), element("span", "amount", number(rows.length))];
    const bar = element("button", "bar", barCaption(name, value), track({ deny, warn, other }, longest), total);
    const isChosen = view.get(name) === value;
    // A browser scrolls to an element whose id is the fragment, so no id has that form.
    bar.id = `${name}:${value}`;
    bar.title = `${value}: ${number(deny)} deny, ${number(warn)} warn, ${number(other)} audit or dry run`;
    bar.ariaPressed = String(isChosen);
    bar.addEventListener("click", () => go({ [name]: isChosen ? "" : value }));
    return bar;
  };
  const drawBars = () => {
    const asked = barLimits.get(name) ?? FEW;
    // A button for one bar would take the room of that bar.
    const limit = groups.length === asked + 1 ? asked + 1 : asked;
    const bars = groups.filter((group, place) => place < limit || valueOf(group) === view.get(name)).map(drawBar);
    chart.replaceChildren(...bars);
    if (bars.length < groups.length) {
      chart.appendChild(moreButton(groups.length - bars.length)).addEventListener("click", () => {
        barLimits.set(name, limit + PAGE);
        drawBars()[limit].focus();
      });
    }
    return bars;
  };
  if (!drawBars().length) chart.append(element("p", "quiet", "No violations."));
  return element("section", "card", element("h2", "", `By ${name === "group" ? title : name}`), chart);
}

/** @param {number[]} rows @param {URLSearchParams} view */
export function drawCharts(rows, view) {
  const charted = facets.filter(({ name }) => ["group", "namespace", "constraint"].includes(name));
  return element("div", "charts", ...charted.map((facet) => drawChart(facet, rows, view)));
}
