//! Wires the watches, the queue and the reconciler together.

use std::{sync::Arc, time::Duration};

use ctrl_common::{Backoff, Change, Context, Controller, Failure, Limits, Need, watch};
use futures::StreamExt;
use go_compat::duration;
use k8s_openapi::api::core::v1::Secret;

use crate::{
    cleanup, keys, metrics,
    reconcile::Requestor,
    related::paged,
    settings::Settings,
    source::Source,
    target::{Credentials, Target},
};

/// A token has little time left when its renewal fails, so the pauses stay short.
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(60));

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// How many Secrets are worked on at once
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    workers: u16,

    /// Time limit for the work on one Secret
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = at_least_a_second)]
    reconcile_timeout: Duration,

    /// How often each token is checked with a TokenReview
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = at_least_a_second)]
    pub verify_interval: Duration,

    /// Log each plan, write nothing and take no Lease
    #[arg(long)]
    pub dry_run: bool,
}

fn at_least_a_second(text: &str) -> Result<Duration, String> {
    let duration = duration::parse(text).map_err(|error| error.to_string())?;
    if duration.as_secs() == 0 {
        Err("must be at least 1s".to_owned())
    } else {
        Ok(duration)
    }
}

impl Options {
    fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        (limits.workers, limits.deadline, limits.backoff) =
            (self.workers.into(), self.reconcile_timeout, BACKOFF);
        limits
    }
}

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

    let mut sources = Controller::new(&context, keys::PROGRAM, options.limits());
    let mut strays = Controller::new(&context, "token-requestor-finalizers", options.limits());
    let requestor = Arc::new(Requestor {
        target: Target::connect(&context, credentials)?,
        issued: metrics::register(&context, sources.cache())?,
        sources: sources.cache(),
        context: context.clone(),
        related: Default::default(),
        memories: Default::default(),
        census: Default::default(),
        settings,
        options,
    });

    let settings = &requestor.settings;
    for scope in settings.scopes() {
        let this = requestor.clone();
        let labelled = watch(
            context.client(),
            scope,
            paged().labels(&settings.selector()),
        );
        sources = sources.watching(labelled.map(move |change| this.summarise(change)));
        if !requestor.options.dry_run {
            let finalized = watch(
                context.client(),
                scope,
                paged().labels(&format!("{}={}", keys::FINALIZED_BY, settings.class())),
            );
            strays = strays
                .watching(finalized.map(|change| change.map(|_, secret| cleanup::trim(secret))));
        }
    }

    let forgetful = requestor.clone();
    let sources = sources.when_elsewhere(move |key, _| drop(forgetful.memories.lock().remove(key)));
    let (for_sources, for_strays) = (requestor.clone(), requestor.clone());
    let controllers = futures::future::join(
        sources.run(move |source| for_sources.clone().reconcile(source)),
        strays.run(move |secret| for_strays.clone().release_stray(secret)),
    );
    let target = &requestor.target;
    let is_retrying = |failure: Option<&Failure>| matches!(failure, Some(Failure::Retry { .. }));
    let helpers = futures::future::join4(
        requestor.watch_accounts(),
        requestor.watch_targets(),
        target.follow_rotation(&context, || requestor.wake_unless_blocked()),
        target.follow_outages(|| requestor.wake_where(|_, failure| is_retrying(failure))),
    );
    tokio::select! {
        _ = controllers => Ok(()),
        _ = helpers => anyhow::bail!("the watches on the target cluster ended"),
    }
}

impl Requestor {
    fn summarise(&self, change: Change<Secret>) -> Change<Source> {
        if let Change::Applied(key, _) | Change::Gone(key) = &change {
            self.sources.wake(self.related.take_waiters(key));
        }
        if let Change::Gone(key) = &change {
            self.memories.lock().remove(key);
        }
        change.map(|key, secret| Source::read(key, &secret, &self.settings))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_failing_renewal_is_tried_at_least_once_a_minute() {
        let cli: crate::Cli = ctrl_common::try_parse_from(["test"]).unwrap();
        let longest = (1..1000)
            .map(|failures| cli.options.limits().backoff.delay(failures))
            .max();
        assert!((45..=60).contains(&longest.unwrap().as_secs()));
    }
}
