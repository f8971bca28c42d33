// The properties by which violations are filtered. Each goes by its name in the page's address.

import { about, categories, data } from "./data.js";
import { allRows, cell, Column } from "./rows.js";

/**
 * @typedef {object} Facet
 * @property {string} name
 * @property {string} title
 * @property {number} column
 * @property {(text: string) => string[]} valuesOf The values of a row that has this text in the column.
 * @property {Map<string, number[]>} texts For each value, the indexes of the texts that have it.
 */

/** @param {string} name @param {string} title @param {number} column @param {Facet["valuesOf"]} valuesOf @returns {Facet} */
function makeFacet(name, title, column, valuesOf = (text) => (text ? [text] : [])) {
  /** @type {Facet["texts"]} */
  const texts = new Map();
  for (const index of new Set(allRows.map((row) => cell(row, column)))) {
    for (const value of valuesOf(data.texts[index])) {
      if (!texts.get(value)?.push(index)) texts.set(value, [index]);
    }
  }
  return { name, title, column, valuesOf, texts };
}

const groupName = data.groupBy === "namespace" ? null : data.groupBy;

export const facets = [
  ...(groupName ? [makeFacet("group", groupName, Column.group, (text) => [text || `(no ${groupName})`])] : []),
  makeFacet("namespace", "Namespace", Column.namespace, (text) => [text || "(cluster-scoped)"]),
  makeFacet("constraint", "Constraint", Column.constraint),
  makeFacet("severity", "Severity", Column.constraint, (text) => [about(text).severity ?? "(no severity)"]),
  makeFacet("category", "Category", Column.constraint, (text) => categories(about(text))),
  makeFacet("kind", "Kind", Column.kind),
  makeFacet("action", "Action", Column.action),
  ...(data.baseline === null ? [] : [makeFacet("state", "State", Column.state)]),
];

/**
 * The rows that pass each of the view's filters, but for the one that is named.
 * @param {number[]} rows @param {URLSearchParams} view
 */
export function narrow(rows, view, except = "") {
  for (const { name, column, texts } of facets) {
    const value = view.get(name);
    if (!value || name === except) continue;
    const isWanted = new Uint8Array(data.texts.length);
    for (const index of texts.get(value) ?? []) isWanted[index] = 1;
    rows = rows.filter((row) => isWanted[cell(row, column)]);
  }
  return rows;
}
