//! The cluster's policy documents as they change, and word of kinds that come and go.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use audit_core::{Gap, Health, Update};
use flotilla_policy::{Gvk, PolicyId, gatekeeper::CONSTRAINT_GROUP};
use serde_json::Value;
use tokio::{sync::mpsc, time::Instant};

use super::watched_kind::WatchedKind;
use crate::{
    cluster::{Api, Delivery, Depth, Discovery, Feed, Feeds, Resource, crds_resource, form_for},
    controller::pod_status::{Listing, StatusKind},
    policies::{
        Documents, EXCEPTIONS, Found, GatekeeperKind, Policies, Query, Role, is_same_version,
        name_of,
    },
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
    /// Gatekeeper's kinds besides constraints. PodStatus objects have no role.
    kinds: Vec<(Option<Role>, Resource)>,
    has_constraints: bool,
    /// The queries of the other sources, each with the kind that answers it if that is served, or
    /// with why that is unknown.
    queries: BTreeMap<Query, Result<Option<Gvk>, Gap>>,
    feeds: Feeds<Delivery>,
    watched: BTreeMap<Gvk, WatchedKind>,
    /// The feeds of CRDs and APIServices. Any change of those may add or remove a kind.
    signals: BTreeMap<Gvk, (Feed, Health)>,
    /// The versions of the constraints' group that could not be discovered.
    undiscovered: Vec<Gap>,
    /// When the documents first differed from those last taken.
    outdated: Option<Instant>,
    /// See [`Documents::relisted`].
    relisted: Option<Instant>,
    /// When to look for new kinds.
    discoveries: Vec<Instant>,
    /// Counts the changes of PodStatus objects.
    pub pod_status_version: u64,
}

impl PolicyWatch {
    pub fn new(
        api: &Api,
        namespace: &str,
        kinds: Vec<&'static GatekeeperKind>,
        interval: Duration,
    ) -> (Self, mpsc::UnboundedReceiver<Delivery>) {
        let (sender, deliveries) = mpsc::unbounded_channel();
        let feeds = Feeds::new(api, PAGE_SIZE, interval, sender);
        let has_constraints = kinds.iter().any(|it| it.role == Role::Template);
        let policies = kinds.into_iter().map(|it| (Some(it.role), it.into()));
        let pod_statuses =
            [StatusKind::Template, StatusKind::Constraint].map(|it| (None, it.resource()));
        let services = Resource::known("apiregistration.k8s.io/v1", "APIService", "apiservices");
        let signals = [crds_resource(), services].map(|resource| {
            let feed = feeds.start(&resource, "", Depth::Signals);
            (resource.gvk, (feed, Health::default()))
        });
        let watch = Self {
            namespace: namespace.to_owned(),
            kinds: policies
                .chain(pod_statuses.into_iter().filter(|_| has_constraints))
                .collect(),
            has_constraints,
            queries: BTreeMap::new(),
            feeds,
            watched: BTreeMap::new(),
            signals: signals.into(),
            undiscovered: Vec::new(),
            outdated: Some(Instant::now()),
            relisted: None,
            discoveries: Vec::new(),
            pod_status_version: 0,
        };
        (watch, deliveries)
    }

    /// The API groups of the documents.
    pub fn groups(&self) -> Vec<String> {
        let kinds = self.kinds.iter().map(|(_, it)| &it.gvk);
        let kinds = kinds.chain(self.queries.keys().map(|it| &it.gvk));
        let constraints = self.has_constraints.then(|| CONSTRAINT_GROUP.to_owned());
        kinds
            .map(|it| it.group.clone())
            .chain(constraints)
            .collect()
    }

    /// Sets the queries. Tells whether they differ, so that the kinds must be arranged again.
    pub fn ask(&mut self, mut queries: BTreeSet<Query>) -> bool {
        queries.retain(|it| !it.is_for_files);
        let differs = !self.queries.keys().eq(&queries);
        if differs {
            self.queries = queries.into_iter().map(|it| (it, Ok(None))).collect();
            self.outdated.get_or_insert_with(Instant::now);
        }
        differs
    }

    /// Has the policies loaded again, though no document has changed.
    pub fn outdate(&mut self) {
        self.outdated.get_or_insert_with(Instant::now);
    }

    pub fn resources(&self) -> Vec<Resource> {
        Vec::from_iter(self.watched.values().map(|it| it.resource.clone()))
    }

