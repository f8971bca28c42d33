//! A body as a list of steps, each of which does one thing.
//!
//! OPA breaks statements up in the same way before it orders them. That decides what `not`
//! covers, and lets one part of a statement bind a variable for another.

use std::collections::BTreeSet;

use regorus::Value;

use crate::{
    Location,
    builtins::Builtin,
    meter::{FUNCTION_CONFLICT, RULE_CONFLICT},
    value::Shape,
};

/// Indexes the names of a rule's variables. Temporaries have empty names.
pub type Variable = usize;

#[derive(Clone)]
pub enum Operand {
    Constant(Value),
    /// Bound by the first step that is able to.
    Variable(Variable),
    /// The result of one step, read by one other.
    Temporary(Variable),
    Collection(Shape, Vec<Operand>),
}

#[derive(Clone)]
pub enum Root {
    Input,
    Inventory,
    Rule(usize),
    Parameter(usize),
}

#[derive(Clone)]
pub struct Override<Value = Operand> {
    pub root: Root,
    pub path: Vec<String>,
    pub value: Value,
}

#[derive(Clone)]
pub struct Step {
    pub at: Location,
    pub action: Action,
    pub overrides: Vec<Override>,
}

#[derive(Clone)]
pub enum Action {
    Compute(Variable, Computation),
    Unify(Operand, Operand),
    Test(Operand),
    /// Succeeds if the operand, which these steps compute, is false or undefined.
    Not(Vec<Step>, Operand),
}

#[derive(Clone)]
pub enum Computation {
    Load(Root),
    /// Evaluates the operand here, not where it is read.
    Hold(Operand),
    /// Looks the key up, or iterates if it has unbound variables and `may_bind` is set.
    Index {
        base: Operand,
        key: Operand,
        may_bind: bool,
    },
    Builtin(&'static Builtin, Vec<Operand>),
    Function(usize, Vec<Operand>),
    Comprehension(Shape, Body),
}

#[derive(Clone)]
pub struct Body {
    pub at: Location,
    pub steps: Vec<Step>,
    pub outputs: Vec<Operand>,
}

/// The bodies of one group, with their steps in the order in which they run.
pub struct Rule<B = Body> {
    pub kind: GroupKind,
    /// Each definition's body, and the `else` bodies after it.
    pub definitions: Vec<Vec<B>>,
    pub default: Option<B>,
    /// All definitions give the same constant. They cannot conflict, so the first to hold decides.
    pub agree: bool,
    /// A pure function that is worth remembering.
    pub is_memoised: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum GroupKind {
    Single,
    Set,
    /// An object whose keys are computed.
    Keyed,
    Function(usize),
}

/// A search that can use an index.
pub struct Join {
    /// The path to the objects that it searches. `None` stands for any key.
    pub path: Vec<Option<String>>,
    /// Gives the keys of the objects in the inventory.
    pub keys: Body,
    pub names: Vec<String>,
}

impl<B> Rule<B> {
    pub fn bodies(&self) -> impl Iterator<Item = &B> {
        self.definitions.iter().flatten().chain(&self.default)
    }
}

impl GroupKind {
    /// The message for two definitions that give different values.
    pub fn conflict(self) -> &'static str {
        match self {
            Self::Function(_) => FUNCTION_CONFLICT,
            _ => RULE_CONFLICT,
        }
    }
}

impl Operand {
    pub fn as_constant(&self) -> Option<&Value> {
        match self {
            Self::Constant(value) => Some(value),
            _ => None,
        }
    }

    /// Whether all its variables and temporaries are bound.
    pub fn is_ground(&self, is_bound: &impl Fn(&Variable) -> bool) -> bool {
        match self {
            Self::Constant(_) => true,
            Self::Variable(id) | Self::Temporary(id) => is_bound(id),
            Self::Collection(_, items) => items.iter().all(|item| item.is_ground(is_bound)),
        }
    }

    pub fn variables(&self, found: &mut BTreeSet<Variable>) {
        match self {
            Self::Variable(variable) => {
                found.insert(*variable);
            }
            Self::Collection(_, items) => items.iter().for_each(|item| item.variables(found)),
            Self::Constant(_) | Self::Temporary(_) => {}
        }
    }

