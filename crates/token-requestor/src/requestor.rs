//! What the reconciles share.

use std::{collections::HashMap, sync::Arc, time::Duration};

use ctrl_common::{Backoff, Context, Index, Key, Limits, Store, WorkQueue};
use go_compat::duration;
use parking_lot::Mutex;
use prometheus::IntCounterVec;
use tokio::sync::Notify;

use crate::{
    account::Account, destination::TargetSecret, memory::Memory, secret::NamesInUse,
    settings::Settings, source::Source, target::Target,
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
    pub fn limits(&self) -> Limits {
        Limits {
            workers: self.workers.into(),
            deadline: self.reconcile_timeout,
            backoff: BACKOFF,
        }
    }
}

pub const SOURCES_BY_ACCOUNT: Index<Source> = Index {
    name: "account",
    keys: |source| Vec::from_iter(source.request.iter().map(|it| it.names.account.clone())),
};
pub const SOURCES_BY_TARGET: Index<Source> = Index {
    name: "target",
    keys: |source| Vec::from_iter(source.named_target.clone()),
};

pub struct Requestor {
    pub context: Context,
    pub settings: Settings,
    pub options: Options,
    pub target: Target,
    pub sources: Store<Source>,
    pub queue: WorkQueue,
    /// `accounts` and `targets` only save reads. Where a summary is missing or disagrees, the object is read.
    pub accounts: Store<Account>,
    pub targets: Store<TargetSecret>,
    /// Starts the watch on target Secrets, for which an installation without any has no permission.
    pub targets_wanted: Arc<Notify>,
    pub memories: Mutex<HashMap<Key, Memory>>,
    pub names_in_use: tokio::sync::Mutex<Option<Arc<NamesInUse>>>,
    pub issued: IntCounterVec,
}

impl Requestor {
    pub fn stored_account(&self, key: &Key) -> Option<Arc<Account>> {
        self.accounts
            .get(key)
            .filter(|_| self.accounts.is_current())
    }

    pub fn stored_target(&self, key: &Key) -> Option<Arc<TargetSecret>> {
        self.targets.get(key).filter(|_| self.targets.is_current())
    }

    pub fn remember<T>(&self, source: &Key, with: impl FnOnce(&mut Memory) -> T) -> T {
        with(self.memories.lock().entry(source.clone()).or_default())
    }

    pub fn warn_once(&self, source: &Source, reason: &str, note: &str) {
        if self.remember(&source.key, |memory| memory.is_new_warning(note)) {
            self.context.events().warn(source, reason, note);
        }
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
