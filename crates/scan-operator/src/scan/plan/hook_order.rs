//! Which hooks a Scan runs, and in what order.

use std::cmp::Reverse;

use kube::core::{Selector, SelectorExt};

use crate::api::*;

/// Groups of hooks. The groups run one after another, and the hooks of a group at once.
pub type Groups = Vec<Vec<HookStatus>>;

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
) -> Result<(Groups, Vec<String>), String> {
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

/// The groups of a Scan whose hooks an old release had begun. `selected` is what [`select`] gives.
pub fn migrate(scan: &Scan, selected: Groups) -> Groups {
    let at_zero = |hook: HookStatus| HookStatus {
        priority: 0,
        ..hook
    };
    let writers = scan.stored().read_and_write_hook_status.iter().flatten();
    let mut groups: Groups = writers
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
    groups.push(
        readers
            .map(|hook| at_zero(HookStatus { state, ..hook }))
            .collect(),
    );
    groups.retain(|group| !group.is_empty());
    groups
}

#[derive(Debug, PartialEq)]
pub enum Progress {
    /// The group with this index is the first that is unfinished.
    Working(usize),
    Failed,
    Complete,
}

pub fn progress(groups: &[Vec<HookStatus>], occasion: Occasion) -> Progress {
    for (index, group) in groups.iter().enumerate() {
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{changed, scan};

    fn outline(groups: &Groups) -> String {
        let names = |group: &Vec<HookStatus>| {
            group
                .iter()
                .map(|hook| hook.hook_name.clone())
                .collect::<Vec<_>>()
                .join("+")
        };
        groups.iter().map(names).collect::<Vec<_>>().join(" ")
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
                .map(|(groups, warnings)| (outline(&groups), warnings.len()))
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
