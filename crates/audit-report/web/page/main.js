// Draws the view that the address names, and again whenever that changes.

import { currentView, link, onViewChange } from "./address.js";
import { drawCharts, drawTotals } from "./charts.js";
import { drawCoverage } from "./coverage.js";
import { data } from "./data.js";
import { byId, count } from "./dom.js";
import { drawExceptions } from "./exceptions.js";
import { narrow } from "./facets.js";
import { drawForm } from "./form.js";
import { drawList } from "./list.js";
import { drawEverything } from "./paging.js";
import { drawPolicies } from "./policies.js";
import { drawReadiness } from "./readiness.js";
import { allRows, Column, isGone, search, text } from "./rows.js";

const exceptedRows = allRows.filter((row) => text(row, Column.exception));
const standingRows = allRows.filter((row) => !text(row, Column.exception));

/** The tabs that the report has something for. @param {URLSearchParams} view */
function tabsOf(view) {
  const words = view.get("q") ?? "";
  const matching = search(standingRows, words);
  const rows = data.baseline === null || view.get("state") ? matching : matching.filter((row) => !isGone(row));
  const shown = narrow(rows, view);
  byId("status").textContent = count(shown.length, "violation");
  const drawViolations = () => [
    drawTotals(shown, data.baseline === null ? shown : narrow(matching, view, "state")),
    drawCharts(rows, view),
    drawList(shown, standingRows.some((row) => !isGone(row))),
  ];
  const drawExcepted = () => [drawExceptions(narrow(search(exceptedRows, words), view, "state"))];
  return [
    { name: "", title: "Violations", draw: drawViolations },
    { name: "policies", title: "Pass and fail", draw: () => drawPolicies(shown, view) },
    ...(data.coverage.exceptions.length || exceptedRows.length ? [{ name: "exceptions", title: "Exceptions", draw: drawExcepted }] : []),
    ...(data.readiness ? [{ name: "pod-security", title: "Pod Security", draw: () => [drawReadiness(view)] }] : []),
  ];
}

function drawView() {
  const view = currentView();
  const focused = document.activeElement?.id;
  const tabs = tabsOf(view);
  const chosen = tabs.find(({ name }) => name === view.get("tab")) ?? tabs[0];
  const links = tabs.map(({ name, title }) => {
    const anchor = link(title, { tab: name });
    anchor.id = `tab:${name}`;
    anchor.ariaCurrent = name === chosen.name ? "page" : null;
    return anchor;
  });
  drawForm(view);
  byId("tabs").replaceChildren(...links);
  byId("panel").replaceChildren(...chosen.draw());
  // A bar or a tab has been replaced by its like, and the keyboard carries on from there.
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

onViewChange(drawView);
addEventListener("beforeprint", () => {
  for (const id of ["warned", "read"]) byId(id).toggleAttribute("open", true);
  drawEverything();
});
addEventListener("afterprint", drawView);
drawCoverage();
drawView();
byId("fallback").remove();
byId("report").hidden = false;
