//! Decides which documents of `-f` may act as policies, and says where one may excuse an object.
//!
//! The files of `-f` may come from a pull request.

use std::collections::BTreeSet;

use audit_core::{Reason, Warning};
use audit_report::text::count;
use flotilla_policy::{Gvk, ObjectRef, pod_security};
use serde_json::json;

use crate::{
    cli::SourceArgs,
    once::NamedObject,
    policies::{Document, Documents, Policies, PolicySources, Purpose, Role},
};

/// Moves those policies of `-f` to `trusted` that are to be used. They are never exceptions or a
/// Config's exclusions, and none is used with `--policies` or `--against-cluster`.
pub fn admit(
    args: &SourceArgs,
    sources: &PolicySources,
    audited: Vec<(Role, Document)>,
    trusted: &mut Vec<(Role, Document)>,
) -> Vec<Warning> {
    let (mut warnings, mut unused) = (Vec::new(), 0);
    let mut warn = |document: &Document, problem: &str| {
        let text = document.gap(Reason::DuplicatePolicy, problem).to_string();
        warnings.push(Warning::general(text));
    };
    for (role, mut document) in audited {
        let kind = sources.kind_of(&Gvk::of(&document.value));
        let is_exception = kind.is_some_and(|it| it.purpose == Purpose::Exception);
        let is_open = args.policies.is_empty() && !is_exception;
        match role {
            _ if args.against_cluster && args.policies.is_empty() => unused += 1,
            Role::Config if is_open && args.cluster => {
                let problem = "it only adds synced kinds, as it does not come from --policies";
                warn(&document, problem);
                let gvks = document.value["spec"]["sync"]["syncOnly"].take();
                // No SyncSet of the cluster can have this name.
                let metadata = json!({"name": format!("of the Config {}", trusted.len())});
                document.value["metadata"] = metadata;
                document.value["spec"] = json!({"gvks": gvks});
                trusted.push((Role::SyncSet, document));
            }
            _ if is_open && role != Role::Config => {
                if role == Role::Mutator && args.cluster {
                    warn(
                        &document,
                        "it may change what policies see of generated objects",
                    );
                }
                trusted.push((role, document));
            }
            _ if trusted.iter().any(|it| it.1.value == document.value) => {}
            _ => warn(
                &document,
                "it is not used, as it does not come from --policies",
            ),
        }
    }
    if unused > 0 {
        warnings.push(Warning::general(format!(
            "with --against-cluster the policies and their settings are the cluster's; {} of that sort in the files went unused",
            count(unused, "document")
        )));
    }
    warnings
}

/// A warning for each kind of which policies read objects of `-f` in place of a cluster's.
pub fn stand_ins(documents: &Documents, trusted: &[NamedObject]) -> Vec<Warning> {
    let trusted = BTreeSet::from_iter(trusted.iter().map(|it| &it.raw.origin));
    let queried = documents.queried.iter();
    let warnings = queried.filter(|(query, _)| query.is_for_files).filter_map(|(_, found)| {
        let all = found.documents.values();
        let mut given = all.filter(|it| it.origin.is_some() && !trusted.contains(&it.origin));
        let first = given.next()?;
        let (name, origin) = (ObjectRef::of(&first.value), first.origin.as_ref()?);
        let others = match given.count() {
            0 => String::new(),
            others => format!(" and {} of that kind", count(others, "other object")),
        };
        Some(Warning::general(format!(
            "policies read {name} ({origin}){others} from the files, in place of what the cluster has"
        )))
    });
    warnings.collect()
}

/// A warning if a policy reads Namespaces that only the audited files describe.
pub fn own_namespaces(objects: &[NamedObject], policies: &Policies) -> Option<Warning> {
    let names = |role| {
        let namespaces = objects.iter().filter(|it| it.name.gvk.is_namespace());
        let namespaces = namespaces.filter(|it| it.raw.role == role);
        BTreeSet::from_iter(namespaces.map(|it| &*it.name.name))
    };
    let own = &names(audit_core::Role::Any) - &names(audit_core::Role::Context);
    let members = objects
        .iter()
        .filter(|it| own.contains(&*it.name.namespace));
    let members = Vec::from_iter(members.map(|it| &it.name));
    // Pod Security's labels can only add violations.
    let others = policies.plan.policies.iter();
    let others = Vec::from_iter(others.filter(|it| it.id().kind != pod_security::KIND));
    let mut kinds = BTreeSet::from_iter(members.iter().map(|it| &it.gvk));
    kinds.retain(|gvk| {
        let mut needs = others.iter().filter_map(|it| it.needs(gvk, Some(true)));
        needs.any(|it| it.namespace.is_some())
    });
    let read = members.iter().filter(|it| kinds.contains(&it.gvk));
    let read = Vec::from_iter(BTreeSet::from_iter(read.map(|it| &*it.namespace)));
    (!read.is_empty()).then(|| {
        Warning::general(format!(
            "the audited files set the Namespace labels that policies go by in {}; to rule that out, add each Namespace to --policies",
            read.join(", ")
        ))
    })
}
