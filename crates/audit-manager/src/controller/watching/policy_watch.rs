//! The cluster's policy documents as they change, and word of kinds that come and go.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use audit_core::{Gap, Reason, Update};
use policy_engine::{Gvk, PolicyId, gatekeeper::CONSTRAINT_GROUP};
use serde_json::Value;
use tokio::{sync::mpsc, time::Instant};

use super::watched_kind::{Content, WatchedKind};
use crate::{
    cluster::{Api, Delivery, Discovery, Feeds, Resource, crds_resource},
    controller::pod_status::Subject,
    policies::{Documents, Role, Source, is_same_version},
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

pub struct PolicyWatch {
    namespace: String,
    sources: Vec<(Content, Resource)>,
    feeds: Feeds<Delivery>,
    kinds: BTreeMap<Gvk, WatchedKind>,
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

impl PolicyWatch {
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
                Content::Policies(source.role),
                Resource {
                    namespaced: source.namespaced,
                    ..resource
                },
            )
        };
        let pod_statuses = [Subject::Template, Subject::Constraint].map(|subject| {
            (
                Content::PodStatuses,
                Resource {
                    namespaced: true,
                    ..subject.resource()
                },
            )
        });
        let mut watch = Self {
            namespace: namespace.to_owned(),
            sources: sources
                .into_iter()
                .map(policy)
                .chain(pod_statuses)
                .collect(),
            feeds: Feeds::new(api, PAGE_SIZE, interval, sender),
            kinds: BTreeMap::new(),
            undiscovered: Vec::new(),
            outdated: Some(Instant::now()),
            relisted: None,
            discoveries: Vec::new(),
            pod_status_version: 0,
        };
        watch.follow(Content::Kinds, crds_resource());
        watch.follow(
            Content::Kinds,
            Resource::known("apiregistration.k8s.io/v1", "APIService", "apiservices"),
        );
        (watch, deliveries)
    }

    /// The API groups that serve what it watches.
    pub fn groups(&self) -> Vec<String> {
        let groups = self
            .sources
            .iter()
            .map(|(_, resource)| resource.gvk.group.clone());
        groups.chain([CONSTRAINT_GROUP.to_owned()]).collect()
    }

    pub fn resources(&self) -> Vec<Resource> {
        let kinds = self
            .kinds
            .values()
            .filter(|kind| kind.content != Content::Kinds);
        kinds.map(|kind| kind.resource.clone()).collect()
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
        .chain(constraints.map(|resource| (Content::Policies(Role::Constraint), resource.clone())))
        .map(|(content, resource)| (resource.gvk.clone(), (content, resource)))
        .collect();
        let before = self.kinds.len();
        self.kinds
            .retain(|gvk, kind| kind.content == Content::Kinds || wanted.contains_key(gvk));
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
        if self.kinds.len() != before || undiscovered != self.undiscovered {
            self.outdated.get_or_insert_with(Instant::now);
        }
        self.undiscovered = undiscovered;
        wanted
            .into_values()
            .for_each(|(content, resource)| self.follow(content, resource));
    }

    fn follow(&mut self, content: Content, resource: Resource) {
        let namespace = if resource.namespaced {
            self.namespace.as_str()
        } else {
            ""
        };
        let start = || {
            WatchedKind::new(
                content,
                &resource,
                self.feeds.start(&resource, namespace, content.depth()),
            )
        };
        self.kinds.entry(resource.gvk.clone()).or_insert_with(start);
    }

    pub fn receive(&mut self, Delivery { gvk, update, .. }: Delivery) -> Effect {
        let Some(kind) = self.kinds.get_mut(&gvk) else {
            return Effect::default();
        };
        let (now, is_about_health) = (Instant::now(), matches!(update, Update::Health(_)));
        let is_change = matches!(update, Update::Changed(_) | Update::Deleted(_));
        let is_relist = matches!(update, Update::ListFinished)
            && kind.is_listed
            && kind.content != Content::Kinds;
        if is_relist {
            self.relisted = Some(now);
            self.outdated.get_or_insert(now);
        }
        let is_news = kind.receive(update) || is_relist;
        match kind.content {
            _ if !is_news => {}
            Content::Policies(_) => drop(self.outdated.get_or_insert(now)),
            Content::PodStatuses => self.pod_status_version += 1,
            Content::Kinds => {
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
            publisher: is_about_health || (is_news && kind.content == Content::PodStatuses),
        }
    }

    /// Whether each kind of document has been listed, or has failed to be.
    pub fn is_ready(&self) -> bool {
        self.kinds
            .values()
            .all(|kind| kind.content == Content::Kinds || !kind.is_pending())
    }

    /// Whether a new kind would be noticed without looking for it.
    pub fn hears_of_kinds(&self) -> bool {
        self.kinds
            .values()
            .all(|kind| kind.content != Content::Kinds || kind.health.trouble().is_none())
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
        self.kinds
            .values()
            .for_each(|kind| kind.add_to(&mut documents, &self.namespace));
        Some(documents)
    }

    /// The kinds of document that were listed, but whose changes do not arrive now.
    pub fn gaps(&self, loaded: &Documents) -> Vec<Gap> {
        let gap = |kind: &WatchedKind| {
            let (Content::Policies(role), true) = (kind.content, kind.is_listed) else {
                return None;
            };
            let gap = kind.gap()?;
            let is_affected = |id: &&PolicyId| match role {
                Role::Constraint => id.kind == kind.resource.gvk.kind,
                Role::Mutator => !loaded.expansions.is_empty(),
                Role::Provider | Role::Connection => false,
                _ => true,
            };
            Some(gap.affecting(loaded.constraints.keys().filter(is_affected)))
        };
        self.kinds.values().filter_map(gap).collect()
    }

    /// Why the API server does not answer about templates, if so.
    pub fn outage(&self) -> Option<String> {
        let templates = self
            .kinds
            .values()
            .find(|kind| kind.content == Content::Policies(Role::Template))?;
        templates
            .health
            .trouble()
            .filter(|trouble| trouble.is_outage)
            .map(|trouble| trouble.message.clone())
    }

    /// Each loaded constraint with its status of now, unless it has been edited or replaced since.
    pub fn latest_constraints(&self, loaded: &Documents) -> BTreeMap<PolicyId, Arc<Value>> {
        let latest = loaded.constraints.iter().filter_map(|(id, document)| {
            let latest = self.kinds.get(&Gvk::of(&document.value))?.get(&id.name)?;
            is_same_version(latest, &document.value).then(|| (id.clone(), latest.clone()))
        });
        latest.collect()
    }

    /// `Ok(None)` if the cluster lacks their CRD.
    pub fn pod_statuses(&self, subject: Subject) -> Result<Option<Vec<Value>>, String> {
        self.kinds
            .get(&subject.resource().gvk)
            .map(WatchedKind::values)
            .transpose()
    }
}
