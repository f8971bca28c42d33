//! Users' text, made fit for where it goes.

use std::borrow::Cow;

/// Gatekeeper's cap on a message in a status, a log line or an event.
const MESSAGE_BYTES: usize = 256;

/// Cuts a message as Gatekeeper does, to 256 bytes.
pub fn cut_message(message: &str) -> Cow<'_, str> {
    cut(message, MESSAGE_BYTES)
}

/// At most `limit` bytes, ending in `...` if anything was left out.
pub fn cut(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        text.into()
    } else {
        format!("{}...", &text[..text.floor_char_boundary(limit - 3)]).into()
    }
}

/// `1 object`, `2 objects`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_cut_at_a_character() {
        assert_eq!(cut_message(&"a".repeat(256)), "a".repeat(256));
        assert_eq!(cut_message(&"a".repeat(257)), "a".repeat(253) + "...");
        assert_eq!(cut_message(&"é".repeat(200)), "é".repeat(126) + "...");
    }
}
