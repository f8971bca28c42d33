//! A mutator's `externalData`. Its places are marked, and filled once the mutators have settled.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Failure, Mutator, edit::Change};
use crate::LoadError;

/// The one key of a map that stands for a value to come.
const MARK: &str = "\0externalData";

/// By key, a provider's value or its error.
pub type Items = HashMap<String, Result<Value, String>>;

/// The providers, as mutators ask them.
pub trait Lookup {
    /// The error is for a provider that gave no usable answer. It may block.
    fn look_up(&self, provider: &str, keys: &[String]) -> Result<Items, String>;
}

/// A [`Lookup`] for where external data is off.
pub struct NoProviders;

impl Lookup for NoProviders {
    fn look_up(&self, provider: &str, _: &[String]) -> Result<Items, String> {
        Err(format!(
            "it needs the provider {provider}, and external data is off"
        ))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ExternalData {
    provider: String,
    pub data_source: DataSource,
    failure_policy: FailurePolicy,
    default: String,
}

#[derive(Default, PartialEq, Deserialize)]
pub(super) enum DataSource {
    #[default]
    ValueAtLocation,
    Username,
}

#[derive(Default, PartialEq, Deserialize)]
enum FailurePolicy {
    #[default]
    Fail,
    Ignore,
    UseDefault,
}

impl ExternalData {
    pub fn check(&self, field: &str) -> Result<(), LoadError> {
        if self.provider.is_empty() {
            return Err(LoadError::invalid(format!("{field}.provider"), "required"));
        }
        if self.failure_policy == FailurePolicy::UseDefault && self.default.is_empty() {
            return Err(LoadError::invalid(
                format!("{field}.default"),
                "required with the failurePolicy UseDefault",
            ));
        }
        Ok(())
    }

    /// `None` if the old value cannot be a key. An audit has no user, so the key of `Username` is
    /// empty, unless there is an old value: Gatekeeper prefers that.
    pub fn placeholder(&self, mutator: usize, old: Option<&Value>) -> Option<Value> {
        let key = match old {
            Some(old) => old.as_str().or(old[MARK][1].as_str())?,
            None => "",
        };
        Some(json!({MARK: [mutator, key]}))
    }
}

struct Place<'a> {
    slot: &'a mut Value,
    key: String,
    mutator: &'a str,
    external: &'a ExternalData,
}

fn find_places<'a>(at: &'a mut Value, mutators: &'a [Mutator], places: &mut Vec<Place<'a>>) {
    let marked = at[MARK][0].as_u64();
    if let Some(mutator) = marked.and_then(|index| mutators.get(index as usize))
        && let Change::External(external) = &mutator.edit.change
    {
        return places.push(Place {
            key: at[MARK][1].as_str().unwrap_or_default().to_owned(),
            slot: at,
            mutator: &mutator.id,
            external,
        });
    }
    let descend = |inner| find_places(inner, mutators, places);
    match at {
        Value::Object(fields) => fields.values_mut().for_each(descend),
        Value::Array(items) => items.iter_mut().for_each(descend),
        _ => {}
    }
}

/// Asks each provider once. One that is down goes into `doubts` if the failure policy carries on.
pub(super) fn resolve(
    object: &mut Value,
    mutators: &[Mutator],
    providers: &dyn Lookup,
    doubts: &mut Vec<Failure>,
) -> Result<(), Failure> {
    let mut places = Vec::new();
    find_places(object, mutators, &mut places);
    let mut keys: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for Place { external, key, .. } in &places {
        keys.entry(&external.provider)
            .or_default()
            .insert(key.clone());
    }
    let answers: BTreeMap<_, _> = keys
        .into_iter()
        .map(|(provider, keys)| (provider, providers.look_up(provider, &Vec::from_iter(keys))))
        .collect();
    for Place {
        slot,
        key,
        mutator,
        external,
    } in places
    {
        let provider = external.provider.as_str();
        let refusal = |problem: &str| {
            Failure::of(
                mutator,
                format!("the provider {provider}, on {key:?}: {problem}"),
            )
        };
        let failure = match answers[provider].as_ref().map(|items| items.get(&key)) {
            Ok(Some(Ok(value))) if value.is_string() => {
                *slot = value.clone();
                continue;
            }
            Ok(Some(Ok(_))) => refusal("the value is not a string"),
            Ok(Some(Err(error))) => refusal(error),
            Ok(None) => refusal("no answer"),
            Err(problem) => Failure {
                is_provider: true,
                ..Failure::of(mutator, problem)
            },
        };
        *slot = match external.failure_policy {
            FailurePolicy::Fail => return Err(failure),
            FailurePolicy::Ignore => json!(key),
            FailurePolicy::UseDefault => json!(external.default),
        };
        if failure.is_provider && !doubts.contains(&failure) {
            doubts.push(failure);
        }
    }
    Ok(())
}