    /// Follows the kinds of document that the cluster serves, or may serve, and no others.
    pub fn arrange(&mut self, discovery: &Discovery) {
        let may_be_served = |gvk| discovery.find(gvk).is_some() || discovery.failure(gvk).is_some();
        let kinds = self.kinds.iter().map(|(role, resource)| (*role, resource));
        let constraints = discovery
            .preferred()
            .filter(|resource| self.has_constraints && resource.gvk.group == CONSTRAINT_GROUP);
        let (mut queried, mut has_moved) = (BTreeMap::<_, (_, Vec<_>)>::new(), false);
        for (query, kind) in &mut self.queries {
            let located = discovery.locate(query).map_err(|gap| *gap);
            if let Ok(Some(resource)) = located {
                let (_, queries) = queried
                    .entry(&resource.gvk)
                    .or_insert((resource, Vec::new()));
                queries.push(query.clone());
            }
            let located = located.map(|resource| resource.map(|it| it.gvk.clone()));
            has_moved |= std::mem::replace(kind, located.clone()) != located;
        }
        // A query may ask for one of Gatekeeper's kinds. Gatekeeper's entry comes later and replaces
        // the query's, so that the kind keeps all its documents.
        let wanted: BTreeMap<_, _> = (queried.values())
            .map(|(resource, _)| (Some(Role::Queried), *resource))
            .chain(kinds.filter(|(_, resource)| may_be_served(&resource.gvk)))
            .chain(constraints.map(|resource| (Some(Role::Constraint), resource)))
            .map(|(role, resource)| (&resource.gvk, (role, resource)))
            .collect();
        let before = self.watched.len();
        let queries_of = |gvk: &Gvk, role| match (role, queried.get(gvk)) {
            (Some(Role::Queried), Some((_, queries))) => queries.clone(),
            _ => Vec::new(),
        };
        // A kind keeps only the objects that are asked for, so other queries need a new list.
        self.watched.retain(|gvk, kind| {
            (wanted.get(gvk)).is_some_and(|(role, _)| kind.queries == queries_of(gvk, *role))
        });
        let undiscovered = discovery.constraint_gaps();
        if has_moved || self.watched.len() != before || undiscovered != self.undiscovered {
            self.outdated.get_or_insert_with(Instant::now);
        }
        self.undiscovered = undiscovered;
        for (gvk, (role, resource)) in wanted {
            self.watched.entry(gvk.clone()).or_insert_with(|| {
                let namespace = match resource.namespaced && role != Some(Role::Queried) {
                    true => self.namespace.as_str(),
                    false => "",
                };
                let queries = queries_of(gvk, role);
                let depth = Depth::Objects(form_for(&queries));
                let feed = self.feeds.start(resource, namespace, depth);
                WatchedKind::new(role, resource, queries, feed)
            });
        }
    }

    pub fn receive(&mut self, Delivery { gvk, update, .. }: Delivery) -> Effect {
        let (now, is_about_health) = (Instant::now(), matches!(update, Update::Health(_)));
        let Some(kind) = self.watched.get_mut(&gvk) else {
            return self.receive_signal(&gvk, update);
        };
        let is_relist = matches!(update, Update::ListFinished) && kind.is_listed;
        if is_relist {
            self.relisted = Some(now);
            self.outdated.get_or_insert(now);
        }
        let is_news = kind.receive(update) || is_relist;
        // The word of its CRD's deletion may never come, and the kind would stay a gap.
        let seems_gone =
            is_about_health && kind.health.trouble().is_some_and(|it| it.code == Some(404));
        self.discoveries.extend(seems_gone.then_some(now + GATHER));
        match kind.role {
            _ if !is_news => {}
            Some(_) => drop(self.outdated.get_or_insert(now)),
            None => self.pod_status_version += 1,
        }
        Effect {
            planner: is_news || seems_gone,
            publisher: is_about_health || (is_news && kind.role.is_none()),
        }
    }

    /// Schedules discoveries after word of a CRD or an APIService.
    fn receive_signal(&mut self, gvk: &Gvk, update: Update) -> Effect {
        let Some((_, health)) = self.signals.get_mut(gvk) else {
            return Effect::default();
        };
        let (now, is_about_health) = (Instant::now(), matches!(update, Update::Health(_)));
        match update {
            Update::ListStarted | Update::Listed(_) => return Effect::default(),
            Update::Changed(_) | Update::Deleted(_) => self.discoveries.push(now + GATHER),
            Update::Health(new) => *health = new,
            Update::ListFinished => {}
        }
        let soonest = self.discoveries.iter().copied().min();
        self.discoveries = Vec::from_iter(soonest);
        self.discoveries.extend(DISCOVERY_LAGS.map(|lag| now + lag));
        Effect {
            planner: true,
            publisher: is_about_health,
        }
    }

