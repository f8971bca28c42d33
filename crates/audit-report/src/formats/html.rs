//! The report as one page, which `web/report.js` draws from the data inside it.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    io::{self, Write},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_text::printable;
use quick_xml::escape::escape;
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{
    formats::json,
    identity::Identity,
    numbering::Numbering,
    rating::Rating,
    report::{Report, State, place},
};

const STYLE: &str = include_str!("../../web/report.css");
const SCRIPT: &str = concat!(
    include_str!("../../web/query.js"),
    include_str!("../../web/report.js")
);

/// `Data` in `web/query.js`.
#[derive(Serialize)]
struct Data<'a> {
    subject: &'a str,
    time: String,
    baseline: Option<&'a str>,
    coverage: Value,
    /// By policy, as the cells name it.
    ratings: BTreeMap<String, &'a Rating>,
    texts: Vec<Cow<'a, str>>,
    /// Each violation in turn, as the numbers that `Column` in `web/query.js` names.
    cells: Vec<usize>,
    /// By exception, the `texts` of each violation's constraint, object, file and message.
    excepted: BTreeMap<&'a str, Vec<[usize; 4]>>,
}

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    // No text can end the element, or open a comment, without a `<`.
    let data = serde_json::to_string(&data(report))?.replace('<', r"\u003c");
    let hash = |source: &str| BASE64_STANDARD.encode(Sha256::digest(source));
    write!(
        out,
        include_str!("../../web/report.html"),
        style_hash = hash(STYLE),
        script_hash = hash(SCRIPT),
        style = STYLE,
        script = SCRIPT,
        summary = escape(report.summary()),
        data = data,
    )
}

fn data(report: &Report) -> Data<'_> {
    let mut texts = Numbering::new();
    let (mut workloads, mut identities) = (Numbering::new(), Numbering::new());
    let mut cells = Vec::new();
    for (violation, state) in report.all() {
        let object = &violation.object;
        let workload: (&str, &str) = match object.owner() {
            Some(owner) => (&owner.kind, &owner.name),
            None => (&object.gvk.kind, object.name()),
        };
        let message = match violation.message.contains('\n') {
            true => Vec::from_iter(violation.message.split('\n').map(printable))
                .join("\n")
                .into(),
            false => printable(&violation.message),
        };
        let own_texts: [Cow<str>; 11] = [
            violation.policy.to_string().into(),
            violation.enforcement.to_string().into(),
            state.map_or("", State::name).into(),
            printable(object.namespace()),
            printable(workload.0),
            printable(workload.1),
            printable(&object.gvk.kind),
            printable(object.name()),
            message,
            place(violation).into(),
            if violation.is_error {
                "policy error"
            } else {
                ""
            }
            .into(),
        ];
        cells.extend(own_texts.map(|text| texts.number(text)));
        cells.push(workloads.number((object.namespace(), workload)));
        cells.push(identities.number(Identity::of(violation)));
    }
    let mut excepted: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for covered in &report.excepted {
        let violation = &covered.violation;
        let (policy, object) = (violation.policy.to_string(), violation.object.to_string());
        let row = [&policy, &object, &place(violation), &violation.message];
        let row = row.map(|text| texts.number(printable(text).into_owned().into()));
        excepted
            .entry(&covered.exception.name)
            .or_default()
            .push(row);
    }
    Data {
        subject: &report.subject,
        time: jiff::Timestamp::now()
            .strftime("%Y-%m-%d %H:%M UTC")
            .to_string(),
        baseline: report.baseline(),
        coverage: json::coverage(report),
        ratings: report
            .ratings
            .iter()
            .map(|(id, it)| (id.to_string(), it))
            .collect(),
        texts: texts.into_values(),
        cells,
        excepted,
    }
}
