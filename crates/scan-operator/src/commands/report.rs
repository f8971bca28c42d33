//! Gathers the findings of some runs, and decides what is new, accepted, or fails the gate.

use std::{fs::File, io};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use kube::ResourceExt;

use super::{
    download::Downloader,
    options::ReportOptions,
    runs::Run,
    spool::{Place, Spool, Spooled},
    warn,
};
use crate::{
    accepted::{Acceptance, Acceptor},
    api::{Scan, State},
    findings::{Finding, Mark, Numbering, Severity, Summary, pair},
    text::quotable,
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
    texts: Spooled,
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

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// `None` for a finding of a saved report.
    pub scan: Option<&'a Scan>,
    pub mark: Mark,
    /// The acceptance that covers it, which has expired unless the mark says that it is accepted.
    pub covered_by: Option<&'a Acceptance>,
    /// Its severity in the previous run, if it was known then.
    pub earlier: Option<Severity>,
    place: Place,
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

pub struct Collector<'a> {
    options: &'a ReportOptions,
    threshold: Option<Severity>,
    downloader: Downloader,
    spool: Spool,
    time: Timestamp,
    /// The findings of `--baseline`, which all runs together are compared with.
    baseline: Vec<Entry<'a>>,
    since: Vec<String>,
    scans: Vec<&'a Scan>,
    entries: Vec<Entry<'a>>,
    fixed: Vec<Entry<'a>>,
    gaps: Vec<Gap>,
}

impl<'a> Collector<'a> {
    /// Reads the baseline, so that a bad one is refused before anything is scanned.
    pub fn new(options: &'a ReportOptions, threshold: Option<Severity>) -> Result<Self> {
        let (downloader, mut spool) = (Downloader::new(options), Spool::new());
        let (mut baseline, mut numbering) = (Vec::new(), Numbering::default());
        if let Some(path) = &options.baseline {
            let mut keep = |finding: &Finding| {
                let mark = Mark::of(finding, &mut numbering, finding.has("accepted"));
                baseline.push(earlier_entry(options, &mut spool, finding, None, mark));
            };
            let file = File::open(path).map_err(anyhow::Error::from);
            (file.and_then(|file| downloader.read(file, &mut keep)))
                .with_context(|| format!("cannot read the baseline {}", path.display()))?;
        }
        Ok(Self {
            options,
            threshold,
            downloader,
            spool,
            time: Timestamp::now(),
            baseline,
            since: Vec::from_iter(options.baseline.iter().map(|it| it.display().to_string())),
            scans: Vec::new(),
            entries: Vec::new(),
            fixed: Vec::new(),
            gaps: Vec::new(),
        })
    }

    pub fn add(&mut self, run: &Run<'a>, acceptances: &'a [Acceptance]) -> Result<()> {
        // A scan can take hours, and an acceptance can expire meanwhile.
        self.time = Timestamp::now();
        let (start, gaps) = (self.entries.len(), self.gaps.len());
        for &scan in &run.scans {
            let problems = [failure_of(scan), self.read(scan, acceptances).err()];
            self.gaps
                .extend(problems.into_iter().flatten().map(|problem| Gap {
                    scan_type: scan.spec.scan_type.clone(),
                    message: quotable(&format!("{problem:#}")),
                }));
        }
        if !self.options.compares()
            || self.options.baseline.is_some()
            || !run.scans[0].has_findings()
        {
            return Ok(());
        }
        let Some(previous) = run.previous.first() else {
            let name = run.scans[0].name_any();
            warn(&format!(
                "Scan {name} has no earlier run, so all its findings are new"
            ));
            return Ok(());
        };
        self.since.push(previous.name_any());
        let mut before = Vec::new();
        for &scan in run.previous.iter().filter(|scan| scan.has_findings()) {
            let (options, spool, mut numbering) =
                (self.options, &mut self.spool, Numbering::default());
            self.downloader.scan(scan, &mut |finding| {
                let mark = Mark::of(finding, &mut numbering, false);
                before.push(earlier_entry(options, spool, finding, Some(scan), mark));
            })?;
        }
        let fixed = compare(before, &mut self.entries[start..]);
        // What was not looked at is not fixed.
        if self.gaps.len() == gaps {
            self.fixed.extend(fixed);
        }
        Ok(())
    }

