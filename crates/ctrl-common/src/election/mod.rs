//! Leader election on a Lease, by client-go's rules.
//!
//! Timestamps in the Lease are never compared with our clock. A Lease has expired once we have seen
//! it unchanged for its duration. A leader trusts a renewal for the shorter renew deadline, counted
//! from before the request was sent.

mod balance;
pub(crate) mod campaign;
mod roster;
#[cfg(test)]
mod tests;
mod timing;

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Api, api::PostParams};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

pub(crate) use self::timing::Timing;
use self::{balance::Balance, roster::Roster};
use crate::{Context, describe, fence::Fence};

/// What holding the Lease means.
enum Role {
    /// This replica does all the work.
    Sole,
    /// It is one of those that share the work, and holds the Lease with them.
    Member(Roster),
    /// It works on one shard, which it takes only if its share has room.
    Shard(Balance),
}

struct Elector {
    api: Api<Lease>,
    name: String,
    identity: String,
    timing: Timing,
    fence: Fence,
    role: Role,
    /// The Lease as last read or written, and when we first saw that record.
    seen: Option<(Lease, Instant)>,
    /// The holder that a restore of etcd has struck from the Lease, and when it will have stopped.
    displaced: Option<(String, Instant)>,
    /// Set before the first write, whose reply may be lost.
    may_hold: bool,
}

enum Attempt {
    Held,
    /// It is free, but this replica has its share.
    Unwanted,
    Taken {
        holder: String,
        expires: Instant,
    },
}

impl Elector {
    fn new(
        api: Api<Lease>,
        name: &str,
        identity: &str,
        timing: Timing,
        fence: Fence,
        role: Role,
    ) -> Self {
        Self {
            api,
            name: name.to_owned(),
            identity: identity.to_owned(),
            timing,
            fence,
            role,
            seen: None,
            displaced: None,
            may_hold: false,
        }
    }

    /// Waits until the Lease is ours and opens the fence. Returns when the winning attempt began.
    async fn acquire(&mut self, context: &Context) -> Instant {
        let (mut reported, mut _not_ready) = (String::new(), None);
        self.give_back();
        loop {
            let began = Instant::now();
            // Twice per period, so that a takeover is late by less than one period, calls included.
            let mut next = began + self.timing.retry_period / 2;
            let attempt = self
                .attempt_before(began + self.timing.renew_deadline / 2, false)
                .await;
            match attempt {
                Ok(Attempt::Held) => {
                    context.0.metrics.shards_disagree.set(0);
                    self.fence.open_until(began + self.timing.renew_deadline);
                    return began;
                }
                Ok(Attempt::Unwanted) => (reported, _not_ready) = (String::new(), None),
                Ok(Attempt::Taken { holder, expires }) => {
                    next = next.min(expires);
                    _not_ready = None;
                    if reported != holder {
                        self.report_holder(context, &holder);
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
                        _not_ready = Some(context.readiness().hold(&problem));
                        reported = problem;
                    }
                }
            }
            self.give_back();
            sleep_until(next).await;
        }
    }

    fn give_back(&self) {
        if let Role::Shard(balance) = &self.role {
            balance.give_back(&self.name);
        }
    }

    fn report_holder(&self, context: &Context, holder: &str) {
        let [theirs, ours] = [holder, &self.identity].map(roster::shards_of);
        let (lease, disagree) = (&self.name, &context.0.metrics.shards_disagree);
        disagree.set((theirs != ours).into());
        if matches!(self.role, Role::Shard(_)) && theirs == ours {
            tracing::info!(lease, holder, "another replica has this shard");
        } else if theirs == ours {
            tracing::info!(lease, holder, "standing by");
        } else {
            tracing::warn!(
                lease,
                holder,
                "standing by: this replica has --shards={ours}, and those at work have --shards={theirs}"
            );
        }
    }

