//! Every field of each finding: as one list, which `--baseline` reads, or as the lists of `--diff`.

use std::io::{self, Write};

use serde::{
    Serialize, Serializer,
    ser::{Error, SerializeSeq},
};
use serde_json::{Value, json};

use super::{acceptance_json, upper};
use crate::commands::{
    options::ReportOptions,
    report::{Change, Entry, Report},
};

#[derive(Serialize)]
struct Diff<'a> {
    previous: String,
    new: List<'a>,
    fixed: List<'a>,
    changed: List<'a>,
    accepted: List<'a>,
}

/// Reads each finding only when it is written.
struct List<'a> {
    report: &'a Report<'a>,
    options: &'a ReportOptions,
    entries: Vec<&'a Entry<'a>>,
}

pub fn write(report: &Report, options: &ReportOptions, out: &mut impl Write) -> io::Result<()> {
    let list = |entries| List {
        report,
        options,
        entries,
    };
    let such = |is_wanted: fn(&Entry) -> bool| {
        list(Vec::from_iter(
            report.entries.iter().filter(|it| is_wanted(it)),
        ))
    };
    match report.comparison.as_ref().filter(|_| options.diff) {
        None => serde_json::to_writer_pretty(&mut *out, &such(|_| true))?,
        Some(comparison) => {
            let diff = Diff {
                previous: comparison.since.join(", "),
                new: such(|it| !it.mark.is_accepted && it.change() == Change::New),
                fixed: list(comparison.fixed.iter().collect()),
                changed: such(|it| !it.mark.is_accepted && it.change() == Change::Changed),
                accepted: such(|it| it.mark.is_accepted),
            };
            serde_json::to_writer_pretty(&mut *out, &diff)?;
        }
    }
    writeln!(out)
}

impl List<'_> {
    fn value(&self, entry: &Entry) -> io::Result<Value> {
        let (mut value, fingerprint) = self.report.with(entry, |finding| {
            let value = match self.options.show_secrets {
                true => finding.whole(),
                false => finding.redacted(),
            };
            (value, finding.fingerprint(entry.mark.number))
        })?;
        value["fingerprint"] = json!(fingerprint);
        // A parser must not be able to pass its own findings off as accepted.
        value.as_object_mut().and_then(|it| it.remove("accepted"));
        if let Some(acceptance) = entry.accepted_by() {
            value["accepted"] = acceptance_json(acceptance);
        }
        if let Some(earlier) = entry.earlier.filter(|_| entry.change() == Change::Changed) {
            value["previous_severity"] = json!(upper(earlier));
        }
        if self.report.comparison.is_some() && !self.options.diff {
            value["change"] = json!(entry.change().name());
        }
        Ok(value)
    }
}

impl Serialize for List<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(Some(self.entries.len()))?;
        for entry in &self.entries {
            list.serialize_element(&self.value(entry).map_err(S::Error::custom)?)?;
        }
        list.end()
    }
}
