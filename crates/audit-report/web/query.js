// The report's data and the questions that the page asks of it. The page holds this file and
// report.js as one script.

/**
 * @typedef {object} Coverage As in `check -o json`.
 * @property {number} objects
 * @property {number} excluded
 * @property {{group: string, version: string, kind: string, objects: number}[]} kinds
 * @property {(Named & {evaluated: number, complete: boolean})[]} constraints
 * @property {{name: string, reason: string, expires?: string}[]} exceptions
 * @property {{subject: string, source?: string, message: string, constraints: Named[]}[]} gaps
 * @property {{message: string, constraint?: Named}[]} warnings
 * @property {{constraint: Named, reason: string}[]} notAudited
 *
 * @typedef {{kind: string, name: string, namespace?: string, binding?: string}} Named
 *
 * @typedef {object} Data
 * @property {string} subject
 * @property {string} time
 * @property {string | null} baseline
 * @property {Coverage} coverage
 * @property {Record<string, {severity?: string, category?: string} | undefined>} ratings By policy.
 * @property {string[]} texts
 * @property {number[]} cells One row after another, each with every Column.
 * @property {Record<string, number[][]>} excepted By exception, rows of `texts`: constraint, object, file, message.
 */

/** Each is an index into `texts`, but for the last two, which rows share if they fold together. */
const Column = {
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
  workload: 11,
  finding: 12,
};
const WIDTH = Object.keys(Column).length;

/** @param {string} action One, or several with commas. */
function severity(action) {
  const actions = action.split(",");
  return actions.includes("deny") ? "deny" : actions.includes("warn") ? "warn" : "other";
}

/** The violations, each known by its row number. */
/* exported Violations */
class Violations {
  /** @param {Data} data */
  constructor({ texts, cells }) {
    this.texts = texts;
    this.lowered = texts.map((text) => text.toLowerCase());
    this.cells = cells;
    this.all = Array.from({ length: cells.length / WIDTH }, (_, row) => row);
    const gone = [texts.indexOf("fixed"), texts.indexOf("unchecked")];
    /** Without those that only the baseline has. */
    this.current = this.all.filter((row) => !gone.includes(this.cell(row, Column.state)));
  }

  /** @param {number} row @param {number} column */
  cell(row, column) {
    return this.cells[row * WIDTH + column];
  }

  /** @param {number} row @param {number} column */
  text(row, column) {
    return this.texts[this.cell(row, column)];
  }

  /**
   * The rows that have every word somewhere. A slash parts words too, as in `shop/web`.
   * @param {number[]} rows @param {string} words
   */
  search(rows, words) {
    for (const word of words.toLowerCase().split(/[\s/]+/).filter(Boolean)) {
      const hits = this.lowered.map((text) => text.includes(word));
      rows = rows.filter((row) => {
        for (let column = 0; column <= Column.error; column++) {
          if (hits[this.cell(row, column)]) return true;
        }
        return false;
      });
    }
    return rows;
  }

  /**
   * The rows by their value in a column, the largest group first.
   * @param {number[]} rows @param {number} column
   */
  group(rows, column) {
    /** @type {Map<number, number[]>} */
    const groups = new Map();
    for (const row of rows) {
      const key = this.cell(row, column);
      const group = groups.get(key);
      if (group) group.push(row);
      else groups.set(key, [row]);
    }
    return [...groups.values()].sort((a, b) => b.length - a.length);
  }

  /** @param {number[]} rows */
  countBySeverity(rows) {
    const counts = { deny: 0, warn: 0, other: 0 };
    for (const group of this.group(rows, Column.action)) {
      counts[severity(this.text(group[0], Column.action))] += group.length;
    }
    return counts;
  }
}
