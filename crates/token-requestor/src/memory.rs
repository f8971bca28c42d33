//! What this process remembers of a source. Losing it costs one TokenReview.

use std::time::{Duration, Instant};

use ctrl_common::Failure;
use jiff::Timestamp;
use tokio_util::task::AbortOnDropHandle;

use crate::{secret::Review, token::Digest};

const BURST: u32 = 10;
const INTERVAL: Duration = Duration::from_secs(30);
const REVIEW_RETRY: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Memory {
    token: Option<Reviewed>,
    /// Tokens in a row that failed their review.
    rejections: u32,
    pub deliveries: RateLimit,
    /// Apart from the deliveries, so that restoring a label again and again cannot hold up a renewal.
    pub repairs: RateLimit,
    warnings: Vec<Digest>,
    /// Wakes the source when the target Secret that stalled it changes.
    pub target_watch: Option<AbortOnDropHandle<()>>,
}

/// A burst, then one per interval. It bounds our writes where another program keeps undoing them.
#[derive(Default)]
pub struct RateLimit {
    refilled: Option<Instant>,
}

impl RateLimit {
    pub fn check(&self, step: &'static str, now: Instant) -> Result<(), Failure> {
        if self
            .refilled
            .is_none_or(|refilled| refilled <= now + INTERVAL * (BURST - 1))
        {
            return Ok(());
        }
        let cause = "it was needed too often in the last minutes: does something else write to the same object?";
        Err(Failure::retry(step, cause))
    }

    pub fn spend(&mut self, now: Instant) {
        self.refilled = Some(self.refilled.map_or(now, |refilled| refilled.max(now)) + INTERVAL);
    }
}

struct Reviewed {
    digest: Digest,
    issued_here: Option<Timestamp>,
    review: Review,
    next_review: Instant,
}

impl Memory {
    fn known(&self, token: Digest) -> Option<&Reviewed> {
        self.token.as_ref().filter(|known| known.digest == token)
    }

    pub fn issued_here(&self, token: Digest) -> Option<Timestamp> {
        self.known(token)?.issued_here
    }

    pub fn review(&self, token: Digest, now: Instant) -> Review {
        self.known(token)
            .filter(|known| now < known.next_review)
            .map_or(Review::Due, |known| known.review)
    }

    pub fn until_review(&self, now: Instant) -> Duration {
        self.token.as_ref().map_or(Duration::ZERO, |known| {
            known.next_review.saturating_duration_since(now)
        })
    }

    pub fn reviewed(&mut self, digest: Digest, review: Review, now: Instant, interval: Duration) {
        let pause = if review == Review::Inconclusive {
            interval.min(REVIEW_RETRY)
        } else {
            interval
        };
        match review {
            Review::Accepted => self.rejections = 0,
            Review::Rejected => self.rejections = self.rejections.saturating_add(1),
            Review::Due | Review::Inconclusive => {}
        }
        self.token = Some(Reviewed {
            digest,
            issued_here: self.issued_here(digest),
            review,
            next_review: now + pause,
        });
    }

    /// Notes a new token. It needs no review yet, and the more have failed theirs, the later it gets one.
    pub fn issued(&mut self, digest: Digest, at: Timestamp, now: Instant, interval: Duration) {
        let next_review = now + interval * (1 << self.rejections.saturating_sub(1).min(6));
        self.token = Some(Reviewed {
            digest,
            issued_here: Some(at),
            review: Review::Accepted,
            next_review,
        });
        self.deliveries.spend(now);
    }

    /// True the first time that it is given this text.
    pub fn is_new_warning(&mut self, warning: &str) -> bool {
        let digest = Digest::of(warning);
        let is_new_warning = !self.warnings.contains(&digest);
        if is_new_warning {
            self.warnings.truncate(15);
            self.warnings.insert(0, digest);
        }
        is_new_warning
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn reviews_come_on_first_sight_then_hourly_and_back_off_while_fresh_tokens_fail() {
        let (mut memory, now, token) = (Memory::default(), Instant::now(), Digest::of("token"));
        assert_eq!(memory.review(token, now), Review::Due);
        let mut pauses = Vec::new();
        for review in [
            Review::Rejected,
            Review::Rejected,
            Review::Rejected,
            Review::Accepted,
        ] {
            memory.reviewed(token, review, now, HOUR);
            memory.issued(token, Timestamp::UNIX_EPOCH, now, HOUR);
            pauses.push(memory.until_review(now));
        }
        assert_eq!(pauses, [HOUR, HOUR * 2, HOUR * 4, HOUR]);
        assert_eq!(memory.review(token, now), Review::Accepted);
        assert_eq!(memory.review(token, now + HOUR), Review::Due);
        assert_eq!(memory.review(Digest::of("swapped"), now), Review::Due);
    }

    #[test]
    fn deliveries_are_a_burst_and_then_a_trickle() {
        let (mut memory, start) = (Memory::default(), Instant::now());
        let counts = [0, 29, 30, 3600].map(|seconds| {
            let (now, mut count) = (start + Duration::from_secs(seconds), 0);
            while memory.deliveries.check("", now).is_ok() {
                memory.issued(Digest::of(""), Timestamp::UNIX_EPOCH, now, HOUR);
                count += 1;
            }
            count
        });
        assert_eq!(counts, [10, 0, 1, 10]);
    }
}