    /// Visits each variable and temporary, and may rename it.
    pub fn visit(&mut self, visitor: &mut impl FnMut(&mut Variable)) {
        match self {
            Self::Variable(id) | Self::Temporary(id) => visitor(id),
            Self::Collection(_, items) => items.iter_mut().for_each(|item| item.visit(visitor)),
            Self::Constant(_) => {}
        }
    }
}

impl Step {
    pub fn new(at: Location, action: Action) -> Self {
        Self {
            at,
            action,
            overrides: Vec::new(),
        }
    }

    pub fn calls_function(&self) -> bool {
        match &self.action {
            Action::Compute(_, computation) => matches!(computation, Computation::Function(..)),
            Action::Not(steps, _) => steps.iter().any(Self::calls_function),
            _ => false,
        }
    }

    /// Whether the step only follows a fixed path or compares, and binds no variable.
    pub fn is_cheap(&self) -> bool {
        self.overrides.is_empty()
            && match &self.action {
                Action::Compute(_, Computation::Load(root)) => {
                    !matches!(root, Root::Rule(_) | Root::Inventory)
                }
                Action::Compute(_, Computation::Index { key, .. }) => {
                    matches!(key, Operand::Constant(_))
                }
                Action::Compute(_, Computation::Builtin(builtin, _)) => {
                    builtin.comparison().is_some()
                }
                Action::Compute(..) | Action::Unify(..) => false,
                Action::Test(_) => true,
                Action::Not(steps, _) => steps.iter().all(Self::is_cheap),
            }
    }

    pub fn variables(&self, nested: bool, found: &mut BTreeSet<Variable>) {
        use Computation::{Builtin, Comprehension, Function, Hold, Index, Load};
        self.overrides
            .iter()
            .for_each(|with| with.value.variables(found));
        match &self.action {
            Action::Test(operand) | Action::Compute(_, Hold(operand)) => operand.variables(found),
            Action::Unify(a, b)
            | Action::Compute(
                _,
                Index {
                    base: a, key: b, ..
                },
            ) => {
                a.variables(found);
                b.variables(found);
            }
            Action::Not(steps, operand) => {
                steps.iter().for_each(|step| step.variables(nested, found));
                operand.variables(found);
            }
            Action::Compute(_, Builtin(_, operands) | Function(_, operands)) => {
                operands.iter().for_each(|operand| operand.variables(found));
            }
            Action::Compute(_, Comprehension(_, body)) if nested => {
                found.extend(body.variables(true))
            }
            Action::Compute(_, Load(_) | Comprehension(..)) => {}
        }
    }

    /// [`Operand::visit`] for its result and its operands, at any depth.
    pub fn visit(&mut self, visitor: &mut impl FnMut(&mut Variable)) {
        if let Action::Compute(result, _) = &mut self.action {
            visitor(result);
        }
        use Computation::{Builtin, Comprehension, Function, Hold, Index, Load};
        match &mut self.action {
            Action::Test(operand) | Action::Compute(_, Hold(operand)) => operand.visit(visitor),
            Action::Unify(a, b)
            | Action::Compute(
                _,
                Index {
                    base: a, key: b, ..
                },
            ) => {
                a.visit(visitor);
                b.visit(visitor);
            }
            Action::Not(steps, operand) => {
                steps.iter_mut().for_each(|step| step.visit(visitor));
                operand.visit(visitor);
            }
            Action::Compute(_, Builtin(_, operands) | Function(_, operands)) => {
                operands
                    .iter_mut()
                    .for_each(|operand| operand.visit(visitor));
            }
            Action::Compute(_, Comprehension(_, body)) => body.visit(visitor),
            Action::Compute(_, Load(_)) => {}
        }
    }
}

impl Body {
    /// The variables that it mentions; with `nested`, also inside its comprehensions.
    pub fn variables(&self, nested: bool) -> BTreeSet<Variable> {
        let mut found = BTreeSet::new();
        self.steps
            .iter()
            .for_each(|step| step.variables(nested, &mut found));
        self.outputs
            .iter()
            .for_each(|output| output.variables(&mut found));
        found
    }

    /// [`Operand::visit`] for its steps and its outputs.
    pub fn visit(&mut self, visitor: &mut impl FnMut(&mut Variable)) {
        self.steps.iter_mut().for_each(|step| step.visit(visitor));
        self.outputs
            .iter_mut()
            .for_each(|output| output.visit(visitor));
    }
}
