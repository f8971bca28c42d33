//! A replaced token that stays valid for longer than `--max-token-duration`.
//!
//! Only the deletion of its account ends it. That also ends the tokens of every other user of the
//! account, so an administrator decides, and the source keeps a record until then.

use std::{fmt, time::Duration};

use ctrl_common::Key;
use jiff::Timestamp;

use crate::{
    source::{Record, format_time},
    token::Token,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Overlong {
    pub expires: Timestamp,
    account_uid: String,
}

impl Overlong {
    pub fn parse(text: &str) -> Option<Self> {
        let (expires, account_uid) = text.split_once(' ')?;
        Some(Self {
            expires: expires.parse().ok()?,
            account_uid: account_uid.to_owned(),
        })
    }

    /// The account's longest-lived earlier token, if it outlasts any that may be issued with `new`.
    pub fn after(
        record: &Record,
        replaced: Option<&Token>,
        new: &Token,
        max_lifetime: Duration,
    ) -> Option<Self> {
        let new = new.claims.as_ref()?;
        let replaced = replaced.and_then(|token| token.claims.as_ref());
        let account_uid = replaced.map_or(&new.account_uid, |claims| &claims.account_uid);
        // The record counts too, as a target Secret may have lost the token that it tells of.
        let last = replaced.map(|claims| claims.expires).max(record.expires_at);
        let last = last.map(|expires| Self {
            expires,
            account_uid: account_uid.clone(),
        });
        let limit = new.issued.checked_add(max_lifetime).ok()?;
        (last.into_iter().chain(record.overlong.clone()))
            .filter(|token| token.account_uid == new.account_uid && token.expires > limit)
            .max_by_key(|token| token.expires)
    }

    pub fn note(&self, account: &Key) -> String {
        format!(
            "an earlier token is valid until {}, beyond --max-token-duration: \
             delete the ServiceAccount {account} to end it",
            format_time(self.expires)
        )
    }
}

impl fmt::Display for Overlong {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", format_time(self.expires), self.account_uid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::token::{Claims, Digest};

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn token(uid: &str, expires: i64) -> Token {
        let claims = Claims {
            subject: String::new(),
            account_uid: uid.to_owned(),
            audiences: Vec::new(),
            issued: at(0),
            expires: at(expires),
        };
        Token {
            digest: Digest::of(""),
            claims: Some(claims),
        }
    }

    #[test]
    fn a_token_beyond_the_cap_is_recorded_for_as_long_as_its_account_lasts() {
        let noted = |uid| Overlong::parse(&format!("{} {uid}", at(5000)));
        let cases = [
            ("at the cap", Some(token("a", 1000)), None, None, None),
            ("beyond it", Some(token("a", 5000)), None, None, noted("a")),
            (
                "lost from its Secret",
                None,
                Some(at(5000)),
                None,
                noted("a"),
            ),
            (
                "already ended",
                Some(token("b", 5000)),
                Some(at(5000)),
                None,
                None,
            ),
            (
                "a later renewal",
                Some(token("a", 600)),
                None,
                noted("a"),
                noted("a"),
            ),
            (
                "a new account",
                Some(token("b", 600)),
                None,
                noted("b"),
                None,
            ),
        ];
        for (name, replaced, expires_at, overlong, expected) in cases {
            let record = Record {
                expires_at,
                overlong,
                ..Record::default()
            };
            let (new, cap) = (token("a", 600), Duration::from_secs(1000));
            let found = Overlong::after(&record, replaced.as_ref(), &new, cap);
            assert_eq!(found, expected, "{name}");
        }
    }
}
