//! What a policy is compiled from.

use std::{collections::BTreeSet, time::Duration};

/// The version of Rego that a module and its libs are written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// `if`, `in`, `every` and `contains` are keywords only when imported.
    V0,
    /// Rule bodies need `if`, sets need `contains`, and deprecated builtins are refused.
    V1,
}

/// The Rego of one template.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    /// The module that defines `violation`.
    pub module: &'a str,
    /// Modules whose packages are below `lib`.
    pub libs: &'a [String],
    /// The syntax of all of them.
    pub syntax: Syntax,
}

/// What a policy may do.
#[derive(Clone, Debug)]
pub struct Options {
    /// Builtins that a policy may not mention.
    pub disabled_builtins: BTreeSet<String>,
    /// Whether a policy may read `data.inventory`.
    pub referential: bool,
    /// The CPU time that one evaluation may take.
    pub time_limit: Duration,
    /// Whether `print` adds to [`Evaluation::prints`](crate::Evaluation::prints). Otherwise its calls are left out.
    pub prints: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            disabled_builtins: BTreeSet::new(),
            referential: true,
            time_limit: Duration::from_secs(5),
            prints: false,
        }
    }
}
