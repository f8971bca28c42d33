//! The report as one page, which `web/report.js` draws from the data inside it.

use std::{
    borrow::Cow,
    collections::HashMap,
    hash::Hash,
    io::{self, Write},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use quick_xml::escape::escape;
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{
    check::report::{Report, State},
    text::printable,
};

const STYLE: &str = include_str!("../../../web/report.css");
const SCRIPT: &str = concat!(
    include_str!("../../../web/query.js"),
    include_str!("../../../web/report.js")
);

/// `Data` in `web/query.js`.
#[derive(Serialize)]
struct Data<'a> {
    subject: &'a str,
    time: String,
    baseline: Option<&'a str>,
    coverage: Value,
    texts: Vec<Cow<'a, str>>,
    /// Each violation in turn, as the numbers that `Column` in `web/query.js` names.
    cells: Vec<usize>,
}

/// Numbers values in the order in which they first come.
struct Numbering<T>(HashMap<T, usize>);

impl<T: Hash + Eq> Numbering<T> {
    fn number(&mut self, value: T) -> usize {
        let next = self.0.len();
        *self.0.entry(value).or_insert(next)
    }

    fn into_values(self) -> Vec<T> {
        let mut entries = Vec::from_iter(self.0);
        entries.sort_unstable_by_key(|(_, number)| *number);
        entries.into_iter().map(|(value, _)| value).collect()
    }
}

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    // No text can end the element, or open a comment, without a `<`.
    let data = serde_json::to_string(&data(report))?.replace('<', r"\u003c");
    let hash = |source: &str| BASE64_STANDARD.encode(Sha256::digest(source));
    write!(
        out,
        include_str!("../../../web/report.html"),
        style_hash = hash(STYLE),
        script_hash = hash(SCRIPT),
        style = STYLE,
        script = SCRIPT,
        summary = escape(report.summary()),
        data = data,
    )
}

fn data(report: &Report) -> Data<'_> {
    let mut texts = Numbering(HashMap::new());
    let (mut workloads, mut findings) = (Numbering(HashMap::new()), Numbering(HashMap::new()));
    let mut cells = Vec::new();
    for row in report.all_rows() {
        let object = &row.object;
        let workload = match &row.owner {
            Some(owner) => (&owner.kind, &owner.name),
            None => (&object.gvk.kind, &object.name),
        };
        let message = row.message.split('\n').map(printable);
        let row_texts: [Cow<str>; 10] = [
            row.constraint.to_string().into(),
            row.action().into(),
            row.state.map_or("", State::name).into(),
            printable(&object.namespace),
            printable(workload.0),
            printable(workload.1),
            printable(&object.gvk.kind),
            printable(&object.name),
            Vec::from_iter(message).join("\n").into(),
            row.place().into(),
        ];
        cells.extend(row_texts.map(|text| texts.number(text)));
        cells.push(workloads.number((&object.namespace, workload)));
        cells.push(findings.number(row.identity()));
    }
    Data {
        subject: &report.subject,
        time: jiff::Timestamp::now()
            .strftime("%Y-%m-%d %H:%M UTC")
            .to_string(),
        baseline: report
            .comparison
            .as_ref()
            .map(|comparison| &*comparison.file),
        coverage: super::json::coverage(report),
        texts: texts.into_values(),
        cells,
    }
}
