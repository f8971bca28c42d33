//! What can be known of a token without keeping it.

use std::fmt;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::Timestamp;
use serde_json::Value;
use sha2::{Digest as _, Sha256};

/// The first half of a SHA-256.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digest([u8; 16]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        let whole = Sha256::digest(bytes);
        Self(std::array::from_fn(|index| whole[index]))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub digest: Digest,
    pub claims: Option<Claims>,
}

/// What a JWT says of itself. Only a TokenReview shows whether it is true.
#[derive(Clone, Debug, PartialEq)]
pub struct Claims {
    pub subject: String,
    pub account_uid: String,
    pub audiences: Vec<String>,
    pub issued: Timestamp,
    pub expires: Timestamp,
}

impl Token {
    pub fn read(token: &str) -> Self {
        Self {
            digest: Digest::of(token),
            claims: Claims::read(token),
        }
    }

    pub fn expires(&self) -> Option<Timestamp> {
        self.claims.as_ref().map(|claims| claims.expires)
    }
}

impl Claims {
    fn read(token: &str) -> Option<Self> {
        let payload = BASE64_URL_SAFE_NO_PAD
            .decode(token.split('.').nth(1)?)
            .ok()?;
        let claims: Value = serde_json::from_slice(&payload).ok()?;
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let time = |name| Timestamp::from_second(claims[name].as_i64()?).ok();
        let audiences = claims["aud"]
            .as_array()
            .map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
        Some(Self {
            subject: text(&claims["sub"])?,
            account_uid: text(&claims["kubernetes.io"]["serviceaccount"]["uid"])?,
            audiences: audiences.iter().filter_map(text).collect(),
            issued: time("iat")?,
            expires: time("exp")?,
        })
        .filter(|claims| claims.issued <= claims.expires)
    }

    pub fn lifetime(&self) -> std::time::Duration {
        self.expires.duration_since(self.issued).unsigned_abs()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn claims_are_read_only_if_they_are_whole_and_sane() {
        let read = |change: Value| {
            let mut claims = json!({"sub": "s", "aud": ["a"], "iat": 10, "exp": 610, "kubernetes.io": {"serviceaccount": {"uid": "u"}}});
            claims
                .as_object_mut()
                .unwrap()
                .extend(change.as_object().unwrap().clone());
            Claims::read(&format!(
                "head.{}.signature",
                BASE64_URL_SAFE_NO_PAD.encode(claims.to_string())
            ))
        };
        let claims = read(json!({})).unwrap();
        assert_eq!(
            (claims.lifetime().as_secs(), claims.account_uid.as_str()),
            (600, "u")
        );
        assert_eq!(read(json!({"aud": "a"})), Some(claims));
        for change in [
            json!({"exp": null}),
            json!({"exp": i64::MAX}),
            json!({"exp": 9}),
            json!({"kubernetes.io": 1}),
        ] {
            assert_eq!(read(change.clone()), None, "{change}");
        }
        for token in ["", "opaque", "a.!.c", "a.W10.c"] {
            assert_eq!(Claims::read(token), None, "{token}");
        }
    }
}
