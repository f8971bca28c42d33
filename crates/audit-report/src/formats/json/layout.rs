//! Indented JSON in which each item of a long list stays on one line. With indented items, a report
//! is much larger, and slower to write.

use std::io::{self, Write};

use serde::Serialize;

const INDENT: &str = "  ";

/// An object that is being written.
pub struct Fields<'o, W> {
    out: &'o mut W,
    /// A line break, and the indent of its closing brace.
    margin: String,
    is_empty: bool,
}

impl<'o, W: Write> Fields<'o, W> {
    /// Writes a whole document, whose fields `fill` adds.
    pub fn document(
        out: &'o mut W,
        fill: impl FnOnce(&mut Fields<W>) -> io::Result<()>,
    ) -> io::Result<()> {
        Fields::write(out, "\n".to_owned(), fill)?;
        writeln!(out)
    }

    fn write(
        out: &mut W,
        margin: String,
        fill: impl FnOnce(&mut Fields<W>) -> io::Result<()>,
    ) -> io::Result<()> {
        write!(out, "{{")?;
        let mut fields = Fields {
            out,
            margin,
            is_empty: true,
        };
        fill(&mut fields)?;
        write!(fields.out, "{}}}", fields.margin)
    }

    /// Starts a field, and gives the margin of its value. `key` must need no escape.
    fn key(&mut self, key: &str) -> io::Result<String> {
        let comma = if std::mem::take(&mut self.is_empty) {
            ""
        } else {
            ","
        };
        let margin = self.margin.clone() + INDENT;
        write!(self.out, "{comma}{margin}\"{key}\": ").map(|()| margin)
    }

    pub fn value(&mut self, key: &str, value: impl Serialize) -> io::Result<()> {
        let (margin, json) = (self.key(key)?, serde_json::to_string_pretty(&value)?);
        self.out.write_all(json.replace('\n', &margin).as_bytes())
    }

    pub fn object(
        &mut self,
        key: &str,
        fill: impl FnOnce(&mut Fields<W>) -> io::Result<()>,
    ) -> io::Result<()> {
        let margin = self.key(key)?;
        Fields::write(self.out, margin, fill)
    }

    /// Adds a list. `encode` appends the JSON of one item.
    pub fn lines<T>(
        &mut self,
        key: &str,
        items: impl Iterator<Item = T>,
        mut encode: impl FnMut(T, &mut Vec<u8>),
    ) -> io::Result<()> {
        let (margin, mut line) = (self.key(key)?, Vec::new());
        let starts = ["[", ","].map(|mark| format!("{mark}{margin}{INDENT}"));
        for item in items {
            let start = &starts[usize::from(!line.is_empty())];
            start.as_bytes().clone_into(&mut line);
            encode(item, &mut line);
            self.out.write_all(&line)?;
        }
        match line.is_empty() {
            true => write!(self.out, "[]"),
            false => write!(self.out, "{margin}]"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_is_the_layout_of_serde_json_where_items_are_scalars() {
        let (mut out, value) = (Vec::new(), json!({"a": ["line\nbreak", {}]}));
        let encode = |item: u8, line: &mut Vec<u8>| line.extend(item.to_string().bytes());
        let written = Fields::document(&mut out, |fields| {
            fields.value("a", &value)?;
            fields.object("b", |inner| inner.lines("c", 1..3, encode))?;
            fields.lines("d", 0..0, encode)
        });
        written.unwrap();
        let expected = json!({"a": value, "b": {"c": [1, 2]}, "d": []});
        assert_eq!(String::from_utf8(out).unwrap(), format!("{expected:#}\n"));
    }
}
