//! What is watched, and which sources each change wakes.

use std::{pin::pin, sync::Arc};

use ctrl_common::{
    Change, Context, Controller, FailureKind, Key, Need, Store, Watch, WatchEvent, watch,
};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use kube::{core::PartialObjectMeta, runtime::watcher};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    account::Account,
    content::Content,
    destination::{self, TargetSecret},
    keys, metrics,
    requestor::{Options, Requestor, SOURCES_BY_ACCOUNT, SOURCES_BY_TARGET},
    settings::Settings,
    source::Source,
    target::{Credentials, Target},
};

/// Small pages keep the peak of memory low.
const PAGE: u32 = 50;

pub async fn run(
    context: Context,
    settings: Settings,
    options: Options,
    credentials: Credentials,
) -> anyhow::Result<()> {
    let verbs: &[_] = if options.dry_run {
        &["get", "list", "watch"]
    } else {
        &["get", "list", "watch", "patch"]
    };
    let needs: Vec<_> = settings
        .scopes()
        .into_iter()
        .map(|scope| Need::of::<Secret>(verbs).within(scope))
        .collect();
    context.require(&needs).await;

    let (target, targets_wanted) = (
        Target::connect(&context, credentials)?,
        Arc::new(Notify::new()),
    );
    let (parsing, wanted) = (settings.clone(), targets_wanted.clone());
    let sources = Watch::<Secret>::new(&context)
        .within(settings.scopes())
        .labels(&settings.selector())
        .page_size(PAGE)
        .summaries(move |key, secret| Some(Source::read(key, &secret, &parsing)));
    let accounts = Watch::<PartialObjectMeta<ServiceAccount>>::new(&context)
        .on(&target.cluster)
        .within([settings.target_namespace.as_deref()])
        .page_size(PAGE)
        .optional("not allowed to watch ServiceAccounts: reading them when a token is checked")
        .in_background(async {})
        .summaries(|_, account| Some(Account::read(account.metadata)));
    let targets = Watch::<Secret>::new(&context)
        .on(&target.cluster)
        .labels(&format!("{}=true", keys::MANAGED))
        .page_size(PAGE)
        .optional("not allowed to watch target Secrets: reading them when a token is checked")
        .in_background(async move { wanted.notified().await })
        .summaries(|_, secret| {
            let (content, owner) = (
                Content::read(&secret).0,
                destination::owner(&secret.metadata),
            );
            Some(TargetSecret { content, owner })
        });
    let finalized = Watch::<PartialObjectMeta<Secret>>::new(&context)
        .within(settings.scopes().into_iter().filter(|_| !options.dry_run))
        .labels(&format!("{}={}", keys::FINALIZED_BY, settings.class()))
        .summaries(|_, mut secret| {
            (secret.metadata.annotations, secret.metadata.managed_fields) = (None, None);
            Some(secret)
        });

    let (for_sources, for_accounts) = (sources.clone(), sources.clone());
    let requests = Controller::new(&context, keys::PROGRAM, options.limits(), &sources)
        .watches(&sources, move |change| held_up_by(&for_sources, change))
        .watches(&accounts, move |change| match altered(change) {
            Some(_) => for_accounts.keys(&SOURCES_BY_ACCOUNT, change.key),
            None => Vec::new(),
        })
        .watches(&targets, |change| {
            Vec::from_iter(altered(change).and_then(|it| it.owner.clone()))
        });
    let finalizers = Controller::new(
        &context,
        "token-requestor-finalizers",
        options.limits(),
        &finalized,
    );
    let requestor = Arc::new(Requestor {
        issued: metrics::register(&context, sources.clone(), requests.queue())?,
        queue: requests.queue(),
        context: context.clone(),
        memories: Default::default(),
        names_in_use: Default::default(),
        settings,
        options,
        target,
        sources,
        accounts,
        targets,
        targets_wanted,
    });
    wake_after_lists(&requestor, &requestor.accounts);
    wake_after_lists(&requestor, &requestor.targets);

    let target = &requestor.target;
    let controllers = async {
        tokio::join!(
            requests.run(requestor.clone()),
            finalizers.run(requestor.clone())
        )
    };
    let is_retrying = |failure| failure == Some(FailureKind::Retry);
    tokio::select! {
        _ = controllers => {}
        () = target.follow_rotation(&context, || wake(&requestor, is_unblocked)) => {}
        () = target.follow_outages(|| wake(&requestor, is_retrying)) => {}
    }
    Ok(())
}

/// The object as it was, if it has changed or gone. A new one wakes nobody, as a reconcile has
/// usually just created it.
fn altered<'a, T: PartialEq>(change: &Change<'a, T>) -> Option<&'a T> {
    change.before.filter(|_| change.before != change.after)
}

/// The sources that may have been waiting for this one's target Secret, or for a label of its account.
fn held_up_by(sources: &Store<Source>, change: &Change<Source>) -> Vec<Key> {
    let Some(before) = change.before else {
        return Vec::new();
    };
    let mut keys = Vec::new();
    if let Some(target) = &before.named_target
        && change.alters(|source| (&source.named_target, source.deleting))
    {
        keys.extend(sources.keys(&SOURCES_BY_TARGET, target));
    }
    if let Ok(request) = &before.request
        && !request.labels.is_empty()
        && change.alters(|source| (&source.request, source.created))
    {
        keys.extend(sources.keys(&SOURCES_BY_ACCOUNT, &request.names.account));
    }
    keys
}

fn wake_after_lists<T: Send + Sync + 'static>(requestor: &Arc<Requestor>, store: &Store<T>) {
    let (requestor, listed) = (requestor.clone(), store.clone());
    store.on_list(move || {
        wake(&requestor, |failure| {
            listed.is_current() && is_unblocked(failure)
        })
    });
}

/// A source that stalls or waits has something else to wake it.
fn is_unblocked(failure: Option<FailureKind>) -> bool {
    matches!(failure, None | Some(FailureKind::Retry))
}

/// Wakes the sources by how their last reconcile ended.
fn wake(requestor: &Requestor, is_wanted: impl Fn(Option<FailureKind>) -> bool) {
    let (queue, sources) = (&requestor.queue, requestor.sources.filter(|_| true));
    let keys = sources.into_iter().map(|(key, _)| key);
    queue.wake(keys.filter(|key| is_wanted(queue.failure(key))));
}

/// Wakes `source` once `target` is no longer at `version`. We have not labelled a Secret that
/// we could not fill, so the common watch does not cover it.
pub fn wake_on_change(requestor: &Requestor, source: &Key, target: &Key, version: Option<String>) {
    let one = watcher::Config::default().fields(&format!("metadata.name={}", target.name()));
    let events = watch::<PartialObjectMeta<Secret>>(
        requestor.target.cluster.client(),
        Some(target.namespace()),
        one,
    );
    let (queue, key, check_after) = (
        requestor.queue.clone(),
        source.clone(),
        requestor.options.verify_interval,
    );
    let task = tokio::spawn(async move {
        let (mut events, mut exists) = (pin!(events), false);
        while let Some(event) = events.next().await {
            match event {
                WatchEvent::Applied(_, secret) if secret.metadata.resource_version == version => {
                    exists = true
                }
                WatchEvent::Listed if exists => {}
                WatchEvent::Failed {
                    forbidden: false, ..
                } => {}
                WatchEvent::Failed {
                    forbidden: true, ..
                } => {
                    tokio::time::sleep(check_after).await;
                    break;
                }
                _ => break,
            }
        }
        queue.wake([key]);
    });
    requestor.remember(source, |memory| {
        memory.target_watch = Some(AbortOnDropHandle::new(task))
    });
}
