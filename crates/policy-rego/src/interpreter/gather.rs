//! Gathers the results of a rule's definitions: one value that they agree on, or a set.

use std::cell::RefCell;

use regorus::Value;

use crate::{builtins::internal, meter::Stop, steps::GroupKind, value::set};

#[derive(Default)]
struct Offers {
    values: Vec<Value>,
    /// The last definition that has offered one.
    definition: Option<usize>,
}

thread_local! {
    /// One for each rule that is being evaluated, callers first.
    static OPEN: RefCell<Vec<Offers>> = const { RefCell::new(Vec::new()) };
}

/// Forgets what an evaluation that was stopped left behind.
pub fn reset() {
    OPEN.with_borrow_mut(Vec::clear);
}

pub fn open() -> Result<Value, Stop> {
    OPEN.with_borrow_mut(|open| open.push(Offers::default()));
    Err(Stop::Undefined)
}

/// Whether a branch is to run: not after an earlier one of its definition has held, and if it
/// `yields`, not after any has.
pub fn is_due(definition: usize, yields: bool) -> Result<Value, Stop> {
    let last = OPEN.with_borrow(|open| open.last()?.definition);
    Ok((last.is_none_or(|last| last != definition && !yields)).into())
}

pub fn offer(kind: GroupKind, definition: usize, value: &Value) -> Result<Value, Stop> {
    OPEN.with_borrow_mut(|open| {
        let offers = open.last_mut().ok_or(Stop::Undefined)?;
        offers.definition = Some(definition);
        match (kind, offers.values.first()) {
            (GroupKind::Set | GroupKind::Keyed, _) | (_, None) => offers.values.push(value.clone()),
            (_, Some(first)) if first == value => {}
            _ => return Err(Stop::Conflict(kind.conflict())),
        }
        Err(Stop::Undefined)
    })
}

pub fn close(kind: GroupKind) -> Result<Value, Stop> {
    let mut values = OPEN.with_borrow_mut(Vec::pop).unwrap_or_default().values;
    match kind {
        // Sets of sets can double in size from rule to rule.
        GroupKind::Set => internal::WEIGH.call(&[&set(values)]),
        GroupKind::Keyed => internal::NEST.call(&[&set(values)]),
        _ => values.pop().ok_or(Stop::Undefined),
    }
}
