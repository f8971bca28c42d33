//! Decides which ScheduledScans a namespace should have, and which writes bring that about.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use ctrl_common::{Meta, Object};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{ResourceExt, core::SelectorExt};
use serde_json::{Value, json};

use super::{
    DIGEST, DISCOVERED_AS, DISCOVERED_BY, SUSPENDED_BECAUSE, Settings, TARGET, UNCHECKED, UNCLEAR,
    observe::Observed,
    settings::{Kind, Template},
    stop::{self, Held, Stop},
    targets::{Finder, Hold, Target},
    template,
};
use crate::{
    api::{ScheduledScan, State},
    text,
};

/// With the hash and a run's time, a Scan's name then fits into a label, where upstream's hooks put it.
const NAME_START: usize = 43;
/// The metric counts all refusals, so a namespace that is full of them need not flood the Events.
const MOST_WARNINGS: usize = 20;
/// The API server keeps an Event for an hour, and a lasting refusal should stay in sight.
const WARN_AGAIN: Duration = Duration::from_secs(45 * 60);

/// The end of a Scan does not wake its namespace.
const RECHECK_SCAN: Duration = Duration::from_secs(600);

/// What a plan hands to the next, by the UIDs of schedules. Losing it only delays a deletion.
#[derive(Clone, Default, PartialEq)]
pub struct Memory {
    /// Since when no pod has had the schedule's image.
    pub unused_since: BTreeMap<String, Timestamp>,
    /// The schedules that are suspended while they have a Scan to stop.
    pub held: BTreeMap<String, Held>,
}

