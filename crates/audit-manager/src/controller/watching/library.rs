//! The cluster's policy documents as they change, and word of kinds that come and go.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use policy_engine::{CONSTRAINT_GROUP, Gvk};
use serde_json::Value;
use tokio::{sync::mpsc, time::Instant};

use super::shelf::{Holds, Shelf};
use crate::{
    cluster::{Api, Delivery, Discovery, Feeds, Resource, Update, crds_resource},
    controller::pod_status::Subject,
    coverage::{Gap, Reason},
    policies::{ConstraintId, Documents, Role, Source, is_same_version},
};

const PAGE_SIZE: u32 = 500;
/// Policies are often applied by the dozen.
const GATHER: Duration = Duration::from_millis(100);
/// Discovery lags behind a CRD or an APIService.
const DISCOVERY_LAGS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];

/// Whom a delivery concerns.
#[derive(Default)]
pub struct Effect {
    pub planner: bool,
    pub publisher: bool,
}

pub struct Library {
    namespace: String,
    sources: Vec<(Holds, Resource)>,
    feeds: Feeds<Delivery>,
    shelves: BTreeMap<Gvk, Shelf>,
    /// The versions of the constraints' group that could not be discovered.
    undiscovered: Vec<Gap>,
    /// When the documents first differed from those last taken.
    outdated: Option<Instant>,
    /// See [`Documents::relisted`].
    relisted: Option<Instant>,
    /// When to look for new kinds.
    discoveries: Vec<Instant>,
    /// It changes when a PodStatus does.
    pub pod_status_version: u64,
}

impl Library {
    pub fn new(
        api: &Api,
        namespace: &str,
        sources: Vec<&'static Source>,
        interval: Duration,
    ) -> (Self, mpsc::UnboundedReceiver<Delivery>) {
        let (sender, deliveries) = mpsc::unbounded_channel();
        let policy = |source: &Source| {
            let resource = Resource::known(source.api_version, source.kind, source.plural);
            (
                Holds::Policies(source.role),
                Resource {
                    namespaced: source.namespaced,
                    ..resource
                },
            )
        };
        let pod_statuses = [Subject::Template, Subject::Constraint].map(|subject| {
            (
                Holds::PodStatuses,
                Resource {
                    namespaced: true,
                    ..subject.resource()
                },
            )
        });
        let mut library = Self {
            namespace: namespace.to_owned(),
            sources: sources
                .into_iter()
                .map(policy)
                .chain(pod_statuses)
                .collect(),
            feeds: Feeds::new(api, PAGE_SIZE, interval, sender),
            shelves: BTreeMap::new(),
            undiscovered: Vec::new(),
            outdated: Some(Instant::now()),
            relisted: None,
            discoveries: Vec::new(),
            pod_status_version: 0,
        };
        library.shelve(Holds::Kinds, crds_resource());
        library.shelve(
            Holds::Kinds,
            Resource::known("apiregistration.k8s.io/v1", "APIService", "apiservices"),
        );
        (library, deliveries)
    }

    /// The API groups that serve what it holds.
    pub fn groups(&self) -> Vec<String> {
        let groups = self
            .sources
            .iter()
            .map(|(_, resource)| resource.gvk.group.clone());
        groups.chain([CONSTRAINT_GROUP.to_owned()]).collect()
    }

    pub fn resources(&self) -> Vec<Resource> {
        let shelves = self
            .shelves
            .values()
            .filter(|shelf| shelf.holds != Holds::Kinds);
        shelves.map(|shelf| shelf.resource.clone()).collect()
    }

    /// Follows the kinds of document that the cluster serves, or may serve, and no others.
    pub fn arrange(&mut self, discovery: &Discovery) {
        let constraints = discovery
            .preferred()
            .filter(|resource| resource.gvk.group == CONSTRAINT_GROUP);
        let may_be_served = |gvk| discovery.find(gvk).is_some() || discovery.failure(gvk).is_some();
        let wanted: BTreeMap<_, _> = (self
            .sources
            .iter()
            .filter(|(_, resource)| may_be_served(&resource.gvk))
            .cloned())
        .chain(constraints.map(|resource| (Holds::Policies(Role::Constraint), resource.clone())))
        .map(|(holds, resource)| (resource.gvk.clone(), (holds, resource)))
        .collect();
        let before = self.shelves.len();
        self.shelves
            .retain(|gvk, shelf| shelf.holds == Holds::Kinds || wanted.contains_key(gvk));
        let undiscovered: Vec<_> = (discovery.failures.iter())
            .filter(|(api_version, _)| Gvk::new(api_version, "").group == CONSTRAINT_GROUP)
            .map(|(api_version, error)| {
                Gap::new(
                    Reason::PoliciesUnreadable,
                    api_version,
                    format!("cannot discover its kinds: {error}"),
                )
            })
            .collect();
        if self.shelves.len() != before || undiscovered != self.undiscovered {
            self.outdated.get_or_insert_with(Instant::now);
        }
        self.undiscovered = undiscovered;
        wanted
            .into_values()
            .for_each(|(holds, resource)| self.shelve(holds, resource));
    }

