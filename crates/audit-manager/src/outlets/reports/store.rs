//! Our reports in the cluster.

use std::{collections::BTreeMap, num::Wrapping};

use anyhow::{Context, bail};
use flotilla_policy::PolicyId;
use kube::api::ObjectMeta;
use prometheus::IntCounterVec;
use report_formats::open_reports::{MANAGER_LABEL, TRUNCATED_ANNOTATION, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    api::ReportApi,
    heading::{Heading, MANAGER, ReportId, as_label},
    result::{Digest, ReportResult, ResultKind},
};
use crate::cluster::{Api, Form, Pager};

const KIND_LABEL: &str = "flotilla/constraint-kind";
const NAME_LABEL: &str = "flotilla/constraint-name";
/// The whole name of a policy for which those two labels are not enough.
const POLICY_ANNOTATION: &str = "flotilla/policy";
const DIGEST_ANNOTATION: &str = "flotilla/digest";
/// A copy of `summary.pass`, as only the metadata of reports is listed.
const PASSES_ANNOTATION: &str = "flotilla/passes";

/// The server reads whole reports to give their metadata.
const PAGE_SIZE: u32 = 100;

/// One part, as it was last seen or written.
#[derive(Clone)]
pub struct PartMetadata {
    pub uid: Option<String>,
    resource_version: Option<String>,
    pub generation: Option<i64>,
    /// `None` if its results are not the ones that we wrote.
    pub digest: Option<Digest>,
    pub passes: u64,
    pub is_truncated: bool,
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
            passes: annotations
                .get(PASSES_ANNOTATION)
                .and_then(|it| it.parse().ok())
                .unwrap_or(0),
            is_truncated: annotations.contains_key(TRUNCATED_ANNOTATION),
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

/// A result, and when it was first reported.
#[derive(Serialize, Deserialize)]
pub struct Dated {
    #[serde(flatten)]
    pub result: ReportResult<'static>,
    /// Earlier releases wrote none.
    pub timestamp: Option<Timestamp>,
}

/// What one part is to say.
pub struct NewPart {
    pub name: String,
    pub results: Vec<Dated>,
    pub digest: Digest,
    pub passes: u64,
    /// Whether its report lacks results, for want of room.
    pub is_truncated: bool,
}

pub struct Store {
    pub api: Api,
    pub reports: ReportApi,
    pub writes: IntCounterVec,
}

impl Store {
    /// Lists the reports that have our labels.
    pub async fn list(&self) -> anyhow::Result<BTreeMap<ReportId, Parts>> {
        let mut reports: BTreeMap<_, Parts> = BTreeMap::new();
        let selector = format!("{MANAGER_LABEL}={MANAGER},{KIND_LABEL},{NAME_LABEL}");
        for resource in [true, false].map(|it| self.reports.resource(it)) {
            let pager = Pager::new(&self.api, &resource, "", PAGE_SIZE);
            let mut pager = pager.in_form(Form::Metadata).selecting(&selector);
            let failure = || format!("cannot list {}", resource.plural);
            while let Some(page) = match pager.next().await {
                Err(error) if error.is_not_found() => bail!(
                    "the cluster does not serve {}; install its CRD",
                    resource.gvk
                ),
                page => page.with_context(failure)?,
            } {
                for json in page {
                    let Header { mut metadata } =
                        serde_json::from_slice(&json).with_context(failure)?;
                    let mut labels = metadata.labels.take().unwrap_or_default();
                    let [kind, name] =
                        [KIND_LABEL, NAME_LABEL].map(|key| labels.remove(key).unwrap_or_default());
                    let whole =
                        (metadata.annotations.as_ref()).and_then(|it| it.get(POLICY_ANNOTATION));
                    let whole = whole.and_then(|json| serde_json::from_str(json).ok());
                    let id = ReportId {
                        namespace: metadata.namespace.take().unwrap_or_default(),
                        policy: whole.unwrap_or_else(|| PolicyId::new(kind, name)),
                    };
                    let name = metadata.name.take().unwrap_or_default();
                    reports.entry(id).or_default().insert(name, metadata.into());
                }
            }
        }
        Ok(reports)
    }

    pub async fn read(&self, namespace: &str, name: &str) -> anyhow::Result<Vec<Dated>> {
        #[derive(Deserialize)]
        struct Report {
            #[serde(default)]
            results: Vec<Dated>,
        }
        let path = self
            .reports
            .resource(!namespace.is_empty())
            .path(namespace, name);
        let report = self.api.get::<Report>(&path).await;
        Ok(report
            .with_context(|| format!("cannot read {name}"))?
            .results)
    }

    /// Without `old` the part is only created, so another tool's report is never overwritten.
    pub async fn write(
        &self,
        id: &ReportId,
        heading: &Heading,
        part: &NewPart,
        old: Option<&PartMetadata>,
    ) -> anyhow::Result<PartMetadata> {
        let (resource, policy) = (self.reports.resource(!id.namespace.is_empty()), &id.policy);
        let (name, fixed, label) = (&part.name, &heading.fields, as_label(&policy.name));
        let [fails, errors, skips] =
            [ResultKind::Fail, ResultKind::Error, ResultKind::Skip].map(|kind| {
                part.results
                    .iter()
                    .filter(|it| it.result.result == kind)
                    .count()
            });
        let results = Vec::from_iter(part.results.iter().map(|rest| Joined { fixed, rest }));
        let mut annotations = json!({
            DIGEST_ANNOTATION: format!("{:016x}", part.digest),
            PASSES_ANNOTATION: part.passes.to_string(),
        });
        if *policy != PolicyId::new(&policy.kind, label) {
            annotations[POLICY_ANNOTATION] = json!(policy).to_string().into();
        }
        if part.is_truncated {
            annotations[TRUNCATED_ANNOTATION] = "true".into();
        }
        let fixed = json!({
            "apiVersion": resource.gvk.api_version(),
            "kind": resource.gvk.kind,
            "metadata": {
                "name": name,
                "resourceVersion": old.map(|old| &old.resource_version),
                "labels": {MANAGER_LABEL: MANAGER, KIND_LABEL: policy.kind, NAME_LABEL: label},
                "annotations": annotations,
                "ownerReferences": heading.owner.as_slice(),
            },
            "summary": {"pass": part.passes, "fail": fails, "warn": 0, "error": errors, "skip": skips},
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
        let path = self
            .reports
            .resource(!namespace.is_empty())
            .path(namespace, name);
        let was_there = self.api.delete(&path, &json!(old.uid)).await;
        if was_there.with_context(|| format!("cannot delete {name}"))? {
            self.writes.with_label_values(&["delete"]).inc();
        }
        Ok(())
    }
}
