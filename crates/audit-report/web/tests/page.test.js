import assert from "node:assert/strict";
import { test } from "node:test";

import { FILES, open } from "./open.js";
import { check, pod, policies, replica, save } from "./support.js";

const pods = [
  ...Array.from({ length: 50 }, (_, index) => replica("shop", "web", index, { deny: "runs as root" })),
  pod("shop", "cart", { warn: "has no limits" }),
  pod("lab", "debug", { deny: "is privileged", dryrun: "has no owner" }),
];

test("the verdict comes first, then the worst namespace and constraint", async (t) => {
  const { texts } = await open(t, pods);
  assert.equal((await texts("h2"))[0], "Failed: 51 violations fail the check");
  assert.deepEqual(await texts("#totals dd"), ["53", "51", "1", "1"]);
  assert.deepEqual(await texts("#namespace-chart .bar"), ["shop51", "lab2"]);
  assert.deepEqual(await texts("#constraint-chart .bar"), ["deny Flag51", "warn Flag1", "dryrun Flag1"]);
});

test("the verdict follows the gate, and only a page that passes starts with its warnings", async (t) => {
  const passed = await open(t, pods, ["--fail-on", "never"]);
  assert.deepEqual(await passed.texts("#coverage.good h2"), ["Passed: no violation fails the check"]);
  assert.equal(await passed.page.locator("#warned[open]").count(), 1);
  const { page, texts } = await open(t, pods, ["--fail-on", "high"]);
  assert.deepEqual(await texts("#coverage.deny h2, #warned:not([open]) summary"), ["Failed: 53 violations fail the check", "3 warnings"]);
  await page.getByText("3 warnings").click();
  assert.match((await texts("#warnings li"))[0], /it has no severity/);
});

test("no button stands for a single item", async (t) => {
  const { texts } = await open(t, Array.from({ length: 41 }, (_, index) => pod("shop", `app-${index}`, { deny: "x" })));
  assert.equal((await texts("h3")).length, 41);
  assert.deepEqual(await texts(".more"), []);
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
  const { page, texts } = await open(t, pods, ["--policies", "policies.json", "--policies", "exceptions.json"]);
  assert.deepEqual(await texts("#totals dd"), ["3", "1", "1", "1"]);
  await page.getByRole("link", { name: "Pass and fail" }).click();
  assert.equal((await texts("#policies .figures"))[0], "1 passed · 1 failed · 50 excepted");
  await page.getByRole("link", { name: "Exceptions" }).click();
  assert.deepEqual(await texts("#excepted :is(h2, h3, .reason)"), ["50 excepted violations", "Exception web", reason]);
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

  for (const key of ["Tab", "Tab", "Tab", "Tab", "Space"]) await page.keyboard.press(key);
  assert.deepEqual(await texts("[aria-pressed=true]:focus"), ["lab2"]);
  assert.deepEqual(await texts(".message"), ["is privileged", "has no owner"]);
  await page.locator("#action").selectOption({ label: "dryrun" });
  assert.deepEqual(await texts(".message"), ["has no owner"]);
});

test("users' text stays text, and the page may load and run nothing else", async (t) => {
  const text = `</script><!--<script><img src=x onerror="alert(1)">{script} &amp; $& \\u003c`;
  const annotations = Object.fromEntries(["title", "description", "remediation", "category"].map((key) => [`audit.flotilla.dev/${key}`, text]));
  const described = { ...policies[1], metadata: { name: "described", annotations } };
  const object = pod(text, text, { deny: text });
  object.metadata.labels = { team: text };
  const flags = [`<b>${text}`, "--group-by", "label:team", "--only-policy", "described"];
  const { page, texts, problems } = await open(t, [object, described], flags);
  await page.locator("#group-chart .bar").click();
  await page.reload();
  assert.deepEqual(await texts(".message, h3, [aria-pressed=true] .label"), [text, `Pod ${text}/${text}`, text]);
  assert.deepEqual(await texts(".advice p"), [text, `Remediation: ${text}`]);
  assert.equal(await page.locator("img, b").count(), 0);
  await page.getByRole("link", { name: "Pass and fail" }).click();
  assert((await texts("#categories a")).includes(text));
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
    await page.locator("#state").selectOption({ label });
    assert.deepEqual(await texts(".message"), [message]);
  }
});

test("a new violation leads the list, and is not folded into an unchanged copy", async (t) => {
  const many = Array.from({ length: 60 }, (_, index) => pod("shop", `app-${index}`, { deny: "x", warn: "y" }));
  const [old, copy] = [1, 2].map((index) => ({ ...pod("lab", "copied", { dryrun: "z" }), spec: { index } }));
  save("pods.json", [...many, old]);
  check("old.json", "-o", "json", ...FILES);
  const { texts } = await open(t, [...many, old, copy], ["--baseline", "old.json"]);
  assert.equal((await texts("h3"))[0], "Pod lab/copied");
  assert.deepEqual((await texts(".tags")).slice(0, 2), ["dryrunnew", "dryrun"]);
});

