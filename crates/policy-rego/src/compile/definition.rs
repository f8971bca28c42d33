//! The core's rule for one group of the author's.
//!
//! Entering a definition costs regorus several times as much as trying one more body, so each
//! group becomes a single definition.

use std::collections::BTreeSet;

use regorus::Value;

use super::{
    Operation,
    body::{BodyWriter, Written},
    catalog::Catalog,
    core::origin,
    expression::Writer,
    flatten::{self, Uses},
    join::Rewriter,
    narrowing::Narrowing,
};
use crate::{
    Error, Location,
    builtins::internal,
    error::Result,
    steps::{GroupKind, Join, Operand, Rule, Step},
    syntax::{Kind, Term},
    value::Shape,
};

/// A variable that no body uses.
const LAST: &str = "w";

const MAX_MEMO_ARITY: usize = 3;

pub struct Definition {
    pub text: String,
    pub uses: Uses,
    pub rule: Rule,
}

/// What makes a policy faster and leaves its results as they are.
pub struct Tuning<'a> {
    /// The groups that depend on nothing but their arguments.
    pub pure: &'a BTreeSet<usize>,
    pub joins: &'a mut Vec<Join>,
}

/// A body and the `else` bodies after it.
struct Chain {
    at: Location,
    branches: Vec<Written>,
}

impl Definition {
    pub fn new(
        catalog: &Catalog<'_>,
        index: usize,
        narrowing: Option<Narrowing>,
        mut tuning: Option<Tuning<'_>>,
        writer: &mut Writer<'_>,
    ) -> Result<Self> {
        let group = &catalog.groups[index];
        let mut uses = Uses::default();
        let (mut chains, mut default) = (Vec::new(), None);
        let (mut definitions, mut default_body) = (Vec::new(), None);
        for (module, rule) in &group.rules {
            let (mut branches, mut bodies) = (Vec::new(), Vec::new());
            for branch in &rule.branches {
                if rule.default && !is_valid_default(&branch.value) {
                    return Err(Error::compile(
                        rule.at,
                        "a default value cannot contain references or calls",
                    ));
                }
                let (mut body, mut names) =
                    flatten::branch(catalog, module, rule, branch, &mut uses)?;
                if let Some(narrowing) = &narrowing {
                    narrowing.apply(&mut body, &mut names);
                }
                if group.kind == GroupKind::Keyed {
                    // The entry that `internal::NEST` reads: keys, value, membership.
                    body.outputs
                        .push(Operand::Constant(Value::Bool(rule.member)));
                    body.outputs = vec![Operand::Collection(Shape::Array, body.outputs)];
                }
                if let Some(Tuning { pure, joins }) = tuning.as_mut().filter(|_| uses.inventory) {
                    // Only writing settles the order of the steps.
                    let sites = &mut Vec::new();
                    BodyWriter::new(&mut Writer { sites, ..*writer }, &names).write(&mut body)?;
                    let names = &mut names;
                    Rewriter { pure, joins, names }.rewrite(&mut body, &BTreeSet::new());
                }
                branches.push(BodyWriter::new(writer, &names).write(&mut body)?);
                bodies.push(body);
            }
            if rule.default {
                (default, default_body) = (branches.pop(), bodies.pop());
            } else {
                definitions.push(bodies);
                chains.push(Chain {
                    at: rule.at,
                    branches,
                })
            }
        }

        let mut constants = (definitions.iter().flatten()).map(|it| it.outputs[0].as_constant());
        let first = constants.clone().next().flatten();
        let agree = constants.all(|value| value.is_some() && value == first);
        let is_costly = chains.len() > 2 || !uses.groups.is_empty();
        let rule = Rule {
            kind: group.kind,
            definitions,
            default: default_body,
            agree,
            is_memoised: matches!(group.kind, GroupKind::Function(1..=MAX_MEMO_ARITY))
                && tuning.is_some_and(|tuning| tuning.pure.contains(&index))
                && is_costly,
        };
        let name = Catalog::core_name(index);
        let start = origin(chains.first().map_or(group.at, |chain| chain.at));
        writer.at = group.at;
        let text = match group.kind {
            GroupKind::Set => format!("{start}{name} {}", members(index, chains, writer)),
            GroupKind::Keyed => {
                let nested = writer.site(
                    Operation::Builtin(&internal::NEST, vec![None]),
                    &[format!("{name}x")],
                );
                format!(
                    "{start}{name}x {}\n{name} := v if {{ v := {nested} }}",
                    members(index, chains, writer)
                )
            }
            kind => {
                let parameters = match kind {
                    GroupKind::Function(arity) => {
                        format!(
                            "({})",
                            (0..arity)
                                .map(|index| format!("p{index}"))
                                .collect::<Vec<_>>()
                                .join(", ")
                        )
                    }
                    _ => String::new(),
                };
                // regorus would report a conflict in a function's loop at the caller's line.
                let mut steps = rule.bodies().flat_map(|body| &body.steps);
                let may_loop = !parameters.is_empty() && steps.any(Step::may_loop);
                let (helpers, mut branches) = if rule.agree || (chains.len() == 1 && !may_loop) {
                    (
                        String::new(),
                        chains
                            .into_iter()
                            .flat_map(|chain| chain.branches)
                            .collect(),
                    )
                } else {
                    checked_for_conflicts(index, kind.conflict(), &parameters, chains, writer)
                };
                branches.extend(default);
                format!(
                    "{helpers}{start}{name}{parameters} {}",
                    alternatives(&branches)
                )
            }
        };
        Ok(Self { text, uses, rule })
    }
}

