//! The order of hooks, and which Jobs have served their purpose.

use std::cmp::Reverse;

use kube::core::{Selector, SelectorExt};

use crate::{api::*, job::Step};

pub type Plan = Vec<Vec<HookStatus>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Success,
    Failure,
}

/// The hooks that the Scan selects for an occasion, in order, and a warning for each that is unusable.
pub fn select(
    scan: &Scan,
    hooks: &[Definition<HookSpec>],
    occasion: Occasion,
) -> Result<(Plan, Vec<String>), String> {
    let selector = Selector::try_from(scan.spec.hook_selector.clone().unwrap_or_default())
        .map_err(|error| format!("spec.hookSelector: {error}"))?;
    let (mut chosen, mut warnings) = (Vec::new(), Vec::new());
    for hook in hooks {
        if !selector.matches(&hook.metadata.labels.clone().unwrap_or_default()) {
            continue;
        }
        let (name, kind) = (hook.name(), hook.spec.kind.as_str());
        let (on_success, on_failure) = match (kind, setting(&hook.metadata, label::RUN_ON)) {
            (READ_ONLY | READ_AND_WRITE, None | Some("success")) => (true, false),
            (READ_ONLY, Some("always")) => (true, true),
            (READ_ONLY, Some("failure")) => (false, true),
            (READ_ONLY | READ_AND_WRITE, Some(_)) => {
                warnings.push(format!(
                    "hook {name} runs on success only: {} takes failure or always, on a ReadOnly hook",
                    label::RUN_ON
                ));
                (true, false)
            }
            _ => {
                warnings.push(format!(
                    "hook {name} is skipped: spec.type is neither ReadOnly nor ReadAndWrite"
                ));
                (false, false)
            }
        };
        let has_run = scan
            .hooks()
            .any(|planned| planned.hook_name == name && planned.job_name.is_some());
        let kind = match occasion {
            Occasion::Success if on_success => kind,
            Occasion::Failure if on_failure && !has_run => ON_FAILURE,
            _ => continue,
        };
        chosen.push(HookStatus {
            hook_name: name.to_owned(),
            state: HookState::Pending,
            job_name: None,
            priority: hook.spec.priority,
            kind: kind.to_owned(),
        });
    }
    chosen.sort_by_key(|hook| {
        (
            Reverse(hook.priority),
            hook.kind != READ_AND_WRITE,
            hook.hook_name.clone(),
        )
    });
    let together =
        |a: &HookStatus, b: &HookStatus| a.priority == b.priority && a.kind != READ_AND_WRITE;
    Ok((
        chosen.chunk_by(together).map(<[_]>::to_vec).collect(),
        warnings,
    ))
}

/// The plan of a Scan that an old release left among its hooks. `selected` is a fresh plan.
pub fn migrate(scan: &Scan, selected: Plan) -> Plan {
    let at_zero = |hook: HookStatus| HookStatus {
        priority: 0,
        ..hook
    };
    let writers = scan.stored().read_and_write_hook_status.iter().flatten();
    let mut plan: Plan = writers
        .map(|hook| {
            vec![at_zero(HookStatus {
                kind: READ_AND_WRITE.into(),
                ..hook.clone()
            })]
        })
        .collect();
    let state = match scan.state() {
        State::ReadOnlyHookProcessing => HookState::InProgress,
        _ => HookState::Pending,
    };
    let readers = selected
        .into_iter()
        .flatten()
        .filter(|hook| hook.kind == READ_ONLY);
    plan.push(
        readers
            .map(|hook| at_zero(HookStatus { state, ..hook }))
            .collect(),
    );
    plan.retain(|group| !group.is_empty());
    plan
}

#[derive(Debug, PartialEq)]
pub enum Progress {
    Working(usize),
    Failed,
    Complete,
}

pub fn progress(plan: &Plan, occasion: Occasion) -> Progress {
    for (index, group) in plan.iter().enumerate() {
        let mut hooks = group
            .iter()
            .filter(|hook| (hook.kind == ON_FAILURE) == (occasion == Occasion::Failure));
        if hooks.clone().any(HookStatus::is_unfinished) {
            return Progress::Working(index);
        }
        if occasion == Occasion::Success && hooks.any(|hook| hook.state != HookState::Completed) {
            return Progress::Failed;
        }
    }
    Progress::Complete
}

/// Whether the Scan's status says that the step has begun, or that it never will.
pub fn is_recorded(scan: &Scan, step: &Step) -> bool {
    let is_pending =
        |hook: &HookStatus| Step::of(hook) == *step && hook.state == HookState::Pending;
    match step {
        Step::Scan => scan.state() >= State::Scanning,
        Step::Parse => scan.state() >= State::Parsing,
        Step::Hook(_) | Step::FailureHook(_) => {
            scan.state() >= State::HookProcessing && !scan.hooks().any(is_pending)
        }
    }
}

/// Whether the step's outcome is in the Scan's status, so that its Job is no longer needed.
pub fn is_settled(scan: &Scan, step: &Step) -> bool {
    let state = scan.state();
    let has_ended = || {
        scan.hooks()
            .any(|hook| Step::of(hook) == *step && !hook.is_unfinished())
    };
    match step {
        Step::Scan => state > State::Scanning,
        Step::Parse => state > State::Parsing,
        Step::Hook(_) => state.is_finished() || has_ended(),
        Step::FailureHook(_) => has_ended(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{changed, scan};

    fn outline(plan: &Plan) -> String {
        let names = |group: &Vec<HookStatus>| {
            group
                .iter()
                .map(|hook| hook.hook_name.clone())
                .collect::<Vec<_>>()
                .join("+")
        };
        plan.iter().map(names).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn hooks_go_by_priority_then_type_then_name() {
        let hooks = [
            ("z", READ_ONLY, 0, "success"),
            ("y", READ_AND_WRITE, 0, "success"),
            ("x", READ_AND_WRITE, 0, "always"),
            ("a", READ_ONLY, 0, "always"),
            ("last", READ_AND_WRITE, -1, "success"),
            ("first", READ_ONLY, 5, "success"),
            ("odd", "readonly", 0, "success"),
            ("pager", READ_ONLY, 0, "failure"),
        ]
        .map(|(name, kind, priority, run_on)| {
            let metadata = json!({"name": name, "labels": {label::RUN_ON: run_on, "id": name}});
            changed(
                json!({"metadata": metadata}),
                json!({"spec": {"type": kind, "priority": priority}}),
            )
        });
        let planned = |changes, occasion| {
            select(&scan(changes), &hooks, occasion)
                .map(|(plan, warnings)| (outline(&plan), warnings.len()))
        };
        assert_eq!(
            planned(json!({}), Occasion::Success),
            Ok(("first x y a+z last".into(), 2))
        );
        assert_eq!(
            planned(json!({}), Occasion::Failure),
            Ok(("a+pager".into(), 2))
        );
        let selector = |operator| json!({"spec": {"hookSelector": {"matchExpressions": [{"key": "id", "operator": operator, "values": ["z"]}]}}});
        assert_eq!(
            planned(selector("In"), Occasion::Success),
            Ok(("z".into(), 0))
        );
        assert!(
            planned(selector("Near"), Occasion::Success)
                .unwrap_err()
                .starts_with("spec.hookSelector")
        );
        let ran = json!({"hookName": "a", "state": "Completed", "jobName": "j", "priority": 0, "type": READ_ONLY});
        let after_a = json!({"status": {"orderedHookStatuses": [[ran]]}});
        assert_eq!(planned(after_a, Occasion::Failure), Ok(("pager".into(), 2)));
    }
}
