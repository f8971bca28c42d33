//! What ends the lines of a text, when they are counted.

/// A line feed, as for Git, unless carriage returns are all that the text has between its lines.
///
/// The text itself must be parsed as it is, because kubectl cuts documents only at line feeds.
pub fn line_end(text: &str) -> char {
    match text.trim_end().contains('\n') || !text.contains('\r') {
        true => '\n',
        false => '\r',
    }
}
