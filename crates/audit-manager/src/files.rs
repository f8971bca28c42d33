//! One audit of files.

use std::{
    collections::{BTreeSet, HashMap},
    hash::{BuildHasher, RandomState},
    path::{Path, PathBuf},
    sync::Arc,
};

use policy_engine::{CONSTRAINT_GROUP, Gvk, Inventory, ObjectRef};
use serde_json::{Value, json};

use crate::{
    coverage::{Coverage, Gap, Reason, Warning},
    evaluation::{Claims, Job, Namespace, Pool, RawObject, Sink, group_order},
    manifests::{self, Manifest, Unreadable},
    policies::{Document, Documents, Policies, Role},
};

/// Everything in the files that were named.
#[derive(Default)]
pub struct Input {
    /// The policies too: as in gator, every document is audited.
    pub objects: Vec<RawObject>,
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
        let name = ObjectRef::of(&value);
        let role = Role::of(&name.gvk);
        let uid = value["metadata"]["uid"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        // As compact JSON it takes a fifth of the memory until its turn comes.
        self.objects.push(RawObject {
            name,
            uid,
            json: value.to_string().into(),
            origin: Some(origin.clone()),
        });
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
        let is_misfiled = |RawObject {
                               name: ObjectRef { gvk, .. },
                               ..
                           }: &&RawObject| {
            Role::of(gvk).is_none()
                && gvk.api_version().contains("gatekeeper")
                && documents.templates.contains_key(&gvk.kind.to_lowercase())
        };
        let gap = |RawObject { name, origin, .. }: &RawObject| Gap {
            source: origin.as_ref().map(ToString::to_string),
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

/// The Namespaces that files have. As in gator, `default` is assumed, without labels.
pub struct FileNamespaces(HashMap<String, Arc<Value>>);

impl FileNamespaces {
    pub fn new(namespaces: impl Iterator<Item = Value>) -> Self {
        let default =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}});
        Self(
            [default]
                .into_iter()
                .chain(namespaces)
                .map(|namespace| (ObjectRef::of(&namespace).name, Arc::new(namespace)))
                .collect(),
        )
    }

    pub fn among(objects: &[RawObject]) -> Self {
        let namespaces = objects
            .iter()
            .filter(|object| object.name.gvk.is_namespace());
        Self::new(namespaces.filter_map(|object| object.parse().ok()))
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Value>> {
        self.0.get(name).filter(|_| !name.is_empty())
    }
}

/// With `only`, the other objects just supply the Namespaces and the inventory.
pub async fn audit(
    mut objects: Vec<RawObject>,
    only: Option<RawObject>,
    policies: Arc<Policies>,
    sink: Arc<dyn Sink>,
) -> anyhow::Result<Coverage> {
    let mut coverage = policies.coverage.clone();
    let namespaces = FileNamespaces::among(&objects);
    let mut inventory = Inventory::default();
    if policies
        .constraints
        .iter()
        .any(|constraint| constraint.template().reads_inventory())
    {
        for object in objects
            .iter()
            .filter(|object| !policies.settings.excludes_from_sync(&object.name))
        {
            inventory.insert(&object.parse()?);
        }
    }

    match only {
        Some(object) => objects = vec![object],
        None => coverage
            .warnings
            .extend(near_miss_warnings(&objects, &policies)),
    }
    objects.sort_by(|a, b| group_order(&a.name.gvk).cmp(&group_order(&b.name.gvk)));
    let (mut claims, hasher) = (Claims::default(), RandomState::new());
    let mut candidates: HashMap<Gvk, Arc<[usize]>> = HashMap::new();
    // A UID joins the views of one object. Within one group, documents that differ are each
    // audited: they are overlays or edited copies, and any of them may be the one applied.
    let mut first_group: HashMap<String, (String, u64)> = HashMap::new();
    let jobs = objects.into_iter().filter_map(|object| {
        let RawObject {
            name, uid, json, ..
        } = &object;
        let mut content = hasher.hash_one(json);
        if !uid.is_empty() {
            let (group, first) = first_group
                .entry(format!("{}/{uid}", name.gvk.kind))
                .or_insert_with(|| (name.gvk.group.clone(), content));
            content = if *group == name.gvk.group {
                content
            } else {
                *first
            };
        }
        let may_match = || {
            let in_scope = |index, namespaced| policies.may_match(index, &name.gvk, namespaced);
            (0..policies.ids.len())
                .filter(|index| in_scope(*index, true) || in_scope(*index, false))
                .collect()
        };
        let claim = claims.claim(
            &format!("{name} {content}"),
            candidates.entry(name.gvk.clone()).or_insert_with(may_match),
        )?;
        let namespace = namespaces
            .get(&name.namespace)
            .cloned()
            .map_or(Namespace::Absent, Namespace::Known);
        Some(Job {
            object,
            namespace,
            claim,
        })
    });
    let pool = Pool::start(policies.clone(), inventory, sink)?;
    pool.submit(jobs).await;
    pool.finish(&mut coverage).await?;
    Ok(coverage)
}

/// Details that quietly keep a constraint from flagging what its author meant it to.
fn near_miss_warnings(objects: &[RawObject], policies: &Policies) -> Vec<Warning> {
    let kinds: BTreeSet<_> = objects
        .iter()
        .map(|object| (&object.name.gvk, object.name.namespace.is_empty()))
        .collect();
    let mut warnings = BTreeSet::new();
    for (constraint, id) in policies.constraints.iter().zip(&policies.ids) {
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
        for (gvk, lacks_namespace) in &kinds {
            let is_alike = |named: &&str| {
                let kind = gvk.kind.to_lowercase();
                named
                    .to_lowercase()
                    .strip_prefix(&kind)
                    .is_some_and(|rest| ["", "s", "es"].contains(&rest))
            };
            let exact = constraint.named_kinds().find(|named| *named == gvk.kind);
            let message = match exact.or_else(|| constraint.named_kinds().find(is_alike)) {
                Some(named) if named != gvk.kind => {
                    format!("it matches the kind {named}, so it skips each {}", gvk.kind)
                }
                Some(named)
                    if !constraint.may_match_group(&gvk.group)
                        && !constraint.may_match_generated(gvk)
                        && constraint.enforcement().applies() =>
                {
                    format!(
                        "it does not match the API group {:?}, so it skips each {named}",
                        gvk.group
                    )
                }
                // `helm template` often leaves the namespace out, and such an object counts as cluster-scoped.
                Some(named)
                    if *lacks_namespace
                        && constraint.may_match(gvk, true)
                        && !constraint.may_match(gvk, false) =>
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
