//! Takes credentials out of a container's log, which whoever may read the Scan can then read.

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use regex_lite::Regex;

use crate::text::{self, REDACTED};

/// A shorter value is no secret, and would be found all over a log.
const SHORTEST_VALUE: usize = 4;
/// What is a credential by its form. The group in each pattern is hidden.
const PATTERNS: [&str; 4] = [
    // The query of a presigned URL.
    r#"(?i)(X-Amz-[^\s"'<>]+)"#,
    // What S3 quotes of a request that it refuses.
    r"<(?:AWSAccessKeyId|SignatureProvided|CanonicalRequestBytes|Token-0)>([^<]+)",
    // A JWT, such as a ServiceAccount's token.
    r"(eyJ[\w-]+\.[\w-]+\.[\w-]*)",
    r"(?i)authorization\W+(?:bearer|basic|token) ([\w.~+/=-]+)",
];

/// Marks each byte of a log that any value or pattern covers, so that their order plays no part.
/// It keeps none of the values.
pub struct Redactor<'a> {
    log: &'a str,
    hidden: Vec<bool>,
    /// `None` once a value could not be searched for.
    searches_left: Option<usize>,
}

impl<'a> Redactor<'a> {
    pub fn new(log: &'a str, most_searches: usize) -> Self {
        Self {
            log,
            hidden: vec![false; log.len()],
            searches_left: Some(most_searches),
        }
    }

    /// Hides a Secret's value. Each of its lines counts alone, as a log can have just a part of a file.
    pub fn hide_value(&mut self, value: &[u8]) {
        if (SHORTEST_VALUE..=self.log.len()).contains(&value.len()) {
            self.hide(&BASE64_STANDARD.encode(value));
        }
        for line in value.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii) {
            if line.len() <= self.log.len() {
                self.hide(&String::from_utf8_lossy(line));
            }
        }
    }

    /// Hides the credentials in a presigned URL, since a program can print them apart from it.
    pub fn hide_url(&mut self, url: &str) {
        for (name, value) in url.split(['?', '&']).filter_map(|it| it.split_once('=')) {
            let decoded = percent_decode_str(value).decode_utf8_lossy();
            match name {
                "X-Amz-Credential" => self.hide(decoded.split('/').next().unwrap_or_default()),
                "X-Amz-Signature" | "X-Amz-Security-Token" => {
                    self.hide(value);
                    self.hide(&decoded);
                }
                _ => {}
            }
        }
    }

    fn hide(&mut self, value: &str) {
        if value.len() < SHORTEST_VALUE {
            return;
        }
        self.searches_left = self.searches_left.and_then(|left| left.checked_sub(1));
        if self.searches_left.is_some() {
            for (at, _) in self.log.match_indices(value) {
                self.hidden[at..at + value.len()].fill(true);
            }
        }
    }

    /// The clean log, or `None` if there were too many values.
    pub fn finish(self) -> Option<String> {
        self.searches_left?;
        let (log, mut hidden) = (self.log, self.hidden);
        for pattern in PATTERNS {
            let pattern = Regex::new(pattern).expect("a fixed pattern");
            for found in pattern.captures_iter(log).filter_map(|it| it.get(1)) {
                hidden[found.range()].fill(true);
            }
        }
        for range in text::url_secrets(log, true) {
            hidden[range].fill(true);
        }
        let mut clean = String::new();
        for (at, letter) in log.char_indices() {
            if !hidden[at] {
                clean.push(letter);
            } else if at == 0 || !hidden[at - 1] {
                clean += REDACTED;
            }
        }
        Some(clean)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_and_the_rest_stays() {
        let url = "https://s3/b/k?X-Amz-Credential=AKIAKEY%2F2026%2Fs3&X-Amz-Signature=5ec7e75ec7e7&X-Amz-Security-Token=se%2Bssion";
        let values = [
            "hunter2\n",
            "hunter2-and-more",
            "-----BEGIN-----\n  c2Vjb25k\n",
            "80",
        ];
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
            let mut redactor = Redactor::new(log, 100);
            redactor.hide_url(url);
            for value in values {
                redactor.hide_value(value.as_bytes());
            }
            assert_eq!(redactor.finish(), Some(expected.replace('#', REDACTED)));
        }
    }

    #[test]
    fn a_value_that_is_longer_than_the_log_costs_no_search() {
        let clean = |value: &[u8]| {
            let mut redactor = Redactor::new("a line", 1);
            redactor.hide_value(value);
            redactor.finish()
        };
        assert_eq!(clean(&vec![0xff; 1 << 20]).as_deref(), Some("a line"));
        assert_eq!(clean(b"first\nline\n"), None);
    }
}
