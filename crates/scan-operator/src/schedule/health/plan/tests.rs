use serde_json::json;

use super::*;
use crate::fixtures::{changed, scan};

fn time(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// Runs such as `Done Errored`, the oldest first. Run n is created at 10 n, and ends at 10 n + 1.
/// A cascaded Scan follows a plus sign.
fn runs(states: &str) -> Vec<Run> {
    let one = |state: &str, number: i64| {
        let hook =
            json!({"hookName": "chat", "state": "Failed", "priority": 0, "type": "ReadOnly"});
        let (name, created) = (number.to_string(), time(10 * number));
        let changes = match state {
            "Gone" => return None,
            "HookFailed" => {
                json!({"status": {"state": "Errored", "orderedHookStatuses": [[hook]]}})
            }
            "WriterFailed" => {
                let writer: serde_json::Value = changed(hook, json!({"type": "ReadAndWrite"}));
                json!({"status": {"state": "Errored", "orderedHookStatuses": [[writer]]}})
            }
            "FailedLater" => json!({"status": {"state": "Errored", "finishedAt": time(9999)}}),
            "OtherTarget" => json!({"spec": {"parameters": []}, "status": {"state": "Done"}}),
            state => json!({"status": {"state": state}}),
        };
        let base = scan(json!({
            "metadata": {"name": name, "uid": name, "creationTimestamp": created},
            "status": {"finishedAt": time(10 * number + 1)},
        }));
        Some(Arc::new(changed(json!(base), changes)))
    };
    let run = |(states, number): (&str, i64)| {
        let scans = states.split('+').map(|state| one(state, number));
        Some(Run {
            scans: scans.collect::<Option<_>>()?,
        })
    };
    let mut runs = Vec::from_iter(states.split(' ').zip(1..).filter_map(run));
    runs.reverse();
    runs
}

fn counts(open: u32, new: u32, accepted: u32) -> Counts {
    Counts {
        open: [0, 0, 0, open],
        new: [0, 0, 0, new].map(Some),
        accepted: [0, 0, 0, accepted],
        accepted_until: (accepted > 0).then(|| time(100)),
    }
}

/// Plans for these runs, and lets the count end with `counts`.
fn after(record: Record, states: &str, counts: Counts) -> Record {
    let mut plan = plan(record, None, &runs(states), Vec::new(), time(99));
    let count = plan.count.take().unwrap();
    plan.finish(&count, Some((counts, None)));
    plan.record
}

#[test]
fn the_record_follows_the_newest_runs_and_never_goes_back() {
    for (before, now, expected) in [
        (None, "Scanning", "success None, failed [], count None"),
        (None, "Errored", "success None, failed [1], count None"),
        (
            None,
            "Done Errored Done",
            "success Some(31), failed [2], count Some((3, Some(1)))",
        ),
        (
            None,
            "Done OtherTarget Done",
            "success Some(31), failed [], count Some((3, Some(1)))",
        ),
        (
            None,
            "Done HookFailed",
            "success Some(11), failed [2], count Some((2, Some(1)))",
        ),
        (
            None,
            "Done WriterFailed",
            "success Some(11), failed [2], count Some((1, None))",
        ),
        (
            None,
            "Done Done+Scanning",
            "success Some(11), failed [], count Some((1, None))",
        ),
        (
            None,
            "Done Done+Errored",
            "success Some(11), failed [2], count Some((2, Some(1)))",
        ),
        (
            None,
            "Done Done+Errored Done+Done",
            "success Some(31), failed [2], count Some((3, Some(1)))",
        ),
        (
            Some("Done+Done"),
            "Done",
            "success Some(11), failed [], count None",
        ),
        (
            Some("Done HookFailed"),
            "Done Gone HookFailed",
            "success Some(11), failed [3], count Some((3, None))",
        ),
        (
            Some("Done Errored"),
            "Done Errored Errored",
            "success Some(11), failed [3], count Some((1, None))",
        ),
        (
            Some("Done Done"),
            "Done Parsing",
            "success Some(21), failed [], count None",
        ),
        (
            Some("Done Done"),
            "Gone Gone",
            "success Some(21), failed [], count None",
        ),
    ] {
        let record = before.map(|it| after(Record::default(), it, Counts::default()));
        let plan = plan(
            record.unwrap_or_default(),
            None,
            &runs(now),
            Vec::new(),
            time(99),
        );
        let success = plan.record.last_success.map(|it| it.finished.as_second());
        let failed = Vec::from_iter(plan.failed.iter().map(|it| it.top().name_any()));
        let count = (plan.count).map(|it| {
            (
                it.run.top().name_any(),
                it.previous.map(|it| it[0].name_any()),
            )
        });
        let words = format!("success {success:?}, failed {failed:?}, count {count:?}");
        assert_eq!(words.replace('"', ""), expected, "{before:?}, then {now}");
    }
}

#[test]
fn a_run_is_counted_again_only_when_what_is_accepted_changes() {
    let spec = json!({"match": {"name": "*"}, "reason": "test", "expires": time(100)});
    let accepted = changed(
        json!({"metadata": {"namespace": "lab", "name": "a"}}),
        json!({"spec": spec}),
    );
    let acceptances = vec![Acceptance::read(&accepted).unwrap()];
    let at = |second, basis| {
        plan(
            Record::default(),
            basis,
            &runs("Done"),
            acceptances.clone(),
            time(second),
        )
    };
    let first = at(50, None);
    assert_eq!((first.wake, first.record.up_to), (Some(time(100)), None));
    let basis = first.count.map(|it| it.basis);
    assert!(at(99, basis).count.is_none());
    assert!(at(100, basis).count.is_some());
}

#[test]
fn a_first_run_stays_the_first_when_it_is_counted_again() {
    let new = Record {
        highs: Some(Highs::default()),
        ..Record::default()
    };
    let counted = after(new, "Done", counts(1, 1, 0));
    for (states, expected) in [("Done", Some(0)), ("Gone Done", None)] {
        let count = plan(counted.clone(), None, &runs(states), Vec::new(), time(99)).count;
        assert_eq!(
            count.unwrap().previous.map(|it| it.len()),
            expected,
            "{states}"
        );
    }
}

#[test]
fn an_end_in_the_future_hides_no_later_failure() {
    let first = plan(
        Record::default(),
        None,
        &runs("FailedLater"),
        Vec::new(),
        time(99),
    );
    let second = plan(
        first.record,
        None,
        &runs("FailedLater Errored"),
        Vec::new(),
        time(99),
    );
    assert_eq!([first.failed.len(), second.failed.len()], [1, 1]);
}

#[test]
fn counts_outlast_the_runs_that_they_came_from() {
    let of = |record: Record| record.findings.unwrap().counts.unwrap();
    let compared = after(Record::default(), "Done Done", counts(5, 1, 2));
    let mut again = plan(
        compared.clone(),
        None,
        &runs("Done Done"),
        Vec::new(),
        time(99),
    );
    let count = again.count.take().unwrap();
    again.finish(&count, None);
    assert_eq!(
        of(again.record),
        counts(5, 1, 2),
        "the store denies the file"
    );
    let unknown = Counts {
        new: [Some(0), Some(0), Some(0), None],
        ..counts(5, 0, 2)
    };
    let alone = after(compared.clone(), "Gone Done", unknown);
    assert_eq!(of(alone), counts(5, 1, 2), "the previous run is gone");
    for (second, expected, wake) in [
        (99, counts(5, 1, 2), Some(time(100))),
        (100, counts(7, 3, 0), None),
    ] {
        let plan = plan(compared.clone(), None, &[], Vec::new(), time(second));
        assert_eq!(
            (of(plan.record), plan.wake),
            (expected, wake),
            "at {second}"
        );
    }
}
