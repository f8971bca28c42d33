//! A token that stays valid for longer than `--max-token-duration`.
//!
//! Only the deletion of its account ends it. That also ends the tokens of every other user of the
//! account, so an administrator decides, and the source keeps a record until then.

use std::{fmt, time::Duration};

use ctrl_common::Key;
use jiff::Timestamp;

use crate::{
    source::{Record, Source, format_time},
    token::Token,
};

/// A token that was just issued at the cap must pass where the server's clock is ahead of ours.
const CLOCK_SKEW: Duration = Duration::from_secs(600);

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
        advice(self.expires, account)
    }
}

/// What `status` says of a token beyond the cap, replaced or not. A stalled request keeps its token.
pub fn problem(
    source: &Source,
    account: Option<&Key>,
    max_lifetime: Duration,
    now: Timestamp,
) -> Option<String> {
    let limit = now.checked_add(max_lifetime + CLOCK_SKEW).ok()?;
    let held = (source.content.token.as_ref()).and_then(|token| token.claims.as_ref());
    // The request may name another account by now, so the token's own word comes first.
    if let Some(claims) = held.filter(|claims| claims.expires > limit) {
        let account = claims.subject.trim_start_matches("system:serviceaccount:");
        return Some(advice(claims.expires, account.replace(':', "/")));
    }
    let delivered = source.record.expires_at.filter(|expires| *expires > limit);
    let replaced = source.record.overlong.as_ref().map(|token| token.expires);
    let expires = delivered.max(replaced.filter(|expires| *expires > now))?;
    Some(match account {
        Some(account) => advice(expires, account),
        None => advice(expires, "that it was issued for"),
    })
}

fn advice(expires: Timestamp, account: impl fmt::Display) -> String {
    format!(
        "the Secret tells of a token that is valid until {}, beyond --max-token-duration: \
         to end it, delete the ServiceAccount {account} and re-apply its manifest, if it has one",
        format_time(expires)
    )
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
            subject: "system:serviceaccount:apps:held".to_owned(),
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

    #[test]
    fn status_tells_of_any_token_beyond_the_cap_even_if_the_request_stalls() {
        let (named, settings) = (
            Key::new("apps", "named"),
            crate::settings::tests::settings(""),
        );
        let cases = [
            ("just issued", Some(1600), Some(1600), None, None),
            ("held", Some(1601), None, None, Some((1601, "apps/held"))),
            (
                "in a target",
                None,
                Some(5000),
                None,
                Some((5000, "apps/named")),
            ),
            (
                "replaced",
                Some(600),
                None,
                Some(900),
                Some((900, "apps/named")),
            ),
            ("expired", Some(600), None, Some(0), None),
        ];
        for (name, held, delivered, replaced, expected) in cases {
            let mut source = Source::read(&named, &Default::default(), &settings);
            assert!(source.workable().is_err());
            source.content.token = held.map(|expires| token("a", expires));
            source.record.expires_at = delivered.map(at);
            source.record.overlong =
                replaced.and_then(|it| Overlong::parse(&format!("{} a", at(it))));
            let found = problem(&source, Some(&named), Duration::from_secs(1000), at(0));
            let expected = expected.map(|(expires, account)| advice(at(expires), account));
            assert_eq!(found, expected, "{name}");
        }
    }
}
