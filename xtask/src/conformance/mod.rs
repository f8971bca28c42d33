//! `cargo xtask conformance`: our results against public test data.

mod cosi;
mod golden;
mod kyverno;
mod pod_security;
mod scan;
mod suites;
mod vap;

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

/// Runs the checks that have `only` in their names.
pub async fn run(corpus: &Path, only: &str) -> Result<()> {
    let corpus = corpus
        .canonicalize()
        .with_context(|| format!("no corpus at {}", corpus.display()))?;
    let library = corpus.join("gatekeeper-library");
    let program = testbed::binary("audit-manager")?;

    let passed = [
        check(only, "COSI types and CRDs", cosi::crds(&corpus)).await,
        check(only, "library suites", suites::verify(&program, &library)).await,
        check(
            only,
            "library suites without CEL",
            suites::verify_without_cel(&program, &library),
        )
        .await,
        check(only, "Rego against OPA", suites::differential(&library)).await,
        check(
            only,
            "OPA's test cases",
            suites::language("opa_cases", &corpus.join("opa"), "docs/reference/rego.md"),
        )
        .await,
        check(
            only,
            "CEL's specification",
            suites::language(
                "cel_spec",
                &corpus.join("cel-spec"),
                "docs/reference/cel.md",
            ),
        )
        .await,
        check(
            only,
            "Gatekeeper's findings, on its CRDs",
            golden::with_cel(&program, &corpus),
        )
        .await,
        check(
            only,
            "Gatekeeper's findings without CEL, on our CRDs",
            golden::rego_only(&program, &corpus),
        )
        .await,
        check(
            only,
            "Pod Security",
            pod_security::fixtures(&program, &corpus),
        )
        .await,
        check(only, "admission policies", vap::cases(&program, &corpus)).await,
        check(only, "Kyverno's tests", kyverno::tests(&program, &corpus)).await,
        check(only, "secureCodeBox's CRDs", scan::schemas(&corpus)).await,
        check(only, "secureCodeBox's charts", scan::jobs(&corpus)).await,
    ];
    let passed = Vec::from_iter(passed.into_iter().flatten());
    ensure!(!passed.is_empty(), "no check has {only:?} in its name");
    let failed = passed.iter().filter(|passed| !**passed).count();
    ensure!(failed == 0, "{failed} of {} checks failed", passed.len());
    Ok(())
}

/// Reports one check. A failure does not keep the others from running. `None` if it is skipped.
async fn check(
    only: &str,
    name: &str,
    check: impl Future<Output = Result<String>>,
) -> Option<bool> {
    if !name.to_lowercase().contains(&only.to_lowercase()) {
        return None;
    }
    let started = Instant::now();
    let outcome = check.await;
    match &outcome {
        Ok(summary) => println!("ok    {name}: {summary} ({:.0?})", started.elapsed()),
        Err(error) => println!("FAIL  {name}: {error:#}"),
    }
    Some(outcome.is_ok())
}
