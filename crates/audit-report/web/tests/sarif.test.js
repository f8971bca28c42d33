import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import Ajv from "ajv";
import addFormats from "ajv-formats";

import { check, pod, policies, replica, save, setting } from "./support.js";

const ajv = addFormats(new Ajv({ strict: false, unicodeRegExp: false }));
const validate = ajv.compile(JSON.parse(readFileSync(setting("SARIF_SCHEMA"), "utf8")));

/** @param {string[]} flags */
function validRun(...flags) {
  const log = JSON.parse(check("log.sarif", "-o", "sarif", ...flags));
  assert(validate(log), ajv.errorsText(validate.errors));
  // GitHub requires more than the schema does.
  const [run] = log.runs;
  for (const rule of run.tool.driver.rules) assert(rule.shortDescription.text && rule.fullDescription.text && rule.help.text);
  for (const { partialFingerprints, locations } of run.results) {
    assert(partialFingerprints.primaryLocationLineHash && locations[0].physicalLocation.artifactLocation.uri);
  }
  return run;
}

save("policies.json", policies);

test("a result has its rule, level, file and line", () => {
  save("my pods#1.json", [pod("shop", "a", { deny: "x\0\n" }), pod("shop", "b", { warn: "y", dryrun: "z" })]);
  const run = validRun("-f", "policies.json", "./my pods#1.json");
  const results = run.results.map(({ ruleId, level, message, locations: [{ physicalLocation: place }] }) => [
    ruleId,
    level,
    message.text,
    `${place.artifactLocation.uri}:${place.region.startLine}`,
  ]);
  assert.deepEqual(results, [
    ["Flag/deny", "error", "Pod shop/a: x\0\n", "my%20pods%231.json:1"],
    ["Flag/dryrun", "note", "Pod shop/b: z", "my%20pods%231.json:2"],
    ["Flag/warn", "warning", "Pod shop/b: y", "my%20pods%231.json:2"],
  ]);
  assert.deepEqual(run.tool.driver.rules.map(({ id }) => id), results.map(([id]) => id));
  assert.equal(run.invocations[0].executionSuccessful, true);

  run.results[0].level = "fatal";
  assert(!validate({ version: "2.1.0", runs: [run] }), "the schema lets anything pass");
});

test("an incomplete audit still uploads, with an alert for each gap", () => {
  const { invocations: [invocation], results, tool, properties } = validRun("-f", "policies.json", "absent.yaml");
  assert.deepEqual([invocation.executionSuccessful, invocation.exitCode, properties.complete], [true, 2, false]);
  assert.match(invocation.toolExecutionNotifications[0].message.text, /incomplete: absent.yaml/);
  assert.deepEqual(results.map(({ ruleId, level }) => [ruleId, level]), [["incomplete", "error"]]);
  assert.equal(tool.driver.rules.at(-1).id, "incomplete");
});

test("a line keeps its fingerprint when it moves, and loses it when it changes", () => {
  const hashOf = (...pods) => {
    save("pods.json", pods);
    return validRun("-f", "policies.json", "pods.json").results[0].partialFingerprints.primaryLocationLineHash;
  };
  const flagged = pod("shop", "a", { deny: "x" });
  assert.match(hashOf(flagged), /^[0-9a-f]+:1$/);
  assert.equal(hashOf(pod("shop", "clean", {}), flagged), hashOf(flagged));
  assert.notEqual(hashOf(pod("shop", "b", { deny: "x" })), hashOf(flagged));
});

test("a twin keeps the fingerprint, and a baseline gives states", () => {
  const files = ["-f", "policies.json", "pods.json"];
  save("pods.json", [replica("shop", "web", 1, { deny: "x" }), pod("shop", "gone", { deny: "x" })]);
  check("old.json", "-o", "json", ...files);
  const [, before] = validRun(...files).results;
  save("pods.json", [replica("shop", "web", 2, { deny: "x" }), pod("shop", "added", { deny: "x" })]);
  const { results: [added, twin], properties } = validRun("--baseline", "old.json", ...files);
  assert.deepEqual([added.baselineState, twin.baselineState], ["new", "unchanged"]);
  const identity = ({ partialFingerprints }) => partialFingerprints["violation/v1"];
  assert.equal(identity(twin), identity(before));
  assert.notEqual(identity(added), identity(before));
  assert.deepEqual(properties.baseline, { new: 1, unchanged: 1, fixed: 1, unchecked: 0 });
});
