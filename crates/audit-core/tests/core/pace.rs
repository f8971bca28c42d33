//! No policy holds up another, and one that is behind never reads as clean.

use audit_core::{Health, Pace, Reason, Trouble};

use crate::*;

/// It reads each object's name, so that no memo helps.
const BY_NAME: &str = r#"violation[{"msg": "late"}] { endswith(o.metadata.name, "7") }"#;

fn pods(count: usize) -> Vec<Value> {
    Vec::from_iter(
        (0..count)
            .map(|number| object("Pod", "a", &format!("pod-{number}"), json!({"bad": false}))),
    )
}

fn gaps(audit: &Audit) -> Vec<(Reason, String)> {
    audit
        .coverage()
        .gaps
        .into_iter()
        .map(|gap| (gap.reason, gap.subject))
        .collect()
}

fn policies() -> [Arc<dyn Policy>; 2] {
    let pods = matching("", &["Pod"]);
    [
        quick(constraint("quick", BAD, &pods, false)),
        slow(constraint("slow", BY_NAME, &pods, false)),
    ]
}

fn run_quick_jobs(audit: &mut Audit) {
    while let Some(job) = audit.next_job(Pace::Quick) {
        audit.finish(job.run());
    }
}

#[test]
fn a_new_slow_policy_runs_only_in_its_own_jobs() {
    on_large_stack(|| {
        let ([quick, slow], mut audit) = (policies(), Audit::new(options(Mode::Continuous), None));
        audit.replan(plan_of(&[&quick]));
        list(&mut audit, &gvk("Pod"), &pods(10));
        audit.replan(plan_of(&[&quick, &slow]));
        run_quick_jobs(&mut audit);
        let trial = audit.next_job(Pace::Untried).unwrap();

        let found = change(
            &mut audit,
            &object("Pod", "a", "new-7", json!({"bad": true})),
        )
        .found;
        assert_eq!(lines(&found), ["quick v1 Pod a/new-7: new-7 is bad (deny)"]);
        let summary = audit.summary();
        assert!(summary.totals[slow.id()].is_pending && !summary.totals[quick.id()].is_pending);
        assert_eq!(summary.coverage.work[slow.id()].evaluations, 0);

        audit.finish(trial.run());
        assert!(audit.is_settled(), "audits go on");
        assert_eq!(
            gaps(&audit),
            [(Reason::PolicyBehind, "Probe/slow".to_owned())]
        );
        assert_eq!(audit.summary().coverage.work[slow.id()].evaluations, 1);

        audit.settle(drop);
        assert_eq!(
            (gaps(&audit), audit.summary().totals[slow.id()].violations()),
            (vec![], 2)
        );
    });
}

#[test]
fn a_policy_that_is_slow_from_the_start_leaves_the_rest_of_the_first_list() {
    on_large_stack(|| {
        let ([quick, slow], mut audit) = (policies(), Audit::new(options(Mode::Continuous), None));
        audit.replan(plan_of(&[&quick, &slow]));
        list(&mut audit, &gvk("Pod"), &pods(10));
        let coverage = audit.summary().coverage;
        assert_eq!(
            [&quick, &slow].map(|it| coverage.evaluated[it.id()]),
            [10, 1]
        );
        assert!(!audit.is_settled());
    });
}

#[test]
fn a_slow_policy_is_a_gap_once_its_work_is_an_interval_old() {
    on_large_stack(|| {
        let mut audit = with_slow_policy();
        change(&mut audit, &pods(8)[7]);
        audit.refresh();
        assert_eq!(gaps(&audit), []);
        audit.refresh();
        assert_eq!(
            gaps(&audit),
            [(Reason::PolicyBehind, "Probe/slow".to_owned())]
        );

        let mut is_news = false;
        audit.settle(|changes| is_news |= changes.has_new_coverage);
        assert_eq!((gaps(&audit), is_news), (vec![], true));
    });
}

/// An audit in which the slow policy is known to be so, and has caught up.
fn with_slow_policy() -> Audit {
    let ([_, slow], mut audit) = (policies(), Audit::new(options(Mode::Continuous), None));
    audit.replan(plan_of(&[&slow]));
    list(&mut audit, &gvk("Pod"), &pods(3));
    audit.settle(drop);
    audit
}

#[test]
fn a_slow_policy_that_meets_its_objects_one_by_one_is_found_out() {
    on_large_stack(|| {
        let [quick, slow] = policies();
        for (first, evaluations_at_once) in [(&[&quick][..], 0), (&[&quick, &slow], 1)] {
            let mut audit = Audit::new(options(Mode::Continuous), None);
            audit.replan(plan_of(first));
            list(&mut audit, &gvk("Pod"), &[]);
            audit.replan(plan_of(&[&quick, &slow]));
            audit.settle(drop);
            for pod in pods(5) {
                change(&mut audit, &pod);
                run_quick_jobs(&mut audit);
            }
            assert_eq!(
                audit.summary().coverage.work[slow.id()].evaluations,
                evaluations_at_once
            );
        }
    });
}

#[test]
fn a_slow_policy_that_is_always_a_little_behind_is_no_gap() {
    on_large_stack(|| {
        let (mut audit, pods) = (with_slow_policy(), pods(9));
        change(&mut audit, &pods[3]);
        for pod in &pods[4..] {
            audit.refresh();
            assert_eq!(gaps(&audit), []);
            let job = audit.next_job(Pace::Slow).unwrap();
            change(&mut audit, pod);
            audit.finish(job.run());
        }
    });
}

#[test]
fn a_slow_policy_is_behind_after_a_first_list_that_failed_at_first() {
    on_large_stack(|| {
        let ([_, slow], mut audit) = (policies(), Audit::new(options(Mode::Continuous), None));
        audit.replan(plan_of(&[&slow]));
        let trouble = Trouble {
            reason: Reason::ListFailed,
            message: "403".into(),
            is_outage: false,
            code: None,
        };
        audit.apply(&gvk("Pod"), Update::Health(Health::Broken(trouble)));
        list(&mut audit, &gvk("Pod"), &pods(10));
        audit.apply(&gvk("Pod"), Update::Health(Health::Watching));
        assert!(audit.summary().totals[slow.id()].is_pending);
        let trial = audit.next_job(Pace::Untried).unwrap();
        audit.finish(trial.run());
        assert_eq!(
            gaps(&audit),
            [(Reason::PolicyBehind, "Probe/slow".to_owned())]
        );
    });
}

#[test]
fn a_new_policy_gets_every_object_of_a_kind_that_takes_several_jobs() {
    on_large_stack(|| {
        let ([old, _], mut audit) = (policies(), Audit::new(options(Mode::Continuous), None));
        let new = quick(constraint("new", BY_NAME, &matching("", &["Pod"]), false));
        audit.replan(plan_of(&[&old]));
        list(&mut audit, &gvk("Pod"), &pods(1030));
        audit.replan(plan_of(&[&old, &new]));
        audit.settle(drop);
        let summary = audit.summary();
        assert_eq!(
            (
                summary.coverage.work[new.id()].evaluations,
                summary.totals[new.id()].violations()
            ),
            (1030, 103)
        );
    });
}
