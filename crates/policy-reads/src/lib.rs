//! Which parts of an object a policy can read, and objects cut down to those parts.
//!
//! Each language walks its policy with a [`Trace`], which ends in a [`Selection`]. A policy gives
//! the same result on a [`Projection`] by that selection as on the whole object.
//!
//! ```
//! use policy_reads::{Detail, Projection, Selection};
//! use serde_json::json;
//!
//! let mut images = Selection::default();
//! images.add(&[Some("spec"), Some("containers"), None, Some("image")], Detail::Whole);
//!
//! let pod = br#"{"spec": {"containers": [{"name": "web", "image": "nginx"}]}, "status": {}}"#;
//! let projection = Projection::decode(pod, &[], &images, |_, _| ())?;
//! assert_eq!(projection.to_json(), json!({"spec": {"containers": [{"image": "nginx"}]}}));
//! # Ok::<(), serde_json::Error>(())
//! ```

mod projection;
mod selection;
mod skim;
mod trace;

pub use projection::{Difference, Expanded, Fields, Items, Node, Packer, Projection, Test, Tested};
pub use selection::{Detail, Selection};
pub use skim::split_list;
pub use trace::{Facts, Flow, ReadSet, Trace};
