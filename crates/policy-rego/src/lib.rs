//! Gatekeeper's Rego on regorus's interpreter, with OPA's semantics.
//!
//! regorus differs from OPA in how it parses, orders statements, negates, and treats undefined
//! values and builtin errors. So it never sees a policy as written:
//!
//! ```text
//! module, libs ─ syntax ─ compile: resolve names, flatten, order, check ─ core Rego ─ regorus
//!                                                                             │
//!                                                       builtins, metered ─ call sites
//! ```
//!
//! The core is a small part of Rego on which the two agree. Each builtin call in it is an
//! extension of its own that knows its line in the author's text.
//!
//! Compile and evaluate on threads with a large stack; 64 MiB is enough for every limit here.
//!
//! ```
//! use policy_rego::{Document, Inventory, Options, Program, Source, Syntax};
//! use serde_json::json;
//!
//! let module = r#"package owner
//! violation[{"msg": "no owner"}] { not input.review.object.metadata.labels.owner }"#;
//! let source = Source { module, libs: &[], syntax: Syntax::V0 };
//! let program = Program::compile(&source, &Options::default())?;
//!
//! let review = Document::from_json(&json!({"object": {"metadata": {"name": "web"}}}));
//! let parameters = Document::from_json(&json!({}));
//! let outcome = program.evaluator(&Inventory::default()).evaluate(&review, &parameters);
//! assert_eq!(outcome.violations[0].message, "no owner");
//! # Ok::<(), policy_rego::Error>(())
//! ```

mod builtins;
mod compile;
mod document;
mod error;
mod evaluator;
mod gather;
mod interpreter;
mod memo;
mod meter;
mod sharing;
mod syntax;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

pub use document::{Document, Inventory};
pub use error::{Error, ErrorKind, Location};
pub use evaluator::{Evaluator, Outcome, Violation};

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
}

impl Default for Options {
    fn default() -> Self {
        Self {
            disabled_builtins: BTreeSet::new(),
            referential: true,
            time_limit: Duration::from_secs(5),
        }
    }
}

/// Whether OPA or Gatekeeper has a builtin of this name, supported here or not.
pub fn is_builtin(name: &str) -> bool {
    builtins::find(name).is_some()
}

/// A checked policy. Compile it once and make an [`Evaluator`] for each thread.
#[derive(Debug)]
pub struct Program {
    core: Arc<compile::Core>,
    time_limit: Duration,
}

impl Program {
    /// Checks and translates a policy. Every error is of kind [`ErrorKind::Compile`].
    pub fn compile(source: &Source<'_>, options: &Options) -> Result<Self, Error> {
        let core = Arc::new(compile::compile(source, options)?);
        interpreter::Interpreter::load(&core, interpreter::Mode::Fast).map_err(|error| Error {
            kind: ErrorKind::Compile,
            ..error
        })?;
        Ok(Self {
            core,
            time_limit: options.time_limit,
        })
    }

    /// Whether `violation` depends on `data.inventory`.
    pub fn reads_inventory(&self) -> bool {
        self.core.reads_inventory
    }

    /// An evaluator that sees the inventory as it is now.
    pub fn evaluator(&self, inventory: &Inventory) -> Evaluator {
        Evaluator::new(self.core.clone(), inventory, self.time_limit)
    }
}
