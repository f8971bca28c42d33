//! The names of finalizers, parameters, buckets and drivers.

use flotilla_text::names::is_name;

/// The finalizers, spelled as upstream's programs spell them.
pub mod finalizer {
    /// On a BucketClaim, until its Bucket is cleaned up.
    pub const CLAIM: &str = "cosi.objectstorage.k8s.io/bucketclaim-protection";
    /// On a Bucket, until its deletion policy is carried out.
    pub const BUCKET: &str = "cosi.objectstorage.k8s.io/bucket-protection";
    /// On a Bucket, while a BucketAccess uses it.
    pub const BUCKET_IN_USE: &str = "cosi.objectstorage.k8s.io/bucketaccess-bucket-protection";
    /// On a BucketAccess, until it is revoked and its Secret removed.
    pub const ACCESS: &str = "cosi.objectstorage.k8s.io/bucketaccess-protection";
    /// On a Secret, until its BucketAccess goes.
    pub const SECRET: &str = "cosi.objectstorage.k8s.io/secret-protection";
}

/// The parameter of a BucketClass that lets a driver delete a bucket's objects with the bucket.
pub const EMPTY_ON_DELETE: &str = "emptyOnDelete";

/// Joins [`EMPTY_ON_DELETE`] in a delete's context if the Bucket is no import, which a driver cannot see.
pub const NOT_IMPORTED: &str = "flotilla/not-imported";

/// In the gRPC metadata of a failed create, it says that the bucket's ID would be its name.
pub const ID_IS_NAME: &str = "flotilla-id-is-name";

/// Whether S3 allows a bucket of this name.
pub fn is_s3_bucket_name(name: &str) -> bool {
    (3..=63).contains(&name.len()) && is_name(name) && name.parse::<std::net::Ipv4Addr>().is_err()
}

/// Whether a driver can have this name: up to 63 letters, digits, dots and dashes, with a letter
/// or digit at each end.
pub fn is_driver_name(name: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    name.len() <= 63
        && name.starts_with(alphanumeric)
        && name.ends_with(alphanumeric)
        && name
            .chars()
            .all(|c| alphanumeric(c) || c == '.' || c == '-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_checked() {
        let (longest, too_long) = ("a".repeat(63), "a".repeat(64));
        // The name, then whether it suits an object, an S3 bucket and a driver.
        let cases = [
            ("s3.flotilla", [true, true, true]),
            ("ab", [true, false, true]),
            ("Ceph.IO", [false, false, true]),
            ("10.0.0.1", [true, false, true]),
            (&longest, [true, true, true]),
            (&too_long, [true, false, false]),
            ("", [false; 3]),
            ("-ab", [false; 3]),
            ("a/../b", [false; 3]),
            ("abc?watch=1", [false; 3]),
            ("abc*", [false; 3]),
        ];
        for (name, expected) in cases {
            let found = [is_name, is_s3_bucket_name, is_driver_name].map(|is| is(name));
            assert_eq!(found, expected, "{name}");
        }
    }
}
