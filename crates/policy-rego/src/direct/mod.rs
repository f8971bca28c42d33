//! Runs a policy's ordered steps as they are, where regorus would walk their text.
//!
//! It only ever gives results. At a conflict, a limit or anything else unusual it gives up, and
//! regorus decides, so each error has one source.

mod collector;
mod lower;
mod machine;

use regorus::Value;

pub use self::{lower::lower, machine::Machine};
use crate::{builtins::Builtin, compile::GroupKind, syntax::Shape};

/// The evaluation is left to regorus.
struct GiveUp;

type Attempt<T = Value> = Result<T, GiveUp>;

/// A place in the frame of one body. A function's arguments come first.
type Slot = usize;

/// A policy, ready for a [`Machine`].
pub struct Plan {
    rules: Vec<Rule>,
    entry: usize,
    /// Each gives the keys of one join.
    joins: Vec<Branch>,
}

struct Rule {
    kind: GroupKind,
    /// Each definition's body, and the `else` bodies after it.
    definitions: Vec<Vec<Branch>>,
    default: Option<Branch>,
    /// All definitions give the same constant.
    agree: bool,
    is_memoised: bool,
}

struct Branch {
    block: Block,
    slots: usize,
}

struct Block {
    operations: Vec<Operation>,
    outputs: Vec<Term>,
}

/// A value that is read where it stands. Only a lookup can be undefined.
#[derive(Clone)]
enum Term {
    Constant(Value),
    Input,
    Slot(Slot),
    Lookup(Box<Term>, Vec<Term>),
}

/// Each fails if a term is undefined.
enum Operation {
    Store(Slot, Source),
    Test(Term),
    Equal(Term, Term),
    /// Succeeds if these fail.
    Not(Vec<Operation>),
    /// Runs the operations after it for each element.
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
    Builtin(&'static Builtin, Vec<Term>),
    Rule(usize),
    Function(usize, Vec<Term>),
}
