//! CSV that a spreadsheet opens as text.

use std::{
    io::{self, Write},
    sync::LazyLock,
};

use csv::{QuoteStyle, Terminator, WriterBuilder};
use flotilla_text::printable;
use regex::Regex;

/// The rows of a CSV file, which is written at the end.
pub struct Sheet(csv::Writer<Vec<u8>>);

impl Sheet {
    /// Starts a file with the names of its columns.
    pub fn new(header: impl IntoIterator<Item: AsRef<str>>) -> io::Result<Self> {
        let writer = WriterBuilder::new()
            .quote_style(QuoteStyle::Always)
            .terminator(Terminator::CRLF)
            .from_writer(Vec::new());
        let mut sheet = Self(writer);
        sheet.add(header)?;
        Ok(sheet)
    }

    /// Adds a row, which must have a cell for each column.
    pub fn add(&mut self, row: impl IntoIterator<Item: AsRef<str>>) -> io::Result<()> {
        let cells = row.into_iter().map(|cell| as_text(cell.as_ref()));
        Ok(self.0.write_record(cells)?)
    }

    /// Writes the file.
    pub fn write(self, out: &mut impl Write) -> io::Result<()> {
        let bytes = self.0.into_inner().map_err(|error| error.into_error())?;
        if !bytes.is_ascii() {
            // Without the mark, Excel reads the file in the machine's code page.
            out.write_all("\u{feff}".as_bytes())?;
        }
        out.write_all(&bytes)
    }
}

/// Puts an apostrophe before what a spreadsheet would run, or turn into a number or a date.
fn as_text(cell: &str) -> String {
    // Where lists are written with semicolons, a spreadsheet starts a cell after each.
    static FORMULA: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(^|;)([\s"]*[=+\-@＝＋－＠])"#).expect("it is valid"));
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        let month = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)";
        Regex::new(&format!(
            r"(?i-u)^ *(true|false|({month}[- ]?)?[0-9][0-9e.,:/% +-]*{month}?)$"
        ))
        .expect("it is valid")
    });
    let cell = printable(cell);
    if VALUE.is_match(&cell) {
        format!("'{cell}")
    } else {
        FORMULA.replace_all(&cell, "$1'$2").into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_stays_text() {
        for cell in [
            "=1+1",
            "+1",
            "-1",
            "@SUM(A1)",
            "  =1",
            "＝1",
            "007",
            "1e5",
            "2025-01-31",
            "mar-1",
            "true",
        ] {
            assert_eq!(as_text(cell), format!("'{cell}"));
        }
        for cell in ["", "web-1", "a=b", "3scale", "v1", "one; two"] {
            assert_eq!(as_text(cell), cell);
        }
        assert_eq!(as_text("a;=1"), "a;'=1");
        assert_eq!(as_text("\t=1\r\n=2"), r"\t=1\r\n=2");
    }
}
