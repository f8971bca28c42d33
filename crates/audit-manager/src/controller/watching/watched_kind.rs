//! The documents of one kind, whole, as their feed shows them.

use std::{collections::BTreeMap, sync::Arc};

use audit_core::{Gap, Header, Health, RawObject, Reason, Update};
use serde_json::Value;

use crate::{
    cluster::{Feed, Resource, parse},
    controller::pod_status::Listing,
    policies::{Documents, Found, Query, Role, is_same_version},
};

struct Item {
    value: Result<Arc<Value>, String>,
    /// The latest list has shown the document.
    is_seen: bool,
}

pub struct WatchedKind {
    /// `None` for PodStatus objects.
    pub role: Option<Role>,
    pub resource: Resource,
    /// If there is just one, only what it finds is kept.
    pub queries: Vec<Query>,
    _feed: Feed,
    /// Until then, what arrives is left over from the kind's previous feed.
    has_started: bool,
    pub health: Health,
    pub is_listed: bool,
    /// By namespace and name.
    items: BTreeMap<(String, String), Item>,
}

impl WatchedKind {
    pub fn new(role: Option<Role>, resource: &Resource, queries: Vec<Query>, feed: Feed) -> Self {
        Self {
            role,
            resource: resource.clone(),
            queries,
            _feed: feed,
            has_started: false,
            health: Health::default(),
            is_listed: false,
            items: BTreeMap::new(),
        }
    }

    /// Tells whether the update changes anything but a policy's status.
    pub fn receive(&mut self, update: Update) -> bool {
        match update {
            Update::ListStarted => {
                self.has_started = true;
                for item in self.items.values_mut() {
                    item.is_seen = false;
                }
                false
            }
            _ if !self.has_started => false,
            Update::Listed(page) => page.iter().filter(|raw| self.apply(raw)).count() > 0,
            Update::Changed(raw) => self.apply(&raw),
            Update::Deleted(raw) => self.items.remove(&name_in(&raw)).is_some(),
            Update::ListFinished => {
                let vanished = self.items.extract_if(.., |_, item| !item.is_seen).count();
                !std::mem::replace(&mut self.is_listed, true) || vanished > 0
            }
            Update::Health(health) => {
                self.health = health;
                !self.is_listed || self.role.is_none()
            }
        }
    }

    fn apply(&mut self, raw: &RawObject) -> bool {
        let (namespace, name) = name_in(raw);
        let value = parse(&self.resource.gvk, &raw.json);
        let value = match (&self.queries[..], value) {
            ([only], Ok(value)) => only.narrow(value).map(Ok),
            (_, value) => Some(value),
        };
        let Some(value) = value.map(|it| it.map(Arc::new)) else {
            return self.items.remove(&(namespace, name)).is_some();
        };
        let item = Item {
            value: value.clone(),
            is_seen: true,
        };
        let old = self.items.insert((namespace, name), item);
        let (Some(Item { value: Ok(old), .. }), Ok(new)) = (old, value) else {
            return true;
        };
        if self.role.is_none() || self.queries.iter().any(|it| !it.gvk.version.is_empty()) {
            return old != new;
        }
        let differs = |field| old["metadata"][field] != new["metadata"][field];
        !is_same_version(&old, &new)
            || ["labels", "annotations", "ownerReferences"]
                .into_iter()
                .any(differs)
    }

    pub fn is_pending(&self) -> bool {
        !self.is_listed && self.health.trouble().is_none()
    }

    /// A document that is in no namespace.
    pub fn get(&self, name: &str) -> Option<&Arc<Value>> {
        self.items
            .get(&(String::new(), name.to_owned()))?
            .value
            .as_ref()
            .ok()
    }

    pub fn answer(&self, query: &Query) -> Found {
        let mut found = Found {
            is_namespaced: Some(self.resource.namespaced),
            ..Found::NOTHING
        };
        if !self.is_listed {
            found.is_forbidden = self.health.trouble().is_some_and(|it| it.code == Some(403));
            found
                .gaps
                .extend(self.health.trouble().map(|it| query.gap(&it.message)));
            return found;
        }
        for item in self.items.values() {
            found.add_listed(query, item.value.clone().map(Arc::unwrap_or_clone));
        }
        found
    }

    /// The objects are unknown unless they are up to date.
    pub fn listing(&self) -> Listing {
        if !self.is_listed || self.health.trouble().is_some() {
            return Listing::Unknown;
        }
        let objects: Result<_, _> = self.items.values().map(|it| it.value.clone()).collect();
        objects.map_or(Listing::Unknown, Listing::Listed)
    }

    pub fn gap(&self) -> Option<Gap> {
        let (gvk, trouble) = (&self.resource.gvk, self.health.trouble()?);
        Some(Gap::new(Reason::PoliciesUnreadable, gvk, &trouble.message))
    }

    pub fn add_to(&self, documents: &mut Documents, namespace: &str) {
        let Some(role) = self.role.filter(|role| *role != Role::Queried) else {
            return;
        };
        if self.is_listed {
            let value = |item: &Item| item.value.clone().map(Arc::unwrap_or_clone);
            let objects = self.items.values().map(value).collect();
            documents.add_listed(role, &self.resource.gvk, objects, namespace);
        } else if let Some(gap) = self.gap() {
            documents.add_unreadable(role, gap);
        }
    }
}

fn name_in(raw: &RawObject) -> (String, String) {
    let header = Header::of(&raw.json).unwrap_or_default();
    (header.namespace.into_owned(), header.name.into_owned())
}