    /// Renews the Lease until it is lost, then closes the fence and says why.
    async fn keep(&mut self, mut renewed: Instant) -> String {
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
                .attempt_before(deadline.min(began + self.timing.renew_deadline / 2), true)
                .await
            {
                Ok(Attempt::Held) => {
                    renewed = began;
                    self.fence.open_until(renewed + self.timing.renew_deadline);
                }
                Ok(Attempt::Unwanted) => unreachable!("a renewal does not ask for room"),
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
    async fn release(&mut self) -> kube::Result<()> {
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
            let is_last = match &mut self.role {
                Role::Member(roster) => roster.leave(&mut lease),
                Role::Sole | Role::Shard(_) => true,
            };
            if is_last {
                let spec = lease.spec.get_or_insert_default();
                spec.holder_identity = Some(String::new());
                spec.lease_duration_seconds = Some(1);
                spec.renew_time = Some(MicroTime(jiff::Timestamp::now()));
            }
            match self
                .api
                .replace(&self.name, &PostParams::default(), &lease)
                .await
            {
                // Another member has renewed it, or a renewal that we abandoned has landed after all.
                Err(kube::Error::Api(status)) if status.is_conflict() => {}
                result => {
                    self.seen = Some((result?, Instant::now()));
                    break;
                }
            }
        }
        self.may_hold = false;
        Ok(())
    }

    async fn attempt_before(&mut self, deadline: Instant, renews: bool) -> kube::Result<Attempt> {
        let attempts = async {
            loop {
                match self.attempt(renews).await {
                    // Members run into each other's renewals.
                    Err(kube::Error::Api(status))
                        if status.code == 409 && matches!(self.role, Role::Member(_)) =>
                    {
                        sleep(self.timing.retry_period.mul_f64(fastrand::f64() / 20.0)).await;
                    }
                    result => return result,
                }
            }
        };
        let timed_out = |_| kube::Error::Service("the API server did not answer in time".into());
        timeout_at(deadline, attempts).await.map_err(timed_out)?
    }

    async fn attempt(&mut self, renews: bool) -> kube::Result<Attempt> {
        // A renewal is one call, unless somebody else has touched the Lease.
        if let Some((lease, _)) = &self.seen
            && renews
            && holder(lease) == self.identity
            && !matches!(self.role, Role::Member(_))
        {
            match self.claim(Some(lease.clone())).await {
                Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
                result => return result,
            }
        }
        let current = self.api.get_opt(&self.name).await?;
        if let Some(lease) = &current {
            if let Some((seen, _)) = &self.seen
                && went_back(seen, lease)
                && !["", &self.identity].contains(&holder(seen))
            {
                self.displaced = Some((holder(seen).to_owned(), Instant::now() + duration(seen)));
            }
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
            let expires = *since + duration(lease);
            if Instant::now() < expires {
                return Ok(Attempt::Taken {
                    holder: holder(lease).to_owned(),
                    expires,
                });
            }
        }
        if let Some((holder, expires)) = self.displaced.clone()
            && Instant::now() < expires
        {
            return Ok(Attempt::Taken { holder, expires });
        }
        match &self.role {
            Role::Shard(balance) if !renews && !balance.take(&self.name) => Ok(Attempt::Unwanted),
            _ => self.claim(current).await,
        }
    }

    /// Writes our name over `current`, under its resourceVersion.
    async fn claim(&mut self, current: Option<Lease>) -> kube::Result<Attempt> {
        let exists = current.is_some();
        let mut lease = current.unwrap_or_default();
        let now = MicroTime(jiff::Timestamp::now());
        let is_ours = holder(&lease) == self.identity;
        let seconds = match &mut self.role {
            Role::Member(roster) => roster.sign(&mut lease, is_ours, self.timing.lease_seconds),
            Role::Sole | Role::Shard(_) => self.timing.lease_seconds,
        };
        let old = lease.spec.take().unwrap_or_default();
        lease.metadata.name = Some(self.name.clone());
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(seconds),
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
        if let Role::Member(roster) = &self.role {
            roster.signed(&written);
        }
        self.seen = Some((written, Instant::now()));
        Ok(Attempt::Held)
    }
}

/// Whether `now` is the same Lease as `before`, as it was ahead of an earlier takeover.
fn went_back(before: &Lease, now: &Lease) -> bool {
    let transitions = |lease: &Lease| lease.spec.as_ref()?.lease_transitions;
    before.metadata.uid == now.metadata.uid && transitions(now) < transitions(before)
}

fn duration(lease: &Lease) -> Duration {
    let spec = lease.spec.as_ref();
    let seconds = spec.and_then(|spec| spec.lease_duration_seconds);
    Duration::from_secs(seconds.unwrap_or(0).try_into().unwrap_or(0))
}

fn holder(lease: &Lease) -> &str {
    lease
        .spec
        .as_ref()
        .and_then(|spec| spec.holder_identity.as_deref())
        .unwrap_or_default()
}
