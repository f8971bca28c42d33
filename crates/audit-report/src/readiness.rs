//! The strictest Pod Security level that each namespace could enforce, and what blocks the next.

use std::collections::{BTreeMap, BTreeSet};

use audit_core::{Object, Workload};
use flotilla_policy::{
    ObjectRef,
    pod_security::{Grade, Level},
};
use flotilla_text::table;
use serde_json::{Value, json};

/// How many of a namespace's workloads the table names. The JSON has all.
const NAMED_WORKLOADS: usize = 3;

/// For each namespace, the strictest level that all its Pods and templates meet.
#[derive(Default)]
pub struct Readiness(BTreeMap<String, Row>);

struct Row {
    /// `None` if the Namespace was not read.
    enforces: Option<Level>,
    could_enforce: Level,
    /// The workloads that meet no more than that level, each with the controls that it fails next.
    blockers: BTreeMap<Workload, BTreeSet<&'static str>>,
    /// The objects that would start Pods, and that have no grade.
    unjudged: BTreeSet<Workload>,
    /// If not, an object that was not judged may allow less.
    is_complete: bool,
}

impl Readiness {
    fn row(&mut self, namespace: &str) -> &mut Row {
        self.0.entry(namespace.to_owned()).or_insert(Row {
            enforces: None,
            could_enforce: Level::Restricted,
            blockers: BTreeMap::new(),
            unjudged: BTreeSet::new(),
            is_complete: true,
        })
    }

    /// Adds a namespace, which need have no workload, with the level that it enforces now.
    pub fn add_namespace(&mut self, namespace: &str, enforces: Level) {
        self.row(namespace).enforces = Some(enforces);
    }

    /// Adds a Pod or a workload. A replica counts as its workload.
    pub fn add(&mut self, object: &Object, grade: &Grade) {
        let row = self.row(object.namespace());
        let Some(level) = grade.level else {
            row.is_complete = false;
            return;
        };
        if level < row.could_enforce {
            (row.could_enforce, row.blockers) = (level, BTreeMap::new());
        }
        if level == row.could_enforce && !grade.controls.is_empty() {
            let workload = object.owner().cloned().unwrap_or_else(|| Workload {
                kind: object.gvk.kind.clone(),
                name: object.name().to_owned(),
            });
            let controls = row.blockers.entry(workload).or_default();
            controls.extend(&grade.controls);
        }
    }

    /// Adds an object that would start Pods, and that was not judged.
    pub fn add_unjudged(&mut self, object: &ObjectRef) {
        let (kind, name) = (object.gvk.kind.clone(), object.name.clone());
        self.row(&object.namespace)
            .unjudged
            .insert(Workload { kind, name });
        self.doubt(&object.namespace);
    }

    /// Notes that an object of this namespace was not judged.
    pub fn doubt(&mut self, namespace: &str) {
        self.row(namespace).is_complete = false;
    }

    /// Notes that objects of any namespace may not have been judged.
    pub fn doubt_all(&mut self) {
        self.0.values_mut().for_each(|row| row.is_complete = false);
    }

    pub(crate) fn retain(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.0.retain(|namespace, _| is_kept(namespace));
    }

    /// `None` if there is no namespace.
    pub(crate) fn to_table(&self) -> Option<String> {
        let header = [
            "NAMESPACE",
            "ENFORCES",
            "COULD ENFORCE",
            "NEXT LEVEL BLOCKED BY",
        ];
        let rows = self.0.iter().map(|(namespace, row)| {
            let is_sure = row.is_complete || row.could_enforce == Level::Privileged;
            let doubt = if is_sure { "" } else { "at most " };
            let mut named = Vec::from_iter(some_of(row.blockers.keys()));
            named.extend(some_of(row.unjudged.iter()).map(|it| format!("not judged: {it}")));
            [
                namespace.clone(),
                row.enforces.map_or("unknown", Level::name).to_owned(),
                format!("{doubt}{}", row.could_enforce),
                named.join("; "),
            ]
        });
        (!self.0.is_empty()).then(|| table([header.map(String::from)].into_iter().chain(rows)))
    }

    pub(crate) fn to_json(&self) -> Value {
        let rows = self.0.iter().map(|(namespace, row)| {
            let blockers = row.blockers.iter().map(|(workload, controls)| {
                json!({"kind": workload.kind, "name": workload.name, "controls": controls})
            });
            let mut json = json!({
                "namespace": namespace,
                "enforces": row.enforces.map(Level::name),
                "couldEnforce": row.could_enforce.name(),
                "next": row.could_enforce.next().map(Level::name),
                "blockedBy": blockers.collect::<Value>(),
                "complete": row.is_complete,
            });
            if !row.unjudged.is_empty() {
                let unjudged = row.unjudged.iter();
                json["notJudged"] = unjudged
                    .map(|it| json!({"kind": it.kind, "name": it.name}))
                    .collect();
            }
            json
        });
        rows.collect()
    }
}

/// The first workloads in words, if there are any.
fn some_of<'a>(all: impl ExactSizeIterator<Item = &'a Workload>) -> Option<String> {
    let others = all.len().saturating_sub(NAMED_WORKLOADS);
    let named = all.take(NAMED_WORKLOADS);
    let mut named = Vec::from_iter(named.map(|it| format!("{} {}", it.kind, it.name)));
    named.extend((others > 0).then(|| format!("and {others} more")));
    (!named.is_empty()).then(|| named.join(", "))
}
