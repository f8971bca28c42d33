import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";

import { check, folder, launch, pod, policies, replica, save } from "./support.js";

const browser = await launch();
after(() => browser.close());

const FILES = ["-f", "policies.json", "pods.json"];
const pods = [
  ...Array.from({ length: 50 }, (_, index) => replica("shop", "web", index, { deny: "runs as root" })),
  pod("shop", "cart", { warn: "has no limits" }),
  pod("lab", "debug", { deny: "is privileged", dryrun: "has no owner" }),
];
save("policies.json", policies);

/**
 * Opens the report of these objects from disk, offline. Any request or error fails the test.
 * @param {import("node:test").TestContext} t @param {object[]} objects
 */
async function open(t, objects, flags = [], options = {}) {
  save("pods.json", objects);
  check("report.html", "-o", "html", ...FILES, ...flags);
  const page = await browser.newPage({ offline: true, ...options });
  const url = pathToFileURL(join(folder, "report.html")).href;
  const problems = [];
  page.on("request", (request) => request.url() === url || problems.push(request.url()));
  page.on("console", (message) => problems.push(message.text()));
  page.on("pageerror", (error) => problems.push(error.message));
  t.after(async () => {
    await page.close();
    assert.deepEqual(problems, []);
  });
  await page.goto(url);
  const texts = (selector) => page.locator(selector).allTextContents();
  return { page, texts, problems };
}

test("coverage comes first, then the worst namespace and constraint", async (t) => {
  const { texts } = await open(t, pods);
  assert.equal((await texts("h2"))[0], "Coverage is complete");
  assert.deepEqual(await texts("#totals dd"), ["53", "51", "1", "1"]);
  assert.deepEqual(await texts("#namespace-chart .bar"), ["shop51", "lab2"]);
  assert.deepEqual(await texts("#constraint-chart .bar"), ["deny Flag51", "dryrun Flag1", "warn Flag1"]);
});

test("an incomplete audit says so, with or without the script", async (t) => {
  const { texts } = await open(t, [pod("lab", "clean", {})], ["absent.yaml"]);
  assert.match((await texts("h2"))[0], /^Incomplete: 1 gap/);
  assert.match((await texts("#gaps li"))[0], /^absent.yaml: No such file/);
  const { page } = await open(t, pods, ["absent.yaml"], { javaScriptEnabled: false });
  assert.match(await page.innerText("body"), /INCOMPLETE, with 1 gap: at least 53 violations/);
});

test("excepted violations stand apart, under their reason", async (t) => {
  const reason = "<img src=x onerror=alert(1)> & so on";
  const spec = { policies: [{ kind: "Flag", name: "deny" }], match: { kinds: [{ kinds: ["Deployment"] }] }, reason };
  const exception = { apiVersion: "audit.flotilla.dev/v1alpha1", kind: "AuditException", metadata: { name: "web" }, spec };
  save("exceptions.json", [exception]);
  const { texts } = await open(t, pods, ["--policies", "policies.json", "--policies", "exceptions.json"]);
  assert.deepEqual(await texts("#totals dd"), ["3", "1", "1", "1"]);
  assert.deepEqual(await texts("#excepted :is(h2, h3, .reason)"), ["50 excepted violations", "AuditException web", reason]);
  assert.equal((await texts("#excepted .message"))[0], "runs as root");
});

test("replicas fold under their Deployment, across ReplicaSets", async (t) => {
  const { page, texts } = await open(t, pods);
  assert.deepEqual(await texts("h3"), ["Deployment shop/web", "Pod lab/debug", "Pod shop/cart"]);
  assert.deepEqual(await texts(".replica"), []);
  await page.getByText("50 Pods").press("Enter");
  await page.getByRole("button", { name: "Show more (10 left)" }).press("Enter");
  assert.equal(new Set(await texts(".replica")).size, 50);
  assert.equal(await page.locator(".replica:focus").count(), 1);
});

test("search, filters and charts narrow the list, from the keyboard", async (t) => {
  const { page, texts } = await open(t, pods);
  await page.keyboard.type("/SHOP/web xxx49");
  assert.deepEqual(await texts("#found"), ["1 violation in 1 workload"]);
  await page.keyboard.type(" nowhere");
  assert.deepEqual(await texts("#found, h3"), ["No violations match"]);
  for (let stop = 0; stop < 5; stop++) await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  assert.deepEqual(await texts("#found"), ["53 violations in 3 workloads"]);

  for (const key of ["Tab", "Tab", "Space"]) await page.keyboard.press(key);
  assert.deepEqual(await texts("[aria-pressed=true]:focus"), ["lab2"]);
  assert.deepEqual(await texts(".message"), ["is privileged", "has no owner"]);
  await page.getByLabel("Action").selectOption({ label: "dryrun" });
  assert.deepEqual(await texts(".message"), ["has no owner"]);
});

test("users' text stays text, and the page may load and run nothing else", async (t) => {
  const text = `</script><!--<script><img src=x onerror="alert(1)">{script} &amp; $& \\u003c`;
  const { page, texts, problems } = await open(t, [pod(text, text, { deny: text })], [`<b>${text}`]);
  assert.deepEqual(await texts(".message, h3"), [`Pod ${text}/${text}`, text]);
  assert.equal(await page.locator("img, b").count(), 0);
  assert.deepEqual(problems, []);

  const refused = await page.evaluate(
    () =>
      new Promise((resolve) => {
        document.addEventListener("securitypolicyviolation", (event) => resolve(event.effectiveDirective));
        fetch("data:,").then(() => resolve("nothing"), () => {});
      }),
  );
  assert.equal(refused, "connect-src");
  page.removeAllListeners("console");
  problems.length = 0;
});

test("a baseline marks the new, and keeps the fixed apart", async (t) => {
  save("pods.json", pods);
  check("old.json", "-o", "json", ...FILES);
  const now = [replica("shop", "web", 99, { deny: "runs as root", warn: "is slow" }), pods.at(-1)];
  const { page, texts } = await open(t, now, ["--baseline", "old.json"]);
  assert.deepEqual(await texts("#totals :is(.new, .fixed)"), ["New1", "Fixed1"]);
  assert.deepEqual(await texts("#found"), ["4 violations in 2 workloads"]);
  for (const [label, message] of [["new", "is slow"], ["fixed", "has no limits"]]) {
    await page.getByLabel("Since the baseline").selectOption({ label });
    assert.deepEqual(await texts(".message"), [message]);
  }
});

test("it follows the colour scheme, and fits a phone", async (t) => {
  const { page } = await open(t, pods, [], { viewport: { width: 375, height: 700 } });
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375);
});

test("only a page of a long list is drawn", async (t) => {
  const many = Array.from({ length: 500 }, (_, index) => pod(`team-${index}`, "app", { deny: "x" }));
  const { page, texts } = await open(t, many);
  assert.equal((await texts("h3")).length, 40);
  await page.getByLabel("Search").fill("team-499");
  assert.deepEqual(await texts("h3"), ["Pod team-499/app"]);
});
