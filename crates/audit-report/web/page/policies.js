// How many objects pass and fail, by category and by policy.

import { link } from "./address.js";
import { categories, data, policyName } from "./data.js";
import { count, dotted, element, number, tag, track } from "./dom.js";
import { facets } from "./facets.js";
import { drawAdvice } from "./list.js";
import { appendPaged, PAGE } from "./paging.js";
import { Column, groupBy, text } from "./rows.js";

/** @typedef {{passed: number, failed: number, excepted: number}} Result */

/** @param {import("./data.js").Policy} policy @returns {Result} */
function resultOf(policy) {
  const { failed, excepted } = data.results[policyName(policy)] ?? { failed: 0, excepted: 0 };
  return { passed: Math.max(0, policy.evaluated - failed - excepted), failed, excepted };
}

/** @param {Result} a @param {Result} b @returns {Result} */
function addResults(a, b) {
  return { passed: a.passed + b.passed, failed: a.failed + b.failed, excepted: a.excepted + b.excepted };
}

/** @param {HTMLElement} caption @param {Result} result @param {string} note */
function drawResult(caption, { passed, failed, excepted }, note) {
  const whole = passed + failed + excepted;
  const counts = dotted(`${number(passed)} passed`, `${number(failed)} failed`, excepted > 0 && `${number(excepted)} excepted`);
  const figures = element("div", "figures", whole ? dotted(counts, note) : note || "matched no object");
  return element("div", "result", caption, element("div", "", track({ good: passed, other: excepted, deny: failed }, whole), figures));
}

/** @param {import("./data.js").Policy[]} policies */
function drawCategories(policies) {
  const section = element("section", "card entry", element("h2", "", "By category"));
  section.id = "categories";
  const results = [...new Set(policies.flatMap(categories))].map((name) => {
    const own = policies.filter((policy) => categories(policy).includes(name));
    return { name, own, result: own.map(resultOf).reduce(addResults) };
  });
  appendPaged(section, results.sort((a, b) => b.result.failed - a.result.failed), PAGE, ({ name, own, result }) => {
    const caption = element("div", "", link(name, { category: name }), element("div", "quiet", count(own.length, "constraint")));
    return drawResult(caption, result, own.every(({ complete }) => complete) ? "" : "incomplete");
  });
  return section;
}

/** @param {import("./data.js").Policy} policy @param {number} violations Those of the view. */
function drawPolicy(policy, violations) {
  const name = policyName(policy);
  const title = element("div", "", element("strong", "", policy.title ?? name), " ", policy.severity ? tag("severity", policy.severity) : "");
  const caption = element("div", "", title, element("div", "quiet", dotted(policy.title && name, policy.category)));
  if (violations) caption.append(link(`${count(violations, "violation")} in this view`, { tab: "", constraint: name }));
  caption.append(drawAdvice(policy));
  return drawResult(caption, resultOf(policy), policy.loaded ? (policy.complete ? "" : "incomplete") : "did not load");
}

/** @param {number[]} shown @param {URLSearchParams} view */
export function drawPolicies(shown, view) {
  const chosen = facets.filter(({ name, column }) => column === Column.constraint && view.get(name));
  const policies = data.coverage.constraints.filter((policy) =>
    chosen.every(({ name, valuesOf }) => valuesOf(policyName(policy)).includes(view.get(name) ?? "")),
  );
  policies.sort((a, b) => resultOf(b).failed - resultOf(a).failed);
  const violations = new Map(groupBy(shown, Column.constraint).map(({ rows }) => [text(rows[0], Column.constraint), rows.length]));
  const section = element("section", "card entry", element("h2", "", "By constraint"));
  section.id = "policies";
  appendPaged(section, policies, PAGE, (policy) => drawPolicy(policy, violations.get(policyName(policy)) ?? 0));
  const note = element("p", "quiet", "The bars count the objects of the whole audit, once for each constraint that evaluated them.");
  return [note, drawCategories(policies), section];
}
