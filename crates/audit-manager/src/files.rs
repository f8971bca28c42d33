//! One audit of files.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use audit_core::{Gap, Plan, RawObject, Reason, ServedKind, Update, Warning};
use manifests::{Manifest, Unreadable};
use policy_engine::{Gvk, Namespace, ObjectRef, Policy, gatekeeper::CONSTRAINT_GROUP};
use serde_json::json;

use crate::{
    duplicates,
    once::{NamedObject, Once, Outcome},
    policies::{Document, Documents, Policies, Role},
};

/// How many objects are parsed and evaluated at a time.
const PAGE_SIZE: usize = 500;

/// Everything in the files that were named.
#[derive(Default)]
pub struct Input {
    /// The policies too: as in gator, every document is audited.
    pub objects: Vec<NamedObject>,
    pub policies: Vec<(Role, Document)>,
    pub gaps: Vec<Gap>,
    /// The paths that held no document at all.
    pub empty_paths: Vec<PathBuf>,
}

impl Input {
    /// `baseline` is a report, which may lie in one of the folders.
    pub fn read(paths: &[PathBuf], baseline: Option<&Path>) -> Self {
        let baseline = baseline.and_then(|path| path.canonicalize().ok());
        let mut input = Self::default();
        for path in paths {
            let before = input.objects.len() + input.gaps.len();
            for file in manifests::files_under(path) {
                match file {
                    Ok(file) if baseline.is_some() && file.canonicalize().ok() == baseline => {}
                    Ok(file) => manifests::read_file(&file, &mut |manifest| input.add(manifest)),
                    Err(error) => input.add(Err(error)),
                }
            }
            if input.objects.len() + input.gaps.len() == before {
                input.empty_paths.push(path.clone());
            }
        }
        input
    }

    fn add(&mut self, manifest: Result<Manifest, Unreadable>) {
        let Manifest { value, origin } = match manifest {
            Ok(manifest) => manifest,
            Err(Unreadable { origin, problem }) => {
                return self
                    .gaps
                    .push(Gap::new(Reason::InputUnreadable, origin, problem));
            }
        };
        let object = NamedObject::new(&value, Some(origin.clone()));
        let role = Role::of(&object.name.gvk);
        self.objects.push(object);
        self.policies.extend(role.map(|role| {
            (
                role,
                Document {
                    value,
                    origin: Some(origin),
                },
            )
        }));
    }

    /// Documents of a template's kind whose `apiVersion` keeps them from being its constraints.
    pub fn misfiled_constraints(&self, documents: &Documents) -> Vec<Gap> {
        let is_misfiled = |object: &&NamedObject| {
            let ObjectRef { gvk, .. } = &object.name;
            Role::of(gvk).is_none()
                && gvk.api_version().contains("gatekeeper")
                && documents.templates.contains_key(&gvk.kind.to_lowercase())
        };
        let gap = |NamedObject { name, raw }: &NamedObject| Gap {
            source: raw.origin.as_ref().map(ToString::to_string),
            ..Gap::new(
                Reason::ConstraintInvalid,
                format!("{}/{}", name.gvk.kind, name.name),
                format!("apiVersion: the group must be {CONSTRAINT_GROUP}"),
            )
        };
        self.objects.iter().filter(is_misfiled).map(gap).collect()
    }

    /// How many documents are not policies.
    pub fn plain_objects(&self) -> usize {
        self.objects.len() - self.policies.len()
    }
}

/// The Namespace that files do not have. As in gator, `default` is assumed, without labels.
pub fn absent_namespace(name: &str) -> Namespace {
    match name {
        "default" => Namespace::Known(Arc::new(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
        )),
        _ => Namespace::Absent,
    }
}

