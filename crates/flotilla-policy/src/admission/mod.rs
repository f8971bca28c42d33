//! Policies in CEL that are written for admission: Kubernetes' ValidatingAdmissionPolicy and
//! Kyverno's ValidatingPolicy. Both load into an [`AdmissionPolicy`], which judges a stored object
//! as its creation would be judged.

mod code;
mod judge;
mod kyverno;
mod lifting;
mod lookups;
mod matching;
mod mismatch;
mod params;
mod policy;
mod request;
mod resolve;
mod rule;
mod vap;
mod workloads;

pub use code::Options;
pub use kyverno::{KYVERNO_GROUP, ValidatingPolicy};
pub use lifting::is_lifted_by;
pub use policy::AdmissionPolicy;
pub use request::Request;
pub use vap::{ADMISSION_GROUP, ValidatingAdmissionPolicy};
