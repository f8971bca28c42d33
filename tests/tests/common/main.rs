//! ctrl-common on a real API server, through a small controller and the shipped ones. The tests
//! share one control plane, and each has its own namespace.

mod election;
mod example;
mod kubeconfig;
mod pressure;
mod reconcile;
mod start;

use std::{ops::Deref, path::Path};

use anyhow::{Context, Result, ensure};
use ctrl_common::Need;
use serde_json::{Value, json};
use testbed::{ControlPlane, Launch, Process, Proxy, Scratch, eventually, free_port, http_get};
use tokio::sync::OnceCell;

/// A Lease that outlasts any test, so that a slow machine cannot end it.
const ENDLESS: &[&str] = &[
    "--leader-elect-lease-duration=2h",
    "--leader-elect-renew-deadline=1h",
];

async fn cluster() -> Result<&'static ControlPlane> {
    static CLUSTER: OnceCell<(ControlPlane, Scratch)> = OnceCell::const_new();
    let start = async || {
        let folder = Scratch::new()?;
        let clients = folder.write("clients.crt", kubeconfig::authority::AUTHORITY.pem())?;
        let flag = format!("--client-ca-file={}", clients.display());
        let cluster = ControlPlane::builder()
            .api_server_flag(flag)
            .start()
            .await?;
        anyhow::Ok((cluster, folder))
    };
    Ok(&CLUSTER.get_or_try_init(start).await?.0)
}

struct Namespace {
    cluster: &'static ControlPlane,
    name: &'static str,
}

impl Namespace {
    /// A namespace with an account that may do all that the greeter needs.
    async fn new(name: &'static str) -> Result<Self> {
        let namespace = Self::without_permissions(name).await?;
        for (group, resource) in [
            ("", "configmaps"),
            ("coordination.k8s.io", "leases"),
            ("events.k8s.io", "events"),
        ] {
            namespace.grant(group, resource).await?;
        }
        Ok(namespace)
    }

    async fn without_permissions(name: &'static str) -> Result<Self> {
        testbed::example("greeter")?;
        let cluster = cluster().await?;
        cluster
            .apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .await?;
        let metadata = json!({"namespace": name, "name": "greeter"});
        cluster
            .apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}))
            .await?;
        Ok(Self { cluster, name })
    }

    async fn grant(&self, group: &str, resource: &str) -> Result<()> {
        let verbs: &[_] = match resource {
            "leases" => &["get", "create", "update"],
            "events" => &["create"],
            _ => &["list", "watch", "patch"],
        };
        let (api, metadata) = (
            "rbac.authorization.k8s.io/v1",
            json!({"namespace": self.name, "name": resource}),
        );
        let rules = json!([{"apiGroups": [group], "resources": [resource], "verbs": verbs}]);
        let role = json!({"apiVersion": api, "kind": "Role", "metadata": metadata, "rules": rules});
        let binding = json!({
            "apiVersion": api, "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"kind": "Role", "name": resource}, "subjects": [{"kind": "ServiceAccount", "name": "greeter"}],
        });
        self.cluster.apply_all(&[role, binding]).await?;

        // The authorizer lags, and a refused Event is not sent again.
        let kubeconfig = self
            .cluster
            .service_account_kubeconfig(self.name, "greeter")
            .await?;
        let client = ctrl_common::ClusterArgs::from(Some(kubeconfig.clone())).client("test")?;
        let needs = [Need::new(group, "v1", resource, verbs).within(Some(self.name))];
        eventually("the role takes effect", async || {
            let unmet = Need::unmet(&client, &needs).await?;
            ensure!(unmet.is_empty(), "{unmet:?}");
            Ok(())
        })
        .await
    }

    /// Starts a replica behind its own proxy.
    async fn start(&self, pod: &str, flags: &[&str]) -> Result<Replica> {
        let proxy = Proxy::start(
            self.cluster
                .service_account_kubeconfig(self.name, "greeter")
                .await?,
        )
        .await?;
        let (probes, metrics) = (free_port()?, free_port()?);
        let process = greeter(proxy.kubeconfig())?
            .env("POD_NAME", pod)
            .flag("-health-addr", format!("127.0.0.1:{probes}"))
            .flag("--metrics-bind-address", format!("127.0.0.1:{metrics}"))
            .args(flags)
            .spawn()?;
        Ok(Replica {
            process,
            proxy,
            probes,
            metrics,
        })
    }

    async fn put(&self, name: &str, data: Value) -> Result<Value> {
        let metadata = json!({"namespace": self.name, "name": name, "labels": {"greeter": ""}});
        self.cluster.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})).await
    }

    async fn greeted(&self, name: &str) -> Result<()> {
        eventually(&format!("{name} is greeted"), async || {
            let map = self
                .cluster
                .get(&format!(
                    "/api/v1/namespaces/{}/configmaps/{name}",
                    self.name
                ))
                .await?;
            map["data"]
                .get("greeting")
                .map(drop)
                .context("there is no greeting")
        })
        .await
    }
}

fn greeter(kubeconfig: &Path) -> Result<Launch> {
    let launch = Process::command(testbed::example("greeter")?).flag("--kubeconfig", kubeconfig);
    Ok(launch.args(["--health-probe-bind-address=0", "--metrics-bind-address=0"]))
}

struct Replica {
    process: Process,
    proxy: Proxy,
    probes: u16,
    metrics: u16,
}

impl Deref for Replica {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Replica {
    async fn probe_says(&self, path: &str, code: u16, text: &str) -> Result<()> {
        eventually(&format!("{path} says {text}"), async || {
            let answer = http_get(self.probes, path).await?;
            ensure!(
                answer.0 == code && answer.1.contains(text),
                "it says {answer:?}"
            );
            Ok(())
        })
        .await
    }

    async fn shows_metric(&self, line: &str) -> Result<()> {
        eventually(&format!("/metrics has {line}"), async || {
            let (_, text) = http_get(self.metrics, "/metrics").await?;
            ensure!(text.lines().any(|shown| shown == line), "{text}");
            Ok(())
        })
        .await
    }

    /// How many writes it has sent to paths that contain `part`.
    fn writes_to(&self, part: &str) -> usize {
        self.proxy
            .requests()
            .iter()
            .filter(|request| request.is_write() && request.path().contains(part))
            .count()
    }
}
