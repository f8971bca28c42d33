//! A compiled policy: the core Rego that regorus runs, its calls into this crate, and the plan.

use std::collections::BTreeMap;

use policy_reads::ReadSet;
use regorus::Value;

use super::reads;
use crate::{Location, builtins::Builtin, direct, steps};

/// The keys of the core's `input`. Each step of a path costs regorus two allocations, so the
/// usual starting points have keys of their own.
pub mod input_key {
    pub const INVENTORY: &str = "d";
    pub const INPUT: &str = "i";
    pub const OBJECT: &str = "o";
    pub const PARAMETERS: &str = "p";
}

/// Starts a comment in the core that gives the origin of the lines after it.
const ORIGIN: &str = "#@";

pub struct Core {
    pub text: String,
    pub sites: Vec<Site>,
    /// The name of the rule that gives the violations.
    pub entry: String,
    pub entry_at: Location,
    pub reads_inventory: bool,
    pub is_volatile: bool,
    /// The policy has a `with`.
    pub overrides: bool,
    pub entry_group: usize,
    /// The rules that `violation` needs, by group.
    pub rules: BTreeMap<usize, steps::Rule>,
    /// The direct evaluator's form of the policy, or why it has none.
    pub plan: Result<direct::Plan, direct::Uncovered>,
}

impl Core {
    pub const FILE: &str = "core.rego";
    /// Evaluating this makes regorus analyse the module and nothing more.
    pub const EMPTY_RULE: &str = "data.p.empty";

    pub fn reads(&self, parameters: &serde_json::Value) -> ReadSet {
        match self.overrides {
            true => ReadSet::everything(),
            false => reads::analyse(&self.rules, self.entry_group, parameters),
        }
    }

    /// The author's line for a line of the core.
    pub fn location(&self, line: usize) -> Option<Location> {
        let origin = self
            .text
            .lines()
            .take(line)
            .filter_map(|text| text.strip_prefix(ORIGIN));
        let (lib, line) = origin.last()?.split_once(':')?;
        Some(Location {
            lib: lib.parse().ok(),
            line: line.parse().ok()?,
        })
    }
}

pub fn origin(at: Location) -> String {
    let lib = at.lib.map(|lib| lib.to_string()).unwrap_or_default();
    format!("\n{ORIGIN}{lib}:{}\n", at.line)
}

/// One call from the core into this crate.
#[derive(Clone)]
pub struct Site {
    pub at: Location,
    pub operation: Operation,
}

/// Constant operands are kept here; each `None` is filled by an argument of the call.
#[derive(Clone)]
pub enum Operation {
    Constant(Value),
    Builtin(&'static Builtin, Vec<Option<Value>>),
    /// Follows keys from the first argument.
    Lookup(Vec<Option<Value>>),
    /// Follows keys from the root of the inventory.
    Inventory(Vec<Option<Value>>),
    /// Notes one definition's value, and is undefined so that the next is tried.
    Offer {
        group: usize,
        conflict: &'static str,
    },
    /// Notes one member of a set, and is undefined too.
    Add {
        group: usize,
    },
    /// What was offered or added.
    Take {
        group: usize,
        otherwise: Value,
    },
    Tick {
        bytes: u64,
        arity: u8,
    },
}

impl Site {
    pub fn name(index: usize) -> String {
        format!("e{index}")
    }

    pub fn arity(&self) -> u8 {
        let open =
            |operands: &[Option<Value>]| operands.iter().filter(|o| o.is_none()).count() as u8;
        match &self.operation {
            Operation::Constant(_) | Operation::Take { .. } => 0,
            Operation::Offer { .. } | Operation::Add { .. } => 1,
            Operation::Builtin(_, operands) | Operation::Inventory(operands) => open(operands),
            Operation::Lookup(keys) => 1 + open(keys),
            Operation::Tick { arity, .. } => *arity,
        }
    }
}
