import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";

import { chromium } from "playwright-core";

export const folder = mkdtempSync(join(tmpdir(), "audit-report-"));
process.on("exit", () => rmSync(folder, { recursive: true }));

/** @param {string} name */
export function setting(name) {
  assert(process.env[name], `${name} is not set; .ci/web sets it`);
  return process.env[name];
}

/** @param {string} name @param {object[]} documents */
export function save(name, documents) {
  writeFileSync(join(folder, name), documents.map((document) => `${JSON.stringify(document)}\n`).join(""));
}

/** Runs `check` in the folder, and saves its output there. @param {string} name @param {string[]} flags */
export function check(name, ...flags) {
  const options = { cwd: folder, encoding: "utf8", maxBuffer: Infinity };
  const { stdout, stderr, error } = spawnSync(setting("AUDIT_MANAGER"), ["check", ...flags], options);
  assert(stdout, error ?? stderr);
  writeFileSync(join(folder, name), stdout);
  return stdout;
}

/** A constraint for each action, which reports the annotation of that name. */
export const policies = [
  {
    apiVersion: "templates.gatekeeper.sh/v1",
    kind: "ConstraintTemplate",
    metadata: { name: "flag" },
    spec: {
      crd: { spec: { names: { kind: "Flag" }, validation: { legacySchema: true } } },
      targets: [
        {
          target: "admission.k8s.gatekeeper.sh",
          rego: `package flag
            violation[{"msg": input.review.object.metadata.annotations[input.parameters.key]}] { true }`,
        },
      ],
    },
  },
  ...["deny", "warn", "dryrun"].map((key) => ({
    apiVersion: "constraints.gatekeeper.sh/v1beta1",
    kind: "Flag",
    metadata: { name: key },
    spec: { enforcementAction: key, match: { kinds: [{ apiGroups: [""], kinds: ["Pod"] }] }, parameters: { key } },
  })),
];

/** @param {string} namespace @param {string} name @param {Record<string, string>} annotations */
export function pod(namespace, name, annotations) {
  return { apiVersion: "v1", kind: "Pod", metadata: { namespace, name, annotations } };
}

/** @param {string} namespace @param {string} deployment @param {number} index @param {Record<string, string>} annotations */
export function replica(namespace, deployment, index, annotations) {
  const hash = index % 2 ? "5d4f8c7b9" : "66b6c48dd5";
  const object = pod(namespace, `${deployment}-${hash}-${String(index).padStart(5, "x")}`, annotations);
  object.metadata.labels = { "pod-template-hash": hash };
  object.metadata.ownerReferences = [{ kind: "ReplicaSet", name: `${deployment}-${hash}`, controller: true }];
  return object;
}

/**
 * Google Chrome comes first. Ubuntu's AppArmor rules allow its sandbox, but not that of the Chromium on GitHub's runners.
 * @param {Record<string, string | undefined>} variables
 */
export function findBrowser({ PATH = "", CHROMIUM }) {
  const names = ["google-chrome", "chromium", "chromium-browser"];
  const onPath = names.flatMap((name) => PATH.split(delimiter).map((place) => join(place, name)));
  return CHROMIUM ?? onPath.find(existsSync);
}

/** Playwright itself turns off the browser's background networking and updates. */
export function launch() {
  const executablePath = findBrowser(process.env);
  assert(executablePath, "there is no Google Chrome or Chromium on PATH; install one, or set CHROMIUM");
  return chromium.launch({
    executablePath,
    // Chromium does not start with its sandbox as root.
    chromiumSandbox: process.getuid() !== 0,
    args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"],
  });
}
