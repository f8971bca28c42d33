// The data that formats/html.rs has put into the page.

/**
 * @typedef {{kind: string, name: string, namespace?: string, binding?: string}} Named
 *
 * @typedef {object} About What a policy's author says about it.
 * @property {string} [title]
 * @property {string} [description]
 * @property {string} [remediation]
 * @property {string} [severity]
 * @property {string} [category]
 *
 * @typedef {Named & About & {evaluated: number, complete: boolean, loaded: boolean}} Policy
 *
 * @typedef {object} Coverage As in `check -o json`.
 * @property {number} objects
 * @property {{group: string, version: string, kind: string, objects: number}[]} kinds
 * @property {Policy[]} constraints
 * @property {{name: string, reason: string, expires?: string, expired: boolean, covered: number}[]} exceptions
 * @property {{subject: string, source?: string, message: string, constraints: Named[]}[]} gaps
 * @property {{message: string, constraint?: Named}[]} warnings
 * @property {{constraint: Named, reason: string}[]} notAudited
 *
 * @typedef {object} Readiness One namespace's, as in `check -o json`.
 * @property {string} namespace
 * @property {string | null} enforces
 * @property {string} couldEnforce
 * @property {string | null} next
 * @property {(Named & {controls: string[]})[]} blockedBy
 * @property {Named[]} [notJudged]
 * @property {boolean} complete
 *
 * @typedef {object} Data
 * @property {string[]} heading The sentences that say what was audited, when, and with which filters.
 * @property {string[]} files The sentences that say what was rendered or skipped.
 * @property {boolean} hasFailed
 * @property {string} failing The violations that fail the check, counted in words.
 * @property {string} extent The objects and the constraints, counted in words.
 * @property {string[]} omissions A clause for each kind of thing that the audit left out.
 * @property {string | null} baseline
 * @property {string | null} groupBy What one group is called.
 * @property {Coverage} coverage
 * @property {Record<string, {failed: number, excepted: number} | undefined>} results The objects, by policy.
 * @property {Readiness[] | null} readiness
 * @property {string[]} texts
 * @property {number[]} cells One row after another, each with every Column.
 */

/** @type {Data} */
export const data = JSON.parse(document.getElementById("data")?.textContent ?? "");

/** A policy's name, as the rows have it. @param {Named} named */
export function policyName({ kind, name, namespace, binding }) {
  return `${kind}/${namespace ? `${namespace}/` : ""}${name}${binding ? `@${binding}` : ""}`;
}

const policiesByName = new Map(data.coverage.constraints.map((policy) => [policyName(policy), policy]));

/** A policy that only the baseline knows has nothing to say. @param {string} name @returns {About} */
export function about(name) {
  return policiesByName.get(name) ?? {};
}

/** Kyverno's policies list several categories, with commas. @param {About} policy */
export function categories({ category = "" }) {
  const names = category.split(",").map((name) => name.trim()).filter(Boolean);
  return names.length ? [...new Set(names)] : ["(no category)"];
}
