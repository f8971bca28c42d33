// The exceptions, each with the violations that it excuses. No chart or total counts those.

import { data } from "./data.js";
import { card, count, element, tag } from "./dom.js";
import { drawFinding, workloadOf } from "./list.js";
import { appendPaged, FEW, PAGE } from "./paging.js";
import { Column, groupBy, text, urgentFirst } from "./rows.js";

/** @param {number[]} shown The excepted violations of the view. */
export function drawExceptions(shown) {
  const covered = new Map(groupBy(shown, Column.exception).map(({ rows }) => [text(rows[0], Column.exception), rows]));
  // An exception that excuses only what the view hides is another team's.
  const exceptions = data.coverage.exceptions.filter((exception) => covered.has(exception.name) || !exception.covered);
  const list = element("div", "stack", element("h2", "", count(shown.length, "excepted violation")));
  list.id = "excepted";
  appendPaged(list, exceptions, PAGE, ({ name, reason, expires, expired }) => {
    const rows = covered.get(name) ?? [];
    const end = expires ? `until ${expires}` : "no expiry";
    const entry = card("Exception", name, expired ? tag("warn", `expired ${expires}`) : end);
    entry.append(element("p", "reason", reason));
    if (!rows.length) entry.append(element("p", "reason quiet", "It excuses nothing."));
    appendPaged(entry, groupBy(rows, Column.finding).sort(urgentFirst), FEW, ({ rows }) =>
      drawFinding(rows, workloadOf(rows[0]).join(" ")),
    );
    return entry;
  });
  return list;
}
