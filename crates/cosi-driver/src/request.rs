//! Checks what a sidecar asks for, before any of it reaches the store.

use cosi_api::Parameters;
use tonic::Status;

use crate::{
    isolation::PROBE_ACCOUNTS,
    policy::{Mode, Scope},
};

const ACCESS_POLICY: &str = "accessPolicy";

/// Older buckets have names that S3 no longer allows. What matters is that a policy takes it literally.
pub fn check_bucket_id(id: &str) -> Result<(), Status> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
    match (3..=255).contains(&id.len()) && id.chars().all(is_plain) {
        true => Ok(()),
        false => Err(Status::invalid_argument(format!(
            "bucket_id: {id:?} is not the name of a bucket"
        ))),
    }
}

/// The prefix keeps every other user of the store, its administrator included, out of reach.
pub fn check_account(name: &str) -> Result<(), Status> {
    if name.starts_with(PROBE_ACCOUNTS) {
        return Err(Status::invalid_argument(format!(
            "account {name:?}: names that start with {PROBE_ACCOUNTS} are the driver's own"
        )));
    }
    match name.starts_with("ba-")
        && name.len() <= 64
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    {
        true => Ok(()),
        false => Err(Status::invalid_argument(format!(
            "account {name:?}: expected ba- and up to 61 letters, digits and dashes"
        ))),
    }
}

/// A misspelt parameter must not silently grant more than was meant.
pub fn check_parameters(parameters: &Parameters, known: &[&str]) -> Result<(), Status> {
    match parameters.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) => Err(Status::invalid_argument(format!(
            "parameters: {key:?} is unknown; known are {known:?}"
        ))),
        None => Ok(()),
    }
}

/// What a grant with these parameters may do.
pub fn scope(bucket: &str, parameters: &Parameters) -> Result<Scope, Status> {
    check_bucket_id(bucket)?;
    check_parameters(parameters, &[ACCESS_POLICY])?;
    let mode = match parameters.get(ACCESS_POLICY).map(String::as_str) {
        None | Some("readwrite") => Mode::ReadWrite,
        Some("readonly") => Mode::ReadOnly,
        Some(other) => {
            return Err(Status::invalid_argument(format!(
                "parameters.{ACCESS_POLICY}: {other:?} is neither readonly nor readwrite"
            )));
        }
    };
    Ok(Scope {
        bucket: bucket.into(),
        mode,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_is_made_only_for_one_bucket_and_known_parameters() {
        for (bucket, key, value, is_valid) in [
            ("Old_Name", ACCESS_POLICY, "readwrite", true),
            ("photos", ACCESS_POLICY, "readonly", true),
            ("photos", ACCESS_POLICY, "read-only", false),
            ("photos", "accesspolicy", "readonly", false),
            ("photos*", ACCESS_POLICY, "readonly", false),
            ("${aws:username}", ACCESS_POLICY, "readonly", false),
            ("", ACCESS_POLICY, "readonly", false),
        ] {
            assert_eq!(
                scope(bucket, &[(key.into(), value.into())].into()).is_ok(),
                is_valid,
                "{bucket} {key}={value}"
            );
        }
    }

    #[test]
    fn only_a_sidecars_accounts_are_touched() {
        let names = [
            "ba-0f-1",
            "admin",
            "",
            "ba-a/b",
            "ba-probe-1-2",
            &"ba-".repeat(22),
        ];
        assert_eq!(
            names.map(|name| check_account(name).is_ok()),
            [true, false, false, false, false, false]
        );
    }
}
