//! The resources and the gRPC calls of COSI v1alpha1, and what its two controllers share.
//!
//! ```text
//! BucketClass ── BucketClaim ──(cosi-controller)── Bucket ──(cosi-sidecar)── a bucket in the store
//!                     │
//! BucketAccessClass ── BucketAccess ──(cosi-sidecar)── Secret, and an account in the store
//! ```

#[cfg(feature = "grpc")]
pub mod grpc;
mod meta;
mod resources;

pub use crate::{
    meta::{Meta, finalizer, is_driver_name, is_object_name, is_s3_bucket_name},
    resources::*,
};
