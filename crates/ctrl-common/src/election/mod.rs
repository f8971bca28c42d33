//! Leader election on a Lease, by client-go's rules.
//!
//! Timestamps in the Lease are never compared with our clock. A Lease has expired once we have seen
//! it unchanged for its duration. A leader trusts a renewal for the shorter renew deadline, counted
//! from before the request was sent.

#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::ensure;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Api, api::PostParams};
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::{Readiness, describe, fence::Fence};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    lease_seconds: i32,
    renew_deadline: Duration,
    retry_period: Duration,
}

impl Timing {
    pub(crate) fn new(
        lease: Duration,
        renew_deadline: Duration,
        retry_period: Duration,
    ) -> anyhow::Result<Self> {
        ensure!(
            !retry_period.is_zero(),
            "--leader-elect-retry-period must be more than zero"
        );
        ensure!(
            renew_deadline > retry_period * 6 / 5,
            "--leader-elect-renew-deadline must be more than 1.2 times --leader-elect-retry-period"
        );
        ensure!(
            lease > renew_deadline,
            "--leader-elect-lease-duration must be more than --leader-elect-renew-deadline"
        );
        // The field holds whole seconds. Rounding down could end the Lease before the deadline.
        let lease_seconds = lease.as_secs_f64().ceil() as i32;
        Ok(Self {
            lease_seconds,
            renew_deadline,
            retry_period,
        })
    }
}

pub(crate) struct Elector {
    api: Api<Lease>,
    name: String,
    identity: String,
    timing: Timing,
    fence: Fence,
    /// The Lease as last read or written, and when we first saw that record.
    seen: Option<(Lease, Instant)>,
    /// Set before the first write, whose reply may be lost.
    may_hold: bool,
}

enum Attempt {
    Held,
    Taken { holder: String, expires: Instant },
}

impl Elector {
    pub(crate) fn new(
        api: Api<Lease>,
        name: String,
        identity: String,
        timing: Timing,
        fence: Fence,
    ) -> Self {
        Self {
            api,
            name,
            identity,
            timing,
            fence,
            seen: None,
            may_hold: false,
        }
    }

    /// Waits until the Lease is ours and opens the fence. Returns when the winning attempt began.
    pub(crate) async fn acquire(&mut self, readiness: &Readiness) -> Instant {
        let (mut reported, mut _not_ready) = (String::new(), None);
        loop {
            let began = Instant::now();
            // Twice per period, so that a takeover is late by less than one period, calls included.
            let mut next = began + self.timing.retry_period / 2;
            match self
                .attempt_before(began + self.timing.renew_deadline / 2)
                .await
            {
                Ok(Attempt::Held) => {
                    self.fence.open_until(began + self.timing.renew_deadline);
                    return began;
                }
                Ok(Attempt::Taken { holder, expires }) => {
                    next = next.min(expires);
                    _not_ready = None;
                    if reported != holder {
                        tracing::info!(lease = self.name, holder, "standing by");
                        reported = holder;
                    }
                }
                // Another candidate was quicker.
                Err(kube::Error::Api(status)) if status.code == 409 => {}
                Err(error) => {
                    let namespace = self.api.namespace().unwrap_or_default();
                    let problem = format!(
                        "cannot take the Lease {namespace}/{}: {}",
                        self.name,
                        describe(&error)
                    );
                    if reported != problem {
                        tracing::error!("{problem}");
                        _not_ready = Some(readiness.hold(&problem));
                        reported = problem;
                    }
                }
            }
            sleep_until(next).await;
        }
    }

    /// Renews the Lease until it is lost, then closes the fence and says why.
    pub(crate) async fn keep(&mut self, mut renewed: Instant) -> String {
        let mut began = renewed;
        let mut problem = "the process did not run in time".to_owned();
        let reason = loop {
            let deadline = renewed + self.timing.renew_deadline;
            sleep_until(deadline.min(began + self.timing.retry_period)).await;
            began = Instant::now();
            if began >= deadline {
                break format!("it was not renewed before the deadline: {problem}");
            }
            match self
                .attempt_before(deadline.min(began + self.timing.renew_deadline / 2))
                .await
            {
                Ok(Attempt::Held) => {
                    renewed = began;
                    self.fence.open_until(renewed + self.timing.renew_deadline);
                }
                Ok(Attempt::Taken { holder, .. }) => break format!("{holder} holds it"),
                Err(error) => {
                    problem = describe(&error);
                    tracing::warn!(lease = self.name, error = problem, "cannot renew the Lease");
                }
            }
        };
        self.fence.close();
        reason
    }

