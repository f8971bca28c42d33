//! ExpansionTemplates.

use std::{collections::BTreeSet, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Failure, Gvk, LoadError,
    error::{or_default, read},
    field_path::Step,
    identity::text,
};

const MAX_NAME: usize = 63;
/// Three short lists multiply.
const MAX_KINDS: usize = 10_000;

/// Says which part of which kinds describes an object that they will create.
pub struct ExpansionTemplate {
    pub(super) name: Arc<str>,
    pub(super) parents: BTreeSet<Gvk>,
    pub(super) source: String,
    pub(super) generated: Gvk,
    pub(super) action: Option<Arc<str>>,
}

impl ExpansionTemplate {
    /// Checks a template of any served version.
    pub fn load(document: &Value) -> Result<Self, LoadError> {
        let action: String = read(document, "spec.enforcementAction")?;
        let template = Self {
            name: checked_name(document)?.into(),
            parents: applied_kinds(document)?.map(|(_, kind)| kind).collect(),
            source: read(document, "spec.templateSource")?,
            generated: read(document, "spec.generatedGVK")?,
            action: (!action.is_empty()).then(|| action.into()),
        };
        if template.source.is_empty() {
            return Err(LoadError::invalid("spec.templateSource", "required"));
        }
        if template.generated.version.is_empty() || template.generated.kind.is_empty() {
            return Err(LoadError::invalid(
                "spec.generatedGVK",
                "version and kind are required",
            ));
        }
        if template.parents.contains(&template.generated) {
            return Err(LoadError::invalid(
                "spec.generatedGVK",
                format!("it also applies to {}", template.generated),
            ));
        }
        Ok(template)
    }

    /// The template that is built in for the Pod at `source`. It has no name.
    pub(super) fn of_pod(source: &[&str]) -> Self {
        Self {
            name: "".into(),
            parents: BTreeSet::new(),
            source: source.join("."),
            generated: Gvk::new("v1", "Pod"),
            action: None,
        }
    }

    pub(super) fn steps(&self) -> impl Iterator<Item = Step> {
        self.source.split('.').map(Step::from)
    }

    pub(super) fn id(&self) -> String {
        match &*self.name {
            "" => "its pod template".to_owned(),
            name => format!("ExpansionTemplate/{name}"),
        }
    }

    pub(super) fn child_of(&self, parent: &Value) -> Result<Value, Failure> {
        let failure =
            |problem: &str| Failure::of_expansion(&self.id(), format!("{}{problem}", self.source));
        let mut child = match self.source.split('.').fold(parent, |at, key| &at[key]) {
            Value::Null => return Err(failure(" is missing")),
            source @ Value::Object(_) => source.clone(),
            _ => return Err(failure(" is not a map")),
        };
        if !matches!(child["metadata"], Value::Null | Value::Object(_)) {
            return Err(failure(".metadata is not a map"));
        }
        let [name, namespace] = ["name", "namespace"].map(|key| text(&parent["metadata"][key]));
        child["apiVersion"] = json!(self.generated.api_version());
        child["kind"] = json!(self.generated.kind);
        child["metadata"]["name"] = json!(format!("{name}-{}", self.generated.kind).to_lowercase());
        if !namespace.is_empty() {
            child["metadata"]["namespace"] = json!(namespace);
        }
        // Gatekeeper leaves the UID empty, also for a parent that has one.
        let owner = json!({"apiVersion": parent["apiVersion"], "kind": parent["kind"], "name": name, "uid": ""});
        let is_parent = |other: &Value| {
            ["apiVersion", "kind", "name"]
                .iter()
                .all(|key| other[key] == owner[key])
        };
        let owners = child["metadata"]["ownerReferences"].as_array();
        let mut owners = owners.cloned().unwrap_or_default();
        if !name.is_empty() && !owners.iter().any(is_parent) {
            owners.push(owner);
            child["metadata"]["ownerReferences"] = owners.into();
        }
        Ok(child)
    }
}

/// The kinds that `templates` lead to from `parent`, in any number of steps.
pub(super) fn descendants(templates: &[ExpansionTemplate], parent: &Gvk) -> BTreeSet<Gvk> {
    let (mut found, mut pending) = (BTreeSet::new(), vec![parent]);
    while let Some(kind) = pending.pop() {
        for template in templates {
            if template.parents.contains(kind) && found.insert(template.generated.clone()) {
                pending.push(&template.generated);
            }
        }
    }
    found
}

pub(super) fn checked_name(document: &Value) -> Result<String, LoadError> {
    let name: String = read(document, "metadata.name")?;
    if name.is_empty() || name.len() > MAX_NAME {
        return Err(LoadError::invalid(
            "metadata.name",
            format!("it must have 1 to {MAX_NAME} characters"),
        ));
    }
    Ok(name)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ApplyTo {
    #[serde(deserialize_with = "or_default")]
    groups: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    versions: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    kinds: Vec<String>,
}

/// Every kind that `spec.applyTo` spells out, with the index of its entry.
pub(super) fn applied_kinds(
    document: &Value,
) -> Result<impl Iterator<Item = (usize, Gvk)>, LoadError> {
    let invalid = |problem: &str| Err(LoadError::invalid("spec.applyTo", problem));
    let mut kinds = Vec::new();
    for (index, entry) in read::<Vec<ApplyTo>>(document, "spec.applyTo")?
        .iter()
        .enumerate()
    {
        let sizes = [&entry.groups, &entry.versions, &entry.kinds].map(Vec::len);
        if sizes.into_iter().fold(1, usize::saturating_mul) > MAX_KINDS - kinds.len() {
            return invalid(&format!("it names more than {MAX_KINDS} kinds"));
        }
        for group in &entry.groups {
            for version in &entry.versions {
                let gvk = |kind: &String| Gvk {
                    group: group.clone(),
                    version: version.clone(),
                    kind: kind.clone(),
                };
                kinds.extend(entry.kinds.iter().map(|kind| (index, gvk(kind))));
            }
        }
    }
    if kinds.is_empty() {
        return invalid(
            r#"an entry with groups, versions and kinds is required; the core group is """#,
        );
    }
    Ok(kinds.into_iter())
}
