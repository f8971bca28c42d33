//! Counts a run's open, new and accepted findings, in memory that does not grow with their number.

use std::sync::Arc;

use ctrl_common::{Failure, FailureKind};

use super::{plan::Count, record::Counts};
use crate::{
    accepted::{Acceptance, Acceptor},
    api::Scan,
    findings::{self, Finding, Known, Remembered, Severity},
    s3::{self, Bucket, Keys, Presence},
};

/// How many findings of the previous run are held at once, at 8 bytes each. Larger runs are
/// compared in parts, with one reading of both files for each part.
const MOST_HELD: usize = 250_000;
/// Findings with one key cannot be parted, so a part can be this many times as large.
const MOST_EXCESS: usize = 4;

/// The counts, and the findings of high severity unless they are too many.
pub type Counted = (Counts, Option<Remembered>);

/// Where the findings of runs are.
trait Files {
    /// Shows `visit` each of the run's findings, and returns their number.
    async fn read(&self, run: &Scan, visit: impl FnMut(&Finding)) -> Result<usize, Failure>;
}

impl Files for (&Bucket, &s3::Settings) {
    async fn read(&self, run: &Scan, visit: impl FnMut(&Finding)) -> Result<usize, Failure> {
        let (bucket, key) = (self.0, Keys::of(run, self.1).findings);
        match bucket.presence(&key).await? {
            Presence::Present => findings::stream(bucket, &key, visit).await,
            _ => Err(Failure::stall(
                "findings.json",
                "the store does not have it, or denies reading it",
            )),
        }
    }
}

/// A file that is missing or is no list of findings gives a stall.
pub async fn count(
    bucket: &Bucket,
    store: &s3::Settings,
    count: &Count,
) -> Result<Counted, Failure> {
    in_parts(&(bucket, store), count, MOST_HELD).await
}

async fn in_parts(files: &impl Files, count: &Count, most_held: usize) -> Result<Counted, Failure> {
    let mut earlier = Earlier {
        scans: count.previous.as_deref(),
        parts: 1,
        most_held,
    };
    let (mut known, entries) = earlier.read(files, 0).await?;
    if entries > most_held {
        earlier.parts = entries.div_ceil(most_held) as u64;
        known = None;
    }
    let scans = count.run.with_findings();
    let mut scans = Vec::from_iter(scans.map(|it| (it, Acceptor::new(&count.acceptances, it))));
    'reading: loop {
        let mut tally = Tally::new(count);
        for part in 0..earlier.parts {
            let mut known = match known.take() {
                None => earlier.read(files, part).await?.0,
                read => read,
            };
            tally.is_compared &= known.is_some();
            let (known, mut is_void) = (known.get_or_insert_default(), false);
            for (scan, acceptor) in &mut scans {
                let add = |finding: &Finding| {
                    let acceptance = acceptor.covering(finding);
                    if earlier.is_in(part, finding) {
                        tally.add(finding, acceptance, known);
                    }
                };
                files.read(scan, add).await?;
                is_void |= acceptor.starts_again();
            }
            if is_void {
                continue 'reading;
            }
        }
        return Ok(tally.finish());
    }
}

/// The files of the previous run.
struct Earlier<'a> {
    scans: Option<&'a [Arc<Scan>]>,
    parts: u64,
    most_held: usize,
}

impl Earlier<'_> {
    fn is_in(&self, part: u64, finding: &Finding) -> bool {
        self.parts == 1 || finding.comparison_key() % self.parts == part
    }

    /// The findings of one part, if they can be read and held, and the number of their entries.
    async fn read(&self, files: &impl Files, part: u64) -> Result<(Option<Known>, usize), Failure> {
        let Some(scans) = self.scans else {
            return Ok((None, 0));
        };
        let (mut known, mut entries) = (Known::default(), 0);
        let limit = if self.parts == 1 {
            self.most_held
        } else {
            MOST_HELD * MOST_EXCESS
        };
        for scan in scans {
            let hold = |finding: &Finding| {
                if self.is_in(part, finding) {
                    entries += 1 + finding.places().len();
                    if entries <= limit {
                        known.add(finding);
                    }
                }
            };
            match files.read(scan, hold).await {
                Err(failure) if failure.kind() == FailureKind::Stall => return Ok((None, 0)),
                read => read?,
            };
        }
        known.sort();
        Ok(((entries <= limit).then_some(known), entries))
    }
}