    /// Closes the fence, then frees the Lease if it is ours.
    pub(crate) async fn release(&mut self) -> kube::Result<()> {
        self.fence.close();
        if !self.may_hold {
            return Ok(());
        }
        loop {
            let Some(mut lease) = self.api.get_opt(&self.name).await? else {
                break;
            };
            if holder(&lease) != self.identity {
                break;
            }
            let spec = lease.spec.get_or_insert_default();
            spec.holder_identity = Some(String::new());
            spec.lease_duration_seconds = Some(1);
            spec.renew_time = Some(MicroTime(jiff::Timestamp::now()));
            match self
                .api
                .replace(&self.name, &PostParams::default(), &lease)
                .await
            {
                // A renewal that we abandoned has landed after all.
                Err(kube::Error::Api(status)) if status.is_conflict() => {}
                result => return result.map(drop),
            }
        }
        Ok(())
    }

    async fn attempt_before(&mut self, deadline: Instant) -> kube::Result<Attempt> {
        let timed_out = |_| kube::Error::Service("the API server did not answer in time".into());
        timeout_at(deadline, self.attempt())
            .await
            .map_err(timed_out)?
    }

    async fn attempt(&mut self) -> kube::Result<Attempt> {
        // A renewal is one call, unless somebody else has touched the Lease.
        if let Some((lease, _)) = &self.seen
            && holder(lease) == self.identity
        {
            match self.claim(Some(lease.clone())).await {
                Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
                result => return result,
            }
        }
        let current = self.api.get_opt(&self.name).await?;
        if let Some(lease) = &current {
            let since = match &self.seen {
                Some((seen, since)) if seen.spec == lease.spec => *since,
                _ => Instant::now(),
            };
            self.seen = Some((lease.clone(), since));
        }
        // This holds for a deleted Lease too: its holder goes on writing until it notices.
        if let Some((lease, since)) = &self.seen
            && !["", &self.identity].contains(&holder(lease))
        {
            let seconds = lease
                .spec
                .as_ref()
                .and_then(|spec| spec.lease_duration_seconds)
                .unwrap_or(0);
            let expires = *since + Duration::from_secs(seconds.try_into().unwrap_or(0));
            if Instant::now() < expires {
                return Ok(Attempt::Taken {
                    holder: holder(lease).to_owned(),
                    expires,
                });
            }
        }
        self.claim(current).await
    }

    /// Writes our name over `current`, under its resourceVersion.
    async fn claim(&mut self, current: Option<Lease>) -> kube::Result<Attempt> {
        let exists = current.is_some();
        let mut lease = current.unwrap_or_default();
        let now = MicroTime(jiff::Timestamp::now());
        let is_ours = holder(&lease) == self.identity;
        let old = lease.spec.take().unwrap_or_default();
        lease.metadata.name = Some(self.name.clone());
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.timing.lease_seconds),
            acquire_time: if is_ours {
                old.acquire_time.clone()
            } else {
                Some(now.clone())
            },
            renew_time: Some(now),
            lease_transitions: Some(
                old.lease_transitions
                    .unwrap_or(0)
                    .saturating_add((exists && !is_ours).into()),
            ),
            ..old
        });
        self.may_hold = true;
        let written = if exists {
            self.api
                .replace(&self.name, &PostParams::default(), &lease)
                .await?
        } else {
            self.api.create(&PostParams::default(), &lease).await?
        };
        self.seen = Some((written, Instant::now()));
        Ok(Attempt::Held)
    }
}

fn holder(lease: &Lease) -> &str {
    lease
        .spec
        .as_ref()
        .and_then(|spec| spec.holder_identity.as_deref())
        .unwrap_or_default()
}
