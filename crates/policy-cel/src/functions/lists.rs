//! Lists: CEL's lists and sets extensions, and Kubernetes' list library.

use std::cmp::Ordering;

use crate::budget::Budget;
use crate::compare::{equal, order, position};
use crate::fault::{Fault, Result};
use crate::kind::Kind::{Bool, Dyn, Int, List, Map};
use crate::operators::Operator;
use crate::overload::{Overload, global, method};
use crate::value::{self, Value};

#[rustfmt::skip]
pub(super) const OVERLOADS: &[Overload] = &[
    global("size", &[List], Int, |_, a| Ok(a[0].list()?.len().into())),
    method("size", &[List], Int, |_, a| Ok(a[0].list()?.len().into())),
    global("size", &[Map], Int, |_, a| Ok(a[0].as_map().map_or(0, value::Map::len).into())),
    method("size", &[Map], Int, |_, a| Ok(a[0].as_map().map_or(0, value::Map::len).into())),
    method("sum", &[List], Dyn, sum),
    method("min", &[List], Dyn, |b, a| extreme(b, a[0], "min", Ordering::Less)),
    method("max", &[List], Dyn, |b, a| extreme(b, a[0], "max", Ordering::Greater)),
    method("isSorted", &[List], Bool, is_sorted),
    method("indexOf", &[List, Dyn], Int, |b, a| {
        Ok(position(b, a[0].list()?, a[1])?.map_or(Value::Int(-1), Value::from))
    }),
    method("lastIndexOf", &[List, Dyn], Int, last_index_of),
    method("slice", &[List, Int, Int], List, slice),
    method("reverse", &[List], List, |b, a| b.list(a[0].list()?.iter().rev())),
    method("flatten", &[List], List, flatten),
    method("flatten", &[List, Int], List, flatten),
    method("distinct", &[List], List, distinct),
    method("sort", &[List], List, |b, a| {
        sort_by_keys(a[0].list()?.iter().map(|item| (item, item)).collect(), b)
    }),
    global("lists.range", &[Int], List, |b, a| {
        b.list((0..usize::try_from(a[0].int()?).unwrap_or(0)).map(Value::from))
    }),
    global("sets.contains", &[List, List], Bool, |b, a| Ok(covers(b, a[0], a[1])?.into())),
    global("sets.equivalent", &[List, List], Bool, |b, a| {
        Ok((covers(b, a[0], a[1])? && covers(b, a[1], a[0])?).into())
    }),
    global("sets.intersects", &[List, List], Bool, |b, a| {
        Ok(any_membership(b, a[0], a[1], true)?.into())
    }),
];

fn sum<'a>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let list = args[0].list()?;
    budget.work(list.len())?;
    let mut items = list.iter();
    let first = items.next().unwrap_or(Value::Int(0));
    if !first.kind().is_number() && !matches!(first, Value::Duration(_)) {
        return Err(Fault::new("no such overload: sum(list)"));
    }
    items.try_fold(first, |total, item| {
        Operator::Add.apply(budget, total, item)
    })
}

/// Kubernetes takes two orderable values of different types for being in order.
fn lenient_order(budget: &Budget, a: Value, b: Value) -> Result<Ordering> {
    if !a.kind().is_ordered() || !b.kind().is_ordered() {
        return Err(Fault::no_overload());
    }
    budget.scan(a.byte_len())?;
    Ok(order(a, b).unwrap_or(Ordering::Equal))
}

fn extreme<'a>(
    budget: &Budget<'a>,
    list: Value<'a>,
    name: &str,
    better: Ordering,
) -> Result<Value<'a>> {
    let list = list.list()?;
    let first = list
        .get(0)
        .ok_or_else(|| Fault::new(format!("{name} called on empty list")))?;
    list.iter().try_fold(first, |best, item| {
        Ok(if lenient_order(budget, item, best)? == better {
            item
        } else {
            best
        })
    })
}

fn is_sorted<'a>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let list = args[0].list()?;
    for (before, item) in list.get(0).into_iter().chain(list.iter()).zip(list.iter()) {
        if lenient_order(budget, before, item)?.is_gt() {
            return Ok(false.into());
        }
    }
    Ok(true.into())
}

fn last_index_of<'a>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    for (index, item) in args[0].list()?.iter().enumerate().rev() {
        if equal(budget, item, args[1])? {
            return Ok(index.into());
        }
    }
    Ok(Value::Int(-1))
}

fn slice<'a>(_: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let (list, start, end) = (args[0].list()?, args[1].int()?, args[2].int()?);
    let refuse = |why: &str| Err(Fault::new(format!("cannot slice({start}, {end}), {why}")));
    let (Ok(start), Ok(end)) = (usize::try_from(start), usize::try_from(end)) else {
        return refuse("negative indexes not supported");
    };
    match list {
        _ if start > end => refuse("start index must be less than or equal to end index"),
        _ if end > list.len() => refuse(&format!("list is length {}", list.len())),
        value::List::Built(items) => Ok(Value::List(&items[start..end])),
        value::List::Json(items) => Ok(Value::JsonList(&items[start..end])),
    }
}

fn flatten<'a>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let levels = args.get(1).map_or(Ok(1), |levels| levels.int())?;
    let levels = usize::try_from(levels).map_err(|_| Fault::new("level must be non-negative"))?;
    let mut flat = Vec::new();
    let mut open = vec![args[0].list()?.iter()];
    while let Some(items) = open.last_mut() {
        budget.work(1)?;
        match items.next() {
            None => drop(open.pop()),
            Some(item) => match item.as_list() {
                Some(inner) if open.len() <= levels => open.push(inner.iter()),
                _ => budget.push(&mut flat, item)?,
            },
        }
    }
    budget.list(flat.into_iter())
}

fn distinct<'a>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let mut seen = Vec::new();
    for item in args[0].list()?.iter() {
        if position(budget, value::List::Built(&seen), item)?.is_none() {
            seen.push(item);
        }
    }
    budget.list(seen.into_iter())
}

/// The values of these pairs, in the order of their keys.
pub(crate) fn sort_by_keys<'a>(
    mut pairs: Vec<(Value<'a>, Value<'a>)>,
    budget: &Budget<'a>,
) -> Result<Value<'a>> {
    if let Some(kind) = pairs.first().map(|pair| pair.0.kind()) {
        if !kind.is_ordered() {
            return Err(Fault::new("list elements must be comparable"));
        }
        budget.work(pairs.len())?;
        if pairs.iter().any(|pair| pair.0.kind() != kind) {
            return Err(Fault::new("list elements must have the same type"));
        }
    }
    budget.sort(&mut pairs)?;
    budget.list(pairs.into_iter().map(|pair| pair.1))
}

fn covers(budget: &Budget, set: Value, subset: Value) -> Result<bool> {
    Ok(!any_membership(budget, set, subset, false)?)
}

/// Whether some item is in the set (`member`), or outside it (not `member`).
fn any_membership(budget: &Budget, set: Value, items: Value, member: bool) -> Result<bool> {
    for item in items.list()?.iter() {
        budget.work(1)?;
        if position(budget, set.list()?, item)?.is_some() == member {
            return Ok(true);
        }
    }
    Ok(false)
}
