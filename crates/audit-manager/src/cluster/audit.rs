//! One audit of a cluster, or of files against it, from one list of each kind.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use audit_core::{Kind, Plan, RawObject, Reason, Role, Update};
use flotilla_policy::{Gvk, Namespace, ObjectRef, Reach};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{runtime::Handle, sync::mpsc};

use super::{
    api::{Api, ApiError, Form},
    discovery::{Discovery, Resource},
    pager::{CONCURRENT_LISTS, Pager},
    plan,
};
use crate::{
    old_replica_sets::OldReplicaSets,
    once::{Once, Outcome, evaluating},
    policies::Policies,
};

/// How many pages may wait to be evaluated. That bounds the audit's memory.
const WAITING_PAGES: usize = 2;
const CONCURRENT_READS: usize = 8;

/// The objects to evaluate. Whatever else is listed is only their context.
pub enum Audited {
    Cluster,
    /// The objects in one namespace, and its Namespace.
    Namespace(String),
    /// The pages of each kind, and the namespaces of their objects. Each takes the place of the
    /// cluster's object of its name.
    Given(Mutex<BTreeMap<Gvk, Vec<Update>>>, BTreeSet<String>),
}

impl Audited {
    /// `objects` names what is in the `pages`.
    pub fn given<'a>(
        pages: BTreeMap<Gvk, Vec<Update>>,
        objects: impl IntoIterator<Item = &'a ObjectRef>,
    ) -> Self {
        let namespaces = objects.into_iter().map(|it| match it.gvk.is_namespace() {
            true => it.name.clone(),
            false => it.namespace.clone(),
        });
        Self::Given(pages.into(), namespaces.collect())
    }
}

/// Evaluates every object that some policy can match, in one `namespace` or in all. What it cannot
/// reach is in the coverage.
pub async fn audit(
    api: &Api,
    policies: &Policies,
    namespace: Option<&str>,
    page_size: u32,
    once: Once,
) -> anyhow::Result<Outcome> {
    let discovered = Discovery::run(api, |group| plan::wants_group(policies, group)).await;
    let (discovery, failure) = match discovered {
        Ok(discovery) => (discovery, None),
        Err(error) => (Discovery::default(), Some(error)),
    };
    let mut plan = match (&failure, &once.subject) {
        (Some(_), _) => policies.plan.clone(),
        (_, Some(subject)) => plan::for_object(&discovery, policies, &subject.name),
        (_, None) => plan::for_cluster(&discovery, policies, once.options.synced_only),
    };
    let gap = failure.map(|error| plan::discovery_gap("the API server", &error));
    (plan.coverage.gaps).extend(gap.map(|gap| gap.affecting(policies.loaded.keys())));
    let lister = Lister {
        api,
        discovery: &discovery,
        page_size,
        audited: match (namespace, &once.subject) {
            (_, Some(subject)) => Audited::given(BTreeMap::new(), [&subject.name]),
            (Some(namespace), _) => Audited::Namespace(namespace.to_owned()),
            (None, None) => Audited::Cluster,
        },
    };
    lister.audit(plan, once).await
}

/// Lists what one audit needs of a cluster.
pub struct Lister<'a> {
    pub api: &'a Api,
    pub discovery: &'a Discovery,
    pub page_size: u32,
    pub audited: Audited,
}

/// Why a kind was not read in full.
enum Shortfall {
    Audited(ApiError),
    /// All its objects that are to be evaluated have come.
    Context(ApiError),
}

