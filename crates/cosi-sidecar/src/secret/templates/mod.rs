//! The keys of a Secret that come from templates on an access and on its class.
//!
//! The Secret keeps a copy of each template that it was rendered from. The copies tell which keys
//! are ours, and let a key follow rotations while its template is broken or its class is gone.

mod format;
mod language;
mod quotes;
mod syntax;

use std::collections::BTreeMap;

use cosi_api::{BucketAccess, BucketAccessClass};
use ctrl_common::{Failure, Meta};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::ResourceExt;

use self::language::Values;
use super::{is_standard_key, parse};

/// The Secret's key follows. Both prefixes are equally long, so every key that fits one fits the other.
const TEMPLATE: &str = "flotilla/template.";
const COPY: &str = "flotilla/rendered.";
const MISSPELT: &str = "flotilla/templates.";
/// A template decides what a pod reads, so writing one is as good as writing the Secret. Only a
/// class can give that right to those who may edit an access.
const ACCESS_TEMPLATES: &str = "flotilla/access-templates";
const MAX_KEYS: usize = 16;
/// The API server's limits, less some room for the annotations of a grant. A write that broke them
/// would keep a new key from the Secret.
const MAX_DATA_BYTES: usize = 1 << 20;
const MAX_ANNOTATION_BYTES: usize = 250 << 10;

/// A template that is asked for.
struct Wanted {
    key: String,
    source: String,
    /// The annotation and its object, for an error.
    field: String,
    /// Why it must not be used.
    refusal: Option<String>,
}

/// The class's templates come first, so that an access's cannot take their names or their room.
fn wanted(
    secret: &Secret,
    access: &BucketAccess,
    class: Option<&BucketAccessClass>,
) -> Vec<Wanted> {
    fn of(object: &impl ResourceExt, kind: &str, prefix: &str) -> Vec<Wanted> {
        let wanted = with_prefix(object, prefix).map(|(key, source)| Wanted {
            key: key.into(),
            source: source.into(),
            field: format!("{prefix}{key} of {kind} {}", object.name_any()),
            refusal: None,
        });
        wanted.collect()
    }
    let mut wanted = match class {
        Some(class) => of(class, "BucketAccessClass", TEMPLATE),
        None => of(secret, "Secret", COPY),
    };
    for own in of(access, "BucketAccess", TEMPLATE) {
        let namesake = wanted.iter().find(|other| other.key == own.key);
        let refusal = match class {
            None if namesake.is_some_and(|copy| copy.source == own.source) => continue,
            None => Some(
                "cannot be added or changed while its class is gone or names another driver".into(),
            ),
            Some(class) if class.annotation(ACCESS_TEMPLATES) != Some("true") => Some(format!(
                "is not allowed, because BucketAccessClass {} lacks {ACCESS_TEMPLATES}=true",
                class.name_any()
            )),
            Some(_) => {
                namesake.map(|_| "its class has a template of that name: choose another".into())
            }
        };
        wanted.push(Wanted { refusal, ..own });
    }
    let on_class = class
        .into_iter()
        .flat_map(|class| of(class, "BucketAccessClass", MISSPELT));
    for misspelt in on_class.chain(of(access, "BucketAccess", MISSPELT)) {
        let refusal = Some(format!("is misspelt: write {TEMPLATE}{}", misspelt.key));
        wanted.push(Wanted {
            refusal,
            ..misspelt
        });
    }
    wanted
}

/// Brings the templated keys in line with the Secret's `BucketInfo`, and returns the first problem.
/// Without `class`, the Secret keeps the templates that it has.
pub fn render_templates(
    secret: &mut Secret,
    access: &BucketAccess,
    class: Option<&BucketAccessClass>,
) -> Option<Failure> {
    let copies: BTreeMap<String, String> = with_prefix(secret, COPY)
        .filter(|(key, _)| !is_standard_key(key))
        .map(|(key, source)| (key.into(), source.into()))
        .collect();
    let wanted = wanted(secret, access, class);
    for key in copies.keys() {
        secret.annotate(&format!("{COPY}{key}"), "");
        secret.data.get_or_insert_default().remove(key);
    }
    if wanted.is_empty() {
        return None;
    }
    let ca_bundle = super::Extras::of(secret).ca_bundle;
    let values = Values::new(&parse(secret)?.spec, &ca_bundle);
    let mut failure = None;
    for (
        index,
        Wanted {
            key,
            source,
            field,
            refusal,
        },
    ) in wanted.into_iter().enumerate()
    {
        let outcome = match refusal {
            Some(refusal) => Err(refusal),
            None if index >= MAX_KEYS => {
                Err(format!("a Secret has at most {MAX_KEYS} templated keys"))
            }
            None => add(secret, &key, &source, &values).inspect_err(|_| {
                // The application goes on with the last template that worked, if that still does.
                if let Some(last) = copies.get(&key).filter(|last| **last != source) {
                    let _ = add(secret, &key, last, &values);
                }
            }),
        };
        if let (Err(problem), None) = (outcome, &failure) {
            failure = Some(Failure::stall(&field, problem).because("InvalidTemplate"));
        }
    }
    failure
}

/// The annotations that start with `prefix` and are not empty, without that prefix.
fn with_prefix<'a>(
    object: &'a impl ResourceExt,
    prefix: &'a str,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    let annotations = object.annotations().iter();
    annotations
        .filter(|(_, value)| !value.is_empty())
        .filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value.as_str())))
}

/// Adds one key with the copy of its template, or changes nothing.
fn add(secret: &mut Secret, key: &str, source: &str, values: &Values) -> Result<(), String> {
    if is_standard_key(key) {
        return Err(format!("{key} is a standard key: choose another name"));
    }
    // The name of an annotation has no other character that a Secret's key must not have.
    if key.starts_with("..") {
        return Err("a Secret's key cannot start with two dots".into());
    }
    let mut data = secret.data.iter().flatten();
    if data.any(|(other, _)| other == key) {
        return Err(format!(
            "somebody else has put {key} into the Secret: remove it, or choose another name"
        ));
    }
    let text = language::render(key, source, values)?;
    let copy = format!("{COPY}{key}");
    let (data, annotations) = (secret.data.iter().flatten(), secret.annotations().iter());
    let data: usize = data.map(|(_, value)| value.0.len()).sum();
    let annotations: usize = annotations.map(|(key, text)| key.len() + text.len()).sum();
    if data + text.len() > MAX_DATA_BYTES
        || annotations + copy.len() + source.len() > MAX_ANNOTATION_BYTES
    {
        return Err("the Secret has no room for this key".into());
    }
    secret.annotate(&copy, source);
    let data = secret.data.get_or_insert_default();
    data.insert(key.into(), ByteString(text.into()));
    Ok(())
}

#[cfg(test)]
mod tests;
