//! Reads the files that the command line names.

use std::path::PathBuf;

use audit_core::{Gap, Reason};
use flotilla_policy::{Gvk, ObjectRef, gatekeeper::CONSTRAINT_GROUP};
use manifests::{Manifest, Selection, SkipReason, Unreadable};
use serde_json::Value;

use crate::{
    once::NamedObject,
    policies::{Document, Documents, EXCEPTIONS, PolicySources, Role, intended_type},
};

/// Everything in the files that were named.
#[derive(Default)]
pub struct Input {
    /// The policies too: as in gator, every document is audited.
    pub objects: Vec<NamedObject>,
    pub policies: Vec<(Role, Document)>,
    pub gaps: Vec<Gap>,
    /// The paths that held no document at all.
    pub empty_paths: Vec<PathBuf>,
    /// What was rendered, and what was left out.
    pub selection: Selection,
    pub warnings: Vec<String>,
}

impl Input {
    /// Reads what is to be audited, and renders its charts and overlays.
    pub fn read_repository(
        paths: &[PathBuf],
        options: &repository::Options,
        sources: &PolicySources,
    ) -> anyhow::Result<Self> {
        let mut input = Self::default();
        let summary = repository::read(paths, options, &mut |part| input.add(part, sources));
        let summary = summary.map_err(anyhow::Error::msg)?;
        Ok(Self {
            empty_paths: summary.empty_paths,
            selection: summary.selection,
            warnings: summary.warnings,
            ..input
        })
    }

    /// Reads files as they stand. `own_files` are no input, although they may lie in the folders.
    pub fn read(paths: &[PathBuf], own_files: &[PathBuf], sources: &PolicySources) -> Self {
        let own_files = Vec::from_iter(own_files.iter().flat_map(|it| it.canonicalize()));
        let mut input = Self::default();
        for path in paths {
            let before = input.objects.len() + input.gaps.len();
            for found in manifests::list(path, &mut |_, _| true) {
                match found {
                    Ok((file, _))
                        if file.canonicalize().is_ok_and(|it| own_files.contains(&it)) => {}
                    Ok((file, strictness)) => {
                        let add = &mut |part| input.add(part, sources);
                        if !manifests::read_unless_foreign(&file, strictness, add) {
                            input
                                .selection
                                .skip(SkipReason::NotKubernetes, file.display());
                        }
                    }
                    Err(error) => input.add(Err(error), sources),
                }
            }
            if input.objects.len() + input.gaps.len() == before {
                input.empty_paths.push(path.clone());
            }
        }
        input
    }

    fn add(&mut self, manifest: Result<Manifest, Unreadable>, sources: &PolicySources) {
        let Manifest { mut value, origin } = match manifest {
            Ok(manifest) => manifest,
            Err(Unreadable { origin, problem }) => {
                return self
                    .gaps
                    .push(Gap::new(Reason::InputUnreadable, origin, problem));
            }
        };
        let gvk = Gvk::of(&value);
        // An exception keeps its nulls, so that it is refused for them and not widened.
        if Role::of(&gvk).is_none() && !EXCEPTIONS.is(&gvk) {
            drop_nulls(&mut value);
        }
        let role = Role::of(&gvk).or(sources.kind_of(&gvk).map(|_| Role::Queried));
        self.objects
            .push(NamedObject::new(&value, Some(origin.clone())));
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

    /// Documents of a policy's or an exception's kind under another `apiVersion`.
    pub fn mistyped_policies(&self, sources: &PolicySources) -> Vec<Gap> {
        let gap = |object: &NamedObject| {
            let ObjectRef { gvk, name, .. } = &object.name;
            let spec = || object.parse().unwrap_or_default()["spec"].take();
            let right = intended_type(gvk, spec, sources)?;
            let problem = format!("it is written as {gvk}, and must be {right}");
            Some(Gap {
                source: object.raw.origin.as_ref().map(ToString::to_string),
                ..Gap::new(
                    Reason::PolicyInvalid,
                    format!("{}/{name}", gvk.kind),
                    problem,
                )
            })
        };
        self.objects.iter().filter_map(gap).collect()
    }

    /// How many documents are not policies.
    pub fn plain_objects(&self) -> usize {
        self.objects.len() - self.policies.len()
    }
}

/// `kubectl apply` leaves out a field that is null, which Rego would take for one that is set.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            let mut has_null = false;
            for field in fields.values_mut() {
                has_null |= field.is_null();
                drop_nulls(field);
            }
            // This takes longer than the walk, even where it removes nothing.
            if has_null {
                fields.retain(|_, field| !field.is_null());
            }
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
