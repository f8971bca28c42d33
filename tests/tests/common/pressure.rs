//! A log that nobody reads and connections that say nothing, on the shipped audit-manager.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader},
};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::{Value, json};
use testbed::{
    ControlPlane, Launch, Process, Signal, binary, eventually, free_port, http_get, workspace_root,
};
use tokio::{
    net::TcpStream,
    sync::{Mutex, MutexGuard},
};

const CONSTRAINT: &str = "/apis/constraints.gatekeeper.sh/v1beta1/requiredlabels/pressure";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/gatekeeper-system/leases";
/// The violations of each ConfigMap.
const KEYS: usize = 200;

/// A namespace whose ConfigMaps are audited, by the cluster's only auditor.
struct Audit {
    cluster: &'static ControlPlane,
    namespace: &'static str,
    /// Of the probes and the metrics.
    port: u16,
    maps: usize,
    _turn: MutexGuard<'static, ()>,
}

impl Audit {
    async fn new(namespace: &'static str) -> Result<Self> {
        static TURN: Mutex<()> = Mutex::const_new(());
        let (cluster, turn) = (crate::cluster().await?, TURN.lock().await);
        for path in [
            "deploy/audit-manager",
            "examples/audit/policies/templates/required-labels.yaml",
        ] {
            cluster.apply_path(workspace_root().join(path)).await?;
        }
        let metadata = json!({"name": namespace});
        (cluster.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})))
            .await?;
        Ok(Self {
            cluster,
            namespace,
            port: free_port()?,
            maps: 0,
            _turn: turn,
        })
    }

    /// With the usual limit of open files.
    async fn launch(&self) -> Result<Launch> {
        let account =
            (self.cluster).service_account_kubeconfig("gatekeeper-system", "audit-manager");
        let address = format!("127.0.0.1:{}", self.port);
        Ok(Process::command("sh")
            .args(["-c", r#"ulimit -n 1024 && exec "$@""#, "sh"])
            .arg(binary("audit-manager")?)
            .env("KUBECONFIG", account.await?)
            .flag("--health-probe-bind-address", &address)
            .flag("--metrics-bind-address", &address))
    }

    /// Adds ConfigMaps, and waits until the constraint's status counts them.
    async fn counts_more(&mut self, maps: usize) -> Result<()> {
        let mut objects = vec![json!({
            "apiVersion": "constraints.gatekeeper.sh/v1beta1", "kind": "RequiredLabels",
            "metadata": {"name": "pressure"},
            "spec": {
                "parameters": {"keys": Vec::from_iter((0..KEYS).map(|key| key.to_string()))},
                "match": {"namespaces": [self.namespace], "kinds": [{"apiGroups": [""], "kinds": ["ConfigMap"]}]},
            },
        })];
        for _ in 0..maps {
            self.maps += 1;
            let metadata = json!({"namespace": self.namespace, "name": self.maps.to_string()});
            objects.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
        }
        self.cluster.apply_all(&objects).await?;
        eventually("the status counts every violation", async || {
            let total = self.cluster.get(CONSTRAINT).await?["status"]["totalViolations"].take();
            ensure!(total == self.maps * KEYS, "it counts {total}");
            Ok(())
        })
        .await
    }

    async fn answers(&self, path: &str, code: u16, text: &str) -> Result<String> {
        eventually(&format!("{path} says {text}"), async || {
            let answer = http_get(self.port, path).await?;
            ensure!(answer.0 == code && answer.1.contains(text), "{answer:?}");
            Ok(answer.1)
        })
        .await
    }

    async fn stops(&self, process: &Process) -> Result<()> {
        process.signal(Signal::SIGTERM)?;
        assert!(process.wait().await?.success());
        let holder = self.cluster.get(LEASES).await?["items"][0]["spec"]["holderIdentity"].take();
        assert_eq!(holder.as_str().unwrap_or_default(), "");
        Ok(())
    }
}

#[tokio::test]
async fn a_full_log_pipe_stops_no_work_and_loses_nothing_in_silence() -> Result<()> {
    const STALLED: &str = "the log cannot be written";
    let mut audit = Audit::new("full-pipe").await?;
    let (reader, writer) = std::io::pipe()?;
    let launch = audit.launch().await?.stderr(writer);
    let process = (launch.args(["--audit-interval=1", "--audit-log-rate=0"])).spawn()?;

    audit.counts_more(20).await?;
    audit.answers("/readyz", 503, STALLED).await?;
    audit.counts_more(1).await?;
    audit.answers("/healthz", 200, "ok").await?;
    let metric = "\nflotilla_log_lines_dropped_total ";
    let metrics = audit.answers("/metrics", 200, metric).await?;
    assert!(!metrics.contains(&format!("{metric}0\n")));

    let total = audit.maps * KEYS;
    let reading = tokio::task::spawn_blocking(move || {
        let mut reader = BufReader::new(reader);
        read_until_whole(&mut reader, total).map(|()| reader)
    });
    let _unread_again = reading.await??;
    audit.answers("/readyz", 200, "ok").await?;

    audit.answers("/readyz", 503, STALLED).await?;
    audit.stops(&process).await
}

/// Reads past a gap and an audit that admits it, up to an audit that lists `total` violations.
fn read_until_whole(log: &mut impl BufRead, total: usize) -> Result<()> {
    let (mut listed, mut has_gap, mut is_admitted) = (0, false, false);
    let mut claimed = BTreeMap::new();
    for line in log.lines().take(100 * total) {
        let line: Value = serde_json::from_str(&line?)?;
        has_gap |= line["dropped_lines"].as_u64() > Some(0);
        match line["event_type"].as_str().unwrap_or_default() {
            "audit_started" => (listed, claimed) = (0, BTreeMap::new()),
            "violation_audited" => listed += 1,
            "constraint_audited" => {
                let count = line["constraint_violations"].as_str().context("no count")?;
                claimed.insert(line["constraint_name"].to_string(), count.parse::<usize>()?);
            }
            "audit_finished" if line["dropped_log_lines"] == 0 => {
                ensure!(
                    listed == claimed.values().sum::<usize>(),
                    "{listed} of {claimed:?}"
                );
                if has_gap && is_admitted && listed == total {
                    return Ok(());
                }
            }
            "audit_finished" => is_admitted = line["dropped_log_lines"].is_u64(),
            _ => {}
        }
    }
    bail!("no whole audit followed a gap")
}

#[tokio::test]
async fn a_thousand_idle_connections_stop_neither_the_probes_nor_the_work() -> Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    let mut audit = Audit::new("idle").await?;
    let process = audit.launch().await?.spawn()?;
    audit.answers("/readyz", 200, "ok").await?;

    let mut idle = Vec::new();
    while idle.len() < 1100 {
        idle.push(TcpStream::connect(("127.0.0.1", audit.port)).await?);
        // Idle connections end after a while, so a probe that gets through would prove little.
        let open = std::fs::read_dir(format!("/proc/{}/fd", process.id()))?.count();
        ensure!(
            open < 512,
            "{} connections leave {open} files open",
            idle.len()
        );
    }
    for path in ["/healthz", "/readyz", "/metrics"] {
        assert_eq!(http_get(audit.port, path).await?.0, 200, "{path}");
    }
    audit.counts_more(1).await?;
    audit.stops(&process).await
}
