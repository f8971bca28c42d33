//! One test's namespace in both clusters, and its controller behind a proxy to each.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use ctrl_common::{ClusterArgs, Need};
use serde_json::{Value, json};
use testbed::{
    ControlPlane, Launch, Process, Proxy, Request, eventually, free_port, http_get, workspace_root,
};
use tokio::sync::OnceCell;

use crate::{values::*, *};

async fn clusters() -> Result<(ControlPlane, ControlPlane)> {
    // The source cluster doubles as the one that shortens tokens, and as a single-cluster install.
    let source =
        ControlPlane::builder().api_server_flag("--service-account-max-token-expiration=2h");
    let (source, target) = tokio::try_join!(source.start(), ControlPlane::start())?;
    let deploy = workspace_root().join("deploy/token-requestor");
    source.apply_path(&deploy).await?;
    for file in ["account", "target", "target-secrets", "target-cleanup"] {
        target
            .apply_path(deploy.join(format!("{file}.yaml")))
            .await?;
    }
    for cluster in [&source, &target] {
        roles_take_effect(cluster).await?;
    }
    Ok((source, target))
}

/// The authorizer lags, and a refused call would be one more than a test expects.
async fn roles_take_effect(cluster: &ControlPlane) -> Result<()> {
    let kubeconfig = cluster
        .service_account_kubeconfig("flotilla-system", "token-requestor")
        .await?;
    let client = ClusterArgs::from(Some(kubeconfig)).client("test")?;
    let needs = [
        Need::new("", "v1", "serviceaccounts", &["create", "delete"]),
        Need::new("", "v1", "secrets", &["create"]),
    ];
    eventually("the roles take effect", async || {
        let unmet = Need::unmet(&client, &needs).await?;
        ensure!(unmet.is_empty(), "{unmet:?}");
        Ok(())
    })
    .await
}

/// The test's namespace in one cluster.
pub struct Side {
    pub cluster: &'static ControlPlane,
    pub proxy: Proxy,
    namespace: &'static str,
}

pub struct Rig {
    pub namespace: &'static str,
    pub source: Side,
    pub target: Side,
}

impl Side {
    async fn new(cluster: &'static ControlPlane, namespace: &'static str) -> Result<Self> {
        cluster
            .apply(
                &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
            )
            .await?;
        let proxy = Proxy::start(
            cluster
                .service_account_kubeconfig("flotilla-system", "token-requestor")
                .await?,
        )
        .await?;
        Ok(Self {
            cluster,
            proxy,
            namespace,
        })
    }

    pub fn path(&self, resource: &str, name: &str) -> String {
        format!("/api/v1/namespaces/{}/{resource}/{name}", self.namespace)
            .trim_end_matches('/')
            .to_owned()
    }

    pub async fn secret(&self, name: &str) -> Result<Value> {
        self.cluster.get(&self.path("secrets", name)).await
    }

    pub async fn account(&self, name: &str) -> Result<Value> {
        self.cluster.get(&self.path("serviceaccounts", name)).await
    }

    /// The names of what exists.
    pub async fn list(&self, resource: &str) -> Result<Vec<String>> {
        let list = self.cluster.get(&self.path(resource, "")).await?;
        Ok(list["items"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|item| text(&item["metadata"]["name"]))
            .collect())
    }

    pub async fn create(&self, resource: &str, name: &str, mut object: Value) -> Result<Value> {
        object["metadata"]["name"] = json!(name);
        self.cluster.post(&self.path(resource, ""), &object).await
    }

    pub async fn edit(&self, secret: &str, patch: Value) -> Result<Value> {
        self.cluster
            .patch(&self.path("secrets", secret), &patch)
            .await
    }

    pub async fn annotate(&self, secret: &str, annotations: Value) -> Result<Value> {
        self.edit(secret, json!({"metadata": {"annotations": annotations}}))
            .await
    }

    pub async fn delete(&self, resource: &str, name: &str) -> Result<Value> {
        self.cluster.delete(&self.path(resource, name)).await
    }

    /// A token of an existing account that the controller did not issue.
    pub async fn mint(&self, account: &str, spec: Value) -> Result<String> {
        let path = self.path("serviceaccounts", &format!("{account}/token"));
        let granted = self.cluster.post(&path, &json!({"spec": spec})).await?;
        Ok(text(&granted["status"]["token"]))
    }

    pub async fn token(&self, secret: &str) -> Result<String> {
        self.token_after(secret, "").await
    }

    /// Waits for a token other than `old`, in either form.
    pub async fn token_after(&self, secret: &str, old: &str) -> Result<String> {
        eventually(&format!("{secret} has a new token"), async || {
            let secret = self.secret(secret).await?;
            let token = match kubeconfig(&secret) {
                Ok(config) => text(&config["users"][0]["user"]["token"]),
                Err(_) => data(&secret, "token")?,
            };
            ensure!(token != old && token.starts_with("eyJ"), "it has none");
            Ok(token)
        })
        .await
    }

