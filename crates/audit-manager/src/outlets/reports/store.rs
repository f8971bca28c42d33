//! Our PolicyReports in the cluster.

use std::{collections::BTreeMap, num::Wrapping, time::Duration};

use anyhow::{Context, anyhow};
use kube::{
    api::{DeleteParams, GetParams, ListParams, ObjectMeta, PostParams, Preconditions},
    core::{ListMeta, Request, request},
};
use policy_engine::{PolicyId, gatekeeper::CONSTRAINT_GROUP};
use prometheus::IntCounterVec;
use serde::{Deserialize, Serialize, de::DeserializeOwned, de::IgnoredAny};
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use super::result::{Digest, ReportResult};
use crate::{cluster::Resource, policies::CONSTRAINT_VERSION};

pub const REPORT_GROUP: &str = "wgpolicyk8s.io";
const API_VERSION: &str = "wgpolicyk8s.io/v1alpha2";
pub const MANAGER_LABEL: &str = "app.kubernetes.io/managed-by";
pub const MANAGER: &str = "flotilla-audit-manager";
const KIND_LABEL: &str = "flotilla/constraint-kind";
const NAME_LABEL: &str = "flotilla/constraint-name";
const DIGEST_ANNOTATION: &str = "flotilla/digest";
const TIMEOUT: Duration = Duration::from_secs(65);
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
pub struct Stored {
    pub uid: Option<String>,
    resource_version: Option<String>,
    pub generation: Option<i64>,
    /// `None` if its results are not the ones that we wrote.
    pub digest: Option<Digest>,
}

/// The parts of one report, by name.
pub type Parts = BTreeMap<String, Stored>;

#[derive(Deserialize)]
struct Header {
    metadata: ObjectMeta,
}

impl From<ObjectMeta> for Stored {
    fn from(metadata: ObjectMeta) -> Self {
        let digest = metadata
            .annotations
            .unwrap_or_default()
            .remove(DIGEST_ANNOTATION);
        Self {
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            generation: metadata.generation,
            digest: digest
                .and_then(|hex| u64::from_str_radix(&hex, 16).ok())
                .map(Wrapping),
        }
    }
}

/// A part, ready to be written.
pub struct Draft<'a> {
    pub id: &'a ReportId,
    pub name: &'a str,
    /// The constraint's UID.
    pub owner: &'a str,
    pub digest: Digest,
    pub entries: &'a [ReportResult<'static>],
}

pub fn part_name(constraint: &PolicyId, prefix: &str) -> String {
    // Both halves may have dashes, so the hash is what makes the name unique.
    let hash = Sha256::digest(constraint.to_string());
    let hash = u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]);
    let name = format!(
        "{}-{}-{hash:08x}-{prefix}",
        constraint.kind.to_lowercase(),
        constraint.name
    );
    name.trim_end_matches('-').to_owned()
}

fn resource(is_namespaced: bool) -> Resource {
    match is_namespaced {
        true => Resource::known(API_VERSION, "PolicyReport", "policyreports"),
        false => Resource::known(API_VERSION, "ClusterPolicyReport", "clusterpolicyreports"),
    }
}

fn collection(namespace: &str) -> Request {
    Request::new(resource(!namespace.is_empty()).collection(namespace))
}

impl Draft<'_> {
    fn body(&self, old: Option<&Stored>) -> serde_json::Result<Vec<u8>> {
        #[derive(Serialize)]
        struct Joined<A, B> {
            #[serde(flatten)]
            fixed: A,
            #[serde(flatten)]
            rest: B,
        }
        let PolicyId { kind, name } = &self.id.constraint;
        let fixed = json!({"source": MANAGER, "policy": kind, "rule": name, "result": "fail", "scored": true});
        let results: Vec<_> = self
            .entries
            .iter()
            .map(|rest| Joined {
                fixed: &fixed,
                rest,
            })
            .collect();
        let report: Value = json!({
            "apiVersion": API_VERSION,
            "kind": resource(!self.id.namespace.is_empty()).gvk.kind,
            "metadata": {
                "name": self.name,
                "resourceVersion": old.map(|old| &old.resource_version),
                "labels": {MANAGER_LABEL: MANAGER, KIND_LABEL: kind, NAME_LABEL: name},
                "annotations": {DIGEST_ANNOTATION: format!("{:016x}", self.digest)},
                "ownerReferences": [{"apiVersion": format!("{CONSTRAINT_GROUP}/{CONSTRAINT_VERSION}"), "kind": kind, "name": name, "uid": self.owner}],
            },
            "summary": {"pass": 0, "fail": results.len(), "warn": 0, "error": 0, "skip": 0},
        });
        serde_json::to_vec(&Joined {
            fixed: report,
            rest: BTreeMap::from([("results", results)]),
        })
    }
}

