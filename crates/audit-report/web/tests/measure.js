// Times the page with 100,000 violations, each with a message of its own: `.ci/web measure`.

import { join } from "node:path";
import { pathToFileURL } from "node:url";

import { check, folder, launch, policies, replica, save } from "./support.js";

const RUNS = 5;
/** The most that a change of the view may take, in milliseconds. */
const LIMIT = 200;

const pods = Array.from({ length: 50_000 }, (_, index) => {
  const workload = Math.floor(index / 5);
  return replica(`team-${workload % 200}`, `service-${workload}`, index, {
    deny: `container app-${index} uses an image that is not pinned to a version`,
    warn: `container app-${index} has no memory limit`,
  });
});
const namespaces = Array.from({ length: 200 }, (_, index) => {
  return { apiVersion: "v1", kind: "Namespace", metadata: { name: `team-${index}`, labels: { team: `group-${index % 10}` } } };
});
save("all.json", [...policies, ...namespaces, ...pods]);
const { length } = check("report.html", "-o", "html", "-f", "all.json", "--group-by", "label:team");

/** In the page: sets a field, and gives the time until the next frame has been drawn. */
async function change([id, value]) {
  const started = performance.now();
  const field = document.getElementById(id);
  if (field instanceof HTMLSelectElement) field.selectedIndex = value;
  else field.value = value;
  field.dispatchEvent(new Event("input", { bubbles: true }));
  await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
  return performance.now() - started;
}

const browser = await launch();
const times = { open: [], "search, all match": [], "search, few match": [], "clear the search": [], action: [], team: [], namespace: [] };
for (let run = 0; run < RUNS; run++) {
  const page = await browser.newPage();
  await page.goto(pathToFileURL(join(folder, "report.html")).href);
  times.open.push(
    await page.evaluate(() => new Promise((drawn) => requestAnimationFrame(() => setTimeout(() => drawn(performance.now()))))),
  );
  if (run === 0) console.log(`${await page.textContent("#found")}, ${(length / 2 ** 20).toFixed(1)} MiB`);
  times["search, all match"].push(await page.evaluate(change, ["search", "container"]));
  times["search, few match"].push(await page.evaluate(change, ["search", "service-4242 memory"]));
  times["clear the search"].push(await page.evaluate(change, ["search", ""]));
  times.action.push(await page.evaluate(change, ["action", 1]));
  times.team.push(await page.evaluate(change, ["group", 1]));
  times.namespace.push(await page.evaluate(change, ["namespace", 1]));
  await page.close();
}
await browser.close();
for (const [step, taken] of Object.entries(times)) {
  const median = Math.round(taken.sort((a, b) => a - b)[RUNS >> 1]);
  const isSlow = step !== "open" && median >= LIMIT;
  console.log(`${step}: ${median} ms (median of ${RUNS})${isSlow ? `, which is over ${LIMIT} ms` : ""}`);
  if (isSlow) process.exitCode = 1;
}
