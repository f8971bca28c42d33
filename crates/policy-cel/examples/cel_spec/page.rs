//! The tables of `docs/reference/cel.md` that say what is refused and what differs from the specification.

use anyhow::{Context, Result, bail, ensure};

use crate::{in_format, refusal};

const MISTAKES: &str = "Mistake";
const RESTRICTIONS: &str = "Restriction";
const DEPARTURES: &str = "Topic";

pub struct Page {
    pub refusals: Vec<Refusal>,
    /// The first cell of each row of the table of results that differ.
    pub topics: Vec<String>,
}

pub struct Refusal {
    pub name: String,
    /// Words that the compile error holds.
    pub cause: String,
    /// The row is about invalid CEL, so it excuses no case that the specification calls valid.
    pub is_mistake: bool,
    /// The row's example compiles as an argument of `format`, where literals may mix types.
    pub allowed_in_format: bool,
}

impl Page {
    /// Fails unless the example of each refusal is refused in the words that its row gives.
    pub fn read(text: &str) -> Result<Self> {
        let mut refusals = Vec::new();
        for heading in [MISTAKES, RESTRICTIONS] {
            for row in table(text, heading)? {
                let [name, example, cause] = row[..] else {
                    bail!("the row {row:?} needs three cells");
                };
                let (example, cause) = (code(example)?, code(cause)?);
                let refused = refusal(example)?;
                ensure!(
                    refused.as_ref().is_some_and(|error| error.contains(cause)),
                    "{example} should be refused with {cause:?}, but its error is {refused:?}"
                );
                refusals.push(Refusal {
                    name: name.into(),
                    cause: cause.into(),
                    is_mistake: heading == MISTAKES,
                    allowed_in_format: refusal(&in_format(example))?.is_none(),
                });
            }
        }
        let rows = table(text, DEPARTURES)?;
        let topics = rows.iter().map(|row| row[0].to_owned()).collect();
        Ok(Self { refusals, topics })
    }
}

/// The rows of the table whose first column has this heading.
fn table<'a>(text: &'a str, heading: &str) -> Result<Vec<Vec<&'a str>>> {
    let start = format!("| {heading} |");
    let lines = text.lines().skip_while(|line| !line.starts_with(&start));
    let rows: Vec<_> = (lines.skip(2).take_while(|line| line.starts_with('|')))
        .map(|line| line.trim_matches('|').split('|').map(str::trim).collect())
        .collect();
    ensure!(!rows.is_empty(), "no table starts with {start}");
    Ok(rows)
}

/// The text of a cell that is one code span. Two backticks surround a span that holds one.
fn code(cell: &str) -> Result<&str> {
    let inside = |mark| cell.strip_prefix(mark)?.strip_suffix(mark);
    let span = inside("``").or_else(|| inside("`")).map(str::trim);
    span.filter(|span| !span.is_empty())
        .with_context(|| format!("the cell {cell:?} is not code"))
}
