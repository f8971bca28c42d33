// The panel that gives the verdict, and says what the audit looked at, and what it did not.

import { data, policyName } from "./data.js";
import { byId, count, element, number } from "./dom.js";
import { appendPaged, FEW } from "./paging.js";

/** @returns {[tone: string, text: string]} */
function verdict() {
  const { objects, constraints, gaps } = data.coverage;
  if (gaps.length) return ["deny", `Incomplete: ${count(gaps.length, "gap")}, so there may be more violations than these`];
  if (data.hasFailed) return ["deny", `Failed: ${data.failing}`];
  if (!objects || !constraints.some(({ evaluated }) => evaluated)) return ["warn", "Nothing was evaluated"];
  return ["good", `Passed: ${data.failing}`];
}

export function drawCoverage() {
  const { kinds, gaps, warnings, notAudited } = data.coverage;
  const [tone, headline] = verdict();
  byId("subject").replaceChildren(...data.heading.map((line) => element("p", "", line)));
  byId("coverage").classList.add(tone);
  byId("verdict").textContent = headline;
  byId("extent").textContent = `${[data.extent, ...data.omissions].join("; ")}.`;
  appendPaged(byId("gaps"), gaps, FEW, ({ subject, source, message, constraints }) => {
    const affected = constraints.length ? `Affects ${constraints.map(policyName).join(", ")}` : "";
    const title = element("strong", "", source ? `${subject} (${source})` : subject);
    return element("li", "", title, `: ${message}`, element("div", "quiet", affected));
  });
  appendPaged(byId("not-audited"), notAudited, FEW, ({ constraint, reason }) =>
    element("li", "", "Not audited: ", element("strong", "", policyName(constraint)), `: ${reason}`),
  );
  byId("read").hidden = !data.files.length;
  byId("files").append(...data.files.map((line) => element("li", "quiet", line)));
  byId("warned").hidden = !warnings.length;
  byId("warning-count").textContent = count(warnings.length, "warning");
  // A warning may be the reason why a check has passed. Otherwise the violations matter more.
  byId("warned").toggleAttribute("open", !data.hasFailed);
  appendPaged(byId("warnings"), warnings, FEW, ({ constraint, message }) =>
    element("li", "quiet", `Warning: ${constraint ? `${policyName(constraint)}: ` : ""}${message}`),
  );
  for (const { group, version, kind, objects } of kinds) {
    const name = `${kind} (${group && `${group}/`}${version})`;
    byId("kinds").append(element("tr", "", element("td", "", name), element("td", "amount", number(objects))));
  }
}
