//! Counts a run's open, new and accepted findings, in memory that does not grow with their number.

use ctrl_common::{Failure, FailureKind};

use super::{plan::Count, record::Counts};
use crate::{
    accepted::Acceptor,
    api::Scan,
    findings::{self, Finding, Severity},
    s3::{self, Bucket, Keys, Presence},
};

/// How many findings of the previous run are held at once, at 8 bytes each. Larger runs are
/// compared in parts, with one reading of both files for each part.
const MOST_HELD: usize = 250_000;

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
) -> Result<Counts, Failure> {
    in_parts(&(bucket, store), count, MOST_HELD).await
}

async fn in_parts(files: &impl Files, count: &Count, most_held: usize) -> Result<Counts, Failure> {
    let (mut counts, mut earlier) = (Counts::default(), Earlier::default());
    let (mut previous, mut parts) = (count.previous.as_deref(), 1);
    if let Some(scan) = previous {
        let hold = |finding: &Finding| {
            if earlier.0.len() < most_held {
                earlier.add(finding);
            }
        };
        match files.read(scan, hold).await {
            Ok(total) => parts = total.div_ceil(most_held).max(1) as u64,
            // With nothing to compare them with, all findings are new.
            Err(failure) if failure.kind() == FailureKind::Stall => {
                (previous, earlier) = (None, Earlier::default());
            }
            Err(failure) => return Err(failure),
        }
    }
    for part in 0..parts {
        let is_in_part = |finding: &Finding| parts == 1 || finding.identity() % parts == part;
        if let Some(scan) = previous.filter(|_| parts > 1) {
            earlier.0.clear();
            let hold = |finding: &Finding| {
                if is_in_part(finding) {
                    earlier.add(finding);
                }
            };
            files.read(scan, hold).await?;
        }
        earlier.0.sort_unstable();
        let mut acceptor = Acceptor::new(&count.acceptances, &count.scan);
        let tally = |finding: &Finding| {
            let acceptance = acceptor.covering(finding);
            if !is_in_part(finding) {
                return;
            }
            let (severity, is_new) = (finding.severity() as usize, !earlier.take(finding));
            if let Some(acceptance) = acceptance {
                counts.accepted[severity] += 1;
                counts.accepted_until = (counts.accepted_until.into_iter())
                    .chain(acceptance.expires)
                    .min();
            } else {
                counts.open[severity] += 1;
                counts.new[severity] += u32::from(is_new);
            }
        };
        files.read(&count.scan, tally).await?;
    }
    Ok(counts)
}

/// Findings of the previous run. Each has 61 bits of its identity, then 2 bits for its severity,
/// then a bit that is set once it has been paired.
#[derive(Default)]
struct Earlier(Vec<u64>);

impl Earlier {
    fn entry(finding: &Finding, severity: Severity) -> u64 {
        finding.identity() << 3 | (severity as u64) << 1
    }

    fn add(&mut self, finding: &Finding) {
        self.0.push(Self::entry(finding, finding.severity()));
    }

    /// Pairs the finding with an earlier one that was at least as severe. The list must be sorted.
    fn take(&mut self, finding: &Finding) -> bool {
        let severities = &Severity::ALL[finding.severity() as usize..];
        !self.0.is_empty()
            && severities.iter().any(|severity| {
                let entry = Self::entry(finding, *severity);
                // Marking the last of equal entries keeps the list sorted.
                let end = self.0.partition_point(|other| *other <= entry);
                let found = self.0[..end].last_mut().filter(|last| **last == entry);
                found.map(|last| *last |= 1).is_some()
            })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::{
        accepted::Acceptance,
        fixtures::{changed, scan},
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
                visit(&Finding::parse(text.as_bytes(), 100).unwrap());
            }
            Ok(run.spec.parameters.len())
        }
    }

    #[tokio::test]
    async fn a_finding_is_new_if_it_was_absent_rarer_or_less_severe_in_any_number_of_parts() {
        let run = |list: &str| {
            Arc::new(scan(
                json!({"spec": {"parameters": Vec::from_iter(list.split_whitespace())}}),
            ))
        };
        let spec = json!({"match": {"name": "ok"}, "reason": "test"});
        let accepted = changed(
            json!({"metadata": {"namespace": "lab", "name": "a"}}),
            json!({"spec": spec}),
        );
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
            ("a=low ?", "a=low", Some([[1, 0], [1, 0], [0, 0]])),
            ("a=low", "a=low ?", None),
        ] {
            let count = Count {
                scan: run(now),
                previous: Some(run(before)),
                acceptances: vec![Acceptance::read(&accepted).unwrap()],
                basis: 0,
            };
            for most_held in [1, 2, MOST_HELD] {
                let counts = in_parts(&Parameters, &count, most_held).await.ok();
                let counts =
                    counts.map(|it| [it.open, it.new, it.accepted].map(|it| [it[1], it[3]]));
                assert_eq!(
                    counts, expected,
                    "{before}, then {now}, {most_held} at once"
                );
            }
        }
    }
}