pub struct Store {
    pub client: kube::Client,
    pub writes: IntCounterVec,
}

/// What the API server said, if that is the error.
pub fn refusal(error: &anyhow::Error) -> Option<&kube::core::Status> {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => Some(status),
        _ => None,
    }
}

fn is_not_found(error: &anyhow::Error) -> bool {
    refusal(error).is_some_and(|status| status.code == 404)
}

impl Store {
    /// Only those that have our labels.
    pub async fn list(&self) -> anyhow::Result<BTreeMap<ReportId, Parts>> {
        #[derive(Deserialize)]
        struct Page {
            metadata: ListMeta,
            items: Option<Vec<Header>>,
        }
        let mut reports: BTreeMap<_, Parts> = BTreeMap::new();
        for resource in [true, false].map(resource) {
            let mut params = ListParams::default()
                .labels(&format!(
                    "{MANAGER_LABEL}={MANAGER},{KIND_LABEL},{NAME_LABEL}"
                ))
                .limit(PAGE_SIZE);
            loop {
                let request = Request::new(resource.collection("")).list_metadata(&params);
                let page: Page =
                    self.send(request)
                        .await
                        .map_err(|error| match is_not_found(&error) {
                            true => anyhow!(
                                "the cluster does not serve {}; install its CRD",
                                resource.gvk
                            ),
                            false => error.context(format!("cannot list {}", resource.plural)),
                        })?;
                for Header { mut metadata } in page.items.into_iter().flatten() {
                    let mut labels = metadata.labels.take().unwrap_or_default();
                    let [kind, name] =
                        [KIND_LABEL, NAME_LABEL].map(|key| labels.remove(key).unwrap_or_default());
                    let id = ReportId {
                        namespace: metadata.namespace.take().unwrap_or_default(),
                        constraint: PolicyId { kind, name },
                    };
                    let name = metadata.name.take().unwrap_or_default();
                    reports.entry(id).or_default().insert(name, metadata.into());
                }
                params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
                if params.continue_token.is_none() {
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
        let request = collection(namespace).get(name, &GetParams::default());
        let report: Report = self
            .send(request)
            .await
            .with_context(|| format!("cannot read {name}"))?;
        Ok(report.results)
    }

    /// Without `old` it only creates, so it never overwrites another tool's report.
    pub async fn write(&self, draft: Draft<'_>, old: Option<&Stored>) -> anyhow::Result<Stored> {
        let (collection, body) = (collection(&draft.id.namespace), draft.body(old)?);
        let params = PostParams {
            field_manager: Some(MANAGER.to_owned()),
            ..PostParams::default()
        };
        let (verb, request) = match old {
            Some(_) => ("update", collection.replace(draft.name, &params, body)),
            None => ("create", collection.create(&params, body)),
        };
        let written: Header = self
            .send(request)
            .await
            .with_context(|| format!("cannot {verb} {}", draft.name))?;
        self.writes.with_label_values(&[verb]).inc();
        Ok(written.metadata.into())
    }

    pub async fn delete(&self, namespace: &str, name: &str, old: &Stored) -> anyhow::Result<()> {
        let params = DeleteParams::default().preconditions(Preconditions {
            uid: old.uid.clone(),
            resource_version: None,
        });
        match self
            .send::<IgnoredAny>(collection(namespace).delete(name, &params))
            .await
        {
            Ok(_) => self.writes.with_label_values(&["delete"]).inc(),
            Err(error) if is_not_found(&error) => {}
            Err(error) => return Err(error.context(format!("cannot delete {name}"))),
        }
        Ok(())
    }

    async fn send<T: DeserializeOwned>(
        &self,
        request: Result<http::Request<Vec<u8>>, request::Error>,
    ) -> anyhow::Result<T> {
        let reply = tokio::time::timeout(TIMEOUT, self.client.request(request?)).await;
        Ok(reply.context("no answer from the API server")??)
    }
}
