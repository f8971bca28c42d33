//! What single changes cost, and what they report.

use audit_core::{Health, Reason, Trouble};
use manifests::Origin;

use crate::*;

fn pod(name: &str, spec: Value) -> Value {
    object("Pod", "a", name, spec)
}

#[test]
fn a_change_reports_only_what_is_new() {
    on_large_stack(|| {
        let policy = quick(constraint("bad", BAD, &matching("", &["Pod"]), false));
        let mut audit = Audit::new(options(Mode::Continuous), None);
        audit.replan(plan_of(&[&policy]));
        list(&mut audit, &gvk("Pod"), &[]);
        let steps = [
            (json!({"bad": true}), 1, 1, true),
            (json!({"bad": true, "unread": 1}), 0, 0, false),
            (json!({"bad": 1}), 1, 0, false),
            (json!({"bad": false}), 1, 0, true),
        ];
        for (spec, evaluated, found, is_news) in steps {
            let changes = change(&mut audit, &pod("web", spec.clone()));
            let seen = (
                changes.evaluated,
                changes.found.iter().count(),
                changes.is_news(),
            );
            assert_eq!(seen, (evaluated, found, is_news), "{spec}");
        }
    });
}

#[test]
fn a_policy_does_not_run_on_half_an_inventory() {
    on_large_stack(|| {
        let policy = quick(constraint(
            "hosts",
            SAME_HOST,
            &matching("", &["Pod"]),
            false,
        ));
        let (mut audit, services) = (Audit::new(options(Mode::Continuous), None), gvk("Service"));
        audit.replan(plan_of(&[&policy]));
        list(&mut audit, &gvk("Pod"), &[pod("web", json!({"host": "x"}))]);
        audit.settle(drop);
        assert!(!audit.is_settled() && audit.summary().totals[policy.id()].is_pending);

        let trouble = Trouble {
            reason: Reason::ListFailed,
            message: "403".into(),
            is_outage: false,
            code: None,
        };
        audit.apply(&services, Update::Health(Health::Broken(trouble)));
        audit.settle(drop);
        let coverage = audit.coverage();
        assert!(audit.is_settled());
        assert_eq!(
            (coverage.gaps[0].reason, coverage.evaluated[policy.id()]),
            (Reason::InventoryUnavailable, 0)
        );

        list(
            &mut audit,
            &services,
            &[object("Service", "b", "db", json!({"host": "x"}))],
        );
        audit.apply(&services, Update::Health(Health::Watching));
        assert!(audit.summary().totals[policy.id()].is_pending);
        audit.settle(drop);
        assert_eq!(
            lines(&audit.violations(None)),
            ["hosts v1 Pod a/web: shares a host with b/db (deny)"]
        );
    });
}

#[test]
fn an_audit_that_runs_once_keeps_no_object_and_takes_two_documents_of_one_name() {
    on_large_stack(|| {
        let policy = quick(constraint("bad", BAD, &matching("", &["Pod"]), false));
        let mut audit = Audit::new(options(Mode::Once), None);
        audit.replan(plan_of(&[&policy]));
        let documents = [1, 9].map(|line| RawObject {
            origin: Some(Origin::new("web.yaml", line)),
            ..raw(&pod("web", json!({"bad": line})))
        });
        let found = audit
            .apply(&gvk("Pod"), Update::Listed(documents.into()))
            .found;
        assert_eq!(
            Vec::from_iter(found.iter().map(|it| it.object.origin().unwrap().line)),
            [1, 9]
        );
        assert!(audit.violations(None).is_empty());
        assert_eq!(audit.summary().totals[policy.id()].violations(), 2);
    });
}

#[test]
fn a_second_view_of_the_same_storage_is_listed_only_for_those_who_need_it() {
    let kinds = ["events.k8s.io/v1 Event", "Event", "Secret"].map(gvk);
    let [any, new] = ["*", "events.k8s.io"]
        .map(|group| constraint("p", BAD, &matching(group, &["Event"]), false));
    let cases: [(_, &[_], &[&[usize]]); 4] = [
        (Some("h"), &[&any], &[&[0]]),
        (Some("h"), &[&any, &new], &[&[0], &[1]]),
        (Some("h"), &[&new], &[&[0]]),
        (None, &[&any], &[&[0], &[0]]),
    ];
    for (storage_hash, policies, expected) in cases {
        let mut plan = Plan {
            policies: policies.iter().copied().cloned().collect(),
            ..Plan::default()
        };
        plan.audit(kinds.iter().map(|gvk| ServedKind {
            gvk,
            namespaced: Some(true),
            storage_hash,
        }));
        let planned = plan
            .kinds
            .values()
            .map(|kind| Vec::from_iter(kind.policies.iter().map(|it| it.0)));
        assert_eq!(Vec::from_iter(planned), expected);
    }
}

#[test]
fn an_object_that_cannot_be_decoded_keeps_its_name() {
    on_large_stack(|| {
        let rules = r#"violation[{"msg": json.marshal(o.data)}] { true }"#;
        let policy = quick(constraint("data", rules, &matching("", &["Pod"]), false));
        let mut audit = Audit::new(options(Mode::Continuous), None);
        audit.replan(plan_of(&[&policy]));
        let deep = (0..140).fold(json!(1), |inner, _| json!([inner]));
        let pods = ["one", "two"].map(|name| json!({"data": deep, "metadata": {"name": name}}));
        list(&mut audit, &gvk("Pod"), &pods);
        audit.settle(drop);
        let missed = audit.misses();
        let names = Vec::from_iter(missed.iter().map(|(_, object, _)| object.name()));
        assert_eq!(names, ["one", "two"]);
    });
}

#[test]
fn violations_by_policy_are_the_same_violations() {
    on_large_stack(|| {
        let rules = r#"violation[{"msg": o.metadata.name, "details": 1}] { true }"#;
        let [b, a] = ["b", "a"].map(|name| constraint(name, rules, &matching("", &["Pod"]), false));
        let mut audit = Audit::new(options(Mode::Once), None);
        audit.replan(plan_of(&[&b, &a]));
        let pods = Vec::from_iter((100..200).map(|it| pod(&format!("web-{it}"), json!({}))));
        let found = list(&mut audit, &gvk("Pod"), &pods).found;
        let mut expected = Vec::from_iter(found.iter());
        expected.sort();
        assert_eq!(expected.len(), 200);
        (expected[100..].iter_mut()).for_each(|it| it.details = "null".to_owned());
        assert_eq!(found.by_policy(|id| id.name == "a"), expected);
    });
}
