//! token-requestor's replicas, and replicas that disagree on the number of shards.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use ctrl_common::{Group, Key};
use serde_json::{Value, json};
use testbed::{ControlPlane, Process, Request, Verdict, eventually};

use crate::{
    evidence, list,
    replica::{Replica, each_holds},
    text,
};

/// A namespace with a Lease of its own.
struct Site {
    cluster: &'static ControlPlane,
    name: &'static str,
}

impl Site {
    async fn new(name: &'static str) -> Result<Self> {
        testbed::binary("token-requestor")?;
        let cluster = crate::cluster(name, &["token-requestor"]).await?;
        Ok(Self { cluster, name })
    }

    async fn start(&self, name: &'static str, shards: usize) -> Result<Replica> {
        self.start_behind(name, shards, |_| Verdict::Forward).await
    }

    async fn start_behind(
        &self,
        name: &'static str,
        shards: usize,
        rule: fn(&Request) -> Verdict,
    ) -> Result<Replica> {
        let kubeconfig = (self.cluster)
            .service_account_kubeconfig("flotilla-system", "token-requestor")
            .await?;
        let command = Process::command(testbed::binary("token-requestor")?)
            .env("TARGET_KUBECONFIG", "")
            .flag("--namespace", self.name)
            .flag("--leader-election-id", self.name)
            .flag("--shards", shards.to_string());
        Replica::start(name, &kubeconfig, &[], |proxy| {
            proxy.set_rule(rule);
            Ok(command)
        })
        .await
    }

    fn path(&self, rest: &str) -> String {
        format!("/api/v1/namespaces/{}/{rest}", self.name)
    }

    fn group(&self, secret: &str) -> Group {
        Group::of(&Key::new(self.name, secret))
    }

    async fn request(&self, name: &str, account: &str, mut annotations: Value) -> Result<Value> {
        annotations["serviceaccount.resources.gardener.cloud/name"] = json!(account);
        annotations["serviceaccount.resources.gardener.cloud/namespace"] = json!(self.name);
        let labels = json!({"resources.gardener.cloud/purpose": "token-requestor"});
        let secret =
            json!({"metadata": {"name": name, "labels": labels, "annotations": annotations}});
        self.cluster.post(&self.path("secrets"), &secret).await
    }

    async fn request_six(&self, stem: &str) -> Result<()> {
        for number in 0..6 {
            let name = format!("{stem}-{number}");
            self.request(&name, &name, json!({})).await?;
        }
        Ok(())
    }

    /// Waits until every Secret has a token.
    async fn tokens(&self) -> Result<Vec<String>> {
        let token = |secret: &Value| {
            let encoded = secret["data"]["token"].as_str();
            let encoded =
                encoded.with_context(|| format!("{} has none", secret["metadata"]["name"]))?;
            anyhow::Ok(String::from_utf8(BASE64_STANDARD.decode(encoded)?)?)
        };
        eventually("every Secret has a token", async || {
            list(self.cluster, &self.path("secrets"))
                .await?
                .iter()
                .map(token)
                .collect()
        })
        .await
    }

    async fn fill(&self, stem: &str) -> Result<Vec<String>> {
        self.request_six(stem).await?;
        self.tokens().await
    }

    fn writes(&self, replicas: &[&Replica]) -> Vec<evidence::Sighting> {
        evidence::writes(replicas, |resource, name| {
            ["secrets", "serviceaccounts"]
                .contains(&resource)
                .then(|| self.group(name))
        })
    }
}

#[tokio::test]
async fn each_secret_is_served_once_by_the_holder_of_its_shard() -> Result<()> {
    let site = Site::new("served").await?;
    let first = site.start("first", 2).await?;
    site.fill("early").await?;
    let second = site.start("second", 2).await?;
    each_holds(&[&first, &second], 1).await?;
    site.fill("shared").await?;
    eventually("their gauges add up", async || {
        let gauge = async |replica: &Replica| replica.metric("token_requestor_secrets").await;
        let counts = [gauge(&first).await?, gauge(&second).await?];
        ensure!(
            counts[0] + counts[1] == 12 && !counts.contains(&0),
            "{counts:?}"
        );
        Ok(())
    })
    .await?;
    first.stop().await?;
    let tokens = site.fill("late").await?;

    let replicas = [&first, &second];
    let signatures = tokens.iter().filter_map(|token| token.rsplit('.').next());
    evidence::ensure_untold(&replicas, &Vec::from_iter(signatures))?;
    assert_eq!(
        evidence::ensure_one_at_a_time(&replicas, 2, site.writes(&replicas))?,
        2
    );
    let requests = replicas.iter().flat_map(|it| it.proxy.requests());
    assert_eq!(
        requests.filter(|it| it.path().ends_with("/token")).count(),
        18
    );
    Ok(())
}

#[tokio::test]
async fn a_successor_whose_cache_lags_keeps_the_tokens_that_it_has_not_seen() -> Result<()> {
    let site = Site::new("lagging").await?;
    let no_tokens = |request: &Request| match request.path().ends_with("/token") {
        true => Verdict::Cut,
        false => Verdict::Forward,
    };
    let no_news =
        |request: &Request| match request.is_watch() && request.path().ends_with("/secrets") {
            true => Verdict::Hang,
            false => Verdict::Forward,
        };
    let first = site.start_behind("first", 2, no_tokens).await?;
    site.request_six("early").await?;
    let second = site.start_behind("second", 2, no_news).await?;
    each_holds(&[&first, &second], 1).await?;
    eventually(
        "the second has listed the Secrets, still empty",
        async || {
            ensure!(second.is_ready().await?, "it is not ready");
            Ok(())
        },
    )
    .await?;
    first.proxy.clear_rule();
    let tokens = site.tokens().await?;
    first.stop().await?;

    eventually("it has asked the server about each", async || {
        let requests = second.proxy.requests();
        for number in 0..6 {
            let path = site.path(&format!("secrets/early-{number}"));
            ensure!(requests.iter().any(|it| it.path() == path), "not {path}");
        }
        Ok(())
    })
    .await?;
    second.stop().await?;
    assert_eq!(site.tokens().await?, tokens);
    Ok(())
}

