//! `cargo xtask conformance`: our results against public test data.

mod cosi;
mod golden;
mod scan;
mod suites;

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

pub async fn run(corpus: &Path) -> Result<()> {
    let corpus = corpus
        .canonicalize()
        .with_context(|| format!("no corpus at {}", corpus.display()))?;
    let library = corpus.join("gatekeeper-library");
    let program = testbed::binary("audit-manager")?;

    let passed = [
        check("COSI types and CRDs", cosi::crds(&corpus)).await,
        check("library suites", suites::verify(&program, &library)).await,
        check(
            "library suites without CEL",
            suites::verify_without_cel(&program, &library),
        )
        .await,
        check("Rego against OPA", suites::differential(&library)).await,
        check(
            "OPA's test cases",
            suites::language("opa_cases", &corpus.join("opa"), "docs/reference/rego.md"),
        )
        .await,
        check(
            "CEL's specification",
            suites::language(
                "cel_spec",
                &corpus.join("cel-spec"),
                "docs/reference/cel.md",
            ),
        )
        .await,
        check(
            "Gatekeeper's findings, on its CRDs",
            golden::with_cel(&program, &corpus),
        )
        .await,
        check(
            "Gatekeeper's findings without CEL, on our CRDs",
            golden::rego_only(&program, &corpus),
        )
        .await,
        check("secureCodeBox's CRDs", scan::schemas(&corpus)).await,
        check("secureCodeBox's charts", scan::jobs(&corpus)).await,
    ];
    let failed = passed.iter().filter(|passed| !**passed).count();
    ensure!(failed == 0, "{failed} of {} checks failed", passed.len());
    Ok(())
}

/// Reports one check. A failure does not keep the others from running.
async fn check(name: &str, check: impl Future<Output = Result<String>>) -> bool {
    let started = Instant::now();
    let outcome = check.await;
    match &outcome {
        Ok(summary) => println!("ok    {name}: {summary} ({:.0?})", started.elapsed()),
        Err(error) => println!("FAIL  {name}: {error:#}"),
    }
    outcome.is_ok()
}
