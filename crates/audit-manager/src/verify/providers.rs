//! Providers that answer from files, so that a Suite needs no network.

use std::collections::HashMap;

use flotilla_policy::gatekeeper::{
    Answer, Providers,
    expansion::{Items, Lookup},
};
use serde_json::Value;

use crate::providers::{Reply, Response};

/// By the name of the provider.
#[derive(Default)]
pub struct Recorded(HashMap<String, Response>);

impl Recorded {
    /// Adds a ProviderResponse that is named after its provider.
    pub fn add(&mut self, document: &Value) -> Result<(), String> {
        let name = document["metadata"]["name"]
            .as_str()
            .filter(|_| document["kind"] == "ProviderResponse");
        let name =
            name.ok_or("it is not a ProviderResponse with the provider's name as metadata.name")?;
        let response = serde_path_to_error::deserialize(&document["response"]);
        let response = response.map_err(|error| format!("response: {error}"))?;
        match self.0.insert(name.to_owned(), response) {
            Some(_) => Err(format!("there is another response of the provider {name}")),
            None => Ok(()),
        }
    }

    /// A key that the file lacks is an error: the policy would otherwise pass unseen.
    fn reply(&self, provider: &str, keys: &[String]) -> Result<Reply, String> {
        let recorded = self.0.get(provider);
        let recorded = recorded
            .ok_or_else(|| format!("the test's `providers` have no response of {provider}"))?;
        let item = |key: &String| match recorded.items.iter().find(|item| item.key == *key) {
            None if recorded.system_error.is_empty() => Some(Err(format!(
                "the response of the provider {provider} has no item for the key {key:?}"
            ))),
            found => found.cloned().map(Ok),
        };
        let response = Response {
            items: keys.iter().filter_map(item).collect::<Result<_, _>>()?,
            idempotent: recorded.idempotent,
            system_error: recorded.system_error.clone(),
        };
        let status = if keys.is_empty() { 0 } else { 200 };
        Ok(Reply { status, response })
    }
}

impl Providers for Recorded {
    /// A recorded `systemError` is what the test is about, and so no failure.
    fn ask(&self, provider: &str, keys: &[String]) -> Answer {
        let reply = self.reply(provider, keys);
        Answer {
            value: reply.as_ref().map(Reply::to_rego).unwrap_or_default(),
            failure: reply.err(),
        }
    }
}

impl Lookup for Recorded {
    fn look_up(&self, provider: &str, keys: &[String]) -> Result<Items, String> {
        let items = self.reply(provider, keys)?.into_items();
        // As errors of the keys, which the mutator's failure policy then decides on.
        let fail_all = |problem: String| {
            Items::from_iter(keys.iter().map(|key| (key.clone(), Err(problem.clone()))))
        };
        Ok(items.unwrap_or_else(fail_all))
    }
}
