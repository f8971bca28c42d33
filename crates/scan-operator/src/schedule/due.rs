//! When a ScheduledScan's next run is due, by its clock or by a change of its scan type.

use std::{iter::successors, time::Duration};

use ctrl_common::{Failure, Meta};
use go_compat::duration;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::cron::{Cron, ZONE_ANNOTATION};
use crate::{
    api::{Labels, ScanTypeDefinition, ScheduledScan, annotation, setting},
    text,
};

const OUR_HASH: &str = "flotilla:";

#[derive(Debug, PartialEq)]
pub struct Due {
    /// The time in the child's name.
    pub slot: Timestamp,
    /// The slot, shifted by the spread.
    pub at: Timestamp,
}

enum Clock {
    Cron(Cron),
    /// `@every`, which unlike an interval does not run at once.
    Every(Duration),
    Interval(Duration),
}

pub fn due(
    schedule: &ScheduledScan,
    default_spread: Duration,
    now: Timestamp,
) -> Result<Due, Failure> {
    let clock = Clock::of(schedule)?;
    let window =
        setting(&schedule.metadata, annotation::SPREAD).map_or(Ok(default_spread), duration::parse);
    let window = window.map_err(|error| stall("InvalidSpread", annotation::SPREAD, error))?;
    let seconds = if window.is_zero() {
        0
    } else {
        window.min(clock.period()).as_secs()
    };
    let hash = text::hash(&[schedule.id()]);
    let offset = Duration::from_secs(hash.checked_rem(seconds).unwrap_or(0));

    let created = schedule.metadata.creation_timestamp.as_ref();
    let created = created.map_or(now, |time| time.0).min(now);
    let last = schedule.stored().last_schedule_time.as_ref().map(|it| it.0);
    let later = |time: Timestamp, by: Duration| time.checked_add(by).unwrap_or(Timestamp::MAX);
    let (slot, offset) = match (clock, last) {
        (Clock::Cron(cron), last) => {
            let from = last
                .and_then(|last| last.min(now).checked_sub(offset).ok())
                .unwrap_or(created);
            (cron.after(from).unwrap_or(Timestamp::MAX), offset)
        }
        (Clock::Interval(_), None) => (created, offset),
        (Clock::Every(period), None) => (later(created, period), offset),
        (Clock::Interval(period) | Clock::Every(period), Some(last)) => {
            (later(last, period), Duration::ZERO)
        }
    };
    Ok(Due {
        slot,
        at: later(slot, offset),
    })
}

/// When the second run after `since` is due. For a schedule that is not valid, and so never runs,
/// that is `since` itself.
pub fn two_periods_after(
    schedule: &ScheduledScan,
    spread: Duration,
    since: Timestamp,
) -> Timestamp {
    let mut schedule = schedule.clone();
    let mut after = |last: Timestamp| {
        schedule.status.get_or_insert_default().last_schedule_time = Some(last.into());
        due(&schedule, spread, last).map_or(last, |due| due.at)
    };
    let first = after(since);
    after(first)
}

/// When the second run after `since` should have ended, if a run takes as long as `took`.
pub fn overdue_at(
    schedule: &ScheduledScan,
    spread: Duration,
    since: Timestamp,
    took: SignedDuration,
) -> Timestamp {
    let due = two_periods_after(schedule, spread, since);
    // Other periods count from the end of a run. A retry can end a run days after its start.
    let took = match Clock::of(schedule) {
        Ok(Clock::Cron(_)) => took
            .min(since.duration_until(due) / 2)
            .max(SignedDuration::ZERO),
        _ => SignedDuration::ZERO,
    };
    due.checked_add(took).unwrap_or(due)
}

impl Clock {
    fn of(schedule: &ScheduledScan) -> Result<Self, Failure> {
        // The status holds whole seconds, so a shorter period would always be due.
        let whole = |period: Duration| Duration::from_secs(period.as_secs().max(1));
        let unreadable = |problem| stall("ScheduleParseError", "spec.schedule", problem);
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        if let Some(text) = given(&schedule.spec.schedule) {
            return match text.strip_prefix("@every ") {
                Some(period) => duration::parse(period)
                    .map(whole)
                    .map(Self::Every)
                    .map_err(|error| unreadable(error.to_string())),
                None => (Cron::parse(&text).map_err(unreadable)?)
                    .in_zone(
                        setting(&schedule.metadata, ZONE_ANNOTATION).filter(|it| !it.is_empty()),
                    )
                    .map(Self::Cron)
                    .map_err(|problem| stall("InvalidTimeZone", ZONE_ANNOTATION, problem)),
            };
        }
        let neither = "has neither a schedule nor an interval";
        match given(&schedule.spec.interval).map(|text| duration::parse(&text)) {
            Some(Ok(period)) if !period.is_zero() => Ok(Self::Interval(whole(period))),
            Some(Err(error)) => Err(stall("InvalidInterval", "spec.interval", error)),
            _ => Err(stall("NoScheduleOrInterval", "spec", neither)),
        }
    }

    /// The time between runs. For cron it is the shortest gap in a fixed sample of slots, so that
    /// the offset never changes.
    fn period(&self) -> Duration {
        match self {
            Self::Every(period) | Self::Interval(period) => *period,
            Self::Cron(cron) => {
                let first = cron.after(Timestamp::UNIX_EPOCH);
                let slots = Vec::from_iter(successors(first, |slot| cron.after(*slot)).take(64));
                let gap = |pair: &[Timestamp]| pair[1].duration_since(pair[0]).unsigned_abs();
                slots.windows(2).map(gap).min().unwrap_or_default()
            }
        }
    }
}

