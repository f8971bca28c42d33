//! Kubeconfigs and proxies, with kubectl as the oracle.
//!
//! No user here may do anything, so the API server's refusal names whom it took the client for.

pub mod authority;
mod cases;
mod commands;
mod tunnel;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use serde_json::{Value, json};
use testbed::{Launch, Process, Scratch, binary, programs};

use self::tunnel::Tunnel;

const ANN: &str = "system:serviceaccount:default:ann";
const BOB: &str = "system:serviceaccount:default:bob";
/// Every password in these tests contains it.
const PASSWORD: &str = "hunter2";

struct Rig {
    folder: Scratch,
    tunnel: Tunnel,
    /// A kubeconfig's cluster.
    cluster: Value,
    /// The same server under an address that Go does not take for loopback, so proxies apply.
    far_cluster: Value,
    anns_token: String,
    bobs_token: String,
}

impl Rig {
    async fn new() -> Result<Self> {
        let plane = crate::cluster().await?;
        let mut admin: Value = serde_json::from_slice(&std::fs::read(plane.kubeconfig())?)?;
        let cluster = admin["clusters"][0]["cluster"].take();
        let server = cluster["server"].as_str().context("no server")?;
        let port = server.rsplit(':').next().context("no port")?.parse()?;
        let far =
            json!({"server": format!("https://0.0.0.0:{port}"), "tls-server-name": "localhost"});
        let token = async |name| {
            let metadata = json!({"namespace": "default", "name": name});
            let account =
                json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
            plane.apply(&account).await?;
            let path = format!("/api/v1/namespaces/default/serviceaccounts/{name}/token");
            let reply = plane.post(&path, &json!({"spec": {}})).await?;
            let token = reply["status"]["token"].as_str().context("no token")?;
            anyhow::Ok(token.to_owned())
        };
        Ok(Self {
            folder: Scratch::new()?,
            tunnel: Tunnel::start(port).await?,
            far_cluster: with(&cluster, far),
            cluster,
            anns_token: token("ann").await?,
            bobs_token: token("bob").await?,
        })
    }

    /// Runs in the folder, which is also its home, with no variable that names a kubeconfig.
    fn launch(&self, program: impl AsRef<std::ffi::OsStr>) -> Launch {
        Process::command(program)
            .current_dir(self.folder.path())
            .env("HOME", self.folder.path())
            .env("KUBECONFIG", "")
            .env("NO_PROXY", "")
            .env("no_proxy", "")
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .quiet()
    }

    /// Checks that kubectl and our program both give `expected`. Returns what ours printed.
    async fn compare(
        &self,
        variables: &[(&str, &str)],
        flags: &[&str],
        expected: &Seen,
    ) -> Result<String> {
        let path = "/api/v1/namespaces/default/secrets";
        let kubectl = self.launch(programs::find(programs::KUBECTL)?);
        let ours = self.launch(binary("scan-operator")?);
        let mut printed = String::new();
        let refusal = Regex::new(r#"User "([^"]+)" cannot"#)?;
        for (name, launch) in [
            ("kubectl", kubectl.args(["get", "--raw", path])),
            ("ours", ours.args(["findings", "nightly"])),
        ] {
            let launch = (variables.iter()).fold(launch, |it, (name, value)| it.env(name, value));
            let output = launch.args(flags).output().await?;
            printed = output.stdout + &output.stderr;
            let user = refusal.captures(&printed);
            let seen = Seen {
                user: user.map(|found| found[1].to_owned()),
                is_proxied: self.tunnel.was_used(),
            };
            ensure!(seen == *expected, "{name} gives {seen:?}: {printed}");
        }
        self.ensure_discreet(&printed)?;
        Ok(printed)
    }

    fn ensure_discreet(&self, printed: &str) -> Result<()> {
        for secret in [PASSWORD, &self.anns_token, &self.bobs_token, "panicked"] {
            ensure!(!printed.contains(secret), "it printed {secret}: {printed}");
        }
        Ok(())
    }
}

#[derive(Debug, PartialEq)]
struct Seen {
    /// `None` if the client did not get through.
    user: Option<String>,
    is_proxied: bool,
}

/// `base` with the fields of `changes`.
fn with(base: &Value, changes: Value) -> Value {
    let fields = [base, &changes].into_iter().filter_map(Value::as_object);
    Value::Object(fields.flat_map(Clone::clone).collect())
}

/// A kubeconfig whose one cluster, user and context are all called `name`.
fn kubeconfig(name: &str, current: &str, cluster: &Value, user: &Value) -> String {
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": current,
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": ""}}],
    })
    .to_string()
}
