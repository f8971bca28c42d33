//! Decides what a request needs, from what was observed and the time.

use std::{fmt, time::Duration};

use jiff::Timestamp;

use crate::{
    content::Content,
    request::Request,
    source::{Record, Source},
    token::{Digest, Token},
};

const LONGEST_LIFE: Duration = Duration::from_secs(24 * 3600);
const SHORTEST_DELAY: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub struct Observed<'a> {
    pub request: &'a Request,
    pub record: &'a Record,
    pub content: &'a Content,
    /// Whether a target Secret has our label and names this source. True without one.
    pub claimed: bool,
    pub account: Account<'a>,
    /// The target cluster's CA.
    pub ca: Option<Digest>,
    pub review: Review,
    /// When this process issued the token, by our clock.
    pub issued_here: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Account<'a> {
    NotLookedUp,
    Missing,
    Present { uid: &'a str, labelled: bool },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Review {
    Due,
    Accepted,
    Rejected,
    /// The server could not be asked.
    Inconclusive,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Plan {
    Issue(Cause),
    LookUpAccount,
    Review,
    Keep { until: Timestamp, repairs: Repairs },
}

/// Writes that need no new token.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Repairs {
    pub label_account: bool,
    pub claim_target: bool,
    pub record: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    NoToken,
    Due,
    RequestChanged,
    AccountChanged,
    CaChanged,
    Rejected,
}

impl Cause {
    pub const ALL: [Self; 6] = [
        Self::NoToken,
        Self::Due,
        Self::RequestChanged,
        Self::AccountChanged,
        Self::CaChanged,
        Self::Rejected,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoToken => "no_token",
            Self::Due => "due",
            Self::RequestChanged => "request_changed",
            Self::AccountChanged => "account_changed",
            Self::CaChanged => "ca_changed",
            Self::Rejected => "rejected",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FinalizerStep {
    Add,
    Remove,
    CleanUp,
}

impl fmt::Display for FinalizerStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Add => "add the finalizer",
            Self::Remove => "remove the finalizer",
            Self::CleanUp => "clean up",
        })
    }
}

/// What the opt-in clean-up needs. It comes before any [`plan`].
pub fn finalizer_step(source: &Source) -> Option<FinalizerStep> {
    match (source.wants_cleanup, source.deleting) {
        (false, _) => source.has_finalizer.then_some(FinalizerStep::Remove),
        (true, true) => source.has_finalizer.then_some(FinalizerStep::CleanUp),
        (true, false) => {
            let is_guarded = source.has_finalizer && source.has_finalizer_label;
            (!is_guarded && source.workable().is_ok()).then_some(FinalizerStep::Add)
        }
    }
}

/// The steps that cost a call come last, so that none of them can hold up a renewal.
pub fn plan(seen: &Observed, now: Timestamp) -> Plan {
    let Observed {
        request,
        record,
        content,
        ..
    } = *seen;
    let Some(token) = content
        .token
        .as_ref()
        .filter(|_| !content.wants_generating(request))
    else {
        return Plan::Issue(Cause::NoToken);
    };
    let claims = token.claims.as_ref();

    let as_requested = claims.map(|claims| {
        claims.subject == request.names.subject()
            && request
                .audiences
                .iter()
                .all(|audience| claims.audiences.contains(audience))
    });
    let same_request = match &record.request_hash {
        Some(hash) => *hash == request.hash.to_string() && as_requested != Some(false),
        // Gardener's token, to be adopted.
        None => as_requested == Some(true),
    };
    let is_overlong = claims.is_some_and(|claims| claims.lifetime() > request.max_lifetime);
    if !same_request || is_overlong {
        return Plan::Issue(Cause::RequestChanged);
    }

    // A timestamp that was edited to lie too late is not believed. For a token of our own, our
    // clock stands in for the server's, which may be far off.
    let latest = claims.map_or(Timestamp::MAX, |claims| {
        let span = (claims.lifetime() * 84 / 100).max(SHORTEST_DELAY);
        later(seen.issued_here.unwrap_or(claims.issued), span)
    });
    let Some(until) = record
        .renew_at
        .map(|at| at.min(latest))
        .filter(|until| now < *until)
    else {
        return Plan::Issue(Cause::Due);
    };
    if content.wants_ca(request) && seen.ca.is_some() && seen.ca != content.ca {
        return Plan::Issue(Cause::CaChanged);
    }

    let labelled = match seen.account {
        Account::NotLookedUp => return Plan::LookUpAccount,
        Account::Present { uid, labelled }
            if claims.is_none_or(|claims| claims.account_uid == uid) =>
        {
            labelled
        }
        _ => return Plan::Issue(Cause::AccountChanged),
    };
    match seen.review {
        Review::Due => return Plan::Review,
        Review::Rejected => return Plan::Issue(Cause::Rejected),
        // Nothing at all speaks for this token.
        Review::Inconclusive if claims.is_none() && seen.issued_here.is_none() => {
            return Plan::Issue(Cause::Rejected);
        }
        Review::Accepted | Review::Inconclusive => {}
    }
    let repairs = Repairs {
        label_account: !labelled,
        claim_target: !seen.claimed,
        record: record.request_hash.is_none()
            || record.target_problem.is_some()
            || claims.is_some_and(|claims| record.expires_at != Some(claims.expires)),
    };
    Plan::Keep { until, repairs }
}

/// Both ends of a token's own span are on the server's clock, so skew does not change it.
pub fn granted_lifetime(token: &Token, expires: Timestamp, now: Timestamp) -> Duration {
    let by_our_clock = || Duration::try_from(expires.duration_since(now)).unwrap_or_default();
    token
        .claims
        .as_ref()
        .map_or_else(by_our_clock, |claims| claims.lifetime())
}

/// When to renew a token that was granted `lifetime` at `now`. `jitter` is in [0, 1).
pub fn renewal(now: Timestamp, lifetime: Duration, jitter: f64) -> Timestamp {
    let delay = lifetime
        .min(LONGEST_LIFE)
        .mul_f64(0.8 * (1.0 + 0.05 * jitter));
    // The annotation drops the fraction, which must not take it under the shortest delay.
    later(now, delay.max(SHORTEST_DELAY + Duration::from_secs(1)))
}

fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}

#[cfg(test)]
mod tests;