/// Audits documents, all of which are also the inventory. It must run on a thread of its own.
pub fn audit(mut plan: Plan, mut objects: Vec<NamedObject>, once: Once) -> Outcome {
    // Documents of one name that differ are each audited: any of them may be the one applied.
    let mut seen = HashSet::new();
    objects.retain(|object| seen.insert(object.raw.json.clone()));
    drop(seen);
    let kinds = BTreeSet::from_iter(objects.iter().map(|object| &object.name.gvk));
    let audited = match &once.subject {
        Some(subject) => vec![&subject.name.gvk],
        None => kinds.iter().copied().collect(),
    };
    plan.audit(audited.into_iter().map(|gvk| ServedKind {
        gvk,
        namespaced: None,
        storage_hash: None,
    }));
    plan.sync(kinds);
    let duplicates = duplicates::gaps(&plan, &objects);
    plan.coverage.gaps.extend(duplicates);
    let (mut by_kind, role) = (BTreeMap::<Gvk, Vec<RawObject>>::new(), once.role());
    for NamedObject { name, raw } in objects {
        let page = by_kind.entry(name.gvk).or_default();
        page.push(RawObject { role, ..raw });
    }
    let order = Vec::from_iter(plan.rounds().into_iter().flatten().flatten().cloned());
    let updates = order.into_iter().flat_map(|gvk| {
        let mut objects = by_kind.remove(&gvk).unwrap_or_default().into_iter();
        let pages = std::iter::from_fn(move || {
            let page = Vec::from_iter(objects.by_ref().take(PAGE_SIZE));
            (!page.is_empty()).then_some(Update::Listed(page))
        });
        pages
            .chain([Update::ListFinished])
            .map(move |update| (gvk.clone(), update))
    });
    once.run(plan, Box::new(absent_namespace), updates)
}

/// Details that quietly keep a constraint from flagging what its author meant it to.
pub fn near_miss_warnings(objects: &[NamedObject], policies: &Policies) -> Vec<Warning> {
    let mut kinds = BTreeMap::<String, BTreeSet<_>>::new();
    for NamedObject { name, .. } in objects {
        let alike = kinds.entry(name.gvk.kind.to_lowercase()).or_default();
        alike.insert((&name.gvk, name.namespace.is_empty()));
    }
    let mut warnings = BTreeSet::new();
    for (id, constraint) in &policies.constraints {
        let enforcement = constraint.enforcement();
        if !enforcement.applies() {
            warnings.insert(Warning::about(
                id,
                "it does not run on files, as it is not scoped to gator.gatekeeper.sh".to_owned(),
            ));
        } else if !["deny", "dryrun", "warn", "scoped"].contains(&enforcement.action.as_str()) {
            warnings.insert(Warning::about(
                id,
                format!(
                    "{:?} is no enforcement action that a cluster accepts, and does not deny",
                    enforcement.action
                ),
            ));
        }
        let alike = constraint.named_kinds().flat_map(|named| {
            let lower = named.to_lowercase();
            let stems = ["", "s", "es"].map(|ending| kinds.get(lower.strip_suffix(ending)?));
            stems
                .into_iter()
                .flatten()
                .flatten()
                .map(move |kind| (named, kind))
        });
        let exact = HashSet::<_>::from_iter(constraint.named_kinds());
        for (named, (gvk, lacks_namespace)) in alike {
            let message = match named {
                _ if named != gvk.kind && exact.contains(gvk.kind.as_str()) => continue,
                _ if named != gvk.kind => {
                    format!("it matches the kind {named}, so it skips each {}", gvk.kind)
                }
                _ if !constraint.may_match_group(&gvk.group)
                    && !constraint.may_match_generated(gvk)
                    && constraint.enforcement().applies() =>
                {
                    format!(
                        "it does not match the API group {:?}, so it skips each {named}",
                        gvk.group
                    )
                }
                // `helm template` often leaves the namespace out, and such an object counts as cluster-scoped.
                _ if *lacks_namespace
                    && constraint.may_match(gvk, Some(true))
                    && !constraint.may_match(gvk, Some(false)) =>
                {
                    format!(
                        "its scope is Namespaced, so it skips each {named} that has no metadata.namespace"
                    )
                }
                _ => continue,
            };
            warnings.insert(Warning::about(id, message));
        }
    }
    warnings.into_iter().collect()
}