impl Lister<'_> {
    pub async fn audit(&self, plan: Plan, once: Once) -> anyhow::Result<Outcome> {
        let stored = once.subject.as_ref().filter(|it| it.raw.origin.is_none());
        let subject = stored.map(|it| it.name.clone());
        let old = OldReplicaSets::new(&plan, once.skips_old_replica_sets);
        let (sender, mut updates) = mpsc::channel(WAITING_PAGES);
        let (runtime, api, own_plan) = (Handle::current(), self.api.clone(), plan.clone());
        let find_namespace = Box::new(move |name: &str| runtime.block_on(namespace(&api, name)));
        let updates = std::iter::from_fn(move || updates.blocking_recv());
        let evaluation = evaluating(move || once.run(own_plan, find_namespace, updates));
        let lack_only_context = Mutex::new(BTreeSet::new());
        let lists = async {
            let sender = sender;
            let list_views = async |views: Vec<&Gvk>| {
                for gvk in views {
                    let send = async |update| drop(sender.send((gvk.clone(), update)).await);
                    send(Update::ListStarted).await;
                    let kind = &plan.kinds[gvk];
                    let form = match old.may_be(gvk) {
                        true => Form::Whole,
                        false => Form::covering(&kind.reads),
                    };
                    let error = match self.read(gvk, kind, form, &send).await {
                        Ok(()) => {
                            send(Update::ListFinished).await;
                            continue;
                        }
                        Err(Shortfall::Audited(error)) => error,
                        Err(Shortfall::Context(error)) => {
                            lack_only_context.lock().insert(gvk.to_string());
                            error
                        }
                    };
                    send(Update::Health(error.health(Reason::ListFailed, "list"))).await;
                }
            };
            for round in plan.rounds() {
                let lists = Vec::from_iter(round.into_iter().map(&list_views));
                stream::iter(lists)
                    .buffer_unordered(CONCURRENT_LISTS)
                    .collect::<()>()
                    .await;
            }
            // A policy may be written for another version than the one that the object was read in.
            if let Some(subject) = &subject {
                let audited = plan.kinds.iter().filter(|(_, kind)| kind.is_audited);
                for (gvk, _) in audited.filter(|(gvk, _)| **gvk != subject.gvk) {
                    let resource = self.discovery.resource(gvk);
                    let update = read_subject(self.api, &resource, subject).await;
                    drop(sender.send((gvk.clone(), update)).await);
                }
            }
        };
        let mut outcome = tokio::join!(evaluation, lists).0?;
        // The policies that read such a kind in the inventory have a gap of their own.
        let kinds = lack_only_context.into_inner();
        (outcome.summary.coverage.gaps)
            .retain(|gap| gap.reason != Reason::ListFailed || !kinds.contains(&gap.subject));
        Ok(outcome)
    }

    /// Sends the objects of one kind.
    async fn read(
        &self,
        gvk: &Gvk,
        kind: &Kind,
        form: Form,
        send: &impl AsyncFn(Update),
    ) -> Result<(), Shortfall> {
        let resource = self.discovery.resource(gvk);
        let list = async |namespace: &str, role| {
            let mut pager = Pager::new(self.api, &resource, namespace, self.page_size)
                .in_form(form)
                .asking_ahead();
            while let Some(page) = pager.next().await? {
                let objects = page.into_iter().map(|json| RawObject {
                    role,
                    ..json.into()
                });
                send(Update::Listed(objects.collect())).await;
            }
            Ok::<_, ApiError>(())
        };
        let (mut listed, mut given) = (None, Vec::new());
        let own = match &self.audited {
            Audited::Cluster => return list("", Role::Any).await.map_err(Shortfall::Audited),
            Audited::Namespace(name) => {
                if kind.is_audited && resource.namespaced {
                    list(name, Role::Any).await.map_err(Shortfall::Audited)?;
                    listed = Some(name.clone());
                } else if kind.is_audited && gvk.is_namespace() {
                    let path = resource.path("", name);
                    let json = self.api.get_bytes(&path, Form::Whole).await;
                    send(Update::Listed(vec![
                        json.map_err(Shortfall::Audited)?.into(),
                    ]))
                    .await;
                }
                BTreeSet::from([name.clone()])
            }
            Audited::Given(pages, namespaces) => {
                given = pages.lock().remove(gvk).unwrap_or_default();
                namespaces.clone()
            }
        };
        let mut context = Ok(());
        for namespace in context_namespaces(kind, own) {
            if context.is_ok() && listed.as_ref() != Some(&namespace) {
                context = list(&namespace, Role::Context).await;
            }
        }
        // The inventory keeps the last object of a name.
        for page in given {
            send(page).await;
        }
        context.map_err(Shortfall::Context)
    }
}

/// Where policies read a kind while they evaluate the objects of the `own` namespaces. `""` is all.
fn context_namespaces(kind: &Kind, own: BTreeSet<String>) -> BTreeSet<String> {
    if kind.is_synced || kind.looked_up.contains(&Reach::All) {
        return [String::new()].into();
    }
    let mut namespaces = BTreeSet::new();
    for reach in &kind.looked_up {
        match reach {
            Reach::Only(name) => namespaces.extend([name.clone()]),
            _ => namespaces.extend(own.iter().cloned()),
        }
    }
    // No object is in a namespace of another name, and such a name must not go into a path.
    namespaces.retain(|name| flotilla_text::names::is_namespace(name));
    namespaces
}

async fn read_subject(api: &Api, resource: &Resource, subject: &ObjectRef) -> Update {
    match api
        .get_bytes(&resource.escaped_path(subject), Form::Whole)
        .await
    {
        Ok(json) => Update::Listed(vec![RawObject {
            role: Role::Subject,
            ..json.into()
        }]),
        Err(error) => Update::Health(error.health(Reason::ListFailed, "read")),
    }
}

/// One Namespace, or `None` if the cluster has none of this name.
pub async fn find_namespace(api: &Api, name: &str) -> Result<Option<Value>, ApiError> {
    // A name from a file could lead to any other path.
    match flotilla_text::names::is_namespace(name) {
        true => api.find(&format!("/api/v1/namespaces/{name}")).await,
        false => Ok(None),
    }
}

/// Each of these Namespaces, read by its name, which a user who may list none can still do.
pub async fn find_namespaces(
    api: &Api,
    names: BTreeSet<String>,
) -> Vec<(String, Result<Option<Value>, ApiError>)> {
    let read = async |name: String| {
        let found = find_namespace(api, &name).await;
        (name, found)
    };
    let reads = stream::iter(names).map(read);
    reads.buffered(CONCURRENT_READS).collect().await
}

/// One Namespace, as a policy gets it.
pub async fn namespace(api: &Api, name: &str) -> Namespace {
    let cause = match find_namespace(api, name).await {
        Ok(Some(namespace)) => return Namespace::Known(Arc::new(namespace)),
        Ok(None) => format!("the cluster has no Namespace {name}"),
        Err(error) => error.to_string(),
    };
    Namespace::Unavailable(format!("cannot read its Namespace: {cause}").into())
}