    /// Tells whether each kind of document has been listed, or has failed to be.
    pub fn is_ready(&self) -> bool {
        !self.watched.values().any(WatchedKind::is_pending)
    }

    /// Tells whether a new kind would be noticed without looking for it.
    pub fn hears_of_kinds(&self) -> bool {
        let mut signals = self.signals.values();
        signals.all(|(_, health)| health.trouble().is_none())
    }

    /// When the plan that was begun at `planned` is to be made again, if anything calls for that.
    pub fn next_plan(&mut self, planned: Instant) -> Option<Instant> {
        self.discoveries.retain(|due| *due > planned);
        let reload = self.outdated.map(|since| since + GATHER);
        self.discoveries.iter().copied().chain(reload).min()
    }

    /// `None` unless they have changed since the last call.
    pub fn take_documents(&mut self) -> Option<Documents> {
        self.outdated.take()?;
        let mut documents = Documents {
            relisted: self.relisted.map(Instant::into_std),
            missed: self.undiscovered.clone(),
            ..Documents::default()
        };
        for kind in self.watched.values() {
            kind.add_to(&mut documents, &self.namespace);
        }
        for (query, kind) in &self.queries {
            let found = match kind {
                Ok(kind) => (kind.as_ref().and_then(|it| self.watched.get(it)))
                    .map_or(Found::NOTHING, |it| it.answer(query)),
                Err(gap) => Found::unreadable(gap.clone()),
            };
            documents.queried.insert(query.clone(), found);
        }
        Some(documents)
    }

    /// The kinds of document that were listed, but whose changes do not arrive now.
    pub fn gaps(&self, policies: &Policies) -> Vec<Gap> {
        let loaded = &policies.documents;
        let gap = |kind: &WatchedKind| {
            let role = kind.role.filter(|_| kind.is_listed)?;
            let gap = kind.gap()?;
            if role == Role::Queried {
                let mut users = kind
                    .queries
                    .iter()
                    .filter_map(|it| policies.users.get(it))
                    .peekable();
                return users
                    .peek()
                    .is_some()
                    .then(|| gap.affecting(users.flatten()));
            }
            let is_affected = |id: &&PolicyId| match role {
                Role::Constraint => id.kind == kind.resource.gvk.kind,
                Role::Mutator => !loaded.expansions.is_empty(),
                Role::Provider | Role::Connection => false,
                _ => true,
            };
            Some(gap.affecting(loaded.constraints.keys().filter(is_affected)))
        };
        self.watched.values().filter_map(gap).collect()
    }

    /// Why the API server does not answer about templates, or without those about CRDs, if so.
    pub fn outage(&self) -> Option<String> {
        let mut kinds = self.watched.values();
        let templates = kinds.find(|kind| kind.role == Some(Role::Template));
        let crds = || Some(&self.signals.get(&crds_resource().gvk)?.1);
        let trouble = templates.map(|it| &it.health).or_else(crds)?.trouble()?;
        trouble.is_outage.then(|| trouble.message.clone())
    }

    /// Each loaded constraint with its status of now, unless it has been edited or replaced since.
    pub fn latest_constraints(&self, loaded: &Documents) -> BTreeMap<PolicyId, Arc<Value>> {
        let latest = loaded.constraints.iter().filter_map(|(id, document)| {
            let latest = self.watched.get(&Gvk::of(&document.value))?.get(&id.name)?;
            is_same_version(latest, &document.value).then(|| (id.clone(), latest.clone()))
        });
        latest.collect()
    }

    /// The same for the AuditExceptions.
    pub fn latest_exceptions(&self, loaded: &Documents) -> Vec<Arc<Value>> {
        let latest = EXCEPTIONS.documents(loaded).filter_map(|document| {
            let loaded = &document.value;
            let latest = self.watched.get(&Gvk::of(loaded))?.get(name_of(loaded))?;
            is_same_version(latest, loaded).then(|| latest.clone())
        });
        latest.collect()
    }

    pub fn pod_statuses(&self, kind: StatusKind) -> Listing {
        let watched = self.watched.get(&kind.resource().gvk);
        watched.map_or(Listing::NotServed, WatchedKind::listing)
    }
}
