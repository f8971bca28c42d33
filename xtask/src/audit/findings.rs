//! Violations, in a form in which any two auditors' can be compared.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::{Result, bail, ensure};

/// The constraint's kind, then the object's kind, namespace and name, then the message.
pub type Finding = [String; 5];

/// A multiset of findings, with messages cut as Gatekeeper cuts them.
#[derive(Clone)]
pub struct Findings(Vec<Finding>);

impl FromIterator<Finding> for Findings {
    fn from_iter<I: IntoIterator<Item = Finding>>(findings: I) -> Self {
        let cut = |mut finding: Finding| {
            let message = &mut finding[4];
            if message.len() > 256 {
                message.replace_range(message.floor_char_boundary(253).., "...");
            }
            finding
        };
        Self(findings.into_iter().map(cut).collect())
    }
}

impl Findings {
    /// Each finding, as often as it was made.
    pub fn iter(&self) -> impl Iterator<Item = &Finding> {
        self.0.iter()
    }

    /// Compares the findings on the model cluster's own objects, and returns their number.
    /// What the API server creates by itself depends on its version, and changes over time.
    pub fn agree_with(&self, theirs: &Self, who: &str) -> Result<usize> {
        let of_model = |finding: &&Finding| is_of_model(&finding[2], &finding[3]);
        let mut surplus = BTreeMap::<&Finding, i64>::new();
        for (findings, sign) in [(self, 1), (theirs, -1)] {
            for finding in findings.iter().filter(of_model) {
                *surplus.entry(finding).or_default() += sign;
            }
        }
        ensure!(
            !surplus.is_empty(),
            "neither we nor {who} found anything to compare"
        );
        surplus.retain(|_, count| *count != 0);
        if surplus.is_empty() {
            return Ok(self.iter().filter(of_model).count());
        }

        let mut report = format!("our findings differ from those of {who}");
        for (label, sign) in [("only ours", 1), ("only theirs", -1)] {
            let mut by_kind = BTreeMap::<&str, (i64, &Finding)>::new();
            for (finding, count) in surplus.iter().filter(|(_, count)| count.signum() == sign) {
                by_kind.entry(&finding[0]).or_insert((0, finding)).0 += count.abs();
            }
            for (kind, (count, example)) in by_kind {
                write!(
                    report,
                    "\n  {label}: {count} of {kind}, such as {:?}",
                    &example[1..]
                )?;
            }
        }
        bail!(report)
    }
}

/// Whether an object belongs to the model cluster.
pub fn is_of_model(namespace: &str, name: &str) -> bool {
    if namespace.is_empty() {
        name
    } else {
        namespace
    }
    .starts_with("team-")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn findings(rows: &[(&str, &str)]) -> Findings {
        let finding =
            |&(namespace, message)| ["K", "Pod", namespace, "p", message].map(str::to_owned);
        rows.iter().map(finding).collect()
    }

    #[test]
    fn findings_are_compared_as_multisets_of_cut_messages() {
        let (fits, long) = ("x".repeat(256), "x".repeat(257));
        let cut = "x".repeat(253) + "...";
        let (a, b) = (("team-1", "a"), ("team-1", "b"));
        let cases = [
            ("order", vec![a, b], vec![b, a], Some(2)),
            ("a repeat of ours", vec![a, a], vec![a], None),
            ("a repeat of theirs", vec![a], vec![a, a], None),
            ("another message", vec![a], vec![b], None),
            ("nothing at all", vec![], vec![], None),
            (
                "outside the model",
                vec![a, ("default", "b")],
                vec![a],
                Some(1),
            ),
            (
                "257 bytes",
                vec![("team-1", &long)],
                vec![("team-1", &cut)],
                Some(1),
            ),
            (
                "256 bytes",
                vec![("team-1", &fits)],
                vec![("team-1", &cut)],
                None,
            ),
        ];
        for (name, ours, theirs, expected) in cases {
            let outcome = findings(&ours).agree_with(&findings(&theirs), "them");
            assert_eq!(outcome.ok(), expected, "{name}");
        }
    }
}
