//! Runs a policy's ordered steps as they are, where regorus would walk their text.
//!
//! [`lower`] turns the steps into a [`Plan`] once. It gives the results and the errors that regorus
//! gives for the core, except that it follows calls much deeper.

mod collector;
mod frames;
mod lower;
mod machine;
mod memo;

use std::fmt;

use regorus::Value;

pub use self::{lower::lower, memo::Memo};
use crate::{Location, builtins::Builtin, steps, value::Shape};

/// Something in a policy that only regorus can run.
pub struct Uncovered {
    at: Location,
    feature: &'static str,
}

impl fmt::Display for Uncovered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} uses {}", self.at, self.feature)
    }
}

/// A place in the frame of one body. A function's arguments come first.
type Slot = usize;

/// A policy, ready to be evaluated.
pub struct Plan {
    rules: Vec<Rule>,
    entry: usize,
    pub joins: Vec<Join>,
}

/// A search of the inventory that an index narrows.
pub struct Join {
    /// The path to the objects that it searches. `None` stands for any key.
    pub path: Vec<Option<String>>,
    /// Gives the keys of the objects in the inventory.
    keys: Branch,
}

type Rule = steps::Rule<Branch>;

struct Branch {
    block: Block,
    slots: usize,
}

struct Block {
    at: Location,
    steps: Vec<Step>,
    outputs: Vec<Term>,
    /// What its literals allocate. Only a solution can keep them, so only a solution is charged.
    bytes: u64,
}

struct Step {
    operation: Operation,
    at: Location,
}

/// A value that is read where it stands. Only a lookup can be undefined.
#[derive(Clone)]
enum Term {
    Constant(Value),
    Input,
    Review,
    Parameters,
    Slot(Slot),
    Lookup(Box<Term>, Vec<Term>),
}

/// An operation fails if a term is undefined.
enum Operation {
    Store(Slot, Source),
    Test(Term),
    Equal(Term, Term),
    /// Succeeds if these fail.
    Not(Vec<Step>),
    /// Runs the steps after it for each element.
    Each {
        collection: Term,
        key: Slot,
        value: Slot,
    },
}

enum Source {
    Term(Term),
    Collection(Shape, Vec<Term>),
    Comprehension(Shape, Block),
    Inventory(Vec<Term>),
    /// The part of the inventory that this join has to search for the keys that the block gives.
    Candidates(Term, Block),
    /// Whether two terms are equal, or with `false`, whether they differ.
    Equal([Term; 2], bool),
    /// `object.get` with one key.
    Get([Term; 3]),
    Builtin(&'static Builtin, Vec<Term>),
    Rule(usize),
    Function(usize, Vec<Term>),
}
