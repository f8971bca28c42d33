//! The findings of some runs, and which of them fail the gate.

use std::io;

use jiff::Timestamp;

use super::spool::{Place, Spooled};
use crate::{
    accepted::Acceptance,
    api::Scan,
    findings::{Finding, Mark, Severity, Summary},
};

pub struct Report<'a> {
    /// The Scans whose findings were read.
    pub scans: Vec<&'a Scan>,
    /// Their findings, in the order of their files.
    pub entries: Vec<Entry<'a>>,
    pub comparison: Option<Comparison<'a>>,
    pub gaps: Vec<Gap>,
    /// The lowest severity that fails the gate, if there is a gate.
    pub threshold: Option<Severity>,
    pub acceptances: &'a [Acceptance],
    pub time: Timestamp,
    pub texts: Spooled,
}

pub struct Comparison<'a> {
    /// The names of the previous runs, or the baseline's path. It is empty if there was neither.
    pub since: Vec<String>,
    /// Their text can be read only with `--diff`.
    pub fixed: Vec<Entry<'a>>,
}

/// Why a Scan's findings are missing or may not be final.
pub struct Gap {
    pub scan_type: String,
    pub message: String,
}

pub struct Entry<'a> {
    /// `None` for a finding of a saved report.
    pub scan: Option<&'a Scan>,
    pub mark: Mark,
    /// The acceptance that covers it, which has expired unless the mark says that it is accepted.
    pub covered_by: Option<&'a Acceptance>,
    /// Its severity in the previous run, if it was known then.
    pub earlier: Option<Severity>,
    pub place: Place,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    New,
    Changed,
    Unchanged,
}

impl Change {
    pub fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Changed => "changed",
            Self::Unchanged => "unchanged",
        }
    }
}

impl<'a> Entry<'a> {
    pub fn accepted_by(&self) -> Option<&'a Acceptance> {
        self.covered_by.filter(|_| self.mark.is_accepted)
    }

    pub fn change(&self) -> Change {
        match self.earlier {
            None => Change::New,
            Some(earlier) if earlier == self.mark.severity => Change::Unchanged,
            Some(_) => Change::Changed,
        }
    }

    /// Whether it is new or more severe than before. Without a comparison, every finding is.
    pub fn is_worse(&self) -> bool {
        self.earlier < Some(self.mark.severity)
    }

    pub fn fails(&self, threshold: Severity) -> bool {
        !self.mark.is_accepted && self.is_worse() && self.mark.severity >= threshold
    }
}

impl Report<'_> {
    pub fn failing(&self) -> usize {
        let fails = |entry: &&Entry| self.threshold.is_some_and(|it| entry.fails(it));
        self.entries.iter().filter(fails).count()
    }

    pub fn exit_code(&self) -> u8 {
        match self.gaps.is_empty() {
            true => u8::from(self.failing() > 0),
            false => 2,
        }
    }

    pub fn with<T>(&self, entry: &Entry, read: impl FnOnce(&Finding) -> T) -> io::Result<T> {
        self.texts.with(entry.place, read)
    }

    /// The finding's summary and its fingerprint.
    pub fn describe(&self, entry: &Entry) -> io::Result<(Summary, String)> {
        self.with(entry, |it| {
            (it.summary(), it.fingerprint(entry.mark.number))
        })
    }
}
