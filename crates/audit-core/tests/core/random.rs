//! Random changes to objects, policies, exceptions and settings, against an audit from scratch.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use audit_core::{Done, Health, Pace, Reason, Summary, Trouble, Violations};
use fastrand::Rng;
use flotilla_policy::{Namespace, ObjectRef, Settings};

use crate::{exceptions::Rule, naive, *};

const KINDS: [&str; 5] = [
    "Namespace",
    "Pod",
    "Service",
    "Event",
    "events.k8s.io/v1 Event",
];
const NAMESPACES: [&str; 3] = ["a", "b", "c"];

/// One version of a policy, as the core gets it and as the naive audit does.
type Pair = [Arc<dyn Policy>; 2];

/// The versions of each policy.
fn library() -> Vec<Vec<Pair>> {
    let (pods, both) = (matching("", &["Pod"]), matching("", &["Pod", "Service"]));
    let with = |mut spec: Value, pointer: &[&str], value: Value| {
        *pointer.iter().fold(&mut spec, |at, key| &mut at[key]) = value;
        spec
    };
    let gold = with(
        both.clone(),
        &["match", "namespaceSelector"],
        json!({"matchLabels": {"tier": "gold"}}),
    );
    let ports = r#"violation[{"msg": sprintf("port %v", [port]), "details": {"control": sprintf("c%v", [port])}}] { port := o.spec.ports[_] }"#;
    let tier =
        r#"violation[{"msg": input.review.namespaceObject.metadata.labels.tier}] { o.spec.bad }"#;
    let neighbours = r#"violation[{"msg": name}] { data.inventory.namespace[o.metadata.namespace].v1.Service[name].spec.bad }"#;
    let failing = r#"violation[{"msg": 7}] { o.spec.host == "x" }"#;
    let versions = |name: &str, versions: &[(&str, &Value)]| {
        let paces = [quick, quick, slow].into_iter();
        Vec::from_iter(paces.flat_map(|pace| {
            (versions.iter()).map(move |(rules, spec)| {
                [
                    pace(constraint(name, rules, spec, false)),
                    constraint(name, rules, spec, true),
                ]
            })
        }))
    };
    let warning = with(pods.clone(), &["enforcementAction"], json!("warn"));
    vec![
        versions(
            "bad",
            &[
                (BAD, &pods),
                (BAD, &warning),
                (BAD, &json!({})),
                (ports, &both),
            ],
        ),
        versions(
            "events",
            &[
                (BAD, &matching("*", &["Event"])),
                (BAD, &matching("events.k8s.io", &["Event"])),
                (ports, &matching("", &["Event"])),
            ],
        ),
        versions("failing", &[(failing, &pods)]),
        versions("inventory", &[(SAME_HOST, &both), (neighbours, &pods)]),
        versions("namespace", &[(BAD, &gold), (tier, &pods)]),
    ]
}

/// A cluster, and the audit that watches it.
struct World {
    rng: Rng,
    objects: BTreeMap<ObjectRef, Value>,
    chosen: Vec<Pair>,
    rules: Vec<Rule>,
    /// In seconds.
    now: i64,
    plan: Plan,
    audit: Audit,
    /// What each kind's feed has yet to deliver.
    feeds: BTreeMap<Gvk, VecDeque<Update>>,
    /// Jobs that have run on another thread, and have not come back yet.
    away: Vec<Done>,
    found: BTreeSet<(String, String, String)>,
}

