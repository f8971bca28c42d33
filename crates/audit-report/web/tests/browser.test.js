import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { test } from "node:test";

import { findBrowser, folder } from "./support.js";

test("Google Chrome is chosen over a Chromium that comes first on PATH", () => {
  const [chromium, chrome] = ["chromium", "google-chrome"].map((name) => {
    mkdirSync(join(folder, name));
    writeFileSync(join(folder, name, name), "");
    return join(folder, name);
  });
  const PATH = [chromium, chrome].join(delimiter);
  assert.equal(findBrowser({ PATH }), join(chrome, "google-chrome"));
  assert.equal(findBrowser({ PATH: chromium }), join(chromium, "chromium"));
  assert.equal(findBrowser({ PATH, CHROMIUM: "/opt/other" }), "/opt/other");
});