    /// Waits until it can [sign in](Self::sign_in): the server may still know an account by its old UID.
    pub async fn whoami(&self, token: &str) -> Result<String> {
        eventually("the token signs in", async || self.sign_in(token).await).await
    }

    /// The account that this cluster takes a token for, within the test's namespace.
    pub async fn sign_in(&self, token: &str) -> Result<String> {
        let mut config = ClusterArgs::from(Some(self.cluster.kubeconfig().to_owned())).config()?;
        config.auth_info.token = Some(token.to_owned().into());
        let user = whoami(config).await?;
        let prefix = format!("system:serviceaccount:{}:", self.namespace);
        Ok(user.strip_prefix(&prefix).unwrap_or(&user).to_owned())
    }

    /// The controller's writes, as `METHOD last/parts`. A review stores nothing, so it is none.
    pub fn writes(&self) -> Vec<String> {
        let name = |request: &Request| {
            request
                .path()
                .rsplit(&format!("/namespaces/{}/", self.namespace))
                .next()
                .map(str::to_owned)
        };
        let requests = self.proxy.requests();
        let writes = requests
            .iter()
            .filter(|request| request.is_write() && !request.path().ends_with("reviews"));
        writes
            .map(|request| format!("{} {}", request.method, name(request).unwrap_or_default()))
            .collect()
    }

    /// The accounts for which the controller has requested tokens, in order.
    pub fn token_requests(&self) -> Vec<String> {
        let account = |write: &String| {
            Some(
                write
                    .strip_prefix("POST serviceaccounts/")?
                    .strip_suffix("/token")?
                    .to_owned(),
            )
        };
        self.writes().iter().filter_map(account).collect()
    }

    /// Waits until the controller has asked for `count` TokenReviews, and returns them.
    pub async fn reviews(&self, count: usize) -> Result<Vec<Value>> {
        eventually("tokens are reviewed", async || {
            let requests = self.proxy.requests();
            let reviews: Vec<_> = requests
                .iter()
                .filter(|request| request.path().ends_with("/tokenreviews"))
                .collect();
            ensure!(reviews.len() >= count, "only {} are", reviews.len());
            reviews
                .iter()
                .map(|request| Ok(serde_json::from_slice(&request.body)?))
                .collect()
        })
        .await
    }
}

impl Rig {
    pub async fn new(namespace: &'static str) -> Result<Self> {
        static CLUSTERS: OnceCell<(ControlPlane, ControlPlane)> = OnceCell::const_new();
        testbed::binary("token-requestor")?;
        let (source, target) = CLUSTERS.get_or_try_init(clusters).await?;
        Ok(Self {
            namespace,
            source: Side::new(source, namespace).await?,
            target: Side::new(target, namespace).await?,
        })
    }

    pub fn command(&self) -> Result<Launch> {
        Ok(Process::command(testbed::binary("token-requestor")?)
            .env("TARGET_KUBECONFIG", "")
            .flag("--kubeconfig", self.source.proxy.kubeconfig())
            .flag("--namespace", self.namespace))
    }

    pub fn start(&self, flags: &[&str]) -> Result<Controller> {
        self.start_with(self.target.proxy.kubeconfig(), flags)
    }

    /// An empty path makes the source cluster the target. Any other cluster needs rules, so
    /// everything is allowed there unless `flags` have an `--allow`.
    pub fn start_with(
        &self,
        target_kubeconfig: impl AsRef<Path>,
        flags: &[&str],
    ) -> Result<Controller> {
        let port = free_port()?;
        let has_rules = target_kubeconfig.as_ref().as_os_str().is_empty()
            || flags.iter().any(|flag| flag.starts_with("--allow="));
        let everything = ["--allow=*=*/*", "--allow-target=*=*/*"];
        let process = self
            .command()?
            .flag("--target-kubeconfig", target_kubeconfig.as_ref())
            .flag("--metrics-bind-address", format!("127.0.0.1:{port}"))
            .args([
                "--health-probe-bind-address=0",
                "--leader-elect=false",
                "--log-level=debug",
            ])
            .args(everything.iter().filter(|_| !has_rules))
            .args(flags)
            .spawn()?;
        Ok(Controller { process, port })
    }

    /// Asks for the account of the same name, unless `annotations` say otherwise.
    pub async fn request(&self, name: &str, annotations: Value) -> Result<Value> {
        self.request_with(name, annotations, json!({})).await
    }

    pub async fn request_with(
        &self,
        name: &str,
        mut annotations: Value,
        mut secret: Value,
    ) -> Result<Value> {
        for (key, default) in [(NAME, name), (NAMESPACE, self.namespace)] {
            if annotations[key].is_null() {
                annotations[key] = json!(default);
            }
        }
        secret["metadata"]["annotations"] = annotations;
        secret["metadata"]["labels"][PURPOSE] = json!("token-requestor");
        self.source.create("secrets", name, secret).await
    }

