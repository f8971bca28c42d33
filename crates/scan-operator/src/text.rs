//! Making other people's text safe to show, and short stable hashes.

use sha2::{Digest, Sha256};

/// One line without control characters, of at most `limit` characters.
pub fn printable(text: &str, limit: usize) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut chars = text.trim().chars().map(|c| {
        if c.is_control() || reorders(c) {
            ' '
        } else {
            c
        }
    });
    let mut line: String = chars.by_ref().take(limit).collect();
    if chars.next().is_some() {
        line.push('…');
    }
    line
}

/// [`printable`], and without the signatures of presigned URLs: for a status, an Event or a log.
pub fn quotable(text: &str) -> String {
    let words = text
        .split_whitespace()
        .map(|word| match word.find("X-Amz-") {
            Some(at) => format!("{}…", &word[..at]),
            None => word.to_owned(),
        });
    printable(&words.collect::<Vec<_>>().join(" "), 900)
}

/// Whether a user's text can name an object, and so may become part of a request's path.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'))
}

/// The same number for the same parts, in every release.
pub fn hash(parts: &[&str]) -> u64 {
    let digest = Sha256::digest(parts.join("\0"));
    digest[..8]
        .iter()
        .fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_signatures_are_removed() {
        assert_eq!(printable("a\x1b[2Jb\nc\u{202e}d", 20), "a [2Jb c d");
        assert_eq!(printable("äöüß", 2), "äö…");
        assert_eq!(
            quotable("GET http://s3/b/k?X-Amz-Credential=a&X-Amz-Signature=b failed"),
            "GET http://s3/b/k?… failed"
        );
    }
}
