import assert from "node:assert/strict";
import { test } from "node:test";

import { open } from "./open.js";
import { pod } from "./support.js";

/** Ten namespaces, of which the first has the most violations. The last two are the team search's. */
const objects = Array.from({ length: 10 }, (_, index) => [
  { apiVersion: "v1", kind: "Namespace", metadata: { name: `ns-${index}`, labels: { team: index < 8 ? "sales" : "search" } } },
  ...Array.from({ length: 10 - index }, (_, copy) => pod(`ns-${index}`, `app-${copy}`, copy ? { warn: "y" } : { deny: "x" })),
]).flat();
const GROUPED = ["--group-by", "label:team"];

/** What the address, the form, the charts, the tiles and the list each say. */
function state(page) {
  return page.evaluate(() => {
    const all = (selector, read) => [...document.querySelectorAll(selector)].map(read).filter(Boolean).join(" ");
    const text = (node) => node.textContent;
    return [location.hash, all("input, select", (field) => field.value), all("[aria-pressed=true] .label", text), all("dd", text), all("#found", text)];
  });
}

const WHOLE = ["", "", "", "55 10 45 0", "55 violations in 55 workloads"];
const TEAM = ["#group=search", "search", "search", "3 2 1 0", "3 violations in 3 workloads"];
const DENIED = ["#group=search&action=deny", "search deny", "search", "2 2 0 0", "2 violations in 2 workloads"];

test("the view survives a reload, Back and Forward", async (t) => {
  const { page } = await open(t, objects, GROUPED);
  assert.deepEqual(await state(page), WHOLE);
  await page.locator("#group-chart .bar", { hasText: "search" }).click();
  await page.locator("#action").selectOption("deny");
  assert.deepEqual(await state(page), DENIED);
  await page.reload();
  assert.deepEqual(await state(page), DENIED);
  for (const [step, expected] of [["goBack", TEAM], ["goBack", WHOLE], ["goForward", TEAM]]) {
    await page[step]();
    await page.getByText(expected.at(-1)).waitFor();
    assert.deepEqual(await state(page), expected);
  }
  await page.goto("about:blank");
  await page.goBack();
  assert.deepEqual(await state(page), TEAM);
});

test("a search is one step of the history", async (t) => {
  const { page } = await open(t, objects, GROUPED);
  await page.keyboard.type("/ns-9");
  assert.deepEqual(await state(page), ["#q=ns-9", "ns-9", "", "1 1 0 0", "1 violation in 1 workload"]);
  await page.goBack();
  await page.getByText(WHOLE.at(-1)).waitFor();
  assert.deepEqual(await state(page), WHOLE);
});

test("a link names its view, and so works on a later report", async (t) => {
  const { page, url, texts } = await open(t, objects, GROUPED, { viewport: { width: 390, height: 600 } });
  const follow = async (hash) => {
    await page.goto(url + hash);
    await page.reload();
  };
  await follow("#namespace=ns-9");
  assert.deepEqual(await texts("#namespace-chart .label"), [0, 1, 2, 3, 4, 5, 9].map((index) => `ns-${index}`));
  assert.equal(await page.evaluate(() => scrollY), 0);
  await follow("#group=gone&tab=unknown&%ff");
  assert.deepEqual((await state(page)).slice(1), ["gone", "", "0 0 0 0", "No violations match"]);
});
