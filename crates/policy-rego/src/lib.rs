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
mod direct;
mod document;
mod error;
mod evaluator;
mod gather;
mod interpreter;
mod inventory;
mod memo;
mod meter;
mod outside;
mod runner;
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

/// A checked policy. Compile it once and make an [`Evaluator`] for each thread.
#[derive(Clone, Debug)]
pub struct Program {
    lens: Arc<Lens>,
    /// The policy as written: without indexes or remembered results, on the whole inventory.
    plain: Arc<Lens>,
}

// Providers are only asked: a panic in one leaves nothing of ours half changed.
impl std::panic::UnwindSafe for Program {}
impl std::panic::RefUnwindSafe for Program {}

/// A core, and what it may reach.
#[derive(Debug)]
struct Lens {
    /// Keeps its topics apart from others'.
    id: u64,
    core: Arc<compile::Core>,
    /// Of the inventory.
    selection: Selection,
    time_limit: Duration,
    providers: Option<Arc<dyn Providers>>,
}

impl Lens {
    fn next_id() -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        NEXT.fetch_add(1, Ordering::Relaxed)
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
        let cores = compile::compile(source, options, providers.is_some())?;
        let [lens, plain] = cores.map(|core| {
            Arc::new(Lens {
                id: Lens::next_id(),
                core: Arc::new(core),
                selection: Selection::whole(),
                time_limit: options.time_limit,
                providers: providers.clone(),
            })
        });
        interpreter::Interpreter::load(&lens.core, interpreter::Mode::Fast).map_err(|error| {
            Error {
                kind: ErrorKind::Compile,
                ..error
            }
        })?;
        Ok(Self { lens, plain })
    }

    /// Whether `violation` depends on `data.inventory`.
    pub fn reads_inventory(&self) -> bool {
        self.lens.core.reads_inventory
    }

    /// Whether `violation` depends on the clock or on external data.
    pub fn is_volatile(&self) -> bool {
        self.lens.core.is_volatile
    }

    /// How many of its searches of the inventory use an index.
    pub fn indexed_joins(&self) -> usize {
        self.lens.core.joins.len()
    }

    /// What it can read under these parameters, and a program, for these parameters only, that
    /// takes no notice of the rest of the inventory.
    pub fn specialise(&self, parameters: &serde_json::Value) -> (ReadSet, Self) {
        let reads = self.plain.core.reads(parameters);
        let lens = Arc::new(Lens {
            id: Lens::next_id(),
            core: self.lens.core.clone(),
            selection: reads.inventory.clone(),
            time_limit: self.lens.time_limit,
            providers: self.lens.providers.clone(),
        });
        let plain = self.plain.clone();
        (reads, Self { lens, plain })
    }

    /// The same policy without indexes or remembered results: slower, and a check on them.
    pub fn plain(&self) -> Self {
        Self {
            lens: self.plain.clone(),
            plain: self.plain.clone(),
        }
    }

    /// An evaluator that sees the inventory as it is now.
    pub fn evaluator(&self, inventory: &Inventory) -> Evaluator {
        Evaluator::new(self, inventory)
    }
}
