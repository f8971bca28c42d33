//! The objects that an object implies, such as a Deployment's Pod, as mutators would leave them.
//!
//! ```
//! use flotilla_policy::gatekeeper::expansion::{Expander, ExpansionTemplate, NoProviders};
//! use serde_json::json;
//!
//! let template = ExpansionTemplate::load(&json!({"metadata": {"name": "pods"}, "spec": {
//!     "applyTo": [{"groups": ["batch"], "versions": ["v1"], "kinds": ["Job"]}],
//!     "templateSource": "spec.template",
//!     "generatedGVK": {"version": "v1", "kind": "Pod"},
//! }}))?;
//! let (expander, _disabled) = Expander::new(vec![template], Vec::new());
//!
//! let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "sum"}, "spec": {"template": {}}});
//! let children = expander.expand(&job, None, &NoProviders).children;
//! assert_eq!(children[0].object["metadata"]["name"], "sum-pod");
//! # Ok::<(), flotilla_policy::LoadError>(())
//! ```

mod conflicts;
mod edit;
mod expander;
mod external;
mod image;
mod location;
mod lookup;
mod mutation;
mod mutator;
mod template;

pub use conflicts::Disabled;
pub use expander::{Child, Expander, Expansion};
pub use lookup::{Items, Lookup, NoProviders};
pub use mutator::Mutator;
pub use template::ExpansionTemplate;
