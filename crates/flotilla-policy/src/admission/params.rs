//! A binding's `paramRef`: which parameters it has for an object.

use policy_rego::Topic;
use serde::Deserialize;
use serde_json::Value;

use super::lookups::{Lookup, Reader};
use crate::{
    error::{LoadError, or_default, read},
    identity::Gvk,
    selector::Selector,
    store::{Store, Stored},
};

const FIELD: &str = "spec.paramRef";
pub(crate) const NOT_FOUND: &str =
    "no params found for policy binding with `Deny` parameterNotFoundAction";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ParamRef {
    #[serde(default, deserialize_with = "or_default")]
    name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub namespace: String,
    selector: Option<Selector>,
    parameter_not_found_action: NotFoundAction,
    /// The policy's `paramKind`.
    #[serde(skip)]
    pub kind: Gvk,
    /// Whether the policy has `failurePolicy: Ignore`.
    #[serde(skip)]
    pub ignores_errors: bool,
}

#[derive(PartialEq, Deserialize)]
enum NotFoundAction {
    Allow,
    Deny,
}

impl ParamRef {
    pub fn load(binding: &Value) -> Result<Option<Self>, LoadError> {
        let Some(reference) = read::<Option<Self>>(binding, FIELD)? else {
            return Ok(None);
        };
        match (&*reference.name, &reference.selector) {
            ("", Some(selector)) => selector.check(&format!("{FIELD}.selector"))?,
            ("", None) | (_, Some(_)) => {
                return Err(LoadError::invalid(
                    FIELD,
                    "it must have either a name or a selector",
                ));
            }
            _ => {}
        }
        Ok(Some(reference))
    }

    /// What it asks for, in words.
    pub fn describe(&self) -> String {
        match &*self.name {
            "" => format!("{} by a selector", self.kind.kind),
            name => format!("{} {name}", self.kind.kind),
        }
    }

    /// What the search rests on, if it is the same for every object.
    pub fn shared_topics(&self, lookup: &Lookup) -> Vec<Topic> {
        let empty = Store::default();
        let reader = Reader::new(&[], &empty);
        if !self.namespace.is_empty() || lookup.kind.namespaced == Some(false) {
            // A search notes its topics whatever it finds.
            drop(self.find(lookup, &reader, ""));
        }
        reader.topics.unwrap_or_default().into_inner()
    }

    /// The parameters for a request in `namespace`. The error is the API server's.
    pub fn find<'a>(
        &self,
        lookup: &'a Lookup,
        reader: &Reader<'a>,
        namespace: &str,
    ) -> Result<Vec<&'a Stored>, &'static str> {
        let namespace = match (&*self.namespace, lookup.kind.namespaced) {
            ("", Some(true)) if namespace.is_empty() => {
                return Err(
                    "cannot use namespaced paramRef in policy binding that matches cluster-scoped resources",
                );
            }
            ("", _) => namespace,
            (_, Some(false)) => {
                return Err(
                    "paramRef.namespace must not be provided for a cluster-scoped `paramKind`",
                );
            }
            (own, _) => own,
        };
        let found = match &self.selector {
            Some(selector) => {
                let mut all = reader.find_all(lookup, namespace);
                all.retain(|it| selector.matches(&it.json()["metadata"]["labels"]));
                all
            }
            None => Vec::from_iter(reader.find(lookup, namespace, &self.name)),
        };
        if found.is_empty() && self.parameter_not_found_action == NotFoundAction::Deny {
            return Err(NOT_FOUND);
        }
        Ok(found)
    }
}
