//! Whether the store keeps each key to the objects of its bucket, which every grant depends on.

mod attempts;
mod flaws;
mod probe;

use std::{fmt, sync::Arc, time::Duration};

use tokio::{sync::Mutex, time::Instant};
use tokio_util::sync::CancellationToken;
use tonic::Status;

pub use self::{
    attempts::{Attempt, Outcome},
    probe::{PROBE_ACCOUNTS, Probe},
};
use crate::store::Store;

/// Less than the 30 seconds after which Kubernetes kills a pod.
const STOP_TIMEOUT: Duration = Duration::from_secs(20);

/// What a probe found.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Isolated,
    /// The store allowed these attempts.
    Leaks(Vec<&'static str>),
    /// The probe failed for this reason.
    Unknown(String),
}

impl Verdict {
    /// Only a refusal of every attempt shows isolation.
    pub fn of(attempts: Result<Vec<Attempt>, Status>) -> Self {
        let attempts = match attempts {
            Ok(attempts) => attempts,
            Err(status) => return Self::Unknown(status.message().into()),
        };
        let (mut allowed, mut doubt) = (Vec::new(), None);
        for Attempt { what, outcome } in attempts {
            match outcome {
                Outcome::Refused | Outcome::Unavoidable => {}
                Outcome::Allowed => allowed.push(what),
                Outcome::Unknown(cause) => doubt = doubt.or(Some(cause)),
            }
        }
        match allowed.is_empty() {
            true => doubt.map_or(Self::Isolated, Self::Unknown),
            false => Self::Leaks(allowed),
        }
    }

    /// How long the verdict stands. A store can be replaced under a running driver.
    fn lifetime(&self) -> Duration {
        Duration::from_secs(match self {
            Self::Isolated => 3600,
            Self::Leaks(_) => 300,
            Self::Unknown(_) => 5,
        })
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Isolated => write!(f, "the store keeps a key to the objects of its bucket"),
            Self::Leaks(allowed) => write!(
                f,
                "the store does not isolate tenants, because it lets a key {}. Upgrade the store if a release mends that, or set --trusted-tenants if all tenants may read and overwrite each other's data{}",
                allowed.join(", and "),
                match allowed
                    .iter()
                    .any(|what| what.ends_with("without its secret key"))
                {
                    true => ", and whoever reaches the store and knows a key's ID may overwrite it",
                    false => "",
                }
            ),
            Self::Unknown(cause) => {
                write!(f, "cannot tell whether the store isolates tenants: {cause}")
            }
        }
    }
}

/// Keeps the last verdict, and runs one probe at a time.
pub struct Isolation {
    trusts_tenants: bool,
    last: Mutex<LastProbe>,
    stopping: CancellationToken,
}

#[derive(Default)]
struct LastProbe {
    /// The verdict, and when it expires.
    verdict: Option<(Verdict, Instant)>,
    /// The probe, if it could not clean up.
    left: Option<Probe>,
}

impl Isolation {
    pub fn new(trusts_tenants: bool) -> Self {
        Self {
            trusts_tenants,
            last: Mutex::default(),
            stopping: CancellationToken::new(),
        }
    }

    /// Fails unless a recent probe showed isolation, or tenants are trusted.
    pub async fn ensure(&self, store: &Arc<Store>) -> Result<(), Status> {
        if self.trusts_tenants {
            return Ok(());
        }
        let mut last = self.last.lock().await;
        let verdict = match &last.verdict {
            Some((verdict, end)) if Instant::now() < *end => verdict.clone(),
            _ => {
                let verdict = Verdict::of(self.probe(store, &mut last.left).await);
                match verdict {
                    Verdict::Isolated => tracing::info!("{verdict}"),
                    _ => tracing::error!("grants are refused: {verdict}"),
                }
                last.verdict = Some((verdict.clone(), Instant::now() + verdict.lifetime()));
                verdict
            }
        };
        match verdict {
            Verdict::Isolated => Ok(()),
            refusal => Err(Status::failed_precondition(refusal.to_string())),
        }
    }

    /// No probe starts before the last one is removed, so that leftovers cannot pile up.
    async fn probe(
        &self,
        store: &Arc<Store>,
        left: &mut Option<Probe>,
    ) -> Result<Vec<Attempt>, Status> {
        if let Some(earlier) = left {
            earlier.clean_up().await?;
        }
        let probe = left.insert(Probe::new(store.clone()));
        let attempts = self.stopping.run_until_cancelled(probe.run()).await;
        match probe.clean_up().await {
            Ok(()) => *left = None,
            Err(status) => tracing::warn!("{probe} may be left for now: {}", status.message()),
        }
        attempts.unwrap_or_else(|| Err(Status::cancelled("the driver is stopping")))
    }

    /// Ends a running probe, and waits until it has cleaned up.
    pub async fn stop(&self) {
        self.stopping.cancel();
        let _ = tokio::time::timeout(STOP_TIMEOUT, self.last.lock()).await;
    }
}

#[cfg(test)]
mod tests {
    use super::{Outcome::*, *};

    #[test]
    fn a_write_without_the_secret_key_is_said_to_be_open_to_strangers() {
        for (what, expected) in [("copy", false), ("write without its secret key", true)] {
            let text = Verdict::Leaks(vec![what]).to_string();
            assert!(text.contains("read and overwrite"), "{text}");
            assert_eq!(text.contains("whoever reaches the store"), expected);
        }
    }

    #[test]
    fn only_refusals_show_isolation() {
        let doubt = || Unknown("500".into());
        let cases = [
            ([Refused, Refused], Verdict::Isolated),
            ([Refused, doubt()], Verdict::Unknown("500".into())),
            ([doubt(), Allowed], Verdict::Leaks(vec!["copy"])),
        ];
        for (outcomes, expected) in cases {
            let attempts = outcomes.map(|outcome| Attempt {
                what: "copy",
                outcome,
            });
            assert_eq!(Verdict::of(Ok(attempts.into())), expected);
        }
    }
}
