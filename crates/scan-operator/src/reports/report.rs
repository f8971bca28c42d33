//! The Report resource, and what a schedule's Report should be.

use std::{borrow::Cow, collections::HashMap};

use ctrl_common::{Failure, Meta};
use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use kube::{Resource, ResourceExt, api::ObjectMeta};
use report_formats::open_reports::{self, MANAGER_LABEL, TRUNCATED_ANNOTATION};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::content::{Content, SOURCE};
use crate::{api::ScheduledScan, discovery, text};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Report {
    pub metadata: ObjectMeta,
    #[serde(flatten)]
    pub fields: Map<String, Value>,
}

/// The name of the Report of the ScheduledScan that has this name.
pub fn name(schedule: &str) -> String {
    const LONGEST: usize = 200;
    match schedule.len() <= LONGEST {
        true => format!("scan-{schedule}"),
        false => {
            let start = schedule[..schedule.floor_char_boundary(LONGEST)].trim_end_matches('.');
            format!("scan-{start}-{:016x}", text::hash(&[schedule]))
        }
    }
}

impl Report {
    /// It equals `old` if that shows `content` already. Each result keeps the time of its first report.
    pub fn of(
        schedule: &ScheduledScan,
        content: &Content,
        old: Option<&Self>,
        now: Timestamp,
    ) -> Result<Self, Failure> {
        let name = name(&schedule.name_any());
        if old.is_some_and(|old| {
            old.labels()
                .get(MANAGER_LABEL)
                .is_none_or(|it| it != SOURCE)
        }) {
            let cause = format!("Report {name} exists, and is not scan-operator's");
            return Err(Failure::retry("write the Report", cause));
        }
        let mut report = old.cloned().unwrap_or_default();
        let mut old_results = report.fields.remove("results").unwrap_or_default();
        let old_results = old_results.as_array_mut().into_iter().flatten();
        let times = HashMap::<_, _>::from_iter(old_results.filter_map(|result| {
            let time = result.as_object_mut()?.remove("timestamp")?;
            Some((result.take(), time))
        }));
        let now = json!(open_reports::Timestamp::at(now.as_second()));
        let results = content.results().map(|mut result| {
            result["timestamp"] = times.get(&result).unwrap_or(&now).clone();
            result
        });

        let owner = schedule.owner_ref(&());
        let is_discovered = discovery::is_discovered(schedule);
        let target = schedule
            .owner_references()
            .first()
            .filter(|_| is_discovered);
        let scope = target.or(owner.as_ref()).map(|it| {
            json!({"apiVersion": it.api_version, "kind": it.kind, "namespace": schedule.namespace(), "name": it.name, "uid": it.uid})
        });
        let fields = [
            ("apiVersion", json!(Self::api_version(&()))),
            ("kind", json!(Self::kind(&()))),
            ("scope", json!(scope)),
            ("summary", content.summary()),
            ("results", results.collect()),
        ];
        (report.fields).extend(fields.map(|(name, value)| (name.to_owned(), value)));
        report.metadata.name = Some(name);
        report.metadata.namespace = schedule.namespace();
        report.metadata.owner_references = Some(Vec::from_iter(owner));
        report
            .labels_mut()
            .insert(MANAGER_LABEL.into(), SOURCE.into());
        let is_truncated = if content.is_truncated() { "true" } else { "" };
        report.annotate(TRUNCATED_ANNOTATION, is_truncated);
        Ok(report)
    }
}

impl Resource for Report {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        "Report".into()
    }

    fn group(_: &()) -> Cow<'_, str> {
        "openreports.io".into()
    }

    fn version(_: &()) -> Cow<'_, str> {
        "v1alpha1".into()
    }

    fn plural(_: &()) -> Cow<'_, str> {
        "reports".into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
