//! Text without the signatures of presigned URLs, and short stable hashes.

use sha2::{Digest, Sha256};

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
    fn signatures_are_removed() {
        assert_eq!(
            quotable("GET http://s3/b/k?X-Amz-Credential=a&X-Amz-Signature=b failed"),
            "GET http://s3/b/k?… failed"
        );
    }
}
