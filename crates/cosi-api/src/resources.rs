//! The five kinds of `objectstorage.k8s.io/v1alpha1`.
//!
//! No field is an enum, because the CRDs have none and vendors' samples differ in case.

use std::collections::BTreeMap;

use k8s_openapi::{
    ClusterResourceScope, NamespaceResourceScope, api::core::v1::ObjectReference,
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::{Deserialize, Serialize};

/// Settings that only the driver understands.
pub type Parameters = BTreeMap<String, String>;

macro_rules! resource {
    ($(#[$doc:meta])* $kind:ident, $plural:literal, $scope:ty, { $($fields:tt)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, rename_all = "camelCase", tag = "kind")]
        pub struct $kind {
            #[serde(skip_deserializing)]
            api_version: ApiVersion,
            /// The standard metadata.
            pub metadata: ObjectMeta,
            $($fields)*
        }

        impl k8s_openapi::Resource for $kind {
            const API_VERSION: &str = API_VERSION;
            const GROUP: &str = "objectstorage.k8s.io";
            const KIND: &str = stringify!($kind);
            const VERSION: &str = "v1alpha1";
            const URL_PATH_SEGMENT: &str = $plural;
            type Scope = $scope;
        }

        impl k8s_openapi::Metadata for $kind {
            type Ty = ObjectMeta;

            fn metadata(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }
    };
}

const API_VERSION: &str = "objectstorage.k8s.io/v1alpha1";

#[derive(Clone, Debug, Default, PartialEq)]
struct ApiVersion;

impl Serialize for ApiVersion {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(API_VERSION)
    }
}

resource!(
    /// How buckets are made.
    BucketClass, "bucketclasses", ClusterResourceScope, {
    /// The driver that makes them.
    pub driver_name: String,
    /// `Delete` or `Retain`.
    pub deletion_policy: String,
    /// Passed to the driver.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameters: Option<Parameters>,
});

resource!(
    /// How credentials are made.
    BucketAccessClass, "bucketaccessclasses", ClusterResourceScope, {
    /// The driver that makes them.
    pub driver_name: String,
    /// `Key` or `IAM`.
    pub authentication_type: String,
    /// Passed to the driver.
    #[serde(skip_serializing_if = "Parameters::is_empty")]
    pub parameters: Parameters,
});

resource!(
    /// An application's request for a bucket.
    BucketClaim, "bucketclaims", NamespaceResourceScope, {
    /// What is asked for.
    pub spec: BucketClaimSpec,
    /// What was provided.
    pub status: BucketClaimStatus,
});

resource!(
    /// One bucket in a store.
    Bucket, "buckets", ClusterResourceScope, {
    /// What is asked for.
    pub spec: BucketSpec,
    /// What was provided.
    pub status: BucketStatus,
});

resource!(
    /// An application's request for credentials.
    BucketAccess, "bucketaccesses", NamespaceResourceScope, {
    /// What is asked for.
    pub spec: BucketAccessSpec,
    /// What was provided.
    pub status: BucketAccessStatus,
});

/// The `spec` of a [`BucketClaim`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct BucketClaimSpec {
    /// The class of a new bucket.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub bucket_class_name: String,
    /// A Bucket to bind in place of a new one.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub existing_bucket_name: String,
    /// What the bucket must speak.
    pub protocols: Vec<String>,
}

/// The `status` of a [`BucketClaim`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct BucketClaimStatus {
    /// The bound Bucket.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub bucket_name: String,
    /// Whether that Bucket can be used.
    pub bucket_ready: bool,
}

/// The `spec` of a [`Bucket`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct BucketSpec {
    /// The driver that manages it.
    pub driver_name: String,
    /// Its class, or empty.
    pub bucket_class_name: String,
    /// The claim that it is bound to or reserved for.
    pub bucket_claim: ObjectReference,
    /// What it speaks.
    pub protocols: Vec<String>,
    /// Passed to the driver.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameters: Option<Parameters>,
    /// `Delete` or `Retain`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub deletion_policy: String,
    /// The ID of a bucket to import in place of making one.
    #[serde(rename = "existingBucketID", skip_serializing_if = "String::is_empty")]
    pub existing_bucket_id: String,
}

/// The `status` of a [`Bucket`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct BucketStatus {
    /// What the driver calls it.
    #[serde(rename = "bucketID", skip_serializing_if = "String::is_empty")]
    pub bucket_id: String,
    /// Whether it exists in the store.
    pub bucket_ready: bool,
}

/// The `spec` of a [`BucketAccess`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct BucketAccessSpec {
    /// A claim in the same namespace.
    pub bucket_claim_name: String,
    /// The class of the credentials.
    pub bucket_access_class_name: String,
    /// The Secret to write.
    pub credentials_secret_name: String,
    /// Which of the bucket's protocols the credentials are for.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub protocol: String,
    /// Whom `IAM` authentication is for.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub service_account_name: String,
}

/// The `status` of a [`BucketAccess`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct BucketAccessStatus {
    /// What the driver calls the account.
    #[serde(rename = "accountID", skip_serializing_if = "String::is_empty")]
    pub account_id: String,
    /// Whether the Secret has been written.
    pub access_granted: bool,
}

impl Bucket {
    /// The namespace, name and UID in `spec.bucketClaim`, each possibly empty.
    pub fn claim(&self) -> [&str; 3] {
        let claim = &self.spec.bucket_claim;
        [&claim.namespace, &claim.name, &claim.uid].map(|part| part.as_deref().unwrap_or_default())
    }

    /// Whether `spec.bucketClaim` lets this claim have it: it names the claim's namespace, and no
    /// other name or UID.
    pub fn is_reserved_for(&self, claim: &BucketClaim) -> bool {
        let ([namespace, name, uid], claim) = (self.claim(), &claim.metadata);
        claim.namespace.as_deref() == Some(namespace)
            && (name.is_empty() || claim.name.as_deref() == Some(name))
            && (uid.is_empty() || claim.uid.as_deref() == Some(uid))
    }

    /// Whether it is reserved for this claim and the claim has taken it.
    pub fn is_bound_to(&self, claim: &BucketClaim) -> bool {
        let [_, _, uid] = self.claim();
        self.is_reserved_for(claim)
            && (!uid.is_empty() || self.metadata.name.as_ref() == Some(&claim.status.bucket_name))
    }

    /// Whether it exists in the store and is not being deleted.
    pub fn is_usable(&self) -> bool {
        self.status.bucket_ready
            && !self.status.bucket_id.is_empty()
            && self.metadata.deletion_timestamp.is_none()
    }

    /// The status that its claim should have.
    pub fn claim_status(&self) -> BucketClaimStatus {
        BucketClaimStatus {
            bucket_name: self.metadata.name.clone().unwrap_or_default(),
            bucket_ready: self.is_usable(),
        }
    }
}
