//! Text without the credentials in URLs, and short stable hashes.

use std::ops::Range;

use sha2::{Digest, Sha256};

/// What stands in place of a secret.
pub const REDACTED: &str = "[redacted]";

/// Where the URLs in a text can have secrets, in order. That is the user and the password, and with
/// `in_query` each value in the query or the fragment of an HTTP URL.
pub fn url_secrets(text: &str, in_query: bool) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    for word in text.split_whitespace() {
        let start = word.as_ptr().addr() - text.as_ptr().addr();
        let (word, mut query) = (word.trim_end_matches(['"', '\'', '>', ',']), None);
        for (at, mark) in word.match_indices("://") {
            if query.is_some_and(|query| query < at) {
                break;
            }
            let (before, host) = (&word.as_bytes()[..at], at + mark.len());
            let end = word[host..]
                .find(['/', '?', '#'])
                .map_or(word.len(), |it| host + it);
            let user = word[host..end].rfind('@');
            ranges.extend(user.map(|length| start + host..start + host + length));
            let is_scheme =
                |name: &[u8]| before[at.saturating_sub(name.len())..].eq_ignore_ascii_case(name);
            if in_query && query.is_none() && (is_scheme(b"http") || is_scheme(b"https")) {
                query = Some(
                    word[end..]
                        .find(['?', '#'])
                        .map_or(word.len(), |it| end + it),
                );
            }
        }
        let mut at = query.unwrap_or(word.len());
        for pair in word[at..].split('&') {
            // A URL without a name before it can have a password too.
            let value = pair
                .find(['=', ':'])
                .map(|it| it + 1)
                .filter(|it| *it < pair.len());
            ranges.extend(value.map(|value| start + at + value..start + at + pair.len()));
            at += pair.len() + 1;
        }
    }
    ranges
}

/// The text with a placeholder for each of its [`url_secrets`].
pub fn without_url_secrets(text: &str, in_query: bool) -> String {
    let (mut clean, mut end) = (String::with_capacity(text.len()), 0);
    for range in url_secrets(text, in_query) {
        clean.extend([&text[end..range.start], REDACTED]);
        end = range.end;
    }
    clean + &text[end..]
}

/// One printable line without the signatures of presigned URLs, for a status, an Event or a log.
pub fn quotable(text: &str) -> String {
    let words = text
        .split_whitespace()
        .map(|word| match word.find("X-Amz-") {
            Some(at) => format!("{}…", &word[..at]),
            None => word.to_owned(),
        });
    flotilla_text::one_line(&words.collect::<Vec<_>>().join(" "), 900)
}

/// The same number for the same parts, in every release.
pub fn hash(parts: &[&str]) -> u64 {
    hash_bytes(parts.join("\0").as_bytes())
}

/// The same number for the same bytes, in every release.
pub fn hash_bytes(bytes: &[u8]) -> u64 {
    Sha256::digest(bytes)[..8]
        .iter()
        .fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_keeps_all_but_its_credentials_and_the_values_of_its_query() {
        for (text, expected) in [
            ("ssh://ci:p@55@git.test/a@1", "ssh://*@git.test/a@1"),
            (
                "é 'HTTPS://u@h/a?key=é&b&c=&d=1'x' z",
                "é 'HTTPS://*@h/a?key=*&b&c=&d=*' z",
            ),
            (
                "http://h/#token=1 http://h/#top",
                "http://h/#token=* http://h/#top",
            ),
            ("http://h?to=http://u:p@i?a=1", "http://h?to=*"),
            ("http://a/,ftp://u@b", "http://a/,ftp://*@b"),
            (
                "scb://trivy/?ArtifactName=https://t@git.test/a",
                "scb://trivy/?ArtifactName=https://*@git.test/a",
            ),
            ("why? a=1 ://", "why? a=1 ://"),
        ] {
            assert_eq!(
                without_url_secrets(text, true),
                expected.replace('*', REDACTED)
            );
        }
    }

    #[test]
    fn signatures_are_removed() {
        assert_eq!(
            quotable("GET http://s3/b/k?X-Amz-Credential=a&X-Amz-Signature=b failed"),
            "GET http://s3/b/k?… failed"
        );
    }
}
