//! The messages, clients and servers of `cosi.v1alpha1`, and a driver's address.

use std::{fmt, path::PathBuf, str::FromStr};

pub use self::generated::*;

#[allow(missing_docs)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/cosi.v1alpha1.rs"));
}

/// Shows the keys only: the values are credentials.
impl fmt::Debug for CredentialDetails {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.secrets.keys()).finish()
    }
}

/// Where a driver listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// `unix:///path`.
    Unix(PathBuf),
    /// `tcp://host:port`, `http://host:port` or `host:port`.
    Tcp(String),
    /// `tls://host:port` or `https://host:port`.
    Tls(String),
}

impl Address {
    /// Where sidecar and driver meet unless told otherwise.
    pub const DEFAULT: &str = "unix:///var/lib/cosi/cosi.sock";
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected unix:///PATH, tcp://HOST:PORT or tls://HOST:PORT";
        if let Some(path) = text.strip_prefix("unix://").or(text.strip_prefix("unix:")) {
            return (!path.is_empty())
                .then(|| Self::Unix(path.into()))
                .ok_or(EXPECTED);
        }
        let (scheme, authority) = text.split_once("://").unwrap_or(("tcp", text));
        let authority = authority.trim_end_matches('/');
        let (host, port) = authority.rsplit_once(':').ok_or(EXPECTED)?;
        if host.is_empty() || host.contains(['/', '@', ' ']) || port.parse::<u16>().is_err() {
            return Err(EXPECTED);
        }
        match scheme {
            "tcp" | "http" => Ok(Self::Tcp(authority.into())),
            "tls" | "https" => Ok(Self::Tls(authority.into())),
            _ => Err(EXPECTED),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unix(path) => write!(f, "unix://{}", path.display()),
            Self::Tcp(authority) => write!(f, "tcp://{authority}"),
            Self::Tls(authority) => write!(f, "tls://{authority}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn addresses_are_read() {
        let cases = [
            ("unix:///a/b.sock", Some("unix:///a/b.sock")),
            ("unix:/a/b.sock", Some("unix:///a/b.sock")),
            ("driver:9000", Some("tcp://driver:9000")),
            ("http://[::1]:9000/", Some("tcp://[::1]:9000")),
            ("https://driver:443", Some("tls://driver:443")),
            ("unix://", None),
            ("/a/b.sock", None),
            ("tcp://driver", None),
            ("tcp://driver:70000", None),
            ("tcp://user:password@driver:1", None),
            ("ftp://driver:21", None),
        ];
        for (text, expected) in cases {
            let found = text
                .parse::<Address>()
                .ok()
                .map(|address| address.to_string());
            assert_eq!(found.as_deref(), expected, "{text}");
        }
    }

    fn pin<M: prost::Message + Default + PartialEq + fmt::Debug>(message: M, bytes: &[u8]) {
        assert_eq!(message.encode_to_vec(), bytes, "{message:?}");
        assert_eq!(M::decode(bytes).unwrap(), message);
    }

    /// A tag is the field's number times 8, plus 2 for what has a length or 0 for an enum.
    #[test]
    #[rustfmt::skip]
    fn every_message_has_the_encoding_of_v1alpha1() {
        let (a, b, c) = (|| "a".to_owned(), || "b".to_owned(), || "c".to_owned());
        let map = || BTreeMap::from([("k".to_owned(), "v".to_owned())]);
        pin(DriverGetInfoRequest {}, b"");
        pin(DriverGetInfoResponse { name: a() }, b"\x0a\x01a");
        pin(DriverCreateBucketRequest { name: a(), parameters: map() }, b"\x0a\x01a\x12\x06\x0a\x01k\x12\x01v");
        pin(DriverCreateBucketResponse { bucket_id: a(), bucket_info: Some(Protocol::default()) }, b"\x0a\x01a\x12\x00");
        pin(DriverDeleteBucketRequest { bucket_id: a(), delete_context: map() }, b"\x0a\x01a\x12\x06\x0a\x01k\x12\x01v");
        pin(DriverDeleteBucketResponse {}, b"");
        pin(
            DriverGrantBucketAccessRequest { bucket_id: a(), name: b(), authentication_type: AuthenticationType::Key.into(), parameters: map() },
            b"\x0a\x01a\x12\x01b\x18\x01\x22\x06\x0a\x01k\x12\x01v",
        );
        pin(
            DriverGrantBucketAccessResponse { account_id: a(), credentials: [(b(), CredentialDetails { secrets: map() })].into() },
            b"\x0a\x01a\x12\x0d\x0a\x01b\x12\x08\x0a\x06\x0a\x01k\x12\x01v",
        );
        pin(
            DriverRevokeBucketAccessRequest { bucket_id: a(), account_id: b(), revoke_access_context: map() },
            b"\x0a\x01a\x12\x01b\x1a\x06\x0a\x01k\x12\x01v",
        );
        pin(DriverRevokeBucketAccessResponse {}, b"");
        let protocol = |kind| Protocol { r#type: Some(kind) };
        pin(protocol(protocol::Type::S3(S3 { region: a(), signature_version: S3SignatureVersion::S3v4.into() })), b"\x0a\x05\x0a\x01a\x10\x02");
        pin(protocol(protocol::Type::AzureBlob(AzureBlob { storage_account: a() })), b"\x12\x03\x0a\x01a");
        pin(protocol(protocol::Type::Gcs(Gcs { private_key_name: a(), project_id: b(), service_account: c() })), b"\x1a\x09\x0a\x01a\x12\x01b\x1a\x01c");
        use {AuthenticationType::*, S3SignatureVersion::*};
        assert_eq!([UnknownAuthenticationType, Key, Iam].map(i32::from), [0, 1, 2]);
        assert_eq!([UnknownSignature, S3v2, S3v4].map(i32::from), [0, 1, 2]);
    }

    #[test]
    fn debug_output_hides_credentials() {
        let secrets = [("accessSecretKey".to_owned(), "hunter2".to_owned())].into();
        assert_eq!(
            format!("{:?}", CredentialDetails { secrets }),
            r#"{"accessSecretKey"}"#
        );
    }
}
