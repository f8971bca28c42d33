//! All five controllers, under their shipped RBAC, through a restore of etcd.
//!
//! Each controller's part does some work before the snapshot, more that the restore undoes, and
//! some after it.

mod audit;
mod cosi;
mod scan;
mod token;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use testbed::{ControlPlane, Process, Signal, eventually, workspace_root};

use self::{audit::Audit, cosi::Cosi, scan::Scans, token::Tokens};

/// More revisions than the cluster makes by itself while a test lasts.
const GAP: u32 = 400;

#[derive(Clone, Copy, PartialEq)]
enum Revision {
    /// It stays behind the one that the controllers know.
    Behind,
    /// It has passed that one by the time that they look.
    CaughtUp,
    /// The restore raises it, as etcd's manual advises.
    Bumped,
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn after_a_plain_restore() -> Result<()> {
    all_carry_on(Revision::Behind).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn after_a_restore_whose_revision_has_caught_up() -> Result<()> {
    all_carry_on(Revision::CaughtUp).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn after_a_restore_with_a_revision_bump() -> Result<()> {
    all_carry_on(Revision::Bumped).await
}

async fn all_carry_on(revision: Revision) -> Result<()> {
    let (cluster, store) = tokio::try_join!(ControlPlane::start(), testbed::ObjectStore::start())?;
    let (cluster, key) = (&cluster, store.admin());
    let (audit, tokens, scans, cosi) = tokio::try_join!(
        Audit::start(cluster),
        Tokens::start(cluster),
        Scans::start(cluster, key),
        Cosi::start(cluster, key),
    )?;

    let snapshot = cluster.snapshot().await?;
    advance(cluster, GAP).await?;
    tokio::try_join!(audit.lost(), tokens.lost(), scans.lost(), cosi.lost())?;

    let processes = [
        &audit.process,
        &tokens.process,
        &scans.process,
        &cosi.controller,
        &cosi.sidecar,
    ];
    let signal = |signal| processes.iter().try_for_each(|it| it.signal(signal));
    if revision == Revision::CaughtUp {
        signal(Signal::SIGSTOP)?;
    }
    let old = advance(cluster, 1).await?;
    let bump = (revision == Revision::Bumped).then_some(2 * GAP);
    cluster.restore(&snapshot, bump).await?;
    tokio::try_join!(audit.edit(), tokens.edit(), cosi.edit())?;
    if revision == Revision::CaughtUp {
        advance(cluster, 2 * GAP).await?;
        signal(Signal::SIGCONT)?;
    }
    let new = advance(cluster, 1).await?;
    assert_eq!(new < old, revision == Revision::Behind, "{old}, now {new}");

    let outcomes = tokio::join!(
        recovers("audit-manager", audit.recovered()),
        recovers("token-requestor", tokens.recovered()),
        recovers("scan-operator", scans.finish_scanning()),
        recovers("cosi-controller", cosi.controller_recovered()),
        recovers("cosi-sidecar", cosi.sidecar_recovered()),
    );
    let failures = Vec::from_iter(<[_; 5]>::from(outcomes).into_iter().flatten());
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    processes.into_iter().try_for_each(Process::ensure_running)
}

/// What went wrong, if anything.
async fn recovers(program: &str, check: impl Future<Output = Result<()>>) -> Option<String> {
    let error = check.await.err()?;
    Some(format!("{program} has not recovered: {error:#}"))
}

/// Makes writes that concern no controller, and returns the last one's revision.
async fn advance(cluster: &ControlPlane, revisions: u32) -> Result<u64> {
    let client = cluster.client();
    let write = async |_| {
        let filler = json!({"metadata": {"generateName": "filler-"}});
        let request = http::Request::post("/api/v1/namespaces/default/limitranges")
            .header("content-type", "application/json")
            .body(filler.to_string().into())?;
        let written: Value = client.request(request).await?;
        let version = written["metadata"]["resourceVersion"].as_str();
        anyhow::Ok(version.unwrap_or_default().parse()?)
    };
    let writes = stream::iter(0..revisions).map(write).buffer_unordered(16);
    writes
        .try_fold(0, async |latest: u64, version| Ok(latest.max(version)))
        .await
}

/// Applies a program's shipped manifests, and returns the kubeconfig of its ServiceAccount.
async fn install(
    cluster: &ControlPlane,
    namespace: &str,
    program: &str,
) -> Result<std::path::PathBuf> {
    let manifests = workspace_root().join("deploy").join(program);
    cluster.apply_path(manifests).await?;
    cluster.service_account_kubeconfig(namespace, program).await
}

fn launch(program: &str, kubeconfig: &std::path::Path) -> Result<testbed::Launch> {
    Ok(Process::command(testbed::binary(program)?)
        .args(["--health-probe-bind-address=0", "--metrics-bind-address=0"])
        .env("KUBECONFIG", kubeconfig))
}

/// Waits until the object at `path` passes `test`.
async fn until(cluster: &ControlPlane, path: &str, test: impl Fn(&Value) -> bool) -> Result<Value> {
    eventually(&format!("{path} is as expected"), async || {
        let object = cluster.get(path).await?;
        ensure!(test(&object), "it is {object}");
        Ok(object)
    })
    .await
}
