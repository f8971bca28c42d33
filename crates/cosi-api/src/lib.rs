//! The resources and the gRPC calls of COSI v1alpha1.
//!
//! ```text
//! BucketClass ── BucketClaim ──(cosi-controller)── Bucket ──(cosi-sidecar)── a bucket in the store
//!                     │
//! BucketAccessClass ── BucketAccess ──(cosi-sidecar)── Secret, and an account in the store
//! ```

#[cfg(feature = "grpc")]
pub mod grpc;
mod names;
mod resources;

pub use crate::{
    names::{
        EMPTY_ON_DELETE, ID_IS_NAME, NOT_IMPORTED, finalizer, is_driver_name, is_s3_bucket_name,
    },
    resources::*,
};