    fn shelve(&mut self, holds: Holds, resource: Resource) {
        let namespace = if resource.namespaced {
            self.namespace.as_str()
        } else {
            ""
        };
        let start = || {
            Shelf::new(
                holds,
                &resource,
                self.feeds.start(&resource, namespace, holds.depth()),
            )
        };
        self.shelves
            .entry(resource.gvk.clone())
            .or_insert_with(start);
    }

    pub fn receive(&mut self, Delivery { feed, update, .. }: Delivery) -> Effect {
        let Some(shelf) = self
            .shelves
            .values_mut()
            .find(|shelf| shelf.feed.id == feed)
        else {
            return Effect::default();
        };
        let (now, is_about_health) = (Instant::now(), matches!(update, Update::Health(_)));
        let is_change = matches!(update, Update::Changed(_));
        let is_relist = matches!(update, Update::ListFinished)
            && shelf.is_listed
            && shelf.holds != Holds::Kinds;
        if is_relist {
            self.relisted = Some(now);
            self.outdated.get_or_insert(now);
        }
        let is_news = shelf.receive(update) || is_relist;
        match shelf.holds {
            _ if !is_news => {}
            Holds::Policies(_) => drop(self.outdated.get_or_insert(now)),
            Holds::PodStatuses => self.pod_status_version += 1,
            Holds::Kinds => {
                let soonest = self
                    .discoveries
                    .iter()
                    .copied()
                    .chain(is_change.then(|| now + GATHER))
                    .min();
                self.discoveries = soonest
                    .into_iter()
                    .chain(DISCOVERY_LAGS.map(|lag| now + lag))
                    .collect();
            }
        }
        Effect {
            planner: is_news,
            publisher: is_about_health || (is_news && shelf.holds == Holds::PodStatuses),
        }
    }

    /// Whether each kind of document has been listed, or has failed to be.
    pub fn is_ready(&self) -> bool {
        self.shelves
            .values()
            .all(|shelf| shelf.holds == Holds::Kinds || !shelf.is_pending())
    }

    /// Whether a new kind would be noticed without looking for it.
    pub fn hears_of_kinds(&self) -> bool {
        self.shelves
            .values()
            .all(|shelf| shelf.holds != Holds::Kinds || shelf.health.trouble().is_none())
    }

    /// When the plan that was begun at `planned` is to be made again, if anything calls for that.
    pub fn next_plan(&mut self, planned: Instant) -> Option<Instant> {
        self.discoveries.retain(|due| *due > planned);
        self.discoveries
            .iter()
            .copied()
            .chain(self.outdated.map(|since| since + GATHER))
            .min()
    }

    /// `None` unless they have changed since the last call.
    pub fn take_documents(&mut self) -> Option<Documents> {
        self.outdated.take()?;
        let mut documents = Documents {
            relisted: self.relisted.map(Instant::into_std),
            ..Documents::default()
        };
        documents.missed.clone_from(&self.undiscovered);
        self.shelves
            .values()
            .for_each(|shelf| shelf.add_to(&mut documents, &self.namespace));
        Some(documents)
    }

    /// The kinds of document that were listed, but whose changes do not arrive now.
    pub fn gaps(&self, loaded: &Documents) -> Vec<Gap> {
        let gap = |shelf: &Shelf| {
            let (Holds::Policies(role), true) = (shelf.holds, shelf.is_listed) else {
                return None;
            };
            let gap = shelf.gap()?;
            let is_affected = |id: &&ConstraintId| match role {
                Role::Constraint => id.kind == shelf.resource.gvk.kind,
                Role::Mutator => !loaded.expansions.is_empty(),
                Role::Provider | Role::Connection => false,
                _ => true,
            };
            Some(gap.affecting(loaded.constraints.keys().filter(is_affected)))
        };
        self.shelves.values().filter_map(gap).collect()
    }

    /// Why the API server does not answer about templates, if so.
    pub fn outage(&self) -> Option<String> {
        let templates = self
            .shelves
            .values()
            .find(|shelf| shelf.holds == Holds::Policies(Role::Template))?;
        templates
            .health
            .trouble()
            .filter(|trouble| trouble.is_outage)
            .map(|trouble| trouble.message.clone())
    }

    /// Each loaded constraint with its status of now, unless it has been edited or replaced since.
    pub fn latest_constraints(&self, loaded: &Documents) -> BTreeMap<ConstraintId, Arc<Value>> {
        let latest = loaded.constraints.iter().filter_map(|(id, document)| {
            let latest = self.shelves.get(&Gvk::of(&document.value))?.get(&id.name)?;
            is_same_version(latest, &document.value).then(|| (id.clone(), latest.clone()))
        });
        latest.collect()
    }

    /// `Ok(None)` if the cluster lacks their CRD.
    pub fn pod_statuses(&self, subject: Subject) -> Result<Option<Vec<Value>>, String> {
        self.shelves
            .get(&subject.resource().gvk)
            .map(Shelf::values)
            .transpose()
    }
}