/// The writes stand in the order in which they are made.
#[derive(Default)]
pub struct Plan {
    pub to_delete: Vec<Arc<ScheduledScan>>,
    /// Whole ScheduledScans. Those that exist already have their UID.
    pub to_apply: Vec<Value>,
    /// The schedules that were suspended while nothing checked their targets.
    pub to_release: Vec<Arc<ScheduledScan>>,
    pub to_stop: Vec<Stop>,
    /// An Event's object, reason and note.
    pub warnings: Vec<(ObjectReference, &'static str, String)>,
    pub counts: Counts,
    pub memory: Memory,
    pub wake: Option<Duration>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Counts {
    pub scheduled: usize,
    pub not_ready: usize,
    pub not_safe: usize,
    pub refused: usize,
    pub over_limit: usize,
}

impl Counts {
    pub fn by_state(&self) -> [(&'static str, usize); 5] {
        [
            ("scheduled", self.scheduled),
            ("not_ready", self.not_ready),
            ("unsafe", self.not_safe),
            ("refused", self.refused),
            ("over_limit", self.over_limit),
        ]
    }
}

impl Plan {
    /// A wait before a stop counts too, so that only what the server has confirmed is remembered.
    pub fn has_writes(&self) -> bool {
        !(self.to_delete.is_empty()
            && self.to_apply.is_empty()
            && self.to_release.is_empty()
            && self.memory.held.is_empty())
    }

    fn wake_in(&mut self, time: Duration) {
        self.wake = Some(self.wake.unwrap_or(time).min(time));
    }

    fn warn(&mut self, template: &Template, object: &ObjectReference, problem: &str) {
        if self.warnings.len() < MOST_WARNINGS {
            let note = format!("template {} does not scan it: {problem}", template.name);
            (self.warnings).push((object.clone(), "NotScanned", text::quotable(&note)));
        }
    }
}

pub fn plan(settings: &Settings, seen: &Observed, memory: &Memory, now: Timestamp) -> Plan {
    let (mut plan, namespace) = (Plan::default(), &seen.namespace);
    if namespace.is_unclear {
        let note = format!("nothing is scanned: {UNCLEAR}");
        (plan.warnings).push((namespace.reference(), "NotScanned", note));
        plan.wake_in(WARN_AGAIN);
        return plan;
    }
    let labels = namespace.labels.as_ref();
    let suits = |it: &&Template| labels.is_some_and(|labels| it.namespace_selector.matches(labels));
    let templates = Vec::from_iter(settings.templates.iter().filter(suits));
    let mut others = BTreeMap::from_iter(seen.schedules.iter().map(|it| (it.name_any(), it)));

    let (finder, mut wanted, mut names) = (Finder::new(seen), Vec::new(), HashSet::new());
    for template in &templates {
        for found in finder.targets(template) {
            match found {
                Ok(target) => {
                    let name = name_of(template, &target, others.keys());
                    let existing = others.remove(&name);
                    if names.insert(name.clone()) {
                        wanted.push((name, *template, target, existing));
                    }
                }
                Err((object, problem)) => {
                    plan.counts.refused += 1;
                    plan.warn(template, &object, &problem);
                }
            }
        }
    }
    // A new target takes no schedule's place.
    wanted.sort_by_key(|(.., existing)| existing.is_none());

    let limit = settings.limit(&namespace.name);
    let mut room = limit;
    for (name, template, target, existing) in wanted {
        let needs_place = existing.is_some() || target.hold.is_none();
        if needs_place && room == 0 {
            plan.counts.over_limit += 1;
            plan.to_delete.extend(existing.cloned());
            continue;
        }
        room -= usize::from(needs_place);
        match &target.hold {
            None => plan.counts.scheduled += 1,
            Some(Hold::NotReady(_)) => plan.counts.not_ready += 1,
            Some(Hold::Unsafe(problem)) => {
                plan.counts.not_safe += 1;
                plan.warn(template, &target.object, problem);
            }
        }
        if let Some((hold, old)) = target.hold.as_ref().zip(existing) {
            let last = match hold {
                Hold::NotReady(_) => State::Init,
                Hold::Unsafe(_) => State::Scanning,
            };
            let scans = stop::scans_of(old, &seen.scans, last);
            if !scans.is_empty() {
                let held = Held::after(memory.held.get(old.id()), hold.reason(), now);
                match held.time_left(now) {
                    Duration::ZERO => plan.to_stop.push(Stop {
                        schedule: old.clone(),
                        scans,
                        is_late: held.is_late(now),
                    }),
                    left => plan.wake_in(left),
                }
                plan.memory.held.insert(old.id().into(), held);
            }
        }
        let schedule = || schedule(template, &target, &namespace.name, &name);
        match existing {
            None => plan.to_apply.extend(needs_place.then(schedule)),
            Some(old) if old.is_deleted() => {}
            // The runs so far were of something else, unless only an image's repository differs.
            // The deletion brings the namespace back, and that plan creates the new schedule.
            Some(old)
                if template.kind != Kind::Image
                    && old.annotation(TARGET) != Some(&target.address) =>
            {
                plan.to_delete.push(old.clone());
            }
            Some(old) => {
                let mut new = schedule();
                if !includes(&json!(old), &new) {
                    new["metadata"]["uid"] = old.id().into();
                    plan.to_apply.push(new);
                } else if old.annotation(UNCHECKED).is_some() {
                    plan.to_release.push(old.clone());
                }
            }
        }
    }
    if plan.counts.over_limit > 0 {
        let note = format!(
            "some targets are not scanned: discovery.maxSchedules allows this namespace {limit}"
        );
        (plan.warnings).push((namespace.reference(), "TooManyTargets", note));
    }

    // An image has no pod between two runs of a CronJob, or while a StatefulSet's pod is replaced.
    for old in others.into_values() {
        let by = old.labels().get(DISCOVERED_BY);
        let is_for_image =
            (templates.iter()).any(|it| it.kind == Kind::Image && Some(&it.name) == by);
        let since = memory
            .unused_since
            .get(old.id())
            .copied()
            .unwrap_or(now)
            .min(now);
        let unused_for = now.duration_since(since).unsigned_abs();
        let left = settings.keep_unused_images.saturating_sub(unused_for);
        let left = match left {
            Duration::ZERO if is_on_first_run(seen, old) => RECHECK_SCAN,
            left => left,
        };
        if is_for_image && room > 0 && !left.is_zero() {
            room -= 1;
            plan.wake_in(left);
            (plan.to_release).extend(old.annotation(UNCHECKED).map(|_| old.clone()));
        } else {
            plan.to_delete.push(old.clone());
        }
        if is_for_image {
            plan.memory.unused_since.insert(old.id().into(), since);
        }
    }
    if !plan.warnings.is_empty() {
        plan.wake_in(WARN_AGAIN);
    }
    plan.to_delete.retain(|it| !it.is_deleted());
    plan
}

fn is_on_first_run(seen: &Observed, schedule: &ScheduledScan) -> bool {
    let scans = seen.scans.iter();
    let mut runs =
        (scans.filter(|it| it.schedule().is_some_and(|(uid, _)| uid == schedule.id()))).peekable();
    runs.peek().is_some() && runs.all(|it| !it.state().is_finished())
}

/// An image keeps the name among `taken` that it got under another repository.
fn name_of<'a>(
    template: &Template,
    target: &Target,
    mut taken: impl Iterator<Item = &'a String>,
) -> String {
    let end = format!("-{:08x}", text::hash(&[&template.name, &target.id]) as u32);
    if template.kind == Kind::Image
        && let Some(name) = taken.find(|it| it.ends_with(&end))
    {
        return name.clone();
    }
    let start = format!("{}-{}", template.name, target.stem).to_ascii_lowercase();
    let plain = |it: char| if it.is_ascii_alphanumeric() { it } else { '-' };
    let start = String::from_iter(start.chars().map(plain).take(NAME_START));
    format!("{}{end}", start.trim_end_matches('-'))
}

fn schedule(template: &Template, target: &Target, namespace: &str, name: &str) -> Value {
    let mut schedule = template.schedule.clone();
    template::fill(&mut schedule, &target.values);
    let metadata = &mut schedule["metadata"];
    metadata["namespace"] = namespace.into();
    metadata["name"] = name.into();
    metadata["labels"][DISCOVERED_BY] = template.name.as_str().into();
    metadata["annotations"][DISCOVERED_AS] = format!("{namespace}/{name}").into();
    metadata["annotations"][TARGET] = target.address.as_str().into();
    // The garbage collector then removes the schedule even while the operator is down.
    if template.kind != Kind::Image {
        let owner = &target.object;
        metadata["ownerReferences"] = json!([
            {"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name, "uid": owner.uid}
        ]);
    }
    if let Some(hold) = &target.hold {
        metadata["annotations"][SUSPENDED_BECAUSE] = hold.reason().into();
        schedule["spec"]["suspend"] = true.into();
    }
    // The digest shows that a field has left the template, which a comparison of fields would miss.
    schedule.sort_all_objects();
    let digest = format!("{:016x}", text::hash(&[&schedule.to_string()]));
    schedule["metadata"]["annotations"][DIGEST] = digest.into();
    schedule
}

/// Whether `whole` has all of `part`. The server and other writers add fields of their own.
fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, it)| includes(&whole[name], it)),
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(a, b)| includes(a, b))
        }
        _ => whole == part,
    }
}
