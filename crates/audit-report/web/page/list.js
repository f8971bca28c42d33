// The list of workloads, in which replicas that share a violation take one line.

import { about, data } from "./data.js";
import { card, count, dotted, element, tag } from "./dom.js";
import { appendPaged, FEW, PAGE } from "./paging.js";
import { Column, groupBy, text, tone, urgentFirst } from "./rows.js";

/** What a policy's author says, to be opened on demand. @param {import("./data.js").About} policy */
export function drawAdvice({ description, remediation }) {
  if (!description && !remediation) return "";
  const advice = element("details", "advice", element("summary", "", remediation ? "How to fix it" : "About this policy"));
  if (description) advice.append(element("p", "", description));
  if (remediation) advice.append(element("p", "", element("strong", "", "Remediation: "), remediation));
  return advice;
}

/** @param {number[]} rows They share one finding. */
function drawReplicas(rows) {
  const kinds = groupBy(rows, Column.kind).map(({ rows }) => count(groupBy(rows, Column.name).length, text(rows[0], Column.kind)));
  const replicas = element("details", "replicas", element("summary", "", kinds.join(", ")));
  /** @param {number} row */
  const drawReplica = (row) => {
    const message = text(row, Column.message);
    const notes = dotted(text(row, Column.file), message !== text(rows[0], Column.message) && message);
    return element("div", "replica", text(row, Column.name), " ", element("span", "quiet", notes));
  };
  replicas.addEventListener("toggle", () => appendPaged(replicas, rows, PAGE, drawReplica), { once: true });
  return replicas;
}

/**
 * One violation, on one object or on its replicas too.
 * @param {number[]} rows @param {string} workload Its name, unless a heading has it.
 */
export function drawFinding(rows, workload = "") {
  /** @param {keyof typeof Column} name */
  const own = (name) => text(rows[0], Column[name]);
  const policy = about(own("constraint"));
  const isAlone = rows.length === 1;
  const replica = isAlone && own("kind") !== own("workloadKind") && `${own("kind")} ${own("name")}`;
  const body = element(
    "div",
    "",
    element("div", "message", own("message")),
    element("div", "quiet", dotted(policy.title, own("constraint"), policy.category)),
    element("div", "quiet place", dotted(workload, replica, isAlone && own("file"), own("field"))),
    isAlone ? "" : drawReplicas(rows),
    drawAdvice(policy),
  );
  const tags = element("div", "tags", tag(tone(rows[0]), own("action")));
  if (policy.severity) tags.append(tag("severity", policy.severity));
  if (own("error")) tags.append(tag("other", own("error")));
  if (own("state") && own("state") !== "unchanged") tags.append(tag(own("state"), own("state")));
  return element("div", "finding", tags, body);
}

/** The kind and the name of a row's workload. @param {number} row */
export function workloadOf(row) {
  const namespace = text(row, Column.namespace);
  return [text(row, Column.workloadKind), `${namespace && `${namespace}/`}${text(row, Column.workloadName)}`];
}

/** @param {import("./rows.js").Group} group */
function drawWorkload({ rows }) {
  const [kind, name] = workloadOf(rows[0]);
  const group = data.groupBy !== "namespace" && text(rows[0], Column.group);
  const workload = card(kind, name, dotted(group && `${data.groupBy} ${group}`, count(rows.length, "violation")));
  appendPaged(workload, groupBy(rows, Column.finding).sort(urgentFirst), FEW, ({ rows }) => drawFinding(rows));
  return workload;
}

/** @param {number[]} rows @param {boolean} hasOthers Whether the report has violations that the view hides. */
export function drawList(rows, hasOthers) {
  const workloads = groupBy(rows, Column.workload).sort(urgentFirst);
  const nothing = `No violations ${hasOthers ? "match" : "were found"}`;
  const found = element("h2", "", rows.length ? `${count(rows.length, "violation")} in ${count(workloads.length, "workload")}` : nothing);
  found.id = "found";
  const list = element("div", "stack", found);
  appendPaged(list, workloads, PAGE, drawWorkload);
  return list;
}
