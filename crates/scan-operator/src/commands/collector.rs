//! Gathers the findings of some runs into a report, and decides what is new or accepted.

use std::fs::File;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use kube::ResourceExt;

use super::{
    download::Downloader,
    history::Choice,
    options::ReportOptions,
    report::{Comparison, Entry, Gap, Report},
    spool::{Place, Spool},
    warn,
};
use crate::{
    accepted::{Acceptance, Acceptor},
    api::{Scan, State},
    findings::{Finding, Mark, Numbering, Places, Severity, pair},
    run::Run,
    text::quotable,
};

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
        options.remove_old_reports()?;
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

    /// Notes a reason why the report may lack findings.
    pub fn add_gap(&mut self, scan_type: &str, message: &str) {
        self.gaps.push(Gap {
            scan_type: scan_type.to_owned(),
            message: quotable(message),
        });
    }

    pub fn add(&mut self, choice: &Choice<'a>, acceptances: &'a [Acceptance]) {
        // A scan can take hours, and an acceptance can expire meanwhile.
        self.time = Timestamp::now();
        let (start, gaps, top) = (self.entries.len(), self.gaps.len(), choice.run.top());
        for &scan in &choice.run.scans {
            let problems = [failure_of(scan), self.read(scan, acceptances).err()];
            for problem in problems.into_iter().flatten() {
                self.add_gap(&scan.spec.scan_type, &format!("{problem:#}"));
            }
        }
        let (name, scan_type) = (top.name_any(), &top.spec.scan_type);
        if self.threshold.is_some() && lacks_cascade(&choice.run) {
            self.add_gap(scan_type, &format!("Scan {name} has spec.cascades, but no hook ran: install the cascading-scans hook"));
        }
        if !self.options.compares() || self.options.baseline.is_some() || !top.has_findings() {
            return;
        }
        let Some(previous) = &choice.previous else {
            return warn(&format!(
                "Scan {name} has no earlier run, so all its findings are new; a gate compares with a schedule's run, a run with --reference, or --baseline"
            ));
        };
        self.since.push(previous.top().name_any());
        let mut before = Vec::new();
        for &scan in previous.with_findings() {
            let (options, spool, mut numbering) =
                (self.options, &mut self.spool, Numbering::default());
            let read = self.downloader.scan(scan, &mut |finding| {
                let mark = Mark::of(finding, &mut numbering, false);
                before.push(earlier_entry(options, spool, finding, Some(scan), mark));
            });
            if let Err(problem) = read {
                self.add_gap(scan_type, &format!("the previous run: {problem:#}"));
            }
        }
        let fixed = compare(before, &mut self.entries[start..]);
        // What was not looked at is not fixed.
        if self.gaps.len() == gaps {
            self.fixed.extend(fixed);
        }
    }

    /// Adds all of the Scan's findings, or none.
    fn read(&mut self, scan: &'a Scan, acceptances: &'a [Acceptance]) -> Result<()> {
        if !scan.has_findings() {
            return Ok(());
        }
        let (mut acceptor, start) = (Acceptor::new(acceptances, scan), self.entries.len());
        loop {
            let mut numbering = Numbering::default();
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
            if read.is_ok() && !acceptor.starts_again() {
                break;
            }
            self.entries.truncate(start);
            read?;
        }
        acceptor.warnings.iter().for_each(|warning| warn(warning));
        self.scans.push(scan);
        Ok(())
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
            texts: (self.spool.close()).with_context(|| {
                format!(
                    "cannot keep the findings in {}; set $TMPDIR",
                    std::env::temp_dir().display()
                )
            })?,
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

/// Whether the run asked for a cascade, which nothing can have started.
fn lacks_cascade(run: &Run<&Scan>) -> bool {
    let top = run.top();
    top.spec.cascades.is_some()
        && top.state() == State::Done
        && top.hooks().next().is_none()
        && run.scans.len() == 1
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
    let earlier_marks = Vec::from_iter(before.iter().map(|it| &it.mark));
    let pairs = pair(
        &earlier_marks,
        &Vec::from_iter(now.iter().map(|it| &it.mark)),
    );
    let places = Places::of(&earlier_marks);
    let mut is_gone = Vec::from_iter(before.iter().map(|it| !it.mark.is_accepted));
    for (entry, earlier) in now.iter_mut().zip(pairs) {
        let Some(earlier) = earlier else { continue };
        is_gone[earlier] = false;
        // A finding whose acceptance has expired is new, however long it has been there.
        let has_come_back = entry.covered_by.is_some() && !entry.mark.is_accepted;
        let is_new = has_come_back || places.lack(&entry.mark);
        entry.earlier = (!is_new).then_some(before[earlier].mark.severity);
    }
    (before.into_iter().zip(is_gone))
        .filter_map(|(entry, is_gone)| is_gone.then_some(entry))
        .collect()
}
