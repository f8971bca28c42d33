//! What depends on how the real Job controller and kubelet treat a container that fails.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::{eventually, scan};

use super::{BUCKET, LAB, Lab, sleeper};

impl Lab<'_> {
    /// Starts a Scan whose scanner restarts on failure, complains of its argument and exits with 1.
    async fn failing(&self, name: &str, annotations: Value) -> Result<()> {
        let probe = self
            .cluster
            .get(&scan::path(LAB, "scantypes/probe"))
            .await?;
        let mut kind = scan::object("ScanType", LAB, name, probe["spec"].clone());
        kind["metadata"]["annotations"] = annotations;
        let job = &mut kind["spec"]["jobTemplate"]["spec"];
        job["backoffLimit"] = json!(2);
        job["template"]["spec"]["restartPolicy"] = json!("OnFailure");
        job["template"]["spec"]["containers"][0] = sleeper("nonsense");
        let spec = json!({"scanType": name, "parameters": [], "hookSelector": {"matchLabels": {"none": "none"}}});
        let objects = [kind, scan::object("Scan", LAB, name, spec)];
        self.cluster.apply_all(&objects).await.map(drop)
    }

    pub(super) async fn exit_code(&self) -> Result<()> {
        let annotations =
            json!({"flotilla/success-exit-codes": "1", "flotilla/missing-result": "empty"});
        self.failing("exit-code", annotations).await?;
        let path = scan::path(LAB, "scans/exit-code");
        let scan = eventually("the scanner has ended", async || {
            let scan = self.cluster.get(&path).await?;
            let state = &scan["status"]["state"];
            ensure!(state == "Parsing" || state == "Errored", "it is {state}");
            Ok(scan)
        })
        .await?;
        let status = &scan["status"];
        ensure!(
            status["state"] == "Parsing",
            "{}",
            status["errorDescription"]
        );
        let uid = scan["metadata"]["uid"].as_str().context("no UID")?;
        let scanners = format!("flotilla/scan-uid={uid},securecodebox.io/job-type=scanner");
        ensure!(
            self.site.pods(LAB, &scanners).await?.len() == 1,
            "it ran more than once"
        );
        // The parser would keep failing on the empty result.
        self.cluster.delete(&path).await.map(drop)
    }

    pub(super) async fn crash(&self) -> Result<()> {
        self.failing("crash", json!({})).await?;
        let scan = scan::ended(self.cluster, LAB, "crash").await?;
        let uid = scan["metadata"]["uid"].as_str().context("no UID")?;
        let path = format!("/{BUCKET}/scan-{uid}/failed-container.log");
        let (_, log) = self.site.store.admin().request("GET", &path, "").await?;
        ensure!(log.contains("nonsense"), "the log is {log:?}");
        Ok(())
    }
}