    /// The annotations that name a target Secret in the test's namespace.
    pub fn to(&self, target: &str) -> Value {
        json!({TARGET_NAME: target, TARGET_NAMESPACE: self.namespace})
    }

    /// `secret`, with the annotation by which it accepts the token of `account`.
    pub fn accepting(&self, account: &str, mut secret: Value) -> Value {
        secret["metadata"]["annotations"][ACCEPT] = json!(format!("{}/{account}", self.namespace));
        secret
    }

    /// What `status` gives as the problem of a request, or an empty text.
    pub async fn problem(&self, secret: &str) -> Result<String> {
        self.problem_with(secret, &[]).await
    }

    /// The same, for a controller that has further flags.
    pub async fn problem_with(&self, secret: &str, flags: &[&str]) -> Result<String> {
        let status = self
            .command()?
            .args(["status", "-o", "json"])
            .args(flags)
            .quiet();
        let rows: Vec<Value> = serde_json::from_str(&status.output().await?.stdout)?;
        let key = format!("{}/{secret}", self.namespace);
        let row = rows.iter().find(|row| row["secret"] == key);
        Ok(text(&row.context("status does not list it")?["problem"]))
    }

    /// Waits for the renew timestamp, and returns it as seconds after `token` was issued.
    pub async fn renews_after(&self, secret: &str, token: &str) -> Result<i64> {
        eventually("the renew timestamp is written", async || {
            let written =
                text(&self.source.secret(secret).await?["metadata"]["annotations"][RENEW_AT]);
            let time: jiff::Timestamp = written.parse()?;
            assert_eq!(written, time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string());
            Ok(time.as_second() - claims(token)?["iat"].as_i64().context("no iat")?)
        })
        .await
    }

    /// Waits for a Warning about a Secret, and returns all of them as `Reason: note`.
    pub async fn warnings(&self, secret: &str) -> Result<Vec<String>> {
        let path = format!(
            "/apis/events.k8s.io/v1/namespaces/{}/events?fieldSelector=type=Warning,regarding.name={secret}",
            self.namespace
        );
        eventually(&format!("{secret} has a Warning"), async || {
            let list = self.source.cluster.get(&path).await?;
            assert!(!list.to_string().contains("hunter2") && !list.to_string().contains("eyJ"));
            let events = list["items"]
                .as_array()
                .filter(|events| !events.is_empty())
                .context("it has none")?;
            Ok(events
                .iter()
                .map(|event| format!("{}: {}", text(&event["reason"]), text(&event["note"])))
                .collect())
        })
        .await
    }
}

pub struct Controller {
    pub process: Process,
    port: u16,
}

impl Controller {
    /// The sum of the samples that start with `prefix`.
    pub async fn metric(&self, prefix: &str) -> Result<f64> {
        let (_, page) = http_get(self.port, "/metrics").await?;
        let samples = page.lines().filter(|line| line.starts_with(prefix));
        let values = samples.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok());
        values
            .reduce(|a, b| a + b)
            .with_context(|| format!("there is no {prefix}"))
    }

    pub async fn reaches(&self, prefix: &str, expected: u32) -> Result<()> {
        eventually(&format!("{prefix} is {expected}"), async || {
            let value = self.metric(prefix).await?;
            ensure!(value == f64::from(expected), "it is {value}");
            Ok(())
        })
        .await
    }

    /// Waits until it knows `secrets` requests and has nothing queued or running, which a loop never allows.
    pub async fn settles(&self, secrets: u32) -> Result<()> {
        self.reaches("token_requestor_secrets", secrets).await?;
        let mut before = -1.0;
        eventually("the controller is idle", async || {
            let done = self.metric("controller_runtime_reconcile_total").await?;
            let busy = self.metric("workqueue_depth").await?
                + self.metric("controller_runtime_active_workers").await?;
            ensure!(
                std::mem::replace(&mut before, done) == done && busy == 0.0,
                "it is working"
            );
            Ok(())
        })
        .await
    }
}

impl Drop for Controller {
    /// Every test is also one of secrecy. A JWT starts with `eyJ`, which is `ZXlK` in base64.
    fn drop(&mut self) {
        let logs = self.process.logs();
        let leaks = ["eyJ", "ZXlK", "hunter2", "panic"]
            .iter()
            .any(|secret| logs.contains(secret));
        assert!(
            !leaks || std::thread::panicking(),
            "the log holds a credential or a panic"
        );
    }
}

pub async fn whoami(config: kube::Config) -> Result<String> {
    let request = http::Request::post("/apis/authentication.k8s.io/v1/selfsubjectreviews")
        .body(b"{}".to_vec())?;
    let review: Value = kube::Client::try_from(config)?.request(request).await?;
    Ok(text(&review["status"]["userInfo"]["username"]))
}
