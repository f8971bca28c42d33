//! Loads what one test runs.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use flotilla_policy::{
    Gvk, LoadError, LoadErrorKind, Policy,
    gatekeeper::{
        Constraint, EnforcementPoint, ExpandedConstraint, Expansions, Options, Template,
        expansion::{Expander, ExpansionTemplate, Mutator},
    },
};
use manifests::Manifest;
use serde_json::Value;

use super::{
    files::{located, read_all, read_first},
    providers::Recorded,
    suite::Test,
};
use crate::policies::Role;

/// `None` if the test says that its constraint is invalid, and it is.
pub fn load(
    folder: &Path,
    test: &Test,
    options: &Options,
) -> Result<Option<Arc<dyn Policy>>, String> {
    if let Some(field) =
        (test.unknown.keys().next()).filter(|_| test.cases.is_empty() && !test.invalid)
    {
        return Err(format!("it has no `cases`, but an unknown field `{field}`"));
    }
    let (providers, mut options) = (Arc::new(load_providers(folder, test)?), options.clone());
    options.providers = Some(providers.clone());
    let template = load_template(folder, test, &options)?;
    let document = read_first(folder, "constraint", &test.constraint)?;
    let point = EnforcementPoint::Offline;
    match Constraint::load(&document.value, Arc::new(template), point) {
        Ok(_) if test.invalid => Err(located(
            &document,
            "the test says `invalid: true`, but the constraint fits its schema",
        )),
        Ok(constraint) => {
            let expander = load_expander(folder, test)?;
            let expansions = Arc::new(Expansions::new(expander, providers, point, 0));
            let policy = ExpandedConstraint::policy(constraint.into(), &expansions);
            Ok(Some(policy))
        }
        Err(error) if test.invalid && error.kind == LoadErrorKind::Schema => Ok(None),
        Err(error) => Err(located(&document, error)),
    }
}

fn load_template(folder: &Path, test: &Test, options: &Options) -> Result<Template, String> {
    let document = read_first(folder, "template", &test.template)?;
    check_role(&document, "template", Role::Template)?;
    let template =
        Template::load(&document.value, options).map_err(|error| located(&document, error))?;
    match template.broken_expressions().first() {
        Some(problem) => Err(located(&document, problem)),
        None => Ok(template),
    }
}

fn load_providers(folder: &Path, test: &Test) -> Result<Recorded, String> {
    let mut recorded = Recorded::default();
    for path in &test.providers {
        for document in read_all(folder, "providers", path)? {
            recorded
                .add(&document.value)
                .map_err(|problem| located(&document, problem))?;
        }
    }
    Ok(recorded)
}

fn load_expander(folder: &Path, test: &Test) -> Result<Expander, String> {
    let mut paths = Vec::from_iter(test.expansion.clone());
    paths.retain(|path| !path.as_os_str().is_empty());
    let templates = load_all(
        folder,
        "expansion",
        &paths,
        Role::Expansion,
        ExpansionTemplate::load,
    )?;
    let mutators = load_all(
        folder,
        "mutators",
        &test.mutators,
        Role::Mutator,
        Mutator::load,
    )?;
    if templates.is_empty() && !mutators.is_empty() {
        return Err(
            "mutators: they change only what an `expansion` generates, and there is none"
                .to_owned(),
        );
    }
    let (expander, disabled) = Expander::new(templates, mutators);
    match disabled.first() {
        Some(disabled) => Err(format!("{}: {}", disabled.id, disabled.problem)),
        None => Ok(expander),
    }
}

/// Loads the documents in the files that a test's `field` names.
fn load_all<T>(
    folder: &Path,
    field: &str,
    paths: &[PathBuf],
    role: Role,
    load: fn(&Value) -> Result<T, LoadError>,
) -> Result<Vec<T>, String> {
    let mut loaded = Vec::new();
    for path in paths {
        let documents = read_all(folder, field, path)?;
        if documents.is_empty() {
            let file = folder.join(path);
            return Err(format!("{field}: {} holds no document", file.display()));
        }
        for document in documents {
            check_role(&document, field, role)?;
            loaded.push(load(&document.value).map_err(|error| located(&document, error))?);
        }
    }
    Ok(loaded)
}

fn check_role(document: &Manifest, field: &str, role: Role) -> Result<(), String> {
    let noun = match role {
        _ if Role::of(&Gvk::of(&document.value)) == Some(role) => return Ok(()),
        Role::Template => "a ConstraintTemplate",
        Role::Expansion => "an ExpansionTemplate",
        _ => "a mutator",
    };
    Err(format!("{field}: {} is not {noun}", document.origin))
}
