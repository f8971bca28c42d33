//! Policies in CEL that are written for admission: Kubernetes' ValidatingAdmissionPolicy and
//! Kyverno's ValidatingPolicy. Both load into an [`AdmissionPolicy`], which judges a stored object
//! as its creation would be judged.

mod code;
mod kyverno;
mod lookups;
mod matching;
mod params;
mod policy;
mod rule;
mod vap;

pub use code::Options;
pub use kyverno::{KYVERNO_GROUP, ValidatingPolicy};
pub use policy::{AdmissionPolicy, Request};
pub use vap::{ADMISSION_GROUP, ValidatingAdmissionPolicy};