fn stall(reason: &'static str, field: &str, problem: impl std::fmt::Display) -> Failure {
    Failure::stall(field, problem).because(reason)
}

pub fn type_hash(kind: &ScanTypeDefinition) -> String {
    let relevant = |map: &Option<Labels>| -> Labels {
        map.clone()
            .into_iter()
            .flatten()
            .filter(|(key, _)| key.contains("securecodebox.io/"))
            .collect()
    };
    let metadata = &kind.metadata;
    let mut content = json!([
        kind.spec,
        metadata.name,
        metadata.namespace,
        relevant(&metadata.labels),
        relevant(&metadata.annotations)
    ]);
    content.sort_all_objects();
    format!("{OUR_HASH}{:016x}", text::hash(&[&content.to_string()]))
}

/// Upstream's hashes cannot be reproduced, so they say nothing about a change.
pub fn is_ours(hash: &str) -> bool {
    hash.starts_with(OUR_HASH)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::fixtures::changed;

    fn time(clock: &str) -> Timestamp {
        format!("2026-01-01T{clock}:00Z").parse().unwrap()
    }

    fn schedule(uid: &str, spec: Value, last: Option<Timestamp>) -> ScheduledScan {
        let base = json!({
            "metadata": {"uid": uid, "creationTimestamp": time("08:10")},
            "spec": {"scanSpec": {"scanType": "nmap", "parameters": []}},
            "status": {"lastScheduleTime": last},
        });
        changed(base, json!({"spec": spec}))
    }

    #[test]
    fn a_run_is_due_by_the_clock_that_the_spec_names() {
        for (spec, last, expected) in [
            (json!({"interval": "1h"}), None, Ok("08:10")),
            (
                json!({"interval": "1h", "schedule": ""}),
                Some("11:30"),
                Ok("12:30"),
            ),
            (
                json!({"interval": "1m", "schedule": "@hourly"}),
                None,
                Ok("09:00"),
            ),
            (json!({"schedule": "@hourly"}), Some("09:00"), Ok("10:00")),
            (json!({"schedule": "@hourly"}), Some("20:00"), Ok("13:00")),
            (json!({"schedule": "@every 90m"}), None, Ok("09:40")),
            (json!({"interval": "7d"}), None, Err("InvalidInterval")),
            (json!({"interval": "0s"}), None, Err("NoScheduleOrInterval")),
            (
                json!({"schedule": "0 0 30 2 *"}),
                None,
                Err("ScheduleParseError"),
            ),
        ] {
            let outcome = due(
                &schedule("u", spec.clone(), last.map(time)),
                Duration::ZERO,
                time("12:00"),
            );
            let outcome = outcome.as_ref().map(|due| due.at).map_err(Failure::reason);
            assert_eq!(
                outcome,
                expected.map(time).map_err(Some),
                "{spec} after {last:?}"
            );
        }
    }

    #[test]
    fn two_periods_end_when_the_second_run_is_due() {
        // The first of January 2026 is a Thursday.
        for (spec, expected) in [
            (json!({"interval": "1h"}), "2026-01-01T11:30:00Z"),
            (json!({"schedule": "@every 90m"}), "2026-01-01T12:30:00Z"),
            (json!({"schedule": "0 2 * * *"}), "2026-01-03T02:00:00Z"),
            (
                json!({"schedule": "0 2 * * mon-fri"}),
                "2026-01-05T02:00:00Z",
            ),
            (json!({"interval": "7d"}), "2026-01-01T09:30:00Z"),
        ] {
            let schedule = schedule("u", spec.clone(), Some(time("20:00")));
            let end = two_periods_after(&schedule, Duration::ZERO, time("09:30"));
            assert_eq!(end.to_string(), expected, "{spec}");
        }
    }

    #[test]
    fn an_annotation_gives_the_time_zone() {
        let next = |zone: &str| {
            let mut schedule = schedule("u", json!({"schedule": "0 15 * * *"}), None);
            schedule.annotate(ZONE_ANNOTATION, zone);
            due(&schedule, Duration::ZERO, time("08:10")).map(|due| due.at)
        };
        assert_eq!(next(""), Ok(time("15:00")));
        assert_eq!(next("Asia/Kolkata"), Ok(time("09:30")));
        assert_eq!(next("CEST").unwrap_err().reason(), Some("InvalidTimeZone"));
        let mut labelled = schedule("u", json!({"schedule": "0 15 * * *"}), None);
        labelled.metadata.labels = Some([(ZONE_ANNOTATION.into(), "Singapore".into())].into());
        let next = due(&labelled, Duration::ZERO, time("08:10")).unwrap();
        assert_eq!(next.at.to_string(), "2026-01-02T07:00:00Z");
    }

    #[test]
    fn a_spread_is_fixed_differs_by_schedule_and_skips_no_slot() {
        let day = Duration::from_secs(24 * 3600);
        let mut offsets = std::collections::BTreeSet::new();
        for uid in 0..20 {
            let next = |last| {
                due(
                    &schedule(&uid.to_string(), json!({"schedule": "@hourly"}), last),
                    day,
                    time("23:00"),
                )
                .unwrap()
            };
            let first = next(None);
            let offset = first.at.duration_since(first.slot);
            assert_eq!(first.slot, time("09:00"));
            assert!(
                first.at < time("10:00"),
                "the offset is capped at the period"
            );
            assert_eq!(
                next(Some(first.at)),
                Due {
                    slot: time("10:00"),
                    at: time("10:00") + offset
                }
            );
            offsets.insert(offset);
        }
        assert!(offsets.len() > 15);
    }
}
