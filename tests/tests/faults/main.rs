//! A seeded sample of `cargo xtask faults`, and a short `cargo xtask soak`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use testbed::faults::{Campaign, Scenario, Soak, Stage};
use testbed::{PATIENCE, StoreKind};

fn sample(driver_only: bool) -> Campaign {
    Campaign {
        filters: Vec::new(),
        driver_only,
        sample: Some(1),
        seed: 1,
        jobs: 8,
        patience: PATIENCE,
        verbose: false,
    }
}

async fn each_call_of_the_driver_survives_a_fault(store: StoreKind) -> Result<()> {
    let mut scenarios = Scenario::all()?;
    scenarios.retain(|scenario| scenario.name == "cosi-sidecar");
    let stage = Stage::start(&scenarios, None, store).await?;
    let outcome = sample(true).run(&stage, &scenarios, |_, _| {}).await?;
    assert!(outcome.failed.is_empty(), "{:#?}", outcome.failed);
    assert_eq!(outcome.passed.len(), 5, "a step made no call");
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn on_minio_each_step_survives_a_fault() -> Result<()> {
    each_call_of_the_driver_survives_a_fault(StoreKind::Minio).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn on_garage_each_step_survives_a_fault() -> Result<()> {
    each_call_of_the_driver_survives_a_fault(StoreKind::Garage).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_step_ends_as_a_clean_run_does_after_a_fault() -> Result<()> {
    let scenarios = Scenario::all()?;
    let stage = Stage::start(&scenarios, None, StoreKind::SeaweedFs).await?;
    let campaign = sample(false);
    let outcome = campaign.run(&stage, &scenarios, |_, _| {}).await?;
    for (point, failure) in &outcome.failed {
        eprintln!("cargo xtask faults {point}\n{failure}");
    }
    eprintln!("out of {:?}", outcome.points);
    assert!(outcome.failed.is_empty());
    assert!(outcome.passed.len() >= 30, "a step made no write");

    // The invariants that ask the store can fail: here the user breaks them.
    let cosi = "/apis/objectstorage.k8s.io/v1alpha1";
    let bucket = json!({
        "apiVersion": "objectstorage.k8s.io/v1alpha1", "kind": "Bucket", "metadata": {"name": "LIFE"},
        "spec": {"driverName": "RUN", "bucketClassName": "RUN", "protocols": ["S3"], "bucketClaim": {"namespace": "RUN", "name": "LIFE"}},
    });
    let claim = json!({
        "apiVersion": "objectstorage.k8s.io/v1alpha1", "kind": "BucketClaim", "metadata": {"name": "LIFE"},
        "spec": {"existingBucketName": "LIFE", "protocols": ["S3"]},
    });
    // The step that breaks the Bucket has to know its name.
    let named_bucket = json!({"name": "claim", "expect": ["bucketclaims/LIFE status.bucketReady=true"], "do": [
        {"send": format!("POST {cosi}/buckets"), "body": bucket},
        {"send": format!("POST {cosi}/namespaces/RUN/bucketclaims"), "body": claim},
    ]});
    let bucket = format!("{cosi}/buckets/LIFE");
    let unguarded = json!({"metadata": {"finalizers": null}});
    let scan = "/apis/execution.securecodebox.io/v1/namespaces/RUN/scans/LIFE/status";
    let done = json!({"status": {"state": "Done"}});
    for (name, first, step, path, patch, expected) in [
        (
            "cosi-sidecar",
            Some(named_bucket),
            2,
            &*bucket,
            unguarded,
            "has a live key",
        ),
        (
            "scan",
            None,
            1,
            scan,
            done,
            "is Done without \"findings.json\"",
        ),
    ] {
        let file = format!("tests/src/faults/scenarios/{name}.yaml");
        let mut scenario = testbed::read_manifests(testbed::workspace_root().join(file))?.remove(0);
        if let Some(first) = first {
            scenario["steps"][0] = first;
        }
        scenario["steps"][step]["do"] = json!([{"send": format!("PATCH {path}"), "body": patch}]);
        let broken: [Arc<Scenario>; 1] = [Arc::new(serde_json::from_value(scenario)?)];
        let outcome = campaign.run(&stage, &broken, |_, _| {}).await;
        let error = format!("{:#}", outcome.expect_err(name));
        assert!(error.contains(expected), "{error}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn all_controllers_work_again_after_a_restart_an_outage_and_a_restore() -> Result<()> {
    let soak = Soak {
        outage: Duration::from_secs(2),
        duration: Duration::ZERO,
        pause: Duration::from_millis(100),
    };
    let seen = soak.run(None, |phase| eprintln!("{phase}")).await?;
    let recoveries = Vec::from_iter(seen.recoveries.values().map(Vec::len));
    assert_eq!(recoveries, [3; 4]);
    Ok(())
}
