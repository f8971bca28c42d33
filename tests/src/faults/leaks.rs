//! Searches logs, Events and statuses for the secrets that were issued.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail, ensure};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use serde::Deserialize;
use serde_json::Value;

use super::call::{Call, Exchange};
use super::text;

/// A Scan's status is where upstream's API hands out these four URLs, and a Job's annotation where
/// the lurker gets its own.
const CARRIERS: [&str; 5] = [
    "findingDownloadLink",
    "findingHeadLink",
    "rawResultDownloadLink",
    "rawResultHeadLink",
    "flotilla/upload-url",
];
/// A text is probed once in this many bytes, which finds any secret of twice the length.
const STRIDE: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    /// What a program itself signs in with.
    Credential,
    Token,
    Key,
    /// Of a presigned URL.
    Signature,
}

#[derive(Default)]
pub(super) struct Leaks {
    secrets: BTreeMap<String, Kind>,
    /// Where each text stood, and the text.
    texts: Vec<(String, String)>,
}

impl Leaks {
    /// Of a token, only the signature is secret.
    pub fn issue(&mut self, kind: Kind, secret: &str) {
        let secret = secret.rsplit('.').next().unwrap_or(secret);
        self.secrets.insert(secret.to_owned(), kind);
    }

    pub fn expose(&mut self, place: impl Into<String>, text: String) {
        self.texts.push((place.into(), text));
    }

    /// A call counts even if it is then refused.
    pub fn note_request(&mut self, call: &Call) {
        let body = String::from_utf8_lossy(&call.body);
        if call.resource() == "events" {
            return self.expose("an Event", body.into_owned());
        }
        for rest in body.split("X-Amz-Signature=").skip(1) {
            let mut signature = rest.split(|c: char| !c.is_ascii_hexdigit());
            self.issue(Kind::Signature, signature.next().unwrap_or(rest));
        }
    }

    pub fn note_reply(&mut self, Exchange { call, object, .. }: &Exchange) {
        if object["kind"] == "TokenRequest" {
            return self.issue(Kind::Token, text(&object["status"]["token"]));
        }
        // COSI keeps an object's last error in an annotation.
        for (part, fields) in [
            ("status", &object["status"]),
            ("annotations", &object["metadata"]["annotations"]),
        ] {
            if let Some(mut fields) = fields.as_object().cloned() {
                fields.retain(|field, _| !CARRIERS.contains(&&**field));
                let place = format!("the {part} after {}", call.label());
                self.expose(place, Value::from(fields).to_string());
            }
        }
    }

    /// Fails if a secret stands in a text, or if none of the `expected` kind was issued.
    /// Returns how many secrets it searched for.
    pub fn search(&self, expected: Kind) -> Result<usize> {
        ensure!(
            self.secrets.values().any(|kind| *kind == expected),
            "there was no {expected:?} to search for"
        );
        ensure!(
            self.texts.iter().any(|(_, text)| !text.is_empty()),
            "there was nothing to search"
        );
        let forms: Vec<_> = (self.secrets.iter())
            .flat_map(|(secret, kind)| forms(secret).into_iter().map(move |form| (form, kind)))
            .collect();
        let mut index = HashMap::<_, Vec<_>>::new();
        for (form, kind) in &forms {
            ensure!(form.len() >= 2 * STRIDE, "a {kind:?} is too short to find");
            for (offset, window) in form.as_bytes().windows(STRIDE).take(STRIDE).enumerate() {
                index.entry(window).or_default().push((offset, form, kind));
            }
        }
        for (place, text) in &self.texts {
            let bytes = text.as_bytes();
            for (number, probe) in bytes.chunks(STRIDE).enumerate() {
                for (offset, form, kind) in index.get(probe).into_iter().flatten() {
                    let start = (number * STRIDE).saturating_sub(*offset);
                    if bytes[start..].starts_with(form.as_bytes()) {
                        let before =
                            String::from_utf8_lossy(&bytes[start.saturating_sub(200)..start]);
                        bail!("a {kind:?} stands in {place}, after {before:?}");
                    }
                }
            }
        }
        Ok(self.secrets.len())
    }
}

/// The secret as it is, as part of a URL, and as part of any base64 text.
fn forms(secret: &str) -> Vec<String> {
    let escaped = secret.replace('+', "%2B").replace('/', "%2F");
    let mut forms = vec![secret.to_owned(), escaped];
    for engine in [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD] {
        for shift in 0..3 {
            let encoded = engine.encode(" ".repeat(shift) + secret);
            // Without the characters that share bits with the secret's neighbours.
            let own = (shift * 4).div_ceil(3)..(shift + secret.len()) * 4 / 3;
            forms.extend(encoded.get(own).map(str::to_owned));
        }
    }
    forms.sort();
    forms.dedup();
    forms
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};
    use serde_json::json;

    use super::*;

    const SECRET: &str = "wJal?rXU~tnFEMI/K7MDENG+bPxRfiCY>EXAMPLE";

    fn search(text: String) -> Result<usize> {
        let mut leaks = Leaks::default();
        leaks.issue(Kind::Key, SECRET);
        leaks.expose("a log", text);
        leaks.search(Kind::Key)
    }

    #[test]
    fn a_planted_secret_is_found_in_every_form_at_every_offset() {
        for offset in 0..3 * STRIDE {
            let around = |secret: &str| "x".repeat(offset) + secret + &"y".repeat(offset % 4);
            let plain = around(SECRET);
            for text in [
                BASE64_STANDARD.encode(&plain),
                BASE64_URL_SAFE.encode(&plain),
                plain.replace('+', "%2B").replace('/', "%2F"),
                plain,
            ] {
                let found = search(text.clone()).expect_err(&text).to_string();
                assert!(found.starts_with("a Key stands in a log"), "{found}");
            }
            assert_eq!(search(around(&SECRET.replace("K7", "K8"))).unwrap(), 1);
        }
    }

    #[test]
    fn an_idle_search_fails() {
        assert!(search(String::new()).is_err());
        let mut leaks = Leaks::default();
        leaks.issue(Kind::Credential, SECRET);
        leaks.expose("a log", "started".into());
        assert!(leaks.search(Kind::Token).is_err());
    }

    #[test]
    fn a_signature_may_stand_only_in_the_fields_that_hand_it_out() -> Result<()> {
        let url = format!(
            "http://s3/a?X-Amz-Signature={}&b",
            "0123456789abcdef".repeat(4)
        );
        let cases = [
            ("scans/a/status", json!({}), false),
            (
                "scans/a/status",
                json!({"status": {"errorDescription": url}}),
                true,
            ),
            (
                "jobs/a",
                json!({"metadata": {"annotations": {"note": url}}}),
                true,
            ),
            ("events", json!({"note": url}), true),
        ];
        for (path, object, leaks_it) in cases {
            let mut leaks = Leaks::default();
            let link = json!({"status": {"findingHeadLink": url}});
            for (path, object) in [("scans/a/status", link), (path, object)] {
                let (path, body) = (
                    format!("/apis/g/v1/namespaces/n/{path}"),
                    object.to_string(),
                );
                let call = Call::by_administrator("PATCH", &path, &body)?;
                leaks.note_request(&call);
                leaks.note_reply(&Exchange::new(call, body.as_bytes()));
            }
            assert_eq!(leaks.search(Kind::Signature).is_err(), leaks_it, "{path}");
        }
        Ok(())
    }
}
