//! The fingerprint `primaryLocationLineHash`, by which GitHub follows an alert from commit to commit.
//!
//! GitHub's upload action computes it too, and warns if a log has another value.

use std::{collections::HashMap, iter};

/// How many UTF-16 code units, from the start of a line, go into its hash.
const WINDOW: usize = 100;
const BASE: u64 = 37;
const END_OF_FILE: u16 = 0xffff;

/// The fingerprint of each line. Blanks and the kind of line ending make no difference.
pub fn of_lines(text: &str) -> Vec<String> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let text = text.replace([' ', '\t'], "");
    let units = Vec::from_iter(text.encode_utf16().chain([END_OF_FILE]));
    let starts = (1..units.len()).filter(|at| units[at - 1] == u16::from(b'\n'));
    let mut repeats: HashMap<u64, usize> = HashMap::new();
    let fingerprint = |start: usize| {
        let window = units[start..].iter().chain(iter::repeat(&0)).take(WINDOW);
        let hash = window.fold(0_u64, |hash, unit| {
            hash.wrapping_mul(BASE).wrapping_add(u64::from(*unit))
        });
        let repeat = repeats.entry(hash).or_default();
        *repeat += 1;
        format!("{hash:x}:{repeat}")
    };
    iter::once(0).chain(starts).map(fingerprint).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The values are those that GitHub's upload action gives.
    #[test]
    fn lines_get_the_fingerprints_that_github_computes() {
        assert_eq!(of_lines(""), ["c129715d7a2bc9a3:1"]);
        let expected = [
            "271789c17abda88f:1",
            "54703d4cd895b18:1",
            "180aee12dab6264:1",
            "a23a3dc5e078b07b:1",
        ];
        for text in ["a\nb\nc\nd", " a\r\nb\t\rc \n  d"] {
            assert_eq!(of_lines(text), expected, "{text:?}");
        }
        let repeated = of_lines(&"Lorem ipsum dolor sit amet.\n".repeat(10));
        assert_eq!(repeated[5..7], ["a7f2ff13bc495cf2:6", "a7f2ff1481e87703:1"]);
    }
}
