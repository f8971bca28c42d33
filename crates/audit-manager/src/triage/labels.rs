//! Reads the labels of Namespaces, for `--selector` and `--group-by label:KEY`.

use std::collections::{BTreeSet, HashMap};

use audit_core::{Gap, Reason, Role, Warning};
use audit_report::{Baseline, GroupBy, Report};
use serde_json::Value;

use crate::{
    cli::CheckArgs,
    cluster::{self, Api},
    sources::Sources,
};

pub struct LabelSource {
    of_files: HashMap<String, Value>,
    /// Those of them that `--policies` has, or that `--against-cluster` has read already.
    trusted: BTreeSet<String>,
    /// The cluster's Namespaces come before the others.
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
        let trusted = namespaces.clone().filter(|it| it.raw.role == Role::Context);
        let labels =
            namespaces.filter_map(|it| Some((it.name.name.clone(), labels_of(it.parse().ok()?))));
        Some(Self {
            of_files: labels.collect(),
            trusted: trusted.map(|it| it.name.name.clone()).collect(),
            api: sources.cluster().cloned(),
            is_for_filter,
        })
    }

    pub async fn fill(self, report: &mut Report, baseline: Option<&Baseline>) {
        report.namespace_labels.0 = self.of_files;
        let Some(api) = &self.api else {
            return;
        };
        let mut names = report.namespaces();
        names.extend(baseline.into_iter().flat_map(Baseline::namespaces));
        names.retain(|name| !self.trusted.contains(*name));
        let names = names.into_iter().map(str::to_owned).collect();
        for (name, read) in cluster::find_namespaces(api, names).await {
            match read {
                Ok(Some(namespace)) => {
                    drop(report.namespace_labels.0.insert(name, labels_of(namespace)))
                }
                Ok(None) => {}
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
