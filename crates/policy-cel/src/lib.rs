//! Kubernetes' dialect of CEL, as Gatekeeper's `K8sNativeValidation` engine, the API server's
//! ValidatingAdmissionPolicy and Kyverno's ValidatingPolicy run it.
//!
//! ```
//! use policy_cel::{Params, Program, Review};
//! use serde_json::json;
//!
//! let source = json!({"validations": [{
//!     "expression": "object.spec.replicas <= variables.params.most",
//!     "messageExpression": "'%d replicas are too many'.format([object.spec.replicas])",
//! }]});
//! let program = Program::compile(&source, std::time::Duration::from_secs(5))?;
//! let params = Params::new(&json!({"spec": {"parameters": {"most": 3}}}));
//! let review = json!({"object": {"spec": {"replicas": 5}}});
//!
//! let outcome = program.evaluate(&Review::new(&review), &params);
//! assert_eq!(outcome.messages, ["5 replicas are too many"]);
//! # Ok::<(), policy_cel::Error>(())
//! ```
//!
//! The `cel` crate parses. Its evaluator copies the elements that it loops over and cannot be
//! stopped, so the syntax tree is lowered to one of our own, which runs on the JSON in place:
//!
//! ```text
//! source ─ parse ─ lower (names, types) ─ tree ─ eval ─ program (messages)
//!                               functions ────────┴─ budget (limits, arena)
//! ```
//!
//! Compiling and evaluating recurse. The deepest expressions that are accepted need a thread
//! with a large stack; 64 MiB is enough without optimisation.

mod budget;
mod compare;
mod dialect;
mod error;
mod eval;
mod expression;
mod fault;
mod functions;
mod inputs;
mod kind;
mod lookup;
mod lower;
mod operators;
mod overload;
mod parse;
mod program;
mod quantity;
mod reads;
mod source;
mod text;
mod time;
mod tree;
mod value;

pub use error::Error;
pub use inputs::{Params, Review};
pub use lookup::{FixedLookup, Objects, Resource};
pub use program::{Outcome, Program};
pub use quantity::stored_quantity;
