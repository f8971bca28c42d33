//! The rule for one group of the author's definitions.

use std::collections::BTreeSet;

use regorus::Value;

use super::{
    catalog::Catalog,
    flatten::{self, Uses},
    join::Rewriter,
    narrowing::Narrowing,
    order::order,
};
use crate::{
    Error,
    error::Result,
    steps::{GroupKind, Join, Operand, Rule},
    syntax::{Kind, Term},
    value::Shape,
};

const MAX_MEMO_ARITY: usize = 3;

/// What makes a policy faster and leaves its results as they are.
pub struct Tuning<'a> {
    /// The groups that depend on nothing but their arguments.
    pub pure: &'a BTreeSet<usize>,
    pub joins: &'a mut Vec<Join>,
}

/// `prints` says that some rule of the policy prints.
pub fn define(
    catalog: &Catalog<'_>,
    index: usize,
    narrowing: Option<Narrowing>,
    mut tuning: Option<Tuning<'_>>,
    prints: bool,
) -> Result<(Rule, Uses)> {
    let group = &catalog.groups[index];
    let (mut uses, mut definitions, mut default) = (Uses::default(), Vec::new(), None);
    for (module, rule) in &group.rules {
        let mut bodies = Vec::new();
        for branch in &rule.branches {
            if rule.default && !is_valid_default(&branch.value) {
                let problem = "a default value cannot contain references or calls";
                return Err(Error::compile(rule.at, problem));
            }
            let (mut body, mut names) = flatten::branch(catalog, module, rule, branch, &mut uses)?;
            if let Some(narrowing) = &narrowing {
                narrowing.apply(&mut body, &mut names);
            }
            if group.kind == GroupKind::Keyed {
                // The entry that `internal::NEST` reads: keys, value, membership.
                (body.outputs).push(Operand::Constant(Value::Bool(rule.member)));
                body.outputs = vec![Operand::Collection(Shape::Array, body.outputs)];
            }
            order(&mut body, &names, prints)?;
            if let Some(Tuning { pure, joins }) = tuning.as_mut().filter(|_| uses.inventory) {
                let names = &mut names;
                Rewriter { pure, joins, names }.rewrite(&mut body, &BTreeSet::new());
                order(&mut body, names, prints)?;
            }
            bodies.push(body);
        }
        match rule.default {
            true => default = bodies.pop(),
            false => definitions.push(bodies),
        }
    }
    let mut constants = (definitions.iter().flatten()).map(|it| it.outputs[0].as_constant());
    let first = constants.clone().next().flatten();
    let rule = Rule {
        kind: group.kind,
        agree: constants.all(|value| value.is_some() && value == first),
        is_memoised: matches!(group.kind, GroupKind::Function(1..=MAX_MEMO_ARITY))
            && tuning.is_some_and(|tuning| tuning.pure.contains(&index))
            && (definitions.len() > 2 || !uses.groups.is_empty()),
        definitions,
        default,
    };
    Ok((rule, uses))
}

fn is_valid_default(value: &Term) -> bool {
    match &value.kind {
        Kind::Constant(_) | Kind::Comprehension(..) => true,
        Kind::Collection(_, items) => items.iter().all(is_valid_default),
        Kind::Template(parts) => parts.iter().all(|(part, _)| is_valid_default(part)),
        _ => false,
    }
}
