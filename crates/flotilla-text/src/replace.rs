//! Replaces a name in a message, which an audit does for every violation.

use memchr::memchr_iter;

/// Appends `text` with `new` in the place of each `old`, unless that is empty.
///
/// [`str::replace`] takes longer to prepare its search than this takes for a whole message. In
/// return `old` must be short, as it may be compared at every byte.
pub fn push_replaced(out: &mut String, text: &str, old: &str, new: &str) {
    let mut copied = 0;
    if let Some((first, last)) = old.bytes().next().zip(old.bytes().next_back()) {
        for start in memchr_iter(first, text.as_bytes()) {
            let may_match = text.as_bytes().get(start + old.len() - 1) == Some(&last);
            if may_match && start >= copied && text.as_bytes()[start..].starts_with(old.as_bytes())
            {
                out.push_str(&text[copied..start]);
                out.push_str(new);
                copied = start + old.len();
            }
        }
    }
    out.push_str(&text[copied..]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_replaces_as_the_standard_library_does() {
        for (text, old) in [
            ("aaa", "aa"),
            ("é-é", "é"),
            ("ab", "c"),
            ("", "a"),
            ("abab", "ab"),
        ] {
            let mut out = String::from(">");
            push_replaced(&mut out, text, old, "a");
            assert_eq!(out, format!(">{}", text.replace(old, "a")));
        }
    }
}
