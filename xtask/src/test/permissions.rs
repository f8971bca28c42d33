//! Fails a run of the tests if the shipped roles grant something that none of them needed.

use std::path::Path;

use anyhow::{Result, ensure};
use testbed::rbac;

const TO_GRANT_IT: &str = "RBAC lets it give its Jobs only what it holds itself";
const OWNER_REFERENCES: &str = "only the admission plugin OwnerReferencesPermissionEnforcement asks for it, in no request of its own";

/// Permissions that no request shows a need for, and why they are granted all the same.
const EXCEPTIONS: [(&str, &str); 5] = [
    (
        "scan-operator create scheduledscans.execution.securecodebox.io",
        "a server-side apply that creates an object needs it, but is logged as a patch",
    ),
    (
        "scan-operator get scans/status.execution.securecodebox.io",
        TO_GRANT_IT,
    ),
    (
        "scan-operator delete parsedefinitions.execution.securecodebox.io",
        OWNER_REFERENCES,
    ),
    (
        "scan-operator update scans/finalizers.execution.securecodebox.io",
        OWNER_REFERENCES,
    ),
    (
        "scan-operator update scheduledscans/finalizers.execution.securecodebox.io",
        OWNER_REFERENCES,
    ),
];

pub fn check(records: &Path) -> Result<()> {
    let grants = rbac::shipped_grants()?;
    let granted: Vec<_> = grants.iter().map(ToString::to_string).collect();
    let unused = rbac::unused(grants, records)?;
    let unused: Vec<_> = unused.iter().map(ToString::to_string).collect();
    let faults = faults(&granted, &unused, &EXCEPTIONS);
    ensure!(
        faults.is_empty(),
        "the shipped roles do not match what the tests needed:\n  {}\n\
         Take each out of the chart, test it, or explain it in {}. The records are in {}.",
        faults.join("\n  "),
        file!(),
        records.display()
    );
    let (all, used) = (granted.len(), granted.len() - unused.len());
    println!("The tests needed {used} of the {all} shipped permissions. The others:");
    for (grant, why) in EXCEPTIONS {
        if unused.iter().any(|it| it == grant) {
            println!("  {grant}: {why}");
        }
    }
    Ok(())
}

fn faults(granted: &[String], unused: &[String], exceptions: &[(&str, &str)]) -> Vec<String> {
    let unexplained = unused
        .iter()
        .filter(|grant| !exceptions.iter().any(|(excepted, _)| excepted == grant))
        .map(|grant| format!("never needed: {grant}"));
    let outdated = exceptions
        .iter()
        .filter(|(excepted, _)| !granted.iter().any(|grant| grant == excepted))
        .map(|(excepted, _)| format!("an exception, but not granted: {excepted}"));
    unexplained.chain(outdated).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unused_grant_needs_an_exception_and_an_exception_a_grant() {
        let granted = ["a get pods", "a delete pods", "a list pods"].map(str::to_owned);
        assert_eq!(
            faults(
                &granted,
                &granted[..2],
                &[("a get pods", ""), ("a get jobs", "")]
            ),
            [
                "never needed: a delete pods",
                "an exception, but not granted: a get jobs"
            ]
        );
    }
}
