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
    DIGEST, DISCOVERED_BY, SUSPENDED_BECAUSE, Settings, TARGET,
    observe::Observed,
    settings::{Kind, Template},
    targets::{Finder, Hold, Target},
    template,
};
use crate::{
    api::{Scan, ScheduledScan, State},
    text,
};

/// With the hash and a run's time, a Scan's name then fits into a label, where upstream's hooks put it.
const NAME_START: usize = 43;
/// The metric counts all refusals, so a namespace that is full of them need not flood the Events.
const MOST_WARNINGS: usize = 20;
/// The API server keeps an Event for an hour, and a lasting refusal should stay in sight.
const WARN_AGAIN: Duration = Duration::from_secs(45 * 60);

/// Since when no pod has had the image of each ScheduledScan, by its UID.
pub type UnusedSince = BTreeMap<String, Timestamp>;

/// The writes stand in the order in which they are made.
#[derive(Default)]
pub struct Plan {
    pub to_delete: Vec<Arc<ScheduledScan>>,
    /// Whole ScheduledScans. Those that exist already have their UID.
    pub to_apply: Vec<Value>,
    /// The Scans that are about to scan, or are scanning, what is no longer safe.
    pub to_stop: Vec<Arc<Scan>>,
    /// An Event's object, reason and note.
    pub warnings: Vec<(ObjectReference, &'static str, String)>,
    pub counts: Counts,
    pub unused_since: UnusedSince,
    pub wake: Option<Duration>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Counts {
    pub scheduled: usize,
    pub not_ready: usize,
    pub refused: usize,
    pub over_limit: usize,
}

impl Counts {
    pub fn by_state(&self) -> [(&'static str, usize); 4] {
        [
            ("scheduled", self.scheduled),
            ("not_ready", self.not_ready),
            ("refused", self.refused),
            ("over_limit", self.over_limit),
        ]
    }
}

impl Plan {
    pub fn has_writes(&self) -> bool {
        !(self.to_delete.is_empty() && self.to_apply.is_empty() && self.to_stop.is_empty())
    }

    fn refuse(&mut self, template: &Template, object: &ObjectReference, problem: &str) {
        self.counts.refused += 1;
        if self.warnings.len() < MOST_WARNINGS {
            let note = format!("template {} does not scan it: {problem}", template.name);
            (self.warnings).push((object.clone(), "NotScanned", text::quotable(&note)));
        }
    }
}

pub fn plan(settings: &Settings, seen: &Observed, unused: &UnusedSince, now: Timestamp) -> Plan {
    let (mut plan, namespace) = (Plan::default(), &seen.namespace);
    let labels = namespace.labels.as_ref();
    let suits = |it: &&Template| labels.is_some_and(|labels| it.namespace_selector.matches(labels));
    let templates = Vec::from_iter(settings.templates.iter().filter(suits));
    let mut others = BTreeMap::from_iter(seen.schedules.iter().map(|it| (it.name_any(), it)));

    let (finder, mut wanted, mut names) = (Finder::new(seen), Vec::new(), HashSet::new());
    for template in &templates {
        for found in finder.targets(template) {
            match found {
                Ok(target) => {
                    let name = name_of(template, &target);
                    let existing = others.remove(&name);
                    if names.insert(name.clone()) {
                        wanted.push((name, *template, target, existing));
                    }
                }
                Err((object, problem)) => plan.refuse(template, &object, &problem),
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
                plan.refuse(template, &target.object, problem);
                plan.to_stop.extend(scanning(seen, existing));
            }
        }
        let schedule = || schedule(template, &target, &namespace.name, &name);
        match existing {
            None => plan.to_apply.extend(needs_place.then(schedule)),
            Some(old) if old.is_deleted() => {}
            // The deletion brings the namespace back, and that plan creates the new schedule.
            Some(old) if old.annotation(TARGET) != Some(&target.address) => {
                plan.to_delete.push(old.clone());
            }
            Some(old) => {
                let mut new = schedule();
                if !includes(&json!(old), &new) {
                    new["metadata"]["uid"] = old.id().into();
                    plan.to_apply.push(new);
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
        let since = unused.get(old.id()).copied().unwrap_or(now).min(now);
        let unused_for = now.duration_since(since).unsigned_abs();
        let left = settings.keep_unused_images.saturating_sub(unused_for);
        if is_for_image && room > 0 && !left.is_zero() {
            room -= 1;
            plan.wake = Some(plan.wake.unwrap_or(left).min(left));
        } else {
            plan.to_delete.push(old.clone());
        }
        if is_for_image {
            plan.unused_since.insert(old.id().into(), since);
        }
    }
    if !plan.warnings.is_empty() {
        plan.wake = Some(plan.wake.unwrap_or(WARN_AGAIN).min(WARN_AGAIN));
    }
    plan.to_delete.retain(|it| !it.is_deleted());
    plan
}

fn scanning(seen: &Observed, schedule: Option<&Arc<ScheduledScan>>) -> Vec<Arc<Scan>> {
    let Some(schedule) = schedule else {
        return Vec::new();
    };
    let scans = seen.scans.iter().filter(|scan| {
        scan.schedule().is_some_and(|(uid, _)| uid == schedule.id())
            && scan.state() <= State::Scanning
            && !scan.is_deleted()
    });
    scans.cloned().collect()
}

fn name_of(template: &Template, target: &Target) -> String {
    let start = format!("{}-{}", template.name, target.stem).to_ascii_lowercase();
    let plain = |it: char| if it.is_ascii_alphanumeric() { it } else { '-' };
    let start = String::from_iter(start.chars().map(plain).take(NAME_START));
    let hash = text::hash(&[&template.name, &target.id]) as u32;
    format!("{}-{hash:08x}", start.trim_end_matches('-'))
}

fn schedule(template: &Template, target: &Target, namespace: &str, name: &str) -> Value {
    let mut schedule = template.schedule.clone();
    template::fill(&mut schedule, &target.values);
    let metadata = &mut schedule["metadata"];
    metadata["namespace"] = namespace.into();
    metadata["name"] = name.into();
    metadata["labels"][DISCOVERED_BY] = template.name.as_str().into();
    metadata["annotations"][TARGET] = target.address.as_str().into();
    // The garbage collector then removes the schedule even while the operator is down.
    if template.kind != Kind::Image {
        let owner = &target.object;
        metadata["ownerReferences"] = json!([
            {"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name, "uid": owner.uid}
        ]);
    }
    if let Some(hold) = &target.hold {
        metadata["annotations"][SUSPENDED_BECAUSE] = match hold {
            Hold::NotReady(reason) => json!(reason),
            Hold::Unsafe(reason) => json!(reason),
        };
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
