// The strictest Pod Security level that each namespace could enforce, and what blocks the next.

import { data } from "./data.js";
import { card, element, tag } from "./dom.js";
import { narrow } from "./facets.js";
import { appendPaged, FEW, PAGE } from "./paging.js";
import { allRows, Column, text } from "./rows.js";

/** @type {Record<string, string | undefined>} */
const LEVEL_TONES = { privileged: "deny", baseline: "warn", restricted: "good" };

/** @param {import("./data.js").Readiness} readiness */
function drawNamespace({ namespace, enforces, couldEnforce, next, blockedBy, notJudged = [], complete }) {
  const level = `${complete || couldEnforce === "privileged" ? "" : "at most "}${couldEnforce}`;
  const levels = element("span", "", `enforces ${enforces ?? "an unknown level"}, could enforce `, tag(LEVEL_TONES[couldEnforce] ?? "", level));
  const entry = card("Namespace", namespace, levels);
  const obstacles = [
    ...blockedBy.map(({ kind, name, controls }) => [`${kind} ${name}`, `blocks ${next}: ${controls.join(", ")}`]),
    ...notJudged.map(({ kind, name }) => [`${kind} ${name}`, "was not judged"]),
  ];
  appendPaged(entry, obstacles, FEW, ([workload, problem]) => element("div", "obstacle", workload, element("span", "quiet", ` ${problem}`)));
  return entry;
}

/** A group's namespaces are those in which it has a violation. @param {URLSearchParams} view */
export function drawReadiness(view) {
  const [group, wanted] = [view.get("group"), view.get("namespace")];
  const ofGroup = group && new Set(narrow(allRows, new URLSearchParams({ group })).map((row) => text(row, Column.namespace)));
  const namespaces = (data.readiness ?? []).filter(({ namespace }) => (!wanted || namespace === wanted) && (!ofGroup || ofGroup.has(namespace)));
  const list = element("div", "stack", element("h2", "", "The strictest level that each namespace could enforce"));
  list.id = "readiness";
  appendPaged(list, namespaces, PAGE, drawNamespace);
  return list;
}
