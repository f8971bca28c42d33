//! The summary of a source that is kept in memory.

use ctrl_common::{Failure, Key};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ObjectReference, Secret};

use crate::{
    content::Content,
    keys::{self, annotation},
    overlong::Overlong,
    request::{Names, Request, check_author},
    settings::Settings,
    token::Token,
};

#[derive(Clone, Debug)]
pub struct Source {
    pub key: Key,
    pub uid: String,
    pub created: Timestamp,
    /// When this summary was made.
    pub seen: std::time::Instant,
    pub request: Result<Request, Failure>,
    /// The target Secret that it names, even if the request is refused.
    pub named_target: Option<Key>,
    pub record: Record,
    /// Its own data, whether or not it is the destination.
    pub content: Content,
    pub deleting: bool,
    pub wants_cleanup: bool,
    pub has_finalizer: bool,
    /// Whether the label that goes with the finalizer is there, and names our class.
    pub has_finalizer_label: bool,
}

/// What we, or Gardener before us, noted on a source at the last delivery.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    /// `None` if it is unreadable, too.
    pub renew_at: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
    pub request_hash: Option<String>,
    /// Why the target Secret gets no token. `status` cannot see that Secret.
    pub target_problem: Option<String>,
    pub overlong: Option<Overlong>,
}

impl Source {
    pub fn read(key: &Key, secret: &Secret, settings: &Settings) -> Self {
        let metadata = &secret.metadata;
        let time = |key| annotation(metadata, key)?.parse().ok();
        Self {
            key: key.clone(),
            uid: metadata.uid.clone().unwrap_or_default(),
            created: metadata
                .creation_timestamp
                .as_ref()
                .map(|time| time.0)
                .unwrap_or_default(),
            seen: std::time::Instant::now(),
            request: check_author(secret, settings)
                .and_then(|()| Request::parse(key, metadata, settings)),
            named_target: Names::target_of(metadata).ok().flatten(),
            record: Record {
                renew_at: time(keys::RENEW_AT),
                expires_at: time(keys::EXPIRES_AT),
                request_hash: annotation(metadata, keys::REQUEST_HASH).map(str::to_owned),
                target_problem: annotation(metadata, keys::TARGET_PROBLEM).map(str::to_owned),
                overlong: annotation(metadata, keys::OVERLONG_TOKEN).and_then(Overlong::parse),
            },
            content: Content::read(secret).0,
            deleting: metadata.deletion_timestamp.is_some(),
            wants_cleanup: keys::is_on(metadata, keys::CLEANUP),
            has_finalizer: metadata
                .finalizers
                .iter()
                .flatten()
                .any(|name| name == keys::FINALIZER),
            has_finalizer_label: keys::label(metadata, keys::FINALIZED_BY)
                == Some(settings.class()),
        }
    }

    /// The request, unless the source alone shows that it cannot work.
    pub fn workable(&self) -> Result<&Request, Failure> {
        let request = self.request.as_ref().map_err(Failure::clone)?;
        if request.names.target.is_none() {
            self.content.check(request, false)?;
        }
        Ok(request)
    }

    /// When the last delivered token expires.
    pub fn expires(&self) -> Option<Timestamp> {
        let delivers_elsewhere = self
            .request
            .as_ref()
            .is_ok_and(|request| request.names.target.is_some());
        let own = self.content.token.as_ref().and_then(Token::expires);
        if delivers_elsewhere {
            self.record.expires_at.or(own)
        } else {
            own.or(self.record.expires_at)
        }
    }

    /// Whether a renewal, or the first token, should have come more than a minute ago.
    pub fn is_overdue(&self, now: Timestamp) -> bool {
        // With no timestamp a token is due at once; since when, only the creation time can suggest.
        let due = self
            .record
            .renew_at
            .unwrap_or(self.created)
            .min(self.expires().unwrap_or(Timestamp::MAX));
        !self.deleting && now.duration_since(due).as_secs() > 60
    }
}

impl ctrl_common::Object for Source {
    fn reference(&self) -> ObjectReference {
        ObjectReference {
            api_version: Some("v1".to_owned()),
            kind: Some("Secret".to_owned()),
            namespace: Some(self.key.namespace().to_owned()),
            name: Some(self.key.name().to_owned()),
            uid: Some(self.uid.clone()),
            ..ObjectReference::default()
        }
    }

    /// The summary is not updated by a write, so each write brings the source back to be checked.
    fn revision(&self) -> Option<u64> {
        None
    }

    /// The closest to expiry goes first. One with no token yet has been without since it was created.
    fn priority(&self) -> i64 {
        self.expires().unwrap_or(self.created).as_second()
    }
}

/// RFC 3339 in UTC and whole seconds, as Gardener writes it.
pub fn format_time(time: Timestamp) -> String {
    format!("{time:.0}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::settings::tests::settings;

    fn source(renew_at: Option<&str>, expires_at: Option<&str>) -> Source {
        let annotations = [(keys::RENEW_AT, renew_at), (keys::EXPIRES_AT, expires_at)].into_iter();
        let annotations: serde_json::Map<_, _> = annotations
            .filter_map(|(key, value)| Some((key.into(), value?.into())))
            .collect();
        let secret = json!({"metadata": {"creationTimestamp": "2026-01-02T10:00:00Z", "annotations": annotations}});
        Source::read(
            &Key::new("a", "b"),
            &serde_json::from_value(secret).unwrap(),
            &settings(""),
        )
    }

    #[test]
    fn timestamps_are_read_with_offsets_and_fractions_and_written_without() {
        let read = |text| source(Some(text), None).record.renew_at.map(format_time);
        assert_eq!(
            read("2026-01-02T17:04:05.9+02:00").as_deref(),
            Some("2026-01-02T15:04:05Z")
        );
        assert_eq!(
            [read(""), read("tomorrow"), read("2026-01-02T15:04:05")],
            [None, None, None]
        );
    }

    #[test]
    fn overdue_is_a_minute_after_a_token_should_have_come() {
        let (noon, evening) = (Some("2026-01-02T12:00:00Z"), Some("2026-01-02T18:00:00Z"));
        let cases = [
            (noon, evening, "12:01:00", false),
            (noon, evening, "12:01:01", true),
            (evening, noon, "12:01:01", true),
            (None, None, "10:01:00", false),
            (None, None, "10:01:01", true),
        ];
        for (renew_at, expires_at, now, expected) in cases {
            let time = format!("2026-01-02T{now}Z").parse().unwrap();
            assert_eq!(
                source(renew_at, expires_at).is_overdue(time),
                expected,
                "{renew_at:?} {now}"
            );
        }
    }
}