impl World {
    fn change_object(&mut self) {
        let rng = &mut self.rng;
        let (kind, namespace) = (rng.choice(KINDS).unwrap(), rng.choice(NAMESPACES).unwrap());
        let spec = json!({"bad": rng.bool(), "host": rng.choice(["x", "y", "z"]), "ports": vec![rng.u8(..3); rng.usize(..2)], "unread": rng.u8(..)});
        let mut object = match kind {
            "Namespace" => object(kind, "", namespace, spec),
            _ => object(
                kind,
                namespace,
                &format!("replica-number-{}", rng.u8(..3)),
                spec,
            ),
        };
        object["metadata"]["labels"] = json!({"tier": rng.choice(["gold", "tin"])});
        object["metadata"]["uid"] = json!(rng.choice(["one", "one", "one", "two"]));
        if let Some(owner) = rng.choice([None, Some("web"), Some("db")]).unwrap() {
            object["metadata"]["labels"]["pod-template-hash"] = json!("5d4f8");
            object["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{owner}-5d4f8")}]);
        }
        let name = ObjectRef::of(&object);
        let feed = self.feeds.get_mut(&name.gvk);
        let update = if rng.u8(..5) == 0 {
            self.objects
                .remove(&name)
                .map(|old| Update::Deleted(raw(&old)))
        } else {
            self.objects.insert(name, object.clone());
            Some(Update::Changed(raw(&object)))
        };
        feed.into_iter()
            .for_each(|feed| feed.extend(update.clone()));
    }

    fn listing(&self, gvk: &Gvk) -> VecDeque<Update> {
        let objects = self.objects.iter().filter(|(name, _)| name.gvk == *gvk);
        let objects = Vec::from_iter(objects.map(|(_, object)| raw(object)));
        // A list that starts over repeats its first page.
        let pages = objects.chunks(4).take(1).chain(objects.chunks(4));
        let pages = pages.map(|page| Update::Listed(page.to_vec()));
        [Update::ListStarted]
            .into_iter()
            .chain(pages)
            .chain([Update::ListFinished])
            .collect()
    }

    /// The changes that were on their way are lost, and a new list follows.
    fn break_feed(&mut self) {
        let Some(gvk) = self.rng.choice(self.feeds.keys()).cloned() else {
            return;
        };
        let trouble = Trouble {
            reason: Reason::WatchBroken,
            message: String::new(),
            is_outage: false,
            code: None,
        };
        let mut feed = self.listing(&gvk);
        feed.push_front(Update::Health(Health::Broken(trouble)));
        feed.insert(
            self.rng.usize(1..=feed.len()),
            Update::Health(Health::Watching),
        );
        self.feeds.insert(gvk, feed);
    }

    fn replan(&mut self, library: &[Vec<Pair>]) {
        let (rng, mut settings) = (&mut self.rng, self.plan.settings.clone());
        let versions = rng.choice(library).unwrap();
        self.chosen
            .retain(|[policy, _]| policy.id() != versions[0][0].id());
        self.chosen
            .extend(rng.choice(versions).filter(|_| rng.u8(..5) > 0).cloned());
        if rng.u8(..6) == 0 {
            let exclusion = json!({"excludedNamespaces": [rng.choice(NAMESPACES)], "processes": [rng.choice(["audit", "sync", "webhook"])]});
            settings = Settings::default();
            settings
                .add_config(&json!({"spec": {"match": [exclusion]}}))
                .unwrap();
        }
        self.take_on(settings);
    }

    /// An exception comes, changes or goes, or only the time passes.
    fn change_exceptions(&mut self) {
        let rule = Rule::random(&mut self.rng, self.now);
        match self.rng.u8(..5) {
            0 => self.now += 1,
            choice => {
                self.rules.retain(|it| it.name != rule.name);
                self.rules.extend((choice > 1).then_some(rule));
            }
        }
        self.take_on(self.plan.settings.clone());
    }

    fn take_on(&mut self, settings: Settings) {
        let policies = self.chosen.iter().map(|[policy, _]| policy.clone());
        let mut new = Plan {
            policies: policies.collect(),
            settings,
            ..Plan::default()
        };
        new.except(&Vec::from_iter(
            self.rules.iter().map(|it| it.load(self.now)),
        ));
        let new = plan(new, &KINDS.map(gvk));
        self.feeds.retain(|gvk, _| new.can_keep(&self.plan, gvk));
        for gvk in new.kinds.keys() {
            let listing = self.listing(gvk);
            self.feeds.entry(gvk.clone()).or_insert(listing);
        }
        self.plan = new.clone();
        let changes = self.audit.replan(new);
        self.note(changes);
    }

    fn note(&mut self, changes: Changes) {
        self.found.extend(changes.found.iter().map(|it| key(&it)));
    }

    /// One delivery, or the start or the end of one job. Tells whether there was any.
    fn step(&mut self) -> bool {
        let mut choices = [0, 0, 1, 2, 3, 4];
        self.rng.shuffle(&mut choices);
        for choice in choices {
            let changes = match choice {
                0 => {
                    let busy =
                        Vec::from_iter(self.feeds.iter_mut().filter(|(_, feed)| !feed.is_empty()));
                    let next = self
                        .rng
                        .choice(busy)
                        .and_then(|(gvk, feed)| Some((gvk, feed.pop_front()?)));
                    next.map(|(gvk, update)| self.audit.apply(gvk, update))
                }
                1 => self
                    .audit
                    .next_job(Pace::Quick)
                    .map(|job| self.audit.finish(job.run())),
                2 | 3 => self
                    .audit
                    .next_job([Pace::Untried, Pace::Slow][choice - 2])
                    .map(|job| {
                        self.away.push(job.run());
                        Changes::default()
                    }),
                _ => (self.rng.choice(0..self.away.len()))
                    .map(|job| self.audit.finish(self.away.remove(job))),
            };
            if let Some(changes) = changes {
                self.note(changes);
                return true;
            }
        }
        false
    }

    /// The same cluster, audited once.
    fn once(&self) -> naive::Result {
        let absent = Box::new(|_: &str| Namespace::Unavailable("gone".into()));
        let (mut audit, mut violations) = (
            Audit::new(options(Mode::Once), Some(absent)),
            Violations::default(),
        );
        audit.replan(self.plan.clone());
        for gvk in self.plan.rounds().into_iter().flatten().flatten() {
            for update in self.listing(gvk) {
                violations.append(audit.apply(gvk, update).found);
                audit.settle(|changes| violations.append(changes.found));
            }
        }
        result(&mut audit, &violations)
    }
}

