// Draws the report. Users' text reaches the page only as text nodes.

/* global Column, Violations, severity */

const PAGE = 40;
const BARS = 6;

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} className @param {(Node | string)[]} children
 */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

const number = new Intl.NumberFormat("en").format;

/** @param {number} amount @param {string} noun */
function count(amount, noun) {
  return `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/** @param {Named} named */
function kindAndName({ kind, name, namespace, binding }) {
  return `${kind}/${namespace ? `${namespace}/` : ""}${name}${binding ? `@${binding}` : ""}`;
}

/**
 * Appends the first few items, and a button for more.
 * @template Item
 * @param {HTMLElement} parent @param {Item[]} items @param {number} first
 * @param {(item: Item) => HTMLElement} draw
 */
function appendPaged(parent, items, first, draw) {
  const drawn = items.slice(0, first).map(draw);
  parent.append(...drawn);
  if (items.length > first) {
    const more = element("button", "more", `Show more (${number(items.length - first)} left)`);
    more.addEventListener("click", () => {
      more.remove();
      const [next] = appendPaged(parent, items.slice(first), PAGE, draw);
      // The keyboard carries on from where the button was.
      if (next.tabIndex < 0) next.tabIndex = -1;
      next.focus();
    });
    parent.append(more);
  }
  return drawn;
}

/** @type {Data} */
const data = JSON.parse(byId("data").textContent);
const violations = new Violations(data);
const search = /** @type {HTMLInputElement} */ (byId("search"));
const filters = {
  namespace: makeFilter("namespace"),
  constraint: makeFilter("constraint"),
  kind: makeFilter("kind"),
  action: makeFilter("action"),
  state: makeFilter("state"),
};

/** @param {number} row @param {number} column */
function label(row, column) {
  return violations.text(row, column) || "(cluster-scoped)";
}

/** @param {keyof typeof Column} name */
function makeFilter(name) {
  const select = /** @type {HTMLSelectElement} */ (byId(name));
  const column = Column[name];
  const options = violations
    .group(violations.all, column)
    .map(([row]) => new Option(label(row, column), String(violations.cell(row, column))));
  select.add(new Option(name === "state" ? "Current" : "All", ""));
  for (const option of options.sort((a, b) => (a.text < b.text ? -1 : 1))) select.add(option);
  return { select, column };
}

function drawCoverage() {
  const { objects, excluded, constraints, kinds, gaps, warnings, notAudited } = data.coverage;
  byId("coverage").classList.add(gaps.length ? "incomplete" : "complete");
  byId("verdict").textContent = gaps.length
    ? `Incomplete: ${count(gaps.length, "gap")}, so there may be more violations than these`
    : "Coverage is complete";
  byId("extent").textContent =
    `${count(objects, "object")} of ${count(kinds.length, "kind")}, against ${count(constraints.length, "constraint")}.` +
    (excluded ? ` The Config excludes ${number(excluded)} more.` : "");
  appendPaged(byId("gaps"), gaps, BARS, ({ subject, source, message, constraints }) => {
    const affected = constraints.length ? `Affects ${constraints.map(kindAndName).join(", ")}` : "";
    const title = element("strong", "", source ? `${subject} (${source})` : subject);
    return element("li", "", title, `: ${message}`, element("div", "quiet", affected));
  });
  appendPaged(byId("not-audited"), notAudited, BARS, ({ constraint, reason }) =>
    element("li", "", "Not audited: ", element("strong", "", kindAndName(constraint)), `: ${reason}`),
  );
  appendPaged(byId("warnings"), warnings, BARS, ({ constraint, message }) =>
    element("li", "quiet", `Warning: ${constraint ? `${kindAndName(constraint)}: ` : ""}${message}`),
  );
  /** @param {string[]} cells */
  const tableRow = (...cells) => element("tr", "", ...cells.map((cell) => element("td", "", cell)));
  for (const constraint of constraints) {
    const note = constraint.complete ? "" : " (incomplete)";
    byId("evaluated").append(tableRow(kindAndName(constraint) + note, number(constraint.evaluated)));
  }
  for (const { group, version, kind, objects } of kinds) {
    byId("kinds").append(tableRow(`${kind} (${group && `${group}/`}${version})`, number(objects)));
  }
}

function drawTotals() {
  const { deny, warn, other } = violations.countBySeverity(violations.current);
  const atLeast = data.coverage.gaps.length ? "≥ " : "";
  /** @param {string} title @param {string} tone @param {string} value */
  const tile = (title, tone, value) =>
    byId("totals").append(element("div", `card ${tone}`, element("dt", "", title), element("dd", "", value)));
  tile("Violations", "", atLeast + number(violations.current.length));
  tile("Deny", "deny", number(deny));
  tile("Warn", "warn", number(warn));
  tile("Dry run", "other", number(other));
  if (data.baseline === null) return;
  for (const [title, state] of [["New", "new"], ["Fixed", "fixed"], ["Not checked", "unchecked"]]) {
    const { length } = violations.all.filter((row) => violations.text(row, Column.state) === state);
    if (length || state !== "unchecked") tile(title, state, number(length));
  }
}

/**
 * The rows that pass every filter but `except`.
 * @param {number[]} rows @param {HTMLSelectElement} [except]
 */
function filtered(rows, except) {
  for (const { select, column } of Object.values(filters)) {
    if (select === except || select.value === "") continue;
    const wanted = Number(select.value);
    rows = rows.filter((row) => violations.cell(row, column) === wanted);
  }
  return rows;
}

/**
 * A chart ignores its own filter, so that the chosen bar still stands beside the others.
 * @param {"namespace" | "constraint"} name @param {number[]} rows
 */
function drawChart(name, rows) {
  const { select, column } = filters[name];
  const groups = violations.group(filtered(rows, select), column);
  const chart = byId(`${name}-chart`);
  chart.replaceChildren(groups.length ? "" : element("p", "quiet", "No violations."));
  appendPaged(chart, groups, BARS, (group) => {
    const [text, value] = [label(group[0], column), String(violations.cell(group[0], column))];
    const counts = Object.entries(violations.countBySeverity(group)).filter(([, amount]) => amount);
    const segments = counts.map(([tone, amount]) => {
      const segment = element("span", tone);
      segment.style.width = `${(100 * amount) / groups[0].length}%`;
      return segment;
    });
    const total = element("span", "amount", number(group.length));
    // A constraint's name says more than its kind, so the kind is what a narrow chart cuts off.
    const [kind, ...own] = name === "constraint" ? text.split("/") : ["", text];
    const caption = element("span", "label", own.join("/"), element("span", "quiet", kind && ` ${kind}`));
    const bar = element("button", "bar", caption, element("span", "track", ...segments), total);
    bar.title = `${text}: ${counts.map(([tone, amount]) => `${number(amount)} ${tone}`).join(", ")}`;
    bar.value = value;
    bar.ariaPressed = String(select.value === value);
    bar.addEventListener("click", () => {
      select.value = select.value === value ? "" : value;
      // This chart stays as it is, and so keeps the focus.
      for (const other of chart.querySelectorAll("button.bar")) {
        other.ariaPressed = String(other.getAttribute("value") === select.value);
      }
      update(name);
    });
    return bar;
  });
}

/** One violation, on one object or on its twins too. @param {number[]} rows */
function drawFinding(rows) {
  /** @param {number} column */
  const text = (column, row = rows[0]) => violations.text(row, column);
  const where = element("div", "quiet", text(Column.constraint));
  const rating = data.ratings[text(Column.constraint)];
  for (const note of [rating?.severity && `severity ${rating.severity}`, rating?.category]) {
    if (note) where.append(` · ${note}`);
  }
  const body = element("div", "", element("div", "message", text(Column.message)), where);
  if (rows.length > 1) {
    const summary = element("summary", "", count(rows.length, text(Column.kind)));
    const replicas = element("details", "replicas", summary);
    /** @param {number} row */
    const drawReplica = (row) => {
      const message = text(Column.message, row) === text(Column.message) ? "" : text(Column.message, row);
      const notes = [text(Column.file, row), message].filter(Boolean).join(" · ");
      return element("div", "replica", text(Column.name, row), " ", element("span", "quiet", notes));
    };
    replicas.addEventListener("toggle", () => appendPaged(replicas, rows, PAGE, drawReplica), { once: true });
    body.append(replicas);
  } else {
    if (text(Column.kind) !== text(Column.workloadKind)) where.append(` · ${text(Column.kind)} ${text(Column.name)}`);
    if (text(Column.file)) where.append(` · ${text(Column.file)}`);
  }
  const tags = element("div", "tags", element("span", `tag ${severity(text(Column.action))}`, text(Column.action)));
  if (text(Column.error)) tags.append(element("span", "tag other", text(Column.error)));
  const state = text(Column.state);
  if (state && state !== "unchanged") tags.append(element("span", `tag ${state}`, state));
  return element("div", "finding", tags, body);
}

/** @param {number[]} rows */
function drawWorkload(rows) {
  const [kind, namespace, name] = [Column.workloadKind, Column.namespace, Column.workloadName].map((column) =>
    violations.text(rows[0], column),
  );
  const title = element("h3", "", element("span", "quiet", kind), ` ${namespace && `${namespace}/`}${name}`);
  const heading = element("div", "heading", title, element("span", "quiet", count(rows.length, "violation")));
  const workload = element("article", "card workload", heading);
  appendPaged(workload, violations.group(rows, Column.finding), BARS, drawFinding);
  return workload;
}

/** The excepted violations stand apart, by exception. No filter, chart or total has them. */
function drawExcepted() {
  const exceptions = data.coverage.exceptions.filter(({ name }) => Object.hasOwn(data.excepted, name));
  if (!exceptions.length) return;
  const total = Object.values(data.excepted).reduce((sum, rows) => sum + rows.length, 0);
  byId("excepted").hidden = false;
  byId("excepted").append(element("h2", "", count(total, "excepted violation")));
  appendPaged(byId("excepted"), exceptions, PAGE, ({ name, reason, expires }) => {
    const title = element("h3", "", element("span", "quiet", "AuditException"), ` ${name}`);
    const heading = element("div", "heading", title, element("span", "quiet", expires ? `until ${expires}` : "no expiry"));
    const card = element("article", "card workload", heading, element("p", "reason", reason));
    appendPaged(card, data.excepted[name], BARS, (row) => {
      const [constraint, object, file, message] = row.map((index) => data.texts[index]);
      const where = element("div", "quiet", [constraint, object, file].filter(Boolean).join(" · "));
      const tags = element("div", "tags", element("span", "tag other", "excepted"));
      return element("div", "finding", tags, element("div", "", element("div", "message", message), where));
    });
    return card;
  });
}

/** @param {string} [keptChart] */
function update(keptChart) {
  const rows = violations.search(filters.state.select.value ? violations.all : violations.current, search.value);
  if (keptChart !== "namespace") drawChart("namespace", rows);
  if (keptChart !== "constraint") drawChart("constraint", rows);
  const shown = filtered(rows);
  const workloads = violations.group(shown, Column.workload);
  byId("found").textContent = shown.length
    ? `${count(shown.length, "violation")} in ${count(workloads.length, "workload")}`
    : `No violations ${violations.current.length ? "match" : "were found"}`;
  byId("workloads").replaceChildren();
  appendPaged(byId("workloads"), workloads, PAGE, drawWorkload);
}

const form = /** @type {HTMLFormElement} */ (byId("filters"));
form.addEventListener("input", () => update());
form.addEventListener("submit", (event) => event.preventDefault());
byId("clear").addEventListener("click", () => {
  form.reset();
  update();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});

byId("subject").textContent = [data.subject, data.time, data.baseline && `compared with ${data.baseline}`]
  .filter(Boolean)
  .join(" · ");
byId("state-label").hidden = data.baseline === null;
drawCoverage();
drawTotals();
drawExcepted();
update();
byId("fallback").remove();
byId("report").hidden = false;
