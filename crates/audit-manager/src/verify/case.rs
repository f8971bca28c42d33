//! Runs one test's constraint on one case.

use std::{path::Path, slice, sync::Arc};

use policy_engine::{
    Constraint, EnforcementPoint, FailureKind, Gvk, Inventory, LoadError, LoadErrorKind, Options,
    Review, Reviewer, Template,
};

use super::suite::{Case, Test};
use crate::{
    files::FileNamespaces,
    manifests::{self, Manifest},
    policies::Role,
};

/// The test's constraint. `None` if the test says that it is invalid, and it is.
pub fn load_constraint(
    folder: &Path,
    test: &Test,
    options: &Options,
) -> Result<Option<Constraint>, String> {
    if test
        .expansion
        .as_ref()
        .is_some_and(|path| !path.as_os_str().is_empty())
    {
        return Err("expansion: ExpansionTemplates are not supported".to_owned());
    }
    if let Some(field) = test
        .unknown
        .keys()
        .next()
        .filter(|_| test.cases.is_empty() && !test.invalid)
    {
        return Err(format!("it has no `cases`, but an unknown field `{field}`"));
    }
    let document = read_one(folder, "template", &test.template)?;
    if Role::of(&Gvk::of(&document.value)) != Some(Role::Template) {
        return Err(format!(
            "template: {} is not a ConstraintTemplate",
            document.origin
        ));
    }
    let template =
        Template::load(&document.value, options).map_err(|error| located(&document, error))?;
    if let Some(problem) = template.broken_expressions().first() {
        return Err(format!("{}: {problem}", document.origin));
    }
    let document = read_one(folder, "constraint", &test.constraint)?;
    match Constraint::load(
        &document.value,
        Arc::new(template),
        EnforcementPoint::Offline,
    ) {
        Ok(_) if test.invalid => Err(format!(
            "{}: the test says `invalid: true`, but the constraint fits its schema",
            document.origin
        )),
        Ok(constraint) => Ok(Some(constraint)),
        Err(error) if test.invalid && error.kind == LoadErrorKind::Schema => Ok(None),
        Err(error) => Err(located(&document, error)),
    }
}

pub fn run(folder: &Path, constraint: &Constraint, case: &Case) -> Result<(), String> {
    if case.assertions.is_empty() {
        return Err("assertions: a case needs at least one".to_owned());
    }
    let (mut inventory, mut namespaces) = (Inventory::default(), Vec::new());
    for path in &case.inventory {
        for Manifest { value, .. } in read_all(folder, "inventory", path)? {
            inventory.insert(&value);
            namespaces.extend(Gvk::of(&value).is_namespace().then_some(value));
        }
    }
    let object = read_one(folder, "object", &case.object)?;
    let gvk = Gvk::of(&object.value);
    let mut review = match (gvk.group.as_str(), gvk.kind.as_str()) {
        ("admission.k8s.io", "AdmissionReview") => {
            Review::of_admission(&object.value).map_err(|error| located(&object, error))?
        }
        _ => Review::of_object(object.value),
    };
    if let Some(namespace) = FileNamespaces::new(namespaces.into_iter()).get(review.namespace()) {
        review = review.in_namespace(namespace.as_ref().clone());
    }

    let mut messages = Vec::new();
    if let Some(verdict) =
        Reviewer::new(slice::from_ref(constraint), &inventory).review(0, &review.prepare())
    {
        if let Some(failure) = verdict
            .failure
            .filter(|failure| failure.kind != FailureKind::UnknownNamespace)
        {
            return Err(format!(
                "the policy {} failed: {}",
                constraint.template().kind(),
                failure.message
            ));
        }
        messages.extend(
            verdict
                .violations
                .into_iter()
                .map(|violation| violation.message),
        );
    }
    let check = |(index, assertion): (usize, &super::suite::Assertion)| {
        assertion
            .check(&messages)
            .map_err(|problem| format!("assertions[{index}]: {problem}"))
    };
    case.assertions.iter().enumerate().try_for_each(check)
}

fn located(document: &Manifest, error: LoadError) -> String {
    format!("{}: {error}", document.origin)
}

fn read_all(folder: &Path, field: &str, path: &Path) -> Result<Vec<Manifest>, String> {
    if path.as_os_str().is_empty() {
        return Err(format!("{field}: it names no file"));
    }
    let mut read = Vec::new();
    manifests::read_file(&folder.join(path), &mut |manifest| read.push(manifest));
    read.into_iter()
        .collect::<Result<_, _>>()
        .map_err(|error| format!("{field}: {error}"))
}

fn read_one(folder: &Path, field: &str, path: &Path) -> Result<Manifest, String> {
    match <[Manifest; 1]>::try_from(read_all(folder, field, path)?) {
        Ok([manifest]) => Ok(manifest),
        Err(all) => Err(format!(
            "{field}: {} must hold one object, not {}",
            folder.join(path).display(),
            all.len()
        )),
    }
}
