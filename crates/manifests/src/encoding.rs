//! Turns a file's bytes into text with `\n` line ends and no byte order marks.

use crate::parsed::SyntaxError;

pub fn decode(bytes: Vec<u8>) -> Result<String, SyntaxError> {
    // A manifest starts with an ASCII character, so a zero byte gives UTF-16 away without a mark.
    let mut text = match bytes.as_slice() {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, ..] | [_, 0, 0, 0, ..] => {
            return Err(not_text(b"", "it is UTF-32, or not text"));
        }
        [0xff, 0xfe, ..] | [_, 0, ..] => from_utf16(&bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, _, ..] => from_utf16(&bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            not_text(valid, "invalid UTF-8")
        })?,
    };
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    // Joining files with `cat` leaves their marks at the start of lines.
    if text.contains('\u{feff}') {
        text = text
            .trim_start_matches('\u{feff}')
            .replace("\n\u{feff}", "\n");
    }
    // The YAML parser would take it for the end of the file.
    match text.find('\0') {
        Some(offset) => Err(not_text(&text.as_bytes()[..offset], "a zero byte")),
        None => Ok(text),
    }
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, SyntaxError> {
    let (pairs, rest) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(character.map_err(|_| not_text(text.as_bytes(), "invalid UTF-16"))?);
    }
    if !rest.is_empty() {
        let problem = "UTF-16 that ends in half a character";
        return Err(not_text(text.as_bytes(), problem));
    }
    Ok(text)
}

fn not_text(before: &[u8], problem: &str) -> SyntaxError {
    SyntaxError {
        line: 1 + before.iter().filter(|byte| **byte == b'\n').count(),
        problem: format!("{problem}; save the file as UTF-8"),
    }
}