#[tokio::test]
async fn secrets_in_two_shards_share_an_account_and_take_turns_at_a_target() -> Result<()> {
    let site = Site::new("rivals").await?;
    let (first, second) = (
        site.start("first", 2).await?,
        site.start("second", 2).await?,
    );
    each_holds(&[&first, &second], 1).await?;
    let rivals = [0, 1].map(|shard| {
        let mut names = (0..100).map(|number| format!("rival-{number}"));
        names.find(|it| site.group(it).shard(2) == shard).unwrap()
    });
    let annotations = json!({
        "token-requestor.resources.gardener.cloud/target-secret-name": "prize",
        "token-requestor.resources.gardener.cloud/target-secret-namespace": site.name,
        "flotilla/cleanup": "true",
    });
    for rival in &rivals {
        site.request(rival, "common", annotations.clone()).await?;
    }
    let owner_is_not = async |former: &str| {
        eventually("the target has a new owner", async || {
            let target = site.cluster.get(&site.path("secrets/prize")).await?;
            let owner = text(&target["metadata"]["annotations"]["flotilla/source"]);
            let owner = owner.trim_start_matches("rivals/").to_owned();
            ensure!(owner != former, "it is {owner}");
            Ok(owner)
        })
        .await
    };
    let winner = owner_is_not("").await?;
    eventually("the other waits", async || {
        let logs = first.process.logs() + &second.process.logs();
        ensure!(logs.contains("to give up the target Secret"), "it does not");
        Ok(())
    })
    .await?;
    let account_path = site.path("serviceaccounts/common");
    let account = site.cluster.get(&account_path).await?;

    let remove = async |name: &str| {
        site.cluster
            .delete(&site.path(&format!("secrets/{name}")))
            .await
    };
    let only = async |count| {
        eventually(&format!("{count} Secrets are left"), async || {
            ensure!(list(site.cluster, &site.path("secrets")).await?.len() == count);
            Ok(())
        })
        .await
    };
    remove(&winner).await?;
    let heir = owner_is_not(&winner).await?;
    only(2).await?;
    let kept = site.cluster.get(&account_path).await?;
    assert_eq!(kept["metadata"]["uid"], account["metadata"]["uid"]);
    remove(&heir).await?;
    only(0).await?;
    assert!(site.cluster.get(&account_path).await.is_err());
    Ok(())
}

#[tokio::test]
async fn replicas_that_disagree_work_one_after_the_other_and_say_so() -> Result<()> {
    let site = Site::new("disagree").await?;
    // What a Go controller holds.
    let lease = |holder| {
        let metadata = json!({"namespace": "flotilla-system", "name": site.name});
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": {"holderIdentity": holder, "leaseDurationSeconds": 3600}})
    };
    site.cluster.apply(&lease("go-pod_0b0e5c0e")).await?;
    let mut waiting = Vec::new();
    for (name, shards) in [("one", 1), ("two", 2), ("three", 3)] {
        let replica = site.start(name, shards).await?;
        replica.process.wait_for_log("go-pod_0b0e5c0e").await?;
        waiting.push((replica, shards));
    }
    // All three go for it at once.
    site.cluster.apply(&lease("")).await?;
    while !waiting.is_empty() {
        site.fill(&format!("round-{}", waiting.len())).await?;
        let winner = waiting
            .iter()
            .position(|(it, _)| !site.writes(&[it]).is_empty());
        let (winner, theirs) = waiting.remove(winner.unwrap());
        each_holds(&[&winner], theirs).await?;
        assert_eq!(winner.metric("flotilla_shards_disagree").await?, 0);
        for (loser, ours) in &waiting {
            let complaint =
                format!("has --shards={ours}, and those at work have --shards={theirs}");
            loser.process.wait_for_log(&complaint).await?;
            eventually(
                "it is ready, so that a rolling update goes on",
                async || {
                    ensure!(
                        loser.is_ready().await?
                            && loser.metric("flotilla_shards_disagree").await? == 1
                    );
                    Ok(())
                },
            )
            .await?;
            assert!(
                site.writes(&[loser]).is_empty(),
                "{} has worked",
                loser.name
            );
        }
        winner.stop().await?;
    }
    Ok(())
}

#[tokio::test]
async fn shards_that_cannot_work_are_refused() -> Result<()> {
    let site = Site::new("refused").await?;
    for (flags, expected) in [
        (&["--shards=0"][..], "1..=32"),
        (&["--shards=33"], "1..=32"),
        (
            &["--shards=2", "--leader-elect=false"],
            "--shards needs --leader-elect",
        ),
    ] {
        let command = Process::command(testbed::binary("token-requestor")?)
            .env("TARGET_KUBECONFIG", "")
            .flag("--kubeconfig", site.cluster.kubeconfig());
        let output = command.args(flags).output().await?;
        assert!(
            !output.status.success() && output.stderr.contains(expected),
            "{}",
            output.stderr
        );
    }
    Ok(())
}
