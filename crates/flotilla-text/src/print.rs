//! Text for a terminal, a log or a status.

use std::{borrow::Cow, iter::repeat_n};

/// A longer cell sticks out of its column. Otherwise one huge name would be paid for in every row.
const WIDEST_COLUMN: usize = 200;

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

/// The words of `text` on one [`printable`] line. After `limit` characters it ends in `…`.
pub fn one_line(text: &str, limit: usize) -> String {
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    let line = printable(&words);
    match line.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.into_owned(),
    }
}

/// Lines up [`printable`] cells in columns that stand two spaces apart.
pub fn table<Row>(rows: impl IntoIterator<Item = Row>) -> String
where
    Row: IntoIterator<Item: AsRef<str>>,
{
    let rows = Vec::from_iter(rows.into_iter().map(Vec::from_iter));
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in &rows {
        // The last cell of a row is never padded.
        for (width, cell) in widths.iter_mut().zip(&row[..row.len().saturating_sub(1)]) {
            *width = (printable(cell.as_ref()).chars().count()).clamp(*width, WIDEST_COLUMN);
        }
    }
    let mut text = String::new();
    for row in rows {
        // Padding is written only before a cell with text, so that no line ends in it.
        let mut padding = 0;
        for (cell, width) in row.iter().zip(&widths) {
            let cell = printable(cell.as_ref());
            if !cell.is_empty() {
                text.extend(repeat_n(' ', std::mem::take(&mut padding)));
                text += &cell;
            }
            padding += width.saturating_sub(cell.chars().count()) + 2;
        }
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("é\n\u{1b}[2J\u{202e}"), r"é\n\u{1b}[2J\u{202e}");
    }

    #[test]
    fn a_line_is_joined_and_cut_at_a_character() {
        assert_eq!(one_line(" a\x1b[2J\n\tb ", 20), r"a\u{1b}[2J b");
        assert_eq!(one_line("äöüß", 4), "äöüß");
        assert_eq!(one_line("äöüß", 2), "äö…");
    }

    #[test]
    fn a_cell_cannot_start_a_column_or_a_row() {
        let rows = [["NAME", "NOTE"], ["a\tb\nc", ""], ["", "é "], ["ä", "x"]];
        assert_eq!(
            table(rows),
            "NAME     NOTE\na\\tb\\nc\n         é \nä        x\n"
        );
    }

    #[test]
    fn a_huge_cell_is_whole_and_widens_its_column_only_to_the_limit() {
        let huge = "a".repeat(100_000);
        let expected = format!("{huge}  1\n{:WIDEST_COLUMN$}  2\n", "b");
        assert_eq!(table([[huge.as_str(), "1"], ["b", "2"]]), expected);
    }
}