fn is_valid_default(value: &Term) -> bool {
    match &value.kind {
        Kind::Constant(_) | Kind::Comprehension(..) => true,
        Kind::Collection(_, items) => items.iter().all(is_valid_default),
        Kind::Template(parts) => parts.iter().all(|(part, _)| is_valid_default(part)),
        _ => false,
    }
}

/// Several definitions each add their members and then fail, and a last branch takes the set.
fn members(group: usize, chains: Vec<Chain>, writer: &mut Writer<'_>) -> String {
    let mut branches: Vec<_> = chains
        .into_iter()
        .flat_map(|chain| chain.branches)
        .collect();
    if let [only] = &branches[..] {
        return format!("contains {} if {{{}}}", only.outputs[0], only.statements);
    }
    for branch in &mut branches {
        *branch = ending_in_call(
            &branch.statements,
            &writer.site(Operation::Add { group }, &branch.outputs),
        );
    }
    let take = writer.site(
        Operation::Take {
            group,
            otherwise: Value::new_set(),
        },
        &[],
    );
    branches.push(ending_in_call("", &take));
    alternatives(&branches)
}

/// A branch whose value is that of a call after all its statements.
fn ending_in_call(statements: &str, call: &str) -> Written {
    let separator = if statements.is_empty() { " " } else { ";" };
    Written {
        statements: format!("{statements}{separator}{LAST} := {call} "),
        outputs: vec![LAST.into()],
    }
}

fn alternatives(branches: &[Written]) -> String {
    let branch =
        |branch: &Written| format!(":= {} if {{{}}}", branch.outputs[0], branch.statements);
    branches
        .iter()
        .map(branch)
        .collect::<Vec<_>>()
        .join(" else ")
}

/// Branches that each offer their value and then fail, and a last that takes what was offered.
/// A definition with an `else` of its own becomes a helper rule, whose text is returned too.
fn checked_for_conflicts(
    group: usize,
    conflict: &'static str,
    parameters: &str,
    chains: Vec<Chain>,
    writer: &mut Writer<'_>,
) -> (String, Vec<Written>) {
    let (mut helpers, mut branches) = (String::new(), Vec::new());
    for (position, chain) in chains.into_iter().enumerate() {
        writer.at = chain.at;
        let (statements, outputs) = if let [only] = &chain.branches[..] {
            (only.statements.clone(), only.outputs.clone())
        } else {
            let helper = format!("{}x{position}{parameters}", Catalog::core_name(group));
            helpers += &format!(
                "{}{helper} {}",
                origin(chain.at),
                alternatives(&chain.branches)
            );
            (
                format!("{}v := {helper}", origin(chain.at)),
                vec!["v".into()],
            )
        };
        let offer = writer.site(Operation::Offer { group, conflict }, &outputs);
        branches.push(ending_in_call(&statements, &offer));
    }
    branches.push(ending_in_call(
        "",
        &writer.site(
            Operation::Take {
                group,
                otherwise: Value::Undefined,
            },
            &[],
        ),
    ));
    (helpers, branches)
}
