//! The core's rules for one group of the author's.

use regorus::Value;

use super::{
    Operation, Site,
    body::{BodyWriter, Written},
    catalog::{Catalog, GroupKind},
    expression::Writer,
    flatten::{self, Uses},
    origin,
    steps::Operand,
};
use crate::{
    Error, Location,
    builtins::internal,
    error::Result,
    syntax::{Kind, Shape, Term},
};

pub struct Definition {
    pub text: String,
    pub uses: Uses,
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
        shortcuts: bool,
        sites: &mut Vec<Site>,
    ) -> Result<Self> {
        let group = &catalog.groups[index];
        let mut writer = Writer {
            sites,
            at: group.at,
            shortcuts,
        };
        let mut uses = Uses::default();
        let (mut chains, mut default) = (Vec::new(), None);
        let mut constants = Vec::new();
        for (module, rule) in &group.rules {
            let mut branches = Vec::new();
            for branch in &rule.branches {
                if rule.default && !is_valid_default(&branch.value) {
                    return Err(Error::compile(
                        rule.at,
                        "a default value cannot contain references or calls",
                    ));
                }
                let (mut body, names) = flatten::branch(catalog, module, rule, branch, &mut uses)?;
                if group.kind == GroupKind::Keyed {
                    // The entry that `internal::NEST` reads: keys, value, membership.
                    body.outputs
                        .push(Operand::Constant(Value::Bool(rule.member)));
                    body.outputs = vec![Operand::Collection(Shape::Array, body.outputs)];
                }
                if !rule.default {
                    constants.push(match &body.outputs[0] {
                        Operand::Constant(value) => Some(value.clone()),
                        _ => None,
                    });
                }
                branches.push(BodyWriter::new(&mut writer, &names).write(&body)?);
            }
            if rule.default {
                default = branches.pop()
            } else {
                chains.push(Chain {
                    at: rule.at,
                    branches,
                })
            }
        }

        let name = Catalog::core_name(index);
        let text = match group.kind {
            GroupKind::Set => members(&name, &chains),
            GroupKind::Keyed => {
                writer.at = group.at;
                let nested = writer.site(
                    Operation::Builtin(&internal::NEST, vec![None]),
                    &[format!("{name}x")],
                );
                format!(
                    "{}\n{name} := v if {{ v := {nested} }}\n",
                    members(&format!("{name}x"), &chains)
                )
            }
            kind => {
                // Definitions that agree on a constant cannot conflict, so the first to hold decides.
                if constants
                    .iter()
                    .all(|value| value.is_some() && *value == constants[0])
                {
                    let branches = chains
                        .into_iter()
                        .flat_map(|chain| chain.branches)
                        .collect();
                    chains = vec![Chain {
                        at: group.at,
                        branches,
                    }];
                }
                let arity = if let GroupKind::Function(arity) = kind {
                    arity
                } else {
                    0
                };
                single_valued(&name, arity, chains, default)
            }
        };
        Ok(Self { text, uses })
    }
}

fn is_valid_default(value: &Term) -> bool {
    match &value.kind {
        Kind::Constant(_) | Kind::Comprehension(..) => true,
        Kind::Collection(_, items) => items.iter().all(is_valid_default),
        _ => false,
    }
}

fn members(name: &str, chains: &[Chain]) -> String {
    let mut text = String::new();
    for chain in chains {
        for Written {
            statements,
            outputs,
        } in &chain.branches
        {
            text += &format!(
                "{}{name} contains {} if {{{statements}}}",
                origin(chain.at),
                outputs[0]
            );
        }
    }
    text
}

fn single_valued(
    name: &str,
    arity: usize,
    mut chains: Vec<Chain>,
    default: Option<Written>,
) -> String {
    let parameters: Vec<_> = (0..arity).map(|index| format!("p{index}")).collect();
    let parameters = if arity == 0 {
        String::new()
    } else {
        format!("({})", parameters.join(", "))
    };
    let write = |name: &str, chain: &Chain| {
        let branch =
            |branch: &Written| format!(":= {} if {{{}}}", branch.outputs[0], branch.statements);
        let branches: Vec<_> = chain.branches.iter().map(branch).collect();
        format!(
            "{}{name}{parameters} {}",
            origin(chain.at),
            branches.join(" else ")
        )
    };
    let mut text = String::new();
    if let Some(default) = default {
        // A default is a last `else`, so several definitions first have to become one.
        if chains.len() > 1 {
            let inner = format!("{name}x");
            text.extend(chains.iter().map(|chain| write(&inner, chain)));
            let statements = format!(" v := {inner}{parameters} ");
            chains.truncate(1);
            chains[0].branches = vec![Written {
                statements,
                outputs: vec!["v".into()],
            }];
        }
        chains[0].branches.push(default);
    }
    text.extend(chains.iter().map(|chain| write(name, chain)));
    text
}
