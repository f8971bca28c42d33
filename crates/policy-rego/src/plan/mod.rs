//! A policy as operations on slots, which is the form that both evaluators take.

mod lower;

use regorus::Value;

pub use self::lower::lower;
use crate::{Location, builtins::Builtin, steps, value::Shape};

/// A place in the frame of one body. A function's arguments come first.
pub type Slot = usize;

/// A policy, ready to be evaluated.
pub struct Plan {
    pub rules: Vec<Rule>,
    /// The position of `violation`, and its line.
    pub entry: usize,
    pub at: Location,
    /// The line of its first `with`, if it has any.
    pub first_override: Option<Location>,
    pub joins: Vec<Join>,
}

/// A search of the inventory that an index narrows.
pub struct Join {
    /// The path to the objects that it searches. `None` stands for any key.
    pub path: Vec<Option<String>>,
    /// Gives the keys of the objects in the inventory.
    pub keys: Branch,
}

pub type Rule = steps::Rule<Branch>;

pub struct Branch {
    pub block: Block,
    pub slots: usize,
}

pub struct Block {
    pub at: Location,
    pub steps: Vec<Step>,
    pub outputs: Vec<Term>,
    /// What its literals allocate. Only a solution can keep them, so only a solution is charged.
    pub bytes: u64,
}

pub struct Step {
    pub operation: Operation,
    pub at: Location,
    pub overrides: Vec<Override>,
}

/// A replaced rule is named by its position.
pub type Override = steps::Override<Term>;

/// A value that is read where it stands. Only a lookup can be undefined.
#[derive(Clone)]
pub enum Term {
    Constant(Value),
    Input,
    Review,
    Parameters,
    Slot(Slot),
    Lookup(Box<Term>, Vec<Term>),
}

/// An operation fails if a term is undefined.
pub enum Operation {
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

pub enum Source {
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
