//! What the evaluation on this thread can reach besides its input, and what it did reach.

use std::{cell::RefCell, collections::BTreeMap, fmt, sync::Arc};

use regorus::Value;

use crate::{
    Topic,
    meter::Stop,
    value::{elements, follow, json::from_json, text},
};

/// One evaluation keeps this many lines of `print`, and this many bytes of each.
const MAX_PRINTS: usize = 1000;
const MAX_PRINT_BYTES: usize = 16 << 10;

/// Answers `external_data`.
pub trait Providers: Send + Sync {
    /// Called on the evaluating thread. Waiting does not count against the time limit.
    fn ask(&self, provider: &str, keys: &[String]) -> Answer;
}

impl fmt::Debug for dyn Providers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Providers")
    }
}

/// What came of asking a provider.
#[derive(Clone, Debug)]
pub struct Answer {
    /// The result of `external_data`.
    pub value: serde_json::Value,
    /// Why the provider gave no answer.
    pub failure: Option<String>,
}

/// The inventory as one evaluation sees it. Each method adds what it read to `topics`.
pub trait Source {
    /// The value at a path.
    fn read(&self, keys: &[&Value], topics: &mut Vec<Topic>) -> Option<Value>;

    /// An inventory of the objects that may have one of a join's keys.
    fn candidates(&self, _join: usize, _keys: &Value, _: &mut Vec<Topic>) -> Result<Value, Stop> {
        Err(Stop::Undefined)
    }
}

/// A fixed inventory, which has no indexes.
impl Source for Value {
    fn read(&self, keys: &[&Value], _: &mut Vec<Topic>) -> Option<Value> {
        Some(follow(self, keys.iter().copied()).clone())
    }
}

/// How many keys lead to an object of the inventory, in the scope that a path starts with.
pub fn object_depth(scope: &str) -> Option<usize> {
    match scope {
        "cluster" => Some(4),
        "namespace" => Some(5),
        _ => None,
    }
}

#[derive(Default)]
pub struct Reached {
    pub topics: Vec<Topic>,
    pub provider_failure: Option<String>,
    pub prints: Vec<String>,
}

#[derive(Default)]
struct Outside {
    source: Option<Box<dyn Source>>,
    providers: Option<Arc<dyn Providers>>,
    /// The answers by request, so that an evaluation that repeats one does not wait again.
    answers: BTreeMap<Value, Value>,
    reached: Reached,
}

thread_local! {
    static OUTSIDE: RefCell<Outside> = RefCell::default();
}

pub fn with<T>(
    source: Option<Box<dyn Source>>,
    providers: Option<Arc<dyn Providers>>,
    evaluate: impl FnOnce() -> T,
) -> (T, Reached) {
    OUTSIDE.set(Outside {
        source,
        providers,
        ..Outside::default()
    });
    let result = evaluate();
    (result, OUTSIDE.take().reached)
}

/// Keeps a line of `print`. Past the limit, the line is not even worded.
pub fn print(word: impl FnOnce() -> Result<String, Stop>) -> Result<(), Stop> {
    let kept = OUTSIDE.with_borrow(|outside| outside.reached.prints.len());
    let line = match kept {
        ..MAX_PRINTS => match word()? {
            line if line.len() <= MAX_PRINT_BYTES => line,
            line => format!("{}...", &line[..line.floor_char_boundary(MAX_PRINT_BYTES)]),
        },
        MAX_PRINTS => format!("(the lines after the first {MAX_PRINTS} are left out)"),
        _ => return Ok(()),
    };
    OUTSIDE.with_borrow_mut(|outside| outside.reached.prints.push(line));
    Ok(())
}

/// The value at a path of the inventory. As in OPA's store, the key `80` finds the field `"80"`.
pub fn inventory(keys: &[&Value]) -> Result<Value, Stop> {
    /// No array lies above this depth, where reading a parent could mean reading many objects.
    const OBJECTS_ONLY: usize = 5;
    let Some(last) = keys.iter().rposition(|key| matches!(key, Value::Number(_))) else {
        return read_inventory(keys);
    };
    let (before, after) = (&keys[..last], &keys[last + 1..]);
    let name = Value::from(text::number(keys[last]));
    if last < OBJECTS_ONLY {
        return inventory(&[before, &[&name], after].concat());
    }
    let parent = inventory(before)?;
    let key = if parent.as_object().is_ok() {
        &name
    } else {
        keys[last]
    };
    Ok(follow(&parent[key], after.iter().copied()).clone())
}

fn read_inventory(keys: &[&Value]) -> Result<Value, Stop> {
    let found = OUTSIDE.with_borrow_mut(|outside| {
        (outside.source.as_ref()?).read(keys, &mut outside.reached.topics)
    });
    found.ok_or(Stop::Undefined)
}

/// The part of the inventory that a join has to search for a set of keys.
pub fn candidates(arguments: &[&Value]) -> Result<Value, Stop> {
    OUTSIDE.with_borrow_mut(|outside| match (&outside.source, arguments[0].as_u64()) {
        (Some(source), Ok(join)) => {
            source.candidates(join as usize, arguments[1], &mut outside.reached.topics)
        }
        _ => Err(Stop::Undefined),
    })
}

pub fn external_data(arguments: &[&Value]) -> Result<Value, Stop> {
    let request = arguments[0];
    let text = |value: &Value| match value {
        Value::String(text) => Ok(text.to_string()),
        _ => Err(Stop::Undefined),
    };
    let provider = text(&request["provider"])?;
    let keys: Vec<_> = match &request["keys"] {
        Value::Null | Value::Undefined => Vec::new(),
        keys @ (Value::Array(_) | Value::Set(_)) => {
            elements(keys).map(text).collect::<Result<_, _>>()?
        }
        _ => return Err(Stop::Undefined),
    };
    OUTSIDE.with_borrow_mut(|outside| {
        if let Some(known) = outside.answers.get(request) {
            return Ok(known.clone());
        }
        let providers = outside.providers.as_ref().ok_or(Stop::Undefined)?;
        let Answer { value, failure } = providers.ask(&provider, &keys);
        let (value, first) = (from_json(&value), &mut outside.reached.provider_failure);
        *first = first.take().or(failure);
        outside.answers.insert(request.clone(), value.clone());
        Ok(value)
    })
}
