//! Evaluates only the part of a set rule that is read.
//!
//! Policies often define `problem[{"field": field}] { spec[field][_] ... }` and read only
//! `problem[{"field": "containers"}]`. OPA passes the constant into the rule. regorus would try
//! every field of the object.

use regorus::Value;

use crate::{
    steps::{Action, Body, Computation, Operand, Step},
    syntax::{Kind, Term},
    value::{Shape, set},
};

/// The constant fields of the pattern with which a set is read.
pub type Read = Vec<(Value, Value)>;

/// Members matter only if their field `key` has one of these values.
pub struct Narrowing {
    key: Value,
    values: Value,
}

pub fn read(pattern: Option<&Term>) -> Read {
    let Some(Kind::Collection(Shape::Object, items)) = pattern.map(|pattern| &pattern.kind) else {
        return Read::new();
    };
    let constant = |pair: &[Term]| match (&pair[0].kind, &pair[1].kind) {
        (Kind::Constant(key), Kind::Constant(value)) => Some((key.clone(), value.clone())),
        _ => None,
    };
    items.chunks(2).filter_map(constant).collect()
}

impl Narrowing {
    /// From every read of one set.
    pub fn new(reads: &[&Read]) -> Option<Self> {
        reads.first()?.iter().find_map(|(key, _)| {
            let value = |read: &&Read| Some(read.iter().find(|(other, _)| other == key)?.1.clone());
            let values = reads.iter().map(value).collect::<Option<Vec<_>>>()?;
            Some(Self {
                key: key.clone(),
                values: set(values),
            })
        })
    }

    /// Binds the field's variable first, if the body could otherwise iterate over it.
    pub fn apply(&self, body: &mut Body, names: &mut Vec<String>) {
        let Operand::Collection(Shape::Object, fields) = &body.outputs[0] else {
            return;
        };
        let is_key =
            |pair: &&[Operand]| matches!(&pair[0], Operand::Constant(key) if *key == self.key);
        let Some(&[_, Operand::Variable(field)]) = fields.chunks(2).find(is_key) else {
            return;
        };
        let indexes = |step: &Step| match step.action {
            Action::Compute(
                _,
                Computation::Index {
                    key: Operand::Variable(key),
                    ..
                },
            ) => key == field,
            _ => false,
        };
        if !body.steps.iter().any(indexes) {
            return;
        }
        let (any, element) = (names.len(), names.len() + 1);
        names.extend(["_".into(), String::new()]);
        let base = Operand::Constant(self.values.clone());
        let actions = [
            Action::Compute(
                element,
                Computation::Index {
                    base,
                    key: Operand::Variable(any),
                    may_bind: true,
                },
            ),
            Action::Unify(Operand::Variable(field), Operand::Temporary(element)),
        ];
        body.steps
            .splice(..0, actions.map(|action| Step::new(body.at, action)));
    }
}