    /// Adds all of the Scan's findings, or none.
    fn read(&mut self, scan: &'a Scan, acceptances: &'a [Acceptance]) -> Result<()> {
        if !scan.has_findings() {
            return Ok(());
        }
        let (mut acceptor, mut numbering) =
            (Acceptor::new(acceptances, scan), Numbering::default());
        let start = self.entries.len();
        let read = self.downloader.scan(scan, &mut |finding| {
            let covered_by = acceptor.covering(finding);
            let is_accepted = covered_by.is_some_and(|it| it.is_active(self.time));
            self.entries.push(Entry {
                scan: Some(scan),
                mark: Mark::of(finding, &mut numbering, is_accepted),
                covered_by,
                earlier: None,
                place: self.spool.add(finding),
            });
        });
        match read {
            Ok(()) => self.scans.push(scan),
            Err(_) => self.entries.truncate(start),
        }
        read
    }

    pub fn finish(mut self, acceptances: &'a [Acceptance]) -> Result<Report<'a>> {
        if self.options.baseline.is_some() {
            let fixed = compare(self.baseline, &mut self.entries);
            if self.gaps.is_empty() {
                self.fixed = fixed;
            }
        }
        if self.options.diff
            && self.threshold.is_none()
            && self.since.is_empty()
            && self.gaps.is_empty()
        {
            bail!(
                "there is no earlier run with the same type and parameters to compare with; \
                 a ScheduledScan's successfulJobsHistoryLimit must be at least 2"
            );
        }
        let (since, fixed) = (self.since, self.fixed);
        Ok(Report {
            scans: self.scans,
            entries: self.entries,
            comparison: (self.options.compares()).then_some(Comparison { since, fixed }),
            gaps: self.gaps,
            threshold: self.threshold,
            acceptances,
            time: self.time,
            texts: (self.spool.close())
                .context("cannot keep the findings in the folder $TMPDIR")?,
        })
    }
}

fn earlier_entry<'a>(
    options: &ReportOptions,
    spool: &mut Spool,
    finding: &Finding,
    scan: Option<&'a Scan>,
    mark: Mark,
) -> Entry<'a> {
    let place = match options.diff {
        true => spool.add(finding),
        false => Place::default(),
    };
    Entry {
        scan,
        mark,
        covered_by: None,
        earlier: None,
        place,
    }
}

fn failure_of(scan: &Scan) -> Option<anyhow::Error> {
    let (name, cause) = (scan.name_any(), scan.stored().error_description.as_deref());
    let problem = match scan.state() {
        State::Done => return None,
        State::Errored => format!("Scan {name} failed: {}", cause.unwrap_or_default()),
        state => format!("Scan {name} is not Done: its state is {state:?}"),
    };
    Some(anyhow::Error::msg(problem))
}

/// Notes in `now` which findings were known, and returns those that are gone.
fn compare<'a>(before: Vec<Entry<'a>>, now: &mut [Entry<'a>]) -> Vec<Entry<'a>> {
    let marks = |entries: &[Entry]| Vec::from_iter(entries.iter().map(|it| it.mark));
    let pairs = pair(&marks(&before), &marks(now));
    let mut is_gone = Vec::from_iter(before.iter().map(|it| !it.mark.is_accepted));
    for (entry, earlier) in now.iter_mut().zip(pairs) {
        let Some(earlier) = earlier else { continue };
        is_gone[earlier] = false;
        // A finding whose acceptance has expired is new, however long it has been there.
        let has_come_back = entry.covered_by.is_some() && !entry.mark.is_accepted;
        entry.earlier = (!has_come_back).then_some(before[earlier].mark.severity);
    }
    (before.into_iter().zip(is_gone))
        .filter_map(|(entry, is_gone)| is_gone.then_some(entry))
        .collect()
}
