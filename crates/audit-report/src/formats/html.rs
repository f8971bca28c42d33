//! The report as one page, which the scripts in `web/page/` draw from the data inside it.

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
    cells::{field, place, rendered_from},
    comparison::State,
    fold,
    formats::json,
    group::GroupBy,
    numbering::Numbering,
    readiness::Readiness,
    report::Report,
    results::Unpassed,
    sentences,
};

const STYLE: &str = include_str!("../../web/page/report.css");
/// Each module comes after those that it imports.
const MODULES: [&str; 14] = [
    include_str!("../../web/page/data.js"),
    include_str!("../../web/page/dom.js"),
    include_str!("../../web/page/paging.js"),
    include_str!("../../web/page/rows.js"),
    include_str!("../../web/page/facets.js"),
    include_str!("../../web/page/address.js"),
    include_str!("../../web/page/form.js"),
    include_str!("../../web/page/coverage.js"),
    include_str!("../../web/page/charts.js"),
    include_str!("../../web/page/list.js"),
    include_str!("../../web/page/policies.js"),
    include_str!("../../web/page/exceptions.js"),
    include_str!("../../web/page/readiness.js"),
    include_str!("../../web/page/main.js"),
];

/// `Data` in `web/page/data.js`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    heading: Vec<String>,
    files: Vec<String>,
    has_failed: bool,
    failing: String,
    extent: String,
    omissions: Vec<String>,
    baseline: Option<&'a str>,
    group_by: Option<&'a str>,
    coverage: Value,
    /// By policy, as the cells name it.
    results: BTreeMap<String, Unpassed>,
    readiness: Option<Value>,
    texts: Vec<Cow<'a, str>>,
    /// Each violation in turn, as the numbers that `Column` in `web/page/rows.js` names.
    cells: Vec<usize>,
}

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    // No text can end the element, or open a comment, without a `<`.
    let data = serde_json::to_string(&data(report))?.replace('<', r"\u003c");
    // The page is one file, so its modules become one, and then have nothing to import.
    let lines = MODULES.iter().flat_map(|module| module.lines());
    let script = Vec::from_iter(lines.filter(|line| !line.starts_with("import "))).join("\n");
    let hash = |source: &str| BASE64_STANDARD.encode(Sha256::digest(source));
    let summary = [
        sentences::heading(report).join(" "),
        sentences::totals(report),
    ]
    .join(" ");
    write!(
        out,
        include_str!("../../web/page/report.html"),
        style_hash = hash(STYLE),
        script_hash = hash(&script),
        style = STYLE,
        script = script,
        summary = escape(printable(&summary)),
        data = data,
    )
}

fn data(report: &Report) -> Data<'_> {
    let mut texts = Numbering::new();
    let (mut workloads, mut findings) = (Numbering::new(), Numbering::new());
    let mut cells = Vec::new();
    let standing = report
        .all()
        .map(|(violation, state)| (violation, state, ""));
    let excepted = report
        .excepted
        .iter()
        .map(|it| (&it.violation, None, &*it.exception.name));
    for (violation, state, exception) in standing.chain(excepted) {
        let object = &violation.object;
        let workload @ [kind, namespace, name] = fold::workload(object);
        let own_texts: [Cow<str>; 14] = [
            violation.policy.to_string().into(),
            violation.enforcement.to_string().into(),
            state.map_or("", State::name).into(),
            printable(namespace),
            printable(kind),
            printable(name),
            printable(&object.gvk.kind),
            printable(object.name()),
            printable_lines(&violation.message),
            printable(&place(violation)).into_owned().into(),
            if violation.is_error {
                "policy error"
            } else {
                ""
            }
            .into(),
            printable(&field(violation)).into_owned().into(),
            printable(&report.group(violation)).into_owned().into(),
            exception.into(),
        ];
        cells.extend(own_texts.map(|text| texts.number(text)));
        cells.push(workloads.number(workload));
        // A finding shows one place, so each chart or overlay has its own.
        let finding = (fold::Key::of(violation, state), rendered_from(violation));
        cells.push(findings.number(finding));
    }
    let results = report.results();
    Data {
        heading: [sentences::audited(report)]
            .into_iter()
            .chain(sentences::choices(report))
            .chain(sentences::changes(report))
            .collect(),
        files: report.coverage.files.sentences(),
        has_failed: report.failing() > 0,
        failing: sentences::failing(report),
        extent: sentences::extent(report),
        omissions: sentences::omissions(report),
        baseline: report.baseline(),
        group_by: report.group_by.as_ref().map(GroupBy::noun),
        coverage: json::coverage(report),
        results: results
            .iter()
            .map(|(id, it)| (id.to_string(), *it))
            .collect(),
        readiness: report.readiness.as_ref().map(Readiness::to_json),
        texts: texts.into_values(),
        cells,
    }
}

fn printable_lines(text: &str) -> Cow<'_, str> {
    match text.contains('\n') {
        true => Vec::from_iter(text.split('\n').map(printable))
            .join("\n")
            .into(),
        false => printable(text),
    }
}
