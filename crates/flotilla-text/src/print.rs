//! Text for a terminal, a log or a status.

use std::{borrow::Cow, io::Write};

use tabwriter::TabWriter;

/// Enough for a namespace and a name. Every row of a table pays for the widest cell of a column.
const WIDEST_COLUMN: usize = 400;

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
    cut(&printable(&words), limit).into_owned()
}

fn cut(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// Lines up [`printable`] cells in columns that stand two spaces apart. Only the last cell of a
/// row is never cut.
pub fn table<Row>(rows: impl IntoIterator<Item = Row>) -> String
where
    Row: IntoIterator<Item: AsRef<str>>,
{
    const IN_MEMORY: &str = "memory takes every write";
    let mut writer = TabWriter::new(Vec::new()).minwidth(0).padding(2);
    for row in rows {
        let mut cells = row.into_iter().peekable();
        while let Some(cell) = cells.next() {
            let cell = printable(cell.as_ref());
            match cells.peek() {
                Some(_) => write!(writer, "{}\t", cut(&cell, WIDEST_COLUMN)),
                None => writeln!(writer, "{cell}"),
            }
            .expect(IN_MEMORY);
        }
    }
    let aligned = writer.into_inner().expect(IN_MEMORY);
    // An empty last cell would leave the padding of the cell before it.
    let aligned = String::from_utf8_lossy(&aligned);
    (aligned.lines().flat_map(|line| [line.trim_end(), "\n"])).collect()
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
        let rows = [["NAME", "NOTE"], ["a\tb\nc", ""], ["", "é"], ["日本", "x"]];
        assert_eq!(
            table(rows),
            "NAME     NOTE\na\\tb\\nc\n         é\n日本     x\n"
        );
    }

    #[test]
    fn a_huge_cell_is_cut_unless_it_is_the_last() {
        let huge = "a".repeat(100_000);
        let expected = format!("{}…  {huge}\n", &huge[..WIDEST_COLUMN]);
        assert_eq!(table([[&huge, &huge]]), expected);
    }
}
