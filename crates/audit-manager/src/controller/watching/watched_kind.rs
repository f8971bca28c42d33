//! The documents of one kind, whole, as their feed shows them.

use std::{collections::BTreeMap, sync::Arc};

use audit_core::{Gap, Header, Health, RawObject, Reason, Update};
use serde_json::Value;

use crate::{
    cluster::{Depth, Feed, Form, Resource, parse},
    policies::{Document, Documents, Role, is_same_version},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Policies(Role),
    PodStatuses,
    /// CRDs or APIServices. None is kept: all that counts is that one has changed.
    Kinds,
}

impl Content {
    pub fn depth(self) -> Depth {
        if self == Self::Kinds {
            Depth::Signals
        } else {
            Depth::Objects(Form::Whole)
        }
    }
}

struct Item {
    value: Result<Arc<Value>, String>,
    /// Whether the latest list has shown it.
    is_seen: bool,
}

pub struct WatchedKind {
    pub content: Content,
    pub resource: Resource,
    _feed: Feed,
    pub health: Health,
    pub is_listed: bool,
    items: BTreeMap<String, Item>,
}

impl WatchedKind {
    pub fn new(content: Content, resource: &Resource, feed: Feed) -> Self {
        Self {
            content,
            resource: resource.clone(),
            _feed: feed,
            health: Health::default(),
            is_listed: false,
            items: BTreeMap::new(),
        }
    }

    /// Tells whether it changes anything but a policy's status.
    pub fn receive(&mut self, update: Update) -> bool {
        match update {
            Update::ListStarted => {
                self.items
                    .values_mut()
                    .for_each(|item| item.is_seen = false);
                false
            }
            Update::Listed(page) => {
                page.into_iter().filter(|change| self.apply(change)).count() > 0
            }
            Update::Changed(change) => self.content == Content::Kinds || self.apply(&change),
            Update::Deleted(raw) => {
                self.content == Content::Kinds || self.items.remove(&name_of(&raw)).is_some()
            }
            Update::ListFinished => {
                let vanished = self.items.extract_if(.., |_, item| !item.is_seen).count();
                !std::mem::replace(&mut self.is_listed, true)
                    || vanished > 0
                    || self.content == Content::Kinds
            }
            Update::Health(health) => {
                self.health = health;
                !self.is_listed || !matches!(self.content, Content::Policies(_))
            }
        }
    }

    fn apply(&mut self, raw: &RawObject) -> bool {
        let value = parse(&self.resource.gvk, &raw.json).map(Arc::new);
        let old = self.items.insert(
            name_of(raw),
            Item {
                value: value.clone(),
                is_seen: true,
            },
        );
        let (Some(Item { value: Ok(old), .. }), Ok(new)) = (old, value) else {
            return true;
        };
        match self.content {
            Content::Policies(_) => {
                let differs = |field| old["metadata"][field] != new["metadata"][field];
                !is_same_version(&old, &new) || differs("labels") || differs("annotations")
            }
            _ => old != new,
        }
    }

    pub fn is_pending(&self) -> bool {
        !self.is_listed && self.health.trouble().is_none()
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Value>> {
        self.items.get(name)?.value.as_ref().ok()
    }

    /// An error unless they are up to date.
    pub fn values(&self) -> Result<Vec<Value>, String> {
        match self.health.trouble() {
            Some(trouble) => Err(trouble.message.clone()),
            None if !self.is_listed => Err("they are not listed yet".to_owned()),
            None => self
                .items
                .values()
                .map(|item| item.value.clone().map(Arc::unwrap_or_clone))
                .collect(),
        }
    }

    pub fn gap(&self) -> Option<Gap> {
        let trouble = self.health.trouble()?;
        Some(Gap::new(
            Reason::PoliciesUnreadable,
            &self.resource.gvk,
            &trouble.message,
        ))
    }

    pub fn add_to(&self, documents: &mut Documents, namespace: &str) {
        let Content::Policies(role) = self.content else {
            return;
        };
        if !self.is_listed {
            return self
                .gap()
                .into_iter()
                .for_each(|gap| documents.add_unreadable(role, gap));
        }
        for item in self.items.values() {
            match &item.value {
                Ok(value) => documents.add(
                    role,
                    Document {
                        value: Value::clone(value),
                        origin: None,
                    },
                    namespace,
                ),
                Err(problem) => documents.missed.push(Gap::new(
                    Reason::ObjectUnreadable,
                    &self.resource.gvk,
                    problem,
                )),
            }
        }
    }
}

fn name_of(raw: &RawObject) -> String {
    Header::of(&raw.json).unwrap_or_default().name.into_owned()
}