test("two denials are worse than three dry runs", async (t) => {
  const replicas = (name, length, annotations) => Array.from({ length }, (_, index) => replica(name, name, index, annotations));
  const { texts } = await open(t, [...replicas("a", 3, { dryrun: "x" }), ...replicas("b", 2, { deny: "x" })]);
  assert.deepEqual(await texts("#namespace-chart .label, h3"), ["b", "a", "Deployment b/b", "Deployment a/a"]);
});

test("a Config that excludes everything gives no green page", async (t) => {
  const spec = { match: [{ excludedNamespaces: ["*"], processes: ["audit"] }] };
  const metadata = { name: "config", namespace: "gatekeeper-system" };
  save("config.json", [{ apiVersion: "config.gatekeeper.sh/v1alpha1", kind: "Config", metadata, spec }]);
  const { texts } = await open(t, pods, ["--policies", "policies.json", "config.json"]);
  assert.deepEqual(await texts("#coverage.warn :is(h2, #extent)"), [
    "Nothing was evaluated",
    "0 objects, against 3 constraints; the Config excludes 52 objects in *.",
  ]);
});

test("the page counts as the table does, and gives pass and fail by category", async (t) => {
  const rated = (key, category) => ({ ...policies.find(({ metadata }) => metadata.name === key), metadata: { name: `also-${key}`, annotations: { "policies.kyverno.io/category": category } } });
  const objects = [...pods, rated("deny", "Images, Security"), rated("warn", "Security"), { ...policies[1], kind: "Unknown" }];
  const { page, texts } = await open(t, objects);
  const [extent] = await texts("#extent");
  assert.equal(extent, "52 objects, against 5 constraints; 1 other constraint did not load.");
  assert(check("table.txt", ...FILES).endsWith(` in ${extent}\n`));
  await page.getByRole("link", { name: "Pass and fail" }).click();
  await page.getByRole("link", { name: "Security" }).click();
  assert.deepEqual(await texts("#categories :is(a, .figures)"), ["Security", "52 passed · 52 failed", "Images", "1 passed · 51 failed"]);
  await page.getByRole("link", { name: "1 violation in this view", exact: true }).click();
  assert.deepEqual(await texts(".message"), ["has no limits"]);
});

test("Pod Security's readiness follows the namespace", async (t) => {
  const running = (namespace, more) => ({ ...pod(namespace, "app", {}), spec: { containers: [{ name: "app", image: "app" }], ...more } });
  const { page, texts } = await open(t, [running("lab", { hostPID: true }), running("shop", {})], ["--pod-security", "baseline"]);
  await page.getByRole("link", { name: "Pod Security" }).click();
  assert.deepEqual(await texts("#readiness .tag"), ["privileged", "baseline"]);
  await page.locator("#namespace").selectOption("lab");
  assert.deepEqual(await texts(".obstacle"), ["Pod app blocks baseline: hostNamespaces"]);
});

test("it follows the colour scheme", async (t) => {
  const { page } = await open(t, pods);
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
});

test("on a phone, no label is cut and no total is broken", async (t) => {
  const long = ["a", "b"].map((end) => pod(`${"a-team-with-a-long-name-".repeat(2)}${end}`, "app", { deny: "x" }));
  const { page } = await open(t, [...pods, ...long], ["absent.yaml"], { viewport: { width: 390, height: 844 } });
  const overflows = () => page.evaluate(() => [...document.querySelectorAll("html, .label, .card")].filter((it) => it.scrollWidth > it.clientWidth).length);
  const heights = await page.locator("dd, .bar .amount").evaluateAll((totals) =>
    totals.map((total) => {
      total.textContent = "≥ 1,000,000";
      const range = new Range();
      range.selectNodeContents(total);
      return range.getClientRects().length;
    }),
  );
  assert.deepEqual([new Set(heights), await overflows()], [new Set([1]), 0]);
  await page.getByRole("link", { name: "Pass and fail" }).click();
  assert.equal(await overflows(), 0);
});

test("only a page of a long list is drawn, but all of it is printed", async (t) => {
  const many = Array.from({ length: 100 }, (_, index) => pod(`team-${index}`, "app", { deny: "x" }));
  const { page, texts } = await open(t, many);
  assert.equal((await texts("h3")).length, 40);
  await page.evaluate(() => addEventListener("beforeprint", () => (window.printed = document.querySelectorAll("h3").length)));
  await page.pdf();
  assert.deepEqual([await page.evaluate(() => window.printed), (await texts("h3")).length], [100, 40]);
  await page.getByLabel("Search").fill("team-99");
  assert.deepEqual(await texts("h3"), ["Pod team-99/app"]);
});
