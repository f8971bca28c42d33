// The violations, each known by its row number, and the questions that the page asks of them.

import { about, data } from "./data.js";

/** Each is an index into `data.texts`, but for the last two, which rows share if they fold together. */
export const Column = {
  constraint: 0,
  action: 1,
  state: 2,
  namespace: 3,
  workloadKind: 4,
  workloadName: 5,
  kind: 6,
  name: 7,
  message: 8,
  file: 9,
  error: 10,
  field: 11,
  group: 12,
  exception: 13,
  workload: 14,
  finding: 15,
};
const WIDTH = Object.keys(Column).length;

export const allRows = Array.from({ length: data.cells.length / WIDTH }, (_, row) => row);

/** Each question reads one column of many rows, so a column's cells are kept together. */
const columns = Object.values(Column).map((column) => Int32Array.from(allRows.map((row) => data.cells[row * WIDTH + column])));

/** @param {number} row @param {number} column */
export function cell(row, column) {
  return columns[column][row];
}

/** @param {number} row @param {number} column */
export function text(row, column) {
  return data.texts[cell(row, column)];
}

/** Whether only the baseline has the violation. @param {number} row */
export function isGone(row) {
  const state = text(row, Column.state);
  return state === "fixed" || state === "unchecked";
}

/** Both lists go from the mildest to the worst. */
const TONES = ["other", "warn", "deny"];
export const SEVERITIES = ["info", "low", "medium", "high", "critical"];

const strictness = Uint8Array.from(allRows, (row) => {
  const actions = text(row, Column.action).split(",");
  return Math.max(0, TONES.findLastIndex((name) => actions.includes(name)));
});

/** A new violation is the most urgent. Then the action counts, and then the severity. */
const urgency = Uint8Array.from(allRows, (row) => {
  const severity = SEVERITIES.indexOf(about(text(row, Column.constraint)).severity ?? "") + 1;
  return (text(row, Column.state) === "new" ? 100 : 0) + 10 * strictness[row] + severity;
});

/** The class that gives a row the colour of its action. @param {number} row */
export function tone(row) {
  return TONES[strictness[row]];
}

/** @typedef {{rows: number[], deny: number, warn: number, other: number, urgency: number}} Group */

/** @param {number[]} rows @returns {Group} */
export function tally(rows) {
  const counts = [0, 0, 0];
  let most = 0;
  for (const row of rows) {
    counts[strictness[row]]++;
    most = Math.max(most, urgency[row]);
  }
  return { rows, deny: counts[2], warn: counts[1], other: counts[0], urgency: most };
}

/**
 * For each key, the place of its group, counted from 1. This is several times as fast as a Map.
 * Each card groups its own rows, so all calls share the array, and leave it zeroed.
 */
const places = new Int32Array(Math.max(data.texts.length, allRows.length));

/** The rows by their value in a column. @param {number[]} rows @param {number} column */
export function groupBy(rows, column) {
  const keys = columns[column];
  /** @type {number[][]} */
  const groups = [];
  for (const row of rows) {
    const place = places[keys[row]];
    if (place) groups[place - 1].push(row);
    else places[keys[row]] = groups.push([row]);
  }
  for (const [first] of groups) places[keys[first]] = 0;
  return groups.map(tally);
}

/** One denial outweighs any number of warnings. @param {Group} a @param {Group} b */
export function strictestFirst(a, b) {
  return b.deny - a.deny || b.warn - a.warn || b.other - a.other;
}

/** @param {Group} a @param {Group} b */
export function urgentFirst(a, b) {
  return b.urgency - a.urgency || strictestFirst(a, b);
}

const lowered = data.texts.map((text) => text.toLowerCase());

/**
 * The rows that have every word somewhere. A slash parts words too, as in `shop/web`.
 * @param {number[]} rows @param {string} words
 */
export function search(rows, words) {
  for (const word of words.toLowerCase().split(/[\s/]+/).filter(Boolean)) {
    const hits = new Uint8Array(lowered.length);
    lowered.forEach((text, index) => (hits[index] = Number(text.includes(word))));
    const isHit = new Uint8Array(allRows.length);
    for (const cells of columns.slice(0, Column.workload)) {
      for (let row = 0; row < cells.length; row++) isHit[row] |= hits[cells[row]];
    }
    rows = rows.filter((row) => isHit[row]);
  }
  return rows;
}
