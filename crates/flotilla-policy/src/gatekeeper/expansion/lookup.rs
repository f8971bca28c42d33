//! Asks providers for the values that mutators have marked, once the mutators have settled.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::{Value, json};

use super::{
    edit::Change,
    external::{ExternalData, FailurePolicy, MARK},
    mutator::Mutator,
};
use crate::{
    identity::text,
    verdict::{Failure, FailureKind},
};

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
            key: text(&at[MARK][1]).to_owned(),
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
    for place in places {
        let (mutator, external, key) = (place.mutator, place.external, place.key);
        let provider = external.provider.as_str();
        let refusal = |problem: &str| {
            let problem = format!("the provider {provider}, on {key:?}: {problem}");
            Failure::of_expansion(mutator, problem)
        };
        let failure = match answers[provider].as_ref().map(|items| items.get(&key)) {
            Ok(Some(Ok(value))) if value.is_string() => {
                *place.slot = value.clone();
                continue;
            }
            Ok(Some(Ok(_))) => refusal("the value is not a string"),
            Ok(Some(Err(error))) => refusal(error),
            Ok(None) => refusal("no answer"),
            Err(problem) => Failure {
                kind: FailureKind::Provider,
                ..Failure::of_expansion(mutator, problem)
            },
        };
        *place.slot = match external.failure_policy {
            FailurePolicy::Fail => return Err(failure),
            FailurePolicy::Ignore => json!(key),
            FailurePolicy::UseDefault => json!(external.default),
        };
        if failure.kind == FailureKind::Provider && !doubts.contains(&failure) {
            doubts.push(failure);
        }
    }
    Ok(())
}