struct Tally<'a> {
    count: &'a Count,
    counts: Counts,
    /// By severity, the open findings that are new, and those of them whose acceptance has expired.
    new: [u32; 4],
    back: [u32; 4],
    /// Whether the previous run's files could be read.
    is_compared: bool,
    highs: Option<Known>,
    remembered: Remembered,
}

impl<'a> Tally<'a> {
    fn new(count: &'a Count) -> Self {
        Self {
            count,
            counts: Counts::default(),
            new: [0; 4],
            back: [0; 4],
            is_compared: true,
            highs: count.highs.clone(),
            remembered: Remembered::default(),
        }
    }

    fn add(&mut self, finding: &Finding, acceptance: Option<&Acceptance>, known: &mut Known) {
        let (at, remembered) = (finding.severity() as usize, Some(&mut self.remembered));
        let is_new = match (finding.severity(), &mut self.highs) {
            (Severity::High, Some(highs)) => {
                // Its earlier self must not also stand for a less severe finding.
                known.judge(finding, None);
                highs.judge(finding, remembered)
            }
            (Severity::High, None) => known.judge(finding, remembered),
            _ => known.judge(finding, None),
        };
        match acceptance {
            Some(acceptance) if acceptance.is_active(self.count.now) => {
                self.counts.accepted[at] += 1;
                let until = self.counts.accepted_until.into_iter();
                self.counts.accepted_until = until.chain(acceptance.expires).min();
            }
            expired => {
                self.counts.open[at] += 1;
                self.new[at] += u32::from(is_new || expired.is_some());
                self.back[at] += u32::from(expired.is_some());
            }
        }
    }

