//! ConstraintTemplates.

use flotilla_text::names::is_name;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    crd,
    program::{Evaluator, Options, Program, Target},
    schema,
    words::Words,
};
use crate::{
    error::{LoadError, read},
    identity::{Gvk, text},
};

const TARGET: &str = "admission.k8s.gatekeeper.sh";
const SHORT_NAMES_FIELD: &str = "spec.crd.spec.names.shortNames";
const SCHEMA_FIELD: &str = "spec.crd.spec.validation.openAPIV3Schema";

/// A ConstraintTemplate, checked and compiled.
pub struct Template {
    kind: String,
    /// The schema of a whole constraint.
    pub(crate) schema: Value,
    pub(crate) program: Program,
    pub(crate) options: Options,
    required_sync: Vec<Vec<SyncChoice>>,
    /// The words of its code.
    pub(super) words: Words,
}

/// One way to meet a requirement of the `requires-sync-data` annotation.
#[derive(Deserialize)]
struct SyncChoice {
    groups: Vec<String>,
    versions: Vec<String>,
    kinds: Vec<String>,
}

impl Template {
    /// Checks and compiles a template of any served version.
    pub fn load(document: &Value, options: &Options) -> Result<Self, LoadError> {
        let parameters = parameter_schema(document)?;
        let kind = checked_kind(document)?;
        read::<Vec<String>>(document, SHORT_NAMES_FIELD)?;
        if let Some(parameters) = &parameters {
            schema::check_structural(parameters, SCHEMA_FIELD)?;
        }
        let targets: Vec<Target> = read(document, "spec.targets")?;
        let [target] = targets.as_slice() else {
            return Err(LoadError::invalid(
                "spec.targets",
                format!("it must have one entry, not {}", targets.len()),
            ));
        };
        if target.target != TARGET {
            return Err(LoadError::invalid(
                "spec.targets[0].target",
                format!("{:?} is not {TARGET}", target.target),
            ));
        }
        let annotation =
            text(&document["metadata"]["annotations"]["metadata.gatekeeper.sh/requires-sync-data"]);
        Ok(Self {
            kind,
            schema: crd::constraint_schema(parameters),
            program: target.compile(options)?,
            options: options.clone(),
            words: Words::of(&document["spec"]["targets"]),
            // The annotation is advice, so one that cannot be read refuses nothing.
            required_sync: serde_json::from_str(annotation.trim().trim_matches('"'))
                .unwrap_or_default(),
        })
    }

    /// The kind of its constraints.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// The `spec` of the CustomResourceDefinition that serves a template's constraints. The code
    /// plays no part, and whether the schema is valid is left to the API server.
    pub fn crd_spec(document: &Value) -> Result<Value, LoadError> {
        let short_names: Vec<String> = read(document, SHORT_NAMES_FIELD)?;
        let schema = crd::constraint_schema(parameter_schema(document)?);
        Ok(crd::spec(&checked_kind(document)?, &short_names, &schema))
    }

    /// What runs its code. That is settled when it loads.
    pub fn evaluator(&self) -> Evaluator {
        self.program.evaluator(&self.options)
    }

    /// The kinds that its `requires-sync-data` annotation asks for and `synced` lacks.
    pub fn unsynced_kinds<'a>(&self, synced: impl Iterator<Item = &'a Gvk> + Clone) -> Vec<String> {
        let is_synced = |choice: &SyncChoice| {
            synced.clone().any(|gvk| {
                choice.groups.contains(&gvk.group)
                    && choice.versions.contains(&gvk.version)
                    && choice.kinds.contains(&gvk.kind)
            })
        };
        let unmet = self
            .required_sync
            .iter()
            .filter(|choices| !choices.iter().any(is_synced));
        unmet
            .filter_map(|choices| Some(choices.first()?.kinds.join(" or ")))
            .collect()
    }

    /// CEL expressions that do not compile. Gatekeeper loads such a template, and so do we.
    pub fn broken_expressions(&self) -> Vec<String> {
        match &self.program {
            Program::Cel(program) => program
                .compile_errors()
                .iter()
                .map(ToString::to_string)
                .collect(),
            Program::Rego(_) => Vec::new(),
        }
    }

    /// Oddities that its author should hear of.
    pub fn warnings(&self) -> &[String] {
        match &self.program {
            Program::Cel(program) => program.warnings(),
            Program::Rego(_) => &[],
        }
    }
}

fn checked_kind(document: &Value) -> Result<String, LoadError> {
    const FIELD: &str = "spec.crd.spec.names.kind";
    let kind: String = read(document, FIELD)?;
    let name: String = read(document, "metadata.name")?;
    let plural = kind.to_ascii_lowercase();
    if !is_name(&plural)
        || plural.contains('.')
        || !plural.starts_with(|first: char| first.is_ascii_lowercase())
    {
        return Err(LoadError::invalid(
            FIELD,
            format!("{kind:?} is not a letter followed by letters, digits and dashes"),
        ));
    }
    if !name.eq_ignore_ascii_case(&kind) {
        return Err(LoadError::invalid(
            "metadata.name",
            format!("{name:?} must be the kind in lower case, {plural:?}"),
        ));
    }
    Ok(kind)
}

fn parameter_schema(document: &Value) -> Result<Option<Value>, LoadError> {
    let version = Gvk::of(document).version;
    if !matches!(version.as_str(), "v1" | "v1beta1" | "v1alpha1") {
        return Err(LoadError::invalid(
            "apiVersion",
            format!("version {version:?} is not v1, v1beta1 or v1alpha1"),
        ));
    }
    let legacy = read::<Option<bool>>(document, "spec.crd.spec.validation.legacySchema")?
        .unwrap_or(version != "v1");
    let mut parameters = match read::<Option<Value>>(document, SCHEMA_FIELD)? {
        Some(parameters) => parameters,
        None if legacy => json!({}),
        None => return Ok(None),
    };
    if legacy {
        schema::allow_unknown_fields(&mut parameters);
    }
    Ok(Some(parameters))
}
