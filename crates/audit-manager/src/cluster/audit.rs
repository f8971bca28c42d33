//! One audit of a cluster, from one list of each kind.

use std::sync::Arc;

use audit_core::{RawObject, Reason, Role, Update};
use flotilla_policy::{Gvk, Namespace, ObjectRef};
use futures::{StreamExt, stream};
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

/// Evaluates every object that some policy can match. What it cannot reach is in the coverage.
pub async fn audit(
    api: &Api,
    policies: &Policies,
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

    let subject = once.subject.as_ref().map(|it| it.name.clone());
    let old = OldReplicaSets::new(&plan, once.skips_old_replica_sets);
    let (role, (sender, mut updates)) = (once.role(), mpsc::channel(WAITING_PAGES));
    let (runtime, own_api, own_plan) = (Handle::current(), api.clone(), plan.clone());
    let find_namespace = Box::new(move |name: &str| runtime.block_on(namespace(&own_api, name)));
    let updates = std::iter::from_fn(move || updates.blocking_recv());
    let evaluation = evaluating(move || once.run(own_plan, find_namespace, updates));
    let lists = async {
        let sender = sender;
        let list_views = async |views: Vec<&Gvk>| {
            for gvk in views {
                let send = async |update| drop(sender.send((gvk.clone(), update)).await);
                let kind = &plan.kinds[gvk];
                send(Update::ListStarted).await;
                // One object needs the whole inventory, but only its own Namespace.
                if role == Role::Any || !kind.inventory_readers.is_empty() {
                    let resource = discovery.resource(gvk);
                    if let Err(error) = list(
                        api,
                        &resource,
                        page_size,
                        if old.may_be(gvk) {
                            Form::Whole
                        } else {
                            Form::covering(&kind.reads)
                        },
                        role,
                        &send,
                    )
                    .await
                    {
                        send(Update::Health(error.health(Reason::ListFailed, "list"))).await;
                        continue;
                    }
                }
                send(Update::ListFinished).await;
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
                let update = read_subject(api, &discovery.resource(gvk), subject).await;
                drop(sender.send((gvk.clone(), update)).await);
            }
        }
    };
    tokio::join!(evaluation, lists).0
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

async fn list(
    api: &Api,
    resource: &Resource,
    page_size: u32,
    form: Form,
    role: Role,
    send: &impl AsyncFn(Update),
) -> Result<(), ApiError> {
    let mut pager = Pager::new(api, resource, "", page_size).in_form(form);
    while let Some(page) = pager.next().await? {
        let objects = page.into_iter().map(|json| RawObject {
            role,
            ..json.into()
        });
        send(Update::Listed(objects.collect())).await;
    }
    Ok(())
}

/// One Namespace, by its name.
pub async fn namespace(api: &Api, name: &str) -> Namespace {
    match api
        .get::<Value>(&format!("/api/v1/namespaces/{name}"))
        .await
    {
        Ok(namespace) => Namespace::Known(Arc::new(namespace)),
        Err(error) => Namespace::Unavailable(format!("cannot read its Namespace: {error}").into()),
    }
}
