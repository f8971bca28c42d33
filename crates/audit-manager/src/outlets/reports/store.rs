//! Our PolicyReports in the cluster.

use std::{collections::BTreeMap, num::Wrapping};

use anyhow::{Context, bail};
use flotilla_policy::{PolicyId, gatekeeper::CONSTRAINT_GROUP};
use kube::{api::ObjectMeta, core::ListMeta};
use prometheus::IntCounterVec;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest as _, Sha256};

use super::result::{Digest, ReportResult, ResultKind};
use crate::{
    cluster::{Api, Form, Resource},
    policies::CONSTRAINT_VERSION,
};

pub const REPORT_GROUP: &str = "wgpolicyk8s.io";
const API_VERSION: &str = "wgpolicyk8s.io/v1alpha2";
pub const MANAGER_LABEL: &str = "app.kubernetes.io/managed-by";
pub const MANAGER: &str = "flotilla-audit-manager";
const KIND_LABEL: &str = "flotilla/constraint-kind";
const NAME_LABEL: &str = "flotilla/constraint-name";
const DIGEST_ANNOTATION: &str = "flotilla/digest";

/// The server reads whole reports to give their metadata.
const PAGE_SIZE: u32 = 100;

/// One report, which may have several parts.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ReportId {
    /// Empty for a ClusterPolicyReport.
    pub namespace: String,
    pub constraint: PolicyId,
}

/// One part, as it was last seen or written.
#[derive(Clone)]
pub struct PartMetadata {
    pub uid: Option<String>,
    resource_version: Option<String>,
    pub generation: Option<i64>,
    /// `None` if its results are not the ones that we wrote.
    pub digest: Option<Digest>,
}

/// The parts of one report, by name.
pub type Parts = BTreeMap<String, PartMetadata>;

#[derive(Deserialize)]
struct Header {
    metadata: ObjectMeta,
}

impl From<ObjectMeta> for PartMetadata {
    fn from(metadata: ObjectMeta) -> Self {
        let mut annotations = metadata.annotations.unwrap_or_default();
        let hex = annotations.remove(DIGEST_ANNOTATION);
        let digest = hex.and_then(|hex| u64::from_str_radix(&hex, 16).ok());
        Self {
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            generation: metadata.generation,
            digest: digest.map(Wrapping),
        }
    }
}

/// The fields of two values, as one JSON object.
#[derive(Serialize)]
struct Joined<A, B> {
    #[serde(flatten)]
    fixed: A,
    #[serde(flatten)]
    rest: B,
}

pub fn part_name(constraint: &PolicyId, prefix: &str) -> String {
    // Both halves may have dashes, so the hash is what makes the name unique.
    let hash = Sha256::digest(constraint.to_string());
    let hash = u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]);
    let kind = constraint.kind.to_lowercase();
    let name = format!("{kind}-{}-{hash:08x}-{prefix}", constraint.name);
    name.trim_end_matches('-').to_owned()
}

fn resource(is_namespaced: bool) -> Resource {
    match is_namespaced {
        true => Resource::known(API_VERSION, "PolicyReport", "policyreports"),
        false => Resource::known(API_VERSION, "ClusterPolicyReport", "clusterpolicyreports"),
    }
}

pub struct Store {
    pub api: Api,
    pub writes: IntCounterVec,
}

