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

/// Spells out what would move the cursor, colour the terminal or reorder the line, and what XML forbids.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |character: char| {
        character.is_control()
            || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars()
        .map(|character| {
            if is_unsafe(character) {
                character.escape_default().to_string()
            } else {
                character.to_string()
            }
        })
        .collect()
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

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("é\n\u{1b}[2J\u{202e}"), r"é\n\u{1b}[2J\u{202e}");
    }
}
