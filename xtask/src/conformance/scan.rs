//! secureCodeBox's public scanners, parsers, hooks and CRDs. No pod runs, so nothing is scanned.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::{ControlPlane, ObjectStore, eventually, read_manifests, scan};

/// Kubernetes' own types, whose fields depend on the version that a CRD was generated from.
const EMBEDDED: [&str; 8] = [
    "affinity",
    "env",
    "initContainers",
    "jobTemplate",
    "resources",
    "tolerations",
    "volumeMounts",
    "volumes",
];

/// Every definition must yield a Job that the server accepts, on our CRDs and then on upstream's.
pub async fn jobs(corpus: &Path) -> Result<String> {
    let program = testbed::binary("scan-operator")?;
    let (store, cluster) = tokio::try_join!(ObjectStore::start(), ControlPlane::start())?;
    let key = store.admin();
    let kubeconfig = scan::install(&cluster, key).await?;
    let _operator = scan::operator(
        &program,
        &kubeconfig,
        key,
        (Ipv4Addr::LOCALHOST, key.port()).into(),
    )
    .quiet()
    .spawn()?;
    run_all(&cluster, corpus, "ours").await?;
    cluster
        .apply_path(corpus.join("crds/securecodebox"))
        .await?;
    run_all(&cluster, corpus, "theirs").await
}

async fn run_all(cluster: &ControlPlane, corpus: &Path, namespace: &str) -> Result<String> {
    let mut objects = scan::apply_in(cluster, namespace, corpus.join("securecodebox")).await?;
    let mut blanks = 0;
    for object in &mut objects {
        let named = name_blank_secrets(object);
        if named > 0 {
            cluster.apply(object).await?;
        }
        blanks += named;
    }
    let of_kind = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
    for (index, kind) in of_kind("ScanType").enumerate() {
        let name = kind["metadata"]["name"]
            .as_str()
            .context("a ScanType has no name")?;
        // One Scan is enough to start every hook.
        let selector = if index == 0 {
            json!({})
        } else {
            json!({"matchLabels": {"none": "none"}})
        };
        let spec = json!({"scanType": name, "parameters": ["--help"], "hookSelector": selector});
        cluster
            .apply(&scan::object("Scan", namespace, name, spec))
            .await?;
    }

    let mut images = BTreeSet::new();
    eventually("every Scan is Done", async || {
        let scans = cluster.get(&scan::path(namespace, "scans")).await?;
        let jobs = cluster
            .get(&format!("/apis/batch/v1/namespaces/{namespace}/jobs"))
            .await?;
        for job in items(&jobs).filter(|job| job["status"]["succeeded"].is_null()) {
            images.insert(job["spec"]["template"]["spec"]["containers"][0]["image"].to_string());
            scan::pass(cluster, job).await?;
        }
        if let Some(failed) = items(&scans).find(|scan| scan["status"]["state"] == "Errored") {
            return Ok(Err(anyhow::anyhow!(
                "{}: {}",
                failed["metadata"]["name"],
                failed["status"]["errorDescription"]
            )));
        }
        ensure!(
            items(&scans).all(|scan| scan["status"]["state"] == "Done"),
            "some are not"
        );
        Ok(Ok(()))
    })
    .await??;
    for definition in of_kind("ParseDefinition").chain(of_kind("ScanCompletionHook")) {
        ensure!(
            images.contains(&definition["spec"]["image"].to_string()),
            "{} got no Job",
            definition["metadata"]["name"]
        );
    }
    let [types, parsers, hooks] =
        ["ScanType", "ParseDefinition", "ScanCompletionHook"].map(|kind| of_kind(kind).count());
    ensure!(types * parsers * hooks > 0, "the corpus lacks a kind");
    Ok(format!(
        "{types} ScanTypes, {parsers} ParseDefinitions and {hooks} hooks, with {blanks} blank Secret names filled in"
    ))
}

/// A chart that was rendered without its required values names no Secret, which no Job may do.
fn name_blank_secrets(definition: &mut Value) -> usize {
    let variables = definition
        .pointer_mut("/spec/env")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten();
    let names =
        variables.filter_map(|variable| variable.pointer_mut("/valueFrom/secretKeyRef/name"));
    let mut count = 0;
    for name in names.filter(|name| name.is_null()) {
        *name = json!("from-the-charts-values");
        count += 1;
    }
    count
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list["items"].as_array().into_iter().flatten()
}

/// Our CRDs must have upstream's names, fields, types, defaults and required fields.
///
/// Within Kubernetes' own types, ours must have no field and require none that upstream's do not.
pub async fn schemas(corpus: &Path) -> Result<String> {
    let ours = Outline::read(&testbed::workspace_root().join("deploy/scan-operator/crds.yaml"))?;
    let theirs = Outline::read(&corpus.join("crds/securecodebox"))?;
    for (problem, these, those) in [
        ("only ours has", &ours.own, &theirs.own),
        ("only upstream's has", &theirs.own, &ours.own),
        ("only ours has", &ours.embedded, &theirs.embedded),
    ] {
        let extra: Vec<_> = these.difference(those).take(20).collect();
        ensure!(extra.is_empty(), "{problem} {extra:#?}");
    }
    Ok(format!("{} fields agree", ours.own.len()))
}

#[derive(Default)]
struct Outline {
    own: BTreeSet<String>,
    embedded: BTreeSet<String>,
}

impl Outline {
    fn read(path: &Path) -> Result<Self> {
        let mut outline = Self::default();
        for crd in read_manifests(path)? {
            let (spec, version) = (&crd["spec"], &crd["spec"]["versions"][0]);
            if spec["group"] == "scan.flotilla.dev" {
                continue;
            }
            let has_status = version["subresources"]["status"].is_object();
            let kind = format!(
                "{} {} {} {has_status} {}",
                crd["metadata"]["name"], spec["scope"], version["name"], spec["names"]["kind"]
            );
            for part in ["spec", "status"] {
                outline.add(
                    &version["schema"]["openAPIV3Schema"]["properties"][part],
                    &format!("{kind}.{part}"),
                    false,
                );
            }
        }
        Ok(outline)
    }

    fn add(&mut self, schema: &Value, path: &str, is_embedded: bool) {
        let lines = if is_embedded {
            &mut self.embedded
        } else {
            &mut self.own
        };
        lines.insert(match is_embedded {
            true => format!("{path} {}", schema["type"]),
            false => format!(
                "{path} {} {} {} {}",
                schema["nullable"], schema["type"], schema["default"], schema["enum"]
            ),
        });
        let required = schema["required"].as_array().into_iter().flatten();
        lines.extend(required.map(|field| format!("{path} requires {field}")));
        let is_embedded = is_embedded
            || EMBEDDED
                .iter()
                .any(|field| path.ends_with(&format!(".{field}")));
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            self.add(field, &format!("{path}.{name}"), is_embedded);
        }
        for nested in [&schema["items"], &schema["additionalProperties"]]
            .into_iter()
            .filter(|nested| nested.is_object())
        {
            self.add(nested, &format!("{path}[]"), is_embedded);
        }
    }
}