impl Store {
    /// Lists the reports that have our labels.
    pub async fn list(&self) -> anyhow::Result<BTreeMap<ReportId, Parts>> {
        #[derive(Deserialize)]
        struct Page {
            metadata: ListMeta,
            items: Option<Vec<Header>>,
        }
        let mut reports: BTreeMap<_, Parts> = BTreeMap::new();
        let selector = format!("{MANAGER_LABEL}={MANAGER},{KIND_LABEL},{NAME_LABEL}");
        for resource in [true, false].map(resource) {
            let mut token = None;
            loop {
                let query = form_urlencoded::Serializer::new(String::new())
                    .append_pair("labelSelector", &selector)
                    .append_pair("limit", &PAGE_SIZE.to_string())
                    .extend_pairs(token.map(|token: String| ("continue", token)))
                    .finish();
                let path = format!("{}?{query}", resource.collection(""));
                let failure = || format!("cannot list {}", resource.plural);
                let json = match self.api.get_bytes(&path, Form::Metadata).await {
                    Err(error) if error.is_not_found() => bail!(
                        "the cluster does not serve {}; install its CRD",
                        resource.gvk
                    ),
                    json => json.with_context(failure)?,
                };
                let page: Page = serde_json::from_slice(&json).with_context(failure)?;
                for Header { mut metadata } in page.items.into_iter().flatten() {
                    let mut labels = metadata.labels.take().unwrap_or_default();
                    let [kind, name] =
                        [KIND_LABEL, NAME_LABEL].map(|key| labels.remove(key).unwrap_or_default());
                    let id = ReportId {
                        namespace: metadata.namespace.take().unwrap_or_default(),
                        constraint: PolicyId::new(kind, name),
                    };
                    let name = metadata.name.take().unwrap_or_default();
                    reports.entry(id).or_default().insert(name, metadata.into());
                }
                token = page.metadata.continue_.filter(|token| !token.is_empty());
                if token.is_none() {
                    break;
                }
            }
        }
        Ok(reports)
    }

    pub async fn read(
        &self,
        namespace: &str,
        name: &str,
    ) -> anyhow::Result<Vec<ReportResult<'static>>> {
        #[derive(Deserialize)]
        struct Report {
            #[serde(default)]
            results: Vec<ReportResult<'static>>,
        }
        let path = resource(!namespace.is_empty()).path(namespace, name);
        let report = self.api.get::<Report>(&path).await;
        Ok(report
            .with_context(|| format!("cannot read {name}"))?
            .results)
    }

    /// Writes the part `name`. `owner` is the constraint's UID. Without `old` the part is only created,
    /// so another tool's report is never overwritten.
    pub async fn write(
        &self,
        id: &ReportId,
        name: &str,
        owner: &str,
        digest: Digest,
        results: &[ReportResult<'static>],
        old: Option<&PartMetadata>,
    ) -> anyhow::Result<PartMetadata> {
        let (resource, constraint) = (resource(!id.namespace.is_empty()), &id.constraint);
        let fixed = &json!({"source": MANAGER, "policy": constraint.kind, "rule": constraint.name, "scored": true});
        let errors = results
            .iter()
            .filter(|it| it.result == ResultKind::Error)
            .count();
        let results = Vec::from_iter(results.iter().map(|rest| Joined { fixed, rest }));
        let fixed = json!({
            "apiVersion": API_VERSION,
            "kind": resource.gvk.kind,
            "metadata": {
                "name": name,
                "resourceVersion": old.map(|old| &old.resource_version),
                "labels": {MANAGER_LABEL: MANAGER, KIND_LABEL: constraint.kind, NAME_LABEL: constraint.name},
                "annotations": {DIGEST_ANNOTATION: format!("{digest:016x}")},
                "ownerReferences": [{"apiVersion": format!("{CONSTRAINT_GROUP}/{CONSTRAINT_VERSION}"), "kind": constraint.kind, "name": constraint.name, "uid": owner}],
            },
            "summary": {"pass": 0, "fail": results.len() - errors, "warn": 0, "error": errors, "skip": 0},
        });
        let rest = BTreeMap::from([("results", results)]);
        let report = Joined { fixed, rest };
        let (collection, path) = (
            resource.collection(&id.namespace),
            resource.path(&id.namespace, name),
        );
        let (verb, json) = match old {
            Some(_) => ("update", self.api.replace(&path, &report).await),
            None => ("create", self.api.create(&collection, &report).await),
        };
        let written = json.and_then(|json| Ok(serde_json::from_slice::<Header>(&json)?));
        let written = written.with_context(|| format!("cannot {verb} {name}"))?;
        self.writes.with_label_values(&[verb]).inc();
        Ok(written.metadata.into())
    }

    pub async fn delete(
        &self,
        namespace: &str,
        name: &str,
        old: &PartMetadata,
    ) -> anyhow::Result<()> {
        let path = resource(!namespace.is_empty()).path(namespace, name);
        let was_there = self.api.delete(&path, &json!(old.uid)).await;
        if was_there.with_context(|| format!("cannot delete {name}"))? {
            self.writes.with_label_values(&["delete"]).inc();
        }
        Ok(())
    }
}
