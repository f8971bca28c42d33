//! Reads the labels of Namespaces, for `--selector` and `--group-by label:KEY`.

use std::collections::HashMap;

use audit_core::{Gap, Reason, Warning};
use audit_report::{Baseline, GroupBy, Report};
use flotilla_text::names::is_namespace;
use futures::{StreamExt, stream};
use serde_json::Value;

use crate::{cli::CheckArgs, cluster::Api, sources::Sources};

const CONCURRENT_READS: usize = 8;

pub struct LabelSource {
    of_files: HashMap<String, Value>,
    /// The cluster's Namespaces come before those of the files.
    api: Option<Api>,
    is_for_filter: bool,
}

impl LabelSource {
    /// `None` if no flag needs labels.
    pub fn of(args: &CheckArgs, sources: &Sources) -> Option<Self> {
        let is_for_filter = args.filters.selector.is_some();
        if !is_for_filter && !matches!(args.group_by, Some(GroupBy::Label(_))) {
            return None;
        }
        let namespaces = sources
            .objects
            .iter()
            .filter(|it| it.name.gvk.is_namespace());
        let labels =
            namespaces.filter_map(|it| Some((it.name.name.clone(), labels_of(it.parse().ok()?))));
        Some(Self {
            of_files: labels.collect(),
            api: sources.api.clone(),
            is_for_filter,
        })
    }

    /// Reads each Namespace by its name, which a user who may list none can still do.
    pub async fn fill(self, report: &mut Report, baseline: Option<&Baseline>) {
        report.namespace_labels.0 = self.of_files;
        let Some(api) = &self.api else {
            return;
        };
        let mut names = report.namespaces();
        names.extend(baseline.into_iter().flat_map(Baseline::namespaces));
        let names = names.into_iter().filter(|name| is_namespace(name));
        let reads = names.map(|name| async move {
            let path = format!("/api/v1/namespaces/{name}");
            (name.to_owned(), api.get::<Value>(&path).await)
        });
        let reads: Vec<_> = stream::iter(reads)
            .buffered(CONCURRENT_READS)
            .collect()
            .await;
        for (name, read) in reads {
            match read {
                Ok(namespace) => drop(report.namespace_labels.0.insert(name, labels_of(namespace))),
                Err(error) if error.is_not_found() => {}
                Err(error) => {
                    let message =
                        format!("cannot read the labels that its objects inherit: {error}");
                    let gap = Gap::new(
                        Reason::NamespaceUnavailable,
                        format!("Namespace/{name}"),
                        message,
                    );
                    // A filter may now hide a violation that it should keep. A group hides none.
                    match self.is_for_filter {
                        true => report.coverage.gaps.push(gap),
                        false => report
                            .coverage
                            .warnings
                            .push(Warning::general(gap.to_string())),
                    }
                }
            }
        }
    }
}

fn labels_of(namespace: Value) -> Value {
    namespace["metadata"]["labels"].clone()
}
