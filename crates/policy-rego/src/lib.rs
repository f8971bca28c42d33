//! Gatekeeper's Rego, with OPA's semantics.
//!
//! A policy is checked and broken into ordered steps once, when it is compiled. That also chooses
//! its [`Engine`] for good:
//!
//! ```text
//!                                                          ┌─ plan ─ direct evaluator ─┐
//! module, libs ─ syntax ─ compile: resolve, flatten, order ┤                           ├ builtins
//!                                                          └─ core Rego ─ regorus ─────┘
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
mod direct;
mod document;
mod error;
mod evaluator;
mod gather;
mod interpreter;
mod inventory;
mod meter;
mod outside;
mod syntax;

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

pub use document::Document;
pub use error::{Error, ErrorKind, Location};
pub use evaluator::{Evaluation, Evaluator, Outcome, Violation};
pub use inventory::{Inventory, Topic};
pub use outside::{Answer, Providers};
use policy_reads::{ReadSet, Selection};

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
    /// Whether `print` adds to [`Evaluation::prints`]. Otherwise its calls are left out.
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

/// Whether OPA or Gatekeeper has a builtin of this name, supported here or not.
pub fn is_builtin(name: &str) -> bool {
    builtins::find(name).is_some()
}

/// The evaluator that runs a [`Program`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// This crate's own, which is much the faster.
    Direct,
    /// regorus's interpreter, for what the direct evaluator does not cover.
    Interpreter,
}

/// A checked policy. Compile it once and make an [`Evaluator`] for each thread.
#[derive(Clone, Debug)]
pub struct Program {
    variant: Arc<Variant>,
    /// The policy as written: on regorus, and on the whole inventory.
    plain: Arc<Variant>,
}

// Providers are only asked: a panic in one leaves nothing of ours half changed.
impl std::panic::UnwindSafe for Program {}
impl std::panic::RefUnwindSafe for Program {}

/// One way to run a policy: its evaluator, and what it may reach.
#[derive(Clone, Debug)]
struct Variant {
    /// Keeps its topics apart from others'.
    id: u64,
    core: Arc<compile::Core>,
    is_plain: bool,
    /// What it sees of the inventory.
    selection: Selection,
    time_limit: Duration,
    providers: Option<Arc<dyn Providers>>,
}

impl Variant {
    fn next_id() -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        NEXT.fetch_add(1, Ordering::Relaxed)
    }

    /// The one place that decides the evaluator: without a plan, regorus runs.
    fn plan(&self) -> Option<&direct::Plan> {
        self.core.plan.as_ref().ok().filter(|_| !self.is_plain)
    }

    fn joins(&self) -> &[direct::Join] {
        self.plan().map_or(&[], |plan| &plan.joins)
    }
}

impl Program {
    /// Checks and translates a policy. Every error is of kind [`ErrorKind::Compile`].
    pub fn compile(source: &Source<'_>, options: &Options) -> Result<Self, Error> {
        Self::compile_with(source, options, None)
    }

    /// The same for a policy that may call `external_data`, if there are `providers`.
    pub fn compile_with(
        source: &Source<'_>,
        options: &Options,
        providers: Option<Arc<dyn Providers>>,
    ) -> Result<Self, Error> {
        let core = Arc::new(compile::compile(source, options, providers.is_some())?);
        if core.plan.is_err() {
            let kind = ErrorKind::Compile;
            interpreter::Interpreter::load(&core).map_err(|error| Error { kind, ..error })?;
        }
        let [variant, plain] = [false, true].map(|is_plain| {
            Arc::new(Variant {
                id: Variant::next_id(),
                core: core.clone(),
                is_plain,
                selection: Selection::whole(),
                time_limit: options.time_limit,
                providers: providers.clone(),
            })
        });
        Ok(Self { variant, plain })
    }

    /// The evaluator that runs it, on every object and under all parameters.
    pub fn engine(&self) -> Engine {
        match self.variant.plan() {
            Some(_) => Engine::Direct,
            None => Engine::Interpreter,
        }
    }

    /// Why its engine is the interpreter, such as ``rego line 7 uses `with` ``.
    pub fn interpreter_reason(&self) -> Option<String> {
        match &self.variant.core.plan {
            Err(uncovered) => Some(uncovered.to_string()),
            Ok(_) => (self.variant.is_plain).then(|| "plain evaluation was asked for".into()),
        }
    }

    /// Whether `violation` depends on `data.inventory`.
    pub fn reads_inventory(&self) -> bool {
        self.variant.core.reads_inventory
    }

    /// Whether `violation` depends on the clock or on external data.
    pub fn is_volatile(&self) -> bool {
        self.variant.core.is_volatile
    }

    /// How many of its searches of the inventory use an index.
    pub fn indexed_joins(&self) -> usize {
        self.variant.joins().len()
    }

    /// What it can read under these parameters, and a program, for these parameters only, that
    /// takes no notice of the rest of the inventory.
    pub fn specialise(&self, parameters: &serde_json::Value) -> (ReadSet, Self) {
        let reads = self.variant.core.reads(parameters);
        let variant = Arc::new(Variant {
            id: Variant::next_id(),
            selection: reads.inventory.clone(),
            ..Variant::clone(&self.variant)
        });
        let plain = self.plain.clone();
        (reads, Self { variant, plain })
    }

    /// The same policy on regorus, without indexes or remembered results: slower, and a check on
    /// the direct evaluator.
    pub fn plain(&self) -> Self {
        Self {
            variant: self.plain.clone(),
            plain: self.plain.clone(),
        }
    }

    /// An evaluator that sees the inventory as it is now.
    pub fn evaluator(&self, inventory: &Inventory) -> Evaluator {
        Evaluator::new(self, inventory)
    }
}
