//! Takes credentials out of a container's log, which whoever may read the Scan can then read.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use regex_lite::Regex;

const MASK: &str = "[redacted]";
/// A shorter value is no secret, and would be found all over a log.
const SHORTEST_VALUE: usize = 4;
/// What is a credential by its form. The group in each pattern is hidden.
const PATTERNS: [&str; 5] = [
    // The query of a presigned URL.
    r#"(?i)(X-Amz-[^\s"'<>]+)"#,
    // What S3 quotes of a request that it refuses.
    r"<(?:AWSAccessKeyId|SignatureProvided|CanonicalRequestBytes|Token-0)>([^<]+)",
    // A JWT, such as a ServiceAccount's token.
    r"(eyJ[\w-]+\.[\w-]+\.[\w-]*)",
    r"(?i)authorization\W+(?:bearer|basic|token) ([\w.~+/=-]+)",
    // The user and the password in a URL. A token can stand for either.
    r"://([^/?#\s]+)@",
];

/// The secret values that a pod was given.
#[derive(Default)]
pub struct Secrets(BTreeSet<String>);

impl Secrets {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Adds a Secret's value. Each of its lines counts alone, as a log can have just a part of a file.
    pub fn add_value(&mut self, value: &[u8]) {
        if value.len() >= SHORTEST_VALUE {
            self.add(&BASE64_STANDARD.encode(value));
        }
        for line in String::from_utf8_lossy(value).lines() {
            self.add(line.trim());
        }
    }

    /// Adds the credentials in a presigned URL, since a program can print them apart from it.
    pub fn add_url(&mut self, url: &str) {
        for (name, value) in url.split(['?', '&']).filter_map(|it| it.split_once('=')) {
            let decoded = percent_decode_str(value).decode_utf8_lossy();
            match name {
                "X-Amz-Credential" => self.add(decoded.split('/').next().unwrap_or_default()),
                "X-Amz-Signature" | "X-Amz-Security-Token" => {
                    self.add(value);
                    self.add(&decoded);
                }
                _ => {}
            }
        }
    }

    fn add(&mut self, value: &str) {
        if value.len() >= SHORTEST_VALUE {
            self.0.insert(value.to_owned());
        }
    }

    pub fn remove_from(&self, log: &str) -> String {
        // Each byte that any value or pattern covers is hidden, so that their order plays no part.
        let mut hidden = vec![false; log.len()];
        for value in &self.0 {
            for (at, _) in log.match_indices(value) {
                hidden[at..at + value.len()].fill(true);
            }
        }
        for pattern in PATTERNS {
            let pattern = Regex::new(pattern).expect("a fixed pattern");
            for found in pattern.captures_iter(log).filter_map(|it| it.get(1)) {
                hidden[found.range()].fill(true);
            }
        }
        let mut clean = String::new();
        for (at, letter) in log.char_indices() {
            if !hidden[at] {
                clean.push(letter);
            } else if at == 0 || !hidden[at - 1] {
                clean += MASK;
            }
        }
        clean
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_and_the_rest_stays() {
        let url = "https://s3/b/k?X-Amz-Credential=AKIAKEY%2F2026%2Fs3&X-Amz-Signature=5ec7e75ec7e7&X-Amz-Security-Token=se%2Bssion";
        let mut secrets = Secrets::default();
        secrets.add_url(url);
        for value in [
            "hunter2\n",
            "hunter2-and-more",
            "-----BEGIN-----\n  c2Vjb25k\n",
            "80",
        ] {
            secrets.add_value(value.as_bytes());
        }
        for (log, expected) in [
            (
                &*format!("GET '{url}' failed"),
                "GET 'https://s3/b/k?#' failed",
            ),
            ("k%3Fx-amz-signature%3Dother and on", "k%3F# and on"),
            (
                "{ sig => '5ec7e75ec7e7', key: AKIAKEY, se+ssion }",
                "{ sig => '#', key: #, # }",
            ),
            (
                "<Code>Denied</Code><CanonicalRequestBytes>50 55</CanonicalRequestBytes>",
                "<Code>Denied</Code><CanonicalRequestBytes>#</CanonicalRequestBytes>",
            ),
            ("token eyJhbGc.eyJzdWI.c2ln-_ is old", "token # is old"),
            (
                "\"Authorization\": \"Basic dTpw\"",
                "\"Authorization\": \"Basic #\"",
            ),
            (
                "https://ci:p@55@git.test/a@1 https://token@git.test",
                "https://#@git.test/a@1 https://#@git.test",
            ),
            ("hunter2, hunter2-and-more, aHVudGVyMgo=", "#, #, #"),
            ("key: \"-----BEGIN-----\\nc2Vjb25k\"", "key: \"#\\n#\""),
            (
                "é: port 80 of http://a:80/b is closed\n",
                "é: port 80 of http://a:80/b is closed\n",
            ),
        ] {
            assert_eq!(secrets.remove_from(log), expected.replace('#', MASK));
        }
    }
}
