//! Gathers the results of a rule's definitions: one value that they agree on, or a set.

use std::{cell::RefCell, sync::Arc};

use regorus::Value;

use crate::{meter::Stop, value::set};

thread_local! {
    /// A stack: rules cannot recurse, so a group is on it at most once, above its callers.
    static OFFERED: RefCell<Vec<(usize, Value)>> = const { RefCell::new(Vec::new()) };
}

/// Forgets what an evaluation that was stopped left behind.
pub fn reset() {
    OFFERED.with_borrow_mut(Vec::clear);
}

pub fn offer(group: usize, value: &Value, conflict: &'static str) -> Result<(), Stop> {
    OFFERED.with_borrow_mut(|offered| match offered.last() {
        Some((top, earlier)) if *top == group => {
            if earlier == value {
                Ok(())
            } else {
                Err(Stop::Conflict(conflict))
            }
        }
        _ => {
            offered.push((group, value.clone()));
            Ok(())
        }
    })
}

pub fn add(group: usize, member: &Value) {
    OFFERED.with_borrow_mut(|offered| match offered.last_mut() {
        Some((top, Value::Set(members))) if *top == group => {
            Arc::make_mut(members).insert(member.clone());
        }
        _ => offered.push((group, set([member.clone()]))),
    });
}

pub fn take(group: usize) -> Option<Value> {
    OFFERED
        .with_borrow_mut(|offered| offered.pop_if(|(top, _)| *top == group))
        .map(|(_, value)| value)
}
