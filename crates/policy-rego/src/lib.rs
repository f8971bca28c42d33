//! Gatekeeper's Rego, with OPA's semantics.
//!
//! A policy is checked and broken into ordered steps once, when it is compiled. That also chooses
//! its evaluator for good:
//!
//! ```text
//!                                                                 ┌─ direct evaluator ────┐
//! module, libs ─ syntax ─ compile: resolve, flatten, order ─ plan ┤                       ├ builtins
//!                                                                 └─ core Rego ─ regorus ─┘
//! ```
//!
//! regorus differs from OPA in how it parses, orders statements, negates, and treats undefined
//! values and builtin errors. So it sees only the core, a small part of Rego on which the two
//! agree. Each builtin call there is an extension that knows its line in the author's text.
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
//! let program = Program::compile(&source, &Options::default(), None)?;
//!
//! let review = Document::from_json(&json!({"object": {"metadata": {"name": "web"}}}));
//! let parameters = Document::from_json(&json!({}));
//! let evaluation = program.evaluator().evaluate(&Inventory::default(), &review, &parameters);
//! assert_eq!(evaluation.outcome.violations[0].message, "no owner");
//! # Ok::<(), policy_rego::Error>(())
//! ```

mod builtins;
mod compile;
mod direct;
mod document;
mod error;
mod evaluator;
mod interpreter;
mod inventory;
mod meter;
mod options;
mod outside;
mod plan;
mod steps;
mod syntax;
mod topic;
mod value;
mod variant;

use std::sync::Arc;

pub use document::Document;
pub use error::{Error, ErrorKind, Location};
pub use evaluator::{Evaluation, Evaluator, Outcome, Violation};
pub use inventory::Inventory;
pub use options::{Options, Source, Syntax};
pub use outside::{Answer, Providers};
use policy_reads::{Facts, ReadSet, Selection};
pub use topic::Topic;
use variant::Variant;

/// Whether OPA or Gatekeeper has a builtin of this name, supported here or not.
pub fn is_builtin(name: &str) -> bool {
    builtins::find(name).is_some()
}

/// A checked policy. Compile it once and make an [`Evaluator`] for each thread.
#[derive(Clone)]
pub struct Program {
    variant: Arc<Variant>,
    /// The policy as written: on regorus, and on the whole inventory.
    plain: Arc<Variant>,
}

impl Program {
    /// Checks and translates a policy. Every error is of kind [`ErrorKind::Compile`].
    /// The policy may call `external_data` only if there are `providers`.
    pub fn compile(
        source: &Source<'_>,
        options: &Options,
        providers: Option<Arc<dyn Providers>>,
    ) -> Result<Self, Error> {
        let code = Arc::new(compile::compile(source, options, providers.is_some())?);
        if code.tuned.is_none() {
            let kind = ErrorKind::Compile;
            interpreter::Interpreter::load(&code.plain).map_err(|error| Error { kind, ..error })?;
        }
        let [variant, plain] = [false, true].map(|is_plain| {
            Arc::new(Variant {
                id: Variant::next_id(),
                code: code.clone(),
                is_plain,
                selection: Selection::whole(),
                time_limit: options.time_limit,
                providers: providers.clone(),
            })
        });
        Ok(Self { variant, plain })
    }

    /// Why regorus runs it and not the direct evaluator, such as ``rego line 7 uses `with` ``.
    pub fn interpreter_reason(&self) -> Option<String> {
        match self.variant.code.plain.first_override {
            Some(at) => Some(format!("{at} uses `with`")),
            None => (self.variant.is_plain).then(|| "plain evaluation was asked for".into()),
        }
    }

    /// Whether `violation` depends on `data.inventory`.
    pub fn reads_inventory(&self) -> bool {
        self.variant.code.reads_inventory
    }

    /// Whether `violation` depends on the clock or on external data.
    pub fn is_volatile(&self) -> bool {
        self.variant.code.is_volatile
    }

    /// What the policy can read under these parameters, and a program that sees only that much of
    /// the inventory. That program must not be run with other parameters.
    pub fn specialise(&self, parameters: &serde_json::Value) -> (ReadSet, Self) {
        let reads = self.variant.code.reads(parameters, &[]);
        let variant = Arc::new(Variant {
            id: Variant::next_id(),
            selection: reads.inventory.clone(),
            ..Variant::clone(&self.variant)
        });
        let plain = self.plain.clone();
        (reads, Self { variant, plain })
    }

    /// What the policy can read under these parameters, of reviews of which the `facts` are true.
    pub fn reads(&self, parameters: &serde_json::Value, facts: &Facts) -> ReadSet {
        self.variant.code.reads(parameters, facts)
    }

    /// The same policy on regorus, without indexes or remembered results: slower, and a check on
    /// the direct evaluator.
    pub fn plain(&self) -> Self {
        Self {
            variant: self.plain.clone(),
            plain: self.plain.clone(),
        }
    }

    /// An evaluator for one thread.
    pub fn evaluator(&self) -> Evaluator {
        Evaluator::new(self.variant.clone())
    }
}
