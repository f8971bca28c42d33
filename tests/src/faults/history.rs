//! What the writes of one life have made.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Method;
use serde_json::Value;

use super::call::{Exchange, Server};
use super::store::{Key, Made};
use super::{items, text};

/// Every write passes through it in turn, so its objects are never behind the server's.
#[derive(Clone, Default)]
pub(super) struct History {
    /// The resource and the path of each, and its latest version.
    objects: BTreeMap<(String, String), Value>,
    /// The UIDs of the objects that are gone.
    pub gone: BTreeSet<String>,
    /// In the order of issue.
    pub tokens: Vec<String>,
    /// How many of them were issued before this step.
    pub old_tokens: usize,
    /// The UIDs of all Scans.
    pub scans: BTreeSet<String>,
    /// All that was ever made in the store. Whether it still exists is asked there. A bucket has
    /// its name and its ID.
    pub buckets: BTreeMap<String, String>,
    pub users: BTreeSet<String>,
    pub keys: Vec<Key>,
}

impl History {
    pub fn begin_step(&mut self) {
        self.old_tokens = self.tokens.len();
    }

    pub fn record(&mut self, exchange: &Exchange) {
        if exchange.call.server == Server::Api && exchange.call.is_write() {
            self.record_object(exchange);
        }
    }

    pub fn record_made(&mut self, made: Made) {
        self.buckets.extend(made.bucket);
        self.users.extend(made.user);
        self.keys.extend(made.key);
    }

    fn record_object(&mut self, Exchange { call, object, .. }: &Exchange) {
        let [resource, _, subresource] = call.target();
        if subresource == "token" {
            return self
                .tokens
                .push(text(&object["status"]["token"]).to_owned());
        }
        let key = (resource.to_owned(), call.object_path(object));
        let is_held = !items(&object["metadata"]["finalizers"]).is_empty();
        if !is_held && (call.method == Method::DELETE || is_deleted(object)) {
            let last = self.objects.remove(&key);
            return self.gone.extend(last.map(|last| uid(&last).to_owned()));
        }
        if resource == "scans" {
            self.scans.insert(uid(object).to_owned());
        }
        self.objects.insert(key, object.clone());
    }

    /// The API path and the latest version of each object of a resource.
    pub fn entries<'a>(&'a self, resource: &'a str) -> impl Iterator<Item = (&'a str, &'a Value)> {
        let objects = self.objects.iter();
        objects
            .filter_map(move |((of, path), object)| (of == resource).then_some((&**path, object)))
    }

    pub fn all<'a>(&'a self, resource: &'a str) -> impl Iterator<Item = &'a Value> {
        self.entries(resource).map(|(_, object)| object)
    }

    pub fn named<'a>(&'a self, resource: &'a str, wanted: &str) -> Option<&'a Value> {
        self.all(resource).find(|object| name(object) == wanted)
    }

    pub fn constraints(&self) -> impl Iterator<Item = &Value> {
        self.objects.values().filter(|object| is_constraint(object))
    }
}

pub(super) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(super) fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

/// The UID of its first owner, or nothing.
pub(super) fn owner(object: &Value) -> &str {
    text(&object["metadata"]["ownerReferences"][0]["uid"])
}

pub(super) fn annotation<'a>(object: &'a Value, key: &str) -> &'a str {
    text(&object["metadata"]["annotations"][key])
}

pub(super) fn is_deleted(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub(super) fn is_constraint(object: &Value) -> bool {
    text(&object["apiVersion"]).starts_with("constraints.gatekeeper.sh/")
}

/// The keys of a Secret and their decoded values.
pub(super) fn data(secret: &Value) -> impl Iterator<Item = (&String, String)> {
    let entries = secret["data"].as_object().into_iter().flatten();
    entries.map(|(key, value)| {
        let bytes = BASE64_STANDARD.decode(text(value)).unwrap_or_default();
        (key, String::from_utf8_lossy(&bytes).into_owned())
    })
}