fn key(violation: &Violation) -> (String, String, String) {
    (
        violation.policy.name.clone(),
        violation.object.to_string(),
        violation.message.clone(),
    )
}

/// It also checks the totals against the violations.
fn result(audit: &mut Audit, violations: &Violations) -> naive::Result {
    assert!(audit.is_settled());
    let Summary { coverage, totals } = audit.summary();
    let covered = (violations.excepted().map(|it| ("excepted", it)))
        .chain(violations.returned().map(|it| ("returned", it)))
        .map(|(state, it)| format!("{state} {} {}", it.exception.name, line(&it.violation)));
    let covered = covered.collect();
    let mut violations = Vec::from_iter(violations.iter());
    violations.sort();
    let by_policy = totals.iter().map(|(id, total)| {
        let own = Vec::from_iter(violations.iter().filter(|it| *it.policy == *id));
        assert!(!total.is_pending, "{id}");
        assert_eq!(
            Vec::from_iter(&total.listed),
            own[..own.len().min(LISTED)],
            "{id}"
        );
        let mut by_action = BTreeMap::new();
        own.iter()
            .for_each(|it| *by_action.entry(it.enforcement.action.clone()).or_default() += 1);
        assert_eq!(total.by_action, by_action, "{id}");
        (id.name.clone(), own.into_iter().map(line).collect())
    });
    let misses = audit.misses();
    let missing = BTreeSet::from_iter(misses.iter().map(|(id, ..)| &**id));
    assert_eq!(
        BTreeSet::from_iter(coverage.gaps.iter().flat_map(|gap| &gap.constraints)),
        missing
    );
    let passes = audit
        .passes(None)
        .into_iter()
        .flat_map(|(namespace, counts)| {
            (counts.into_iter())
                .map(move |(id, count)| ((namespace.clone(), id.name.clone()), count))
        });
    naive::Result {
        violations: by_policy.collect(),
        passes: passes.collect(),
        covered,
        by_exception: (coverage.exceptions.iter())
            .map(|(name, usage)| (name.clone(), usage.violations))
            .collect(),
        evaluated: coverage
            .evaluated
            .iter()
            .map(|(id, count)| (id.name.clone(), *count))
            .collect(),
        misses: misses
            .iter()
            .map(|(id, object, _)| format!("{} {} {object}", id.name, object.gvk))
            .collect(),
        objects: coverage.object_count(),
        excluded: coverage.excluded,
    }
}

#[test]
fn after_any_changes_the_result_is_that_of_an_audit_from_scratch() {
    on_large_stack(|| {
        let first = std::env::var("FLOTILLA_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
        let (library, mut violated) = (library(), BTreeSet::new());
        let mut states = BTreeSet::new();
        for seed in first..first + 12 {
            let mut world = World {
                rng: Rng::with_seed(seed),
                objects: BTreeMap::new(),
                chosen: Vec::new(),
                rules: Vec::new(),
                now: 0,
                plan: Plan::default(),
                audit: Audit::new(options(Mode::Continuous), None),
                feeds: BTreeMap::new(),
                away: Vec::new(),
                found: BTreeSet::new(),
            };
            (0..40).for_each(|_| world.change_object());
            (0..6).for_each(|_| world.replan(&library));
            for round in 0..20 {
                for _ in 0..world.rng.usize(1..60) {
                    match world.rng.u8(..40) {
                        0..2 => world.replan(&library),
                        2 => world.break_feed(),
                        3 => world.audit.refresh(),
                        4..16 => world.change_object(),
                        // Some audits never have an exception.
                        16..18 if seed % 4 > 0 => world.change_exceptions(),
                        _ => drop(world.step()),
                    }
                }
                while world.step() {}

                let plain = Vec::from_iter(world.chosen.iter().map(|[_, plain]| plain.clone()));
                let wanted = naive::audit(
                    &plain,
                    &world.rules,
                    world.now,
                    &world.plan.settings,
                    &world.objects,
                );
                let standing = world.audit.violations(None);
                assert_eq!(
                    result(&mut world.audit, &standing),
                    wanted,
                    "seed {seed}, round {round}"
                );
                assert_eq!(world.once(), wanted, "once: seed {seed}, round {round}");
                assert!(
                    standing.iter().all(|it| world.found.contains(&key(&it))),
                    "seed {seed}, round {round}"
                );
                violated.extend(standing.iter().map(|it| it.policy.name.clone()));
                states.extend(
                    wanted
                        .covered
                        .iter()
                        .filter_map(|it| Some(it.split_once(' ')?.0.to_owned())),
                );
            }
        }
        assert_eq!(
            Vec::from_iter(violated),
            ["bad", "events", "inventory", "namespace"]
        );
        assert_eq!(Vec::from_iter(states), ["excepted", "returned"]);
    });
}
