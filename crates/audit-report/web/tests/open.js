import assert from "node:assert/strict";
import { join } from "node:path";
import { after } from "node:test";
import { pathToFileURL } from "node:url";

import { check, folder, launch, policies, save } from "./support.js";

const browser = await launch();
after(() => browser.close());

export const FILES = ["-f", "policies.json", "pods.json"];
save("policies.json", policies);

/**
 * Opens the report of these objects from disk, offline. Any request or error fails the test.
 * @param {import("node:test").TestContext} t @param {object[]} objects
 */
export async function open(t, objects, flags = [], options = {}) {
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
  return { page, texts, problems, url };
}