    fn finish(mut self) -> Counted {
        for (at, severity) in Severity::ALL.into_iter().enumerate() {
            let is_recorded = severity == Severity::High && self.highs.is_some();
            self.counts.new[at] = match self.is_compared || is_recorded || self.counts.open[at] == 0
            {
                true => Some(self.new[at]),
                false => Some(self.back[at]).filter(|back| *back > 0),
            };
        }
        match &self.highs {
            // What a failed Scan of the cascade did not look at is not fixed.
            Some(highs) if !self.count.run.is_complete() => self.remembered.add_missing(highs),
            None if !self.is_compared => self.remembered.mark_none_as_new(),
            _ => {}
        }
        (self.counts, self.remembered.finish())
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::json;

    use super::*;
    use crate::{
        fixtures::{changed, scan},
        run::Run,
    };

    /// Takes a run's findings from its parameters, which are like `a=low`. The file is cut off at `?`.
    struct Parameters;

    impl Files for Parameters {
        async fn read(
            &self,
            run: &Scan,
            mut visit: impl FnMut(&Finding),
        ) -> Result<usize, Failure> {
            for word in &run.spec.parameters {
                let (name, severity) = word
                    .split_once('=')
                    .ok_or(Failure::stall("file", "cut off"))?;
                let text = json!({"name": name, "severity": severity}).to_string();
                visit(&Finding::parse(&text, 100).unwrap());
            }
            Ok(run.spec.parameters.len())
        }
    }

    /// A plus sign parts the Scans of the run. One that has `!` has failed.
    fn run(lists: &str) -> Run {
        let one = |list: &str| {
            let state = if list == "!" { "Errored" } else { "Done" };
            let spec = json!({"parameters": Vec::from_iter(list.split_whitespace())});
            Arc::new(scan(json!({"spec": spec, "status": {"state": state}})))
        };
        Run {
            scans: lists.split('+').map(one).collect(),
        }
    }

    fn count(before: Option<&str>, now: &str) -> Count {
        let acceptances =
            [("ok", None), ("expired", Some(Timestamp::UNIX_EPOCH))].map(|(name, expires)| {
                let spec = json!({"match": {"name": name}, "reason": "test", "expires": expires});
                let metadata = json!({"namespace": "lab", "name": name});
                Acceptance::read(&changed(
                    json!({"metadata": metadata}),
                    json!({"spec": spec}),
                ))
                .unwrap()
            });
        Count {
            run: run(now),
            previous: before.map(|it| run(it).scans),
            highs: None,
            acceptances: acceptances.into(),
            now: Timestamp::UNIX_EPOCH,
            basis: 0,
        }
    }

    #[tokio::test]
    async fn high_findings_are_compared_with_the_record_and_a_recount_changes_nothing() {
        let mut remembered = None::<Remembered>;
        for (now, expected) in [
            ("a=high+b=high", None),
            ("a=high c=high+b=high", Some(1)),
            ("a=high c=high+!", Some(0)),
            ("a=high a=high+b=high", Some(1)),
            ("a=high c=high", Some(1)),
        ] {
            let mut count = count(None, now);
            count.highs = remembered.as_ref().map(Remembered::after);
            let (counts, kept) = in_parts(&Parameters, &count, MOST_HELD).await.unwrap();
            assert_eq!(counts.new[3], expected, "{now}");
            remembered = serde_json::from_value(json!(kept)).unwrap();
            count.highs = remembered.as_ref().map(Remembered::before);
            let (counts, again) = in_parts(&Parameters, &count, MOST_HELD).await.unwrap();
            assert_eq!(
                (counts.new[3], again),
                (expected.or(Some(0)), kept),
                "{now}"
            );
        }
        let many = count(Some(""), &"a=high ".repeat(1001));
        assert_eq!(
            in_parts(&Parameters, &many, MOST_HELD).await.unwrap().1,
            None
        );
    }

    #[tokio::test]
    async fn a_finding_is_new_if_it_was_absent_rarer_or_less_severe_in_any_number_of_parts() {
        const UNKNOWN: u32 = u32::MAX;
        // The open, new and accepted findings, each of low and of high severity.
        for (before, now, expected) in [
            ("", "a=low", Some([[1, 0], [1, 0], [0, 0]])),
            (
                "b=low a=low d=low",
                "a=low c=high b=low",
                Some([[2, 1], [0, 1], [0, 0]]),
            ),
            (
                "a=low a=low",
                "a=low a=low a=low a=low",
                Some([[4, 0], [2, 0], [0, 0]]),
            ),
            (
                "a=low b=high",
                "a=high b=low",
                Some([[1, 1], [0, 1], [0, 0]]),
            ),
            (
                "a=high a=low",
                "a=low a=high",
                Some([[1, 1], [0, 0], [0, 0]]),
            ),
            (
                "a=low b=low",
                "ok=high a=low",
                Some([[1, 0], [0, 0], [0, 1]]),
            ),
            ("a=low ?", "a=low", Some([[1, 0], [UNKNOWN, 0], [0, 0]])),
            (
                "expired=high",
                "expired=high",
                Some([[0, 1], [0, 1], [0, 0]]),
            ),
            (
                "a=low+b=high",
                "b=high+a=low c=high",
                Some([[1, 2], [0, 1], [0, 0]]),
            ),
            ("a=low", "a=low ?", None),
        ] {
            let count = count(Some(before), now);
            for most_held in [1, 2, MOST_HELD] {
                let counts = in_parts(&Parameters, &count, most_held).await.ok();
                let counts = counts.map(|(it, _)| {
                    [
                        it.open,
                        it.new.map(|new| new.unwrap_or(UNKNOWN)),
                        it.accepted,
                    ]
                    .map(|it| [it[1], it[3]])
                });
                assert_eq!(
                    counts, expected,
                    "{before}, then {now}, {most_held} at once"
                );
            }
        }
    }
}
