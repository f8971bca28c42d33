// Renews the manual's picture of the page, from made-up workloads and the example policies: `.ci/web screenshot`.

import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

import { check, folder, launch, replica, save } from "./support.js";

const root = fileURLToPath(new URL("../../../..", import.meta.url));
const TEAMS = {
  checkout: "payments",
  ledger: "payments",
  "search-api": "search",
  "search-index": "search",
  web: "storefront",
  monitoring: "platform",
  ingress: "platform",
};
const WORKLOADS = ["api", "worker", "cache", "gateway", "exporter"];

/** @param {string} namespace @param {string} name @param {number} seed */
function pods(namespace, name, seed) {
  const container = { name, image: `${name}:${seed % 3 ? "1.4" : "latest"}` };
  const spec = { hostPID: seed === 6, containers: [container] };
  return Array.from({ length: 1 + (seed % 4) }, (_, index) => ({ ...replica(namespace, name, 2 * index, {}), spec }));
}

const objects = Object.entries(TEAMS).flatMap(([namespace, team], index) => [
  { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace, labels: { team } } },
  ...WORKLOADS.slice(0, 2 + (index % 3)).flatMap((name, place) => pods(namespace, name, index + place)),
]);
const policies = ["audit/policies", "audit-triage/policies.yaml"].map((path) => join(root, "examples", path));
const flags = ["--policies", ...policies, "-f", "cluster.json", "--pod-security", "baseline", "--group-by", "label:team"];
save("cluster.json", objects);
check("main.json", ...flags, "-o", "json");
save("cluster.json", [...objects, ...pods("search-api", "exporter", 9)]);
check("report.html", ...flags, "-o", "html", "--baseline", "main.json");

const browser = await launch();
const page = await browser.newPage({ offline: true, viewport: { width: 1200, height: 1010 } });
await page.goto(pathToFileURL(join(folder, "report.html")).href);
await page.screenshot({ path: join(root, "docs/images/report.png") });
await browser.close();
