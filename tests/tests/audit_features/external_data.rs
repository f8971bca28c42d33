//! `external_data`, against a provider over mutual TLS.

use anyhow::Result;
use rustls::version::{TLS12, TLS13};
use serde_json::{Value, json};
use testbed::{Scratch, read_manifests};

use crate::{
    example, pod_status_follows, retire,
    server::{self, Handler, Identity, Server},
    support::*,
};

const CONSTRAINT: &str = "signedimages/pods";

/// Only images whose name starts with `good` are signed.
fn signatures(request: &Value) -> Option<(u16, String)> {
    let item = |key| json!({"key": key, "value": if text(key).starts_with("good") { "signed" } else { "unsigned" }});
    let items = Vec::from_iter(list(&request["request"]["keys"]).iter().map(item));
    Some((
        200,
        json!({"response": {"idempotent": true, "items": items}}).to_string(),
    ))
}

fn digests(request: &Value) -> Option<(u16, String)> {
    let item = |key| json!({"key": key, "value": format!("good-{}", text(key))});
    let items = Vec::from_iter(list(&request["request"]["keys"]).iter().map(item));
    Some((
        200,
        json!({"response": {"idempotent": true, "items": items}}).to_string(),
    ))
}

fn pod(name: &str, images: &[&str]) -> Value {
    let containers = images
        .iter()
        .enumerate()
        .map(|(index, image)| json!({"name": format!("c{index}"), "image": image}));
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default"}, "spec": {"containers": Vec::from_iter(containers)}})
}

struct Pki {
    server: Identity,
    client: Identity,
    folder: Scratch,
}

impl Pki {
    fn new() -> Result<Self> {
        let pki = Self {
            server: server::identity()?,
            client: server::identity()?,
            folder: Scratch::new()?,
        };
        pki.install(&pki.client, &pki.client)?;
        Ok(pki)
    }

    fn install(&self, certificate: &Identity, key: &Identity) -> Result<()> {
        self.folder.write("tls.crt", certificate.cert.pem())?;
        self.folder
            .write("tls.key", key.signing_key.serialize_pem())
            .map(drop)
    }

    fn flag(&self) -> String {
        format!("--cert-dir={}", self.folder.path().display())
    }

    async fn serve(&self, handler: Handler) -> Result<Server> {
        Server::start(
            Some(server::tls(&self.server, &self.client, &TLS13)?),
            handler,
        )
        .await
    }

    fn provider(&self, server: &Server) -> Value {
        server::provider("signatures", server.port, &self.server, 60)
    }

    async fn check(&self, documents: &[Value], is_enabled: bool) -> Result<Checked> {
        let check = audit_manager()?
            .args(["check", "-o=json", "-f=-", &self.flag()])
            .args(is_enabled.then_some("--enable-external-data"))
            .args(["template", "constraint"].map(|file| format!("-f={}", policy(file).display())));
        Checked::of(check.stdin(json_lines(documents)).output().await?)
    }
}

fn policy(file: &str) -> std::path::PathBuf {
    example(&format!("audit-external-data/policies/{file}.yaml"))
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_are_asked_for_together_and_once() -> Result<()> {
    let pki = Pki::new()?;
    let server = pki.serve(signatures).await?;
    let mut documents =
        Vec::from_iter((0..100).map(|index| pod(&format!("p{index}"), &["good:1", "evil:1"])));
    documents.push(pki.provider(&server));

    assert_eq!(
        pki.check(&documents, false).await?.gaps(),
        ["TemplateInvalid ConstraintTemplate/signedimages"]
    );
    assert!(
        server.requests().is_empty(),
        "files must not cause requests unless that is asked for"
    );

    let checked = pki.check(&documents, true).await?;
    assert_eq!((checked.code, checked.violations().len()), (Some(1), 100));
    let [request] = &server.requests()[..] else {
        panic!("{:?}", server.requests())
    };
    assert_eq!(
        (
            request.uri().path(),
            request.headers()["content-type"].to_str()?
        ),
        ("/ask", "application/json")
    );
    assert_eq!(
        *request.body(),
        json!({"apiVersion": "externaldata.gatekeeper.sh/v1beta1", "kind": "ProviderRequest", "request": {"keys": ["good:1", "evil:1"]}})
    );

    let digests = pki.serve(digests).await?;
    let mut documents = vec![
        pki.provider(&server),
        with(pki.provider(&digests), "metadata.name", json!("digests")),
    ];
    for path in [
        policy("expansion"),
        example("audit-external-data/workloads/deployment-web.yaml"),
    ] {
        documents.extend(read_manifests(path)?);
    }
    assert_eq!(pki.check(&documents, true).await?.code, Some(1));
    documents.extend(read_manifests(policy("mutator"))?);
    assert_eq!(pki.check(&documents, true).await?.code, Some(0));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_provider_that_cannot_be_used_makes_the_audit_incomplete() -> Result<()> {
    let (pki, stranger) = (Pki::new()?, server::identity()?);
    let healthy = pki.serve(signatures).await?;
    let old = Server::start(
        Some(server::tls(&pki.server, &pki.client, &TLS12)?),
        signatures,
    )
    .await?;
    let silent = pki.serve(|_| None).await?;
    let huge = pki.serve(|_| Some((200, " ".repeat(9 << 20)))).await?;
    // What comes with a systemError must not be cached, or later objects would seem covered.
    let sealed = pki
        .serve(|_| {
            let items =
                Vec::from_iter((0..40).map(|index| json!({"key": format!("good:{index}")})));
            Some((
                200,
                json!({"response": {"systemError": "sealed", "items": items}}).to_string(),
            ))
        })
        .await?;
    let edited = |field, value| with(pki.provider(&healthy), field, value);
    let expect_gap = async |provider: Value, cause: &str| {
        let mut documents = Vec::from_iter(
            (0..40).map(|index| pod(&format!("p{index}"), &[&format!("good:{index}")])),
        );
        documents.push(provider);
        let checked = pki.check(&documents, true).await?;
        assert_eq!(
            (checked.code, checked.gaps()),
            (
                Some(2),
                vec!["ProviderUnavailable SignedImages/pods".to_owned()]
            )
        );
        let message = text(&checked.report["coverage"]["gaps"][0]["message"]);
        assert!(
            message.contains("40 objects") && message.contains(cause),
            "{message}"
        );
        anyhow::Ok(())
    };
    let cases = [
        (
            edited("metadata.name", json!("other")),
            "there is no Provider of that name",
        ),
        (
            edited(
                "spec.url",
                json!(format!("http://127.0.0.1:{}", healthy.port)),
            ),
            "spec.url: it must be an https URL",
        ),
        (
            edited("spec.caBundle", json!("")),
            "spec.caBundle: required",
        ),
        (
            server::provider("signatures", healthy.port, &stranger, 60),
            "invalid peer certificate",
        ),
        (pki.provider(&old), "no answer from 127.0.0.1"),
        (
            with(pki.provider(&silent), "spec.timeout", json!(1)),
            "no answer from 127.0.0.1 in 1s",
        ),
        (pki.provider(&huge), "larger than 8 MiB"),
        (pki.provider(&sealed), "systemError: sealed"),
    ];
    for (provider, cause) in cases {
        expect_gap(provider, cause).await?;
    }
    pki.install(&pki.client, &stranger)?;
    expect_gap(
        pki.provider(&healthy),
        "tls.crt and tls.key cannot be used together",
    )
    .await?;

    assert!(healthy.requests().is_empty() && old.requests().is_empty());
    let threads = std::thread::available_parallelism()?.get();
    assert!(
        silent.requests().len() <= threads,
        "a timeout was paid for again and again"
    );
    Ok(())
}

pub async fn a_provider_goes_down_and_comes_back(cluster: &Cluster) -> Result<()> {
    let (api, pki) = (&cluster.api, Pki::new()?);
    let server = pki.serve(signatures).await?;
    let flags = [&pki.flag(), "--external-data-provider-response-cache-ttl=0"];
    let controller = cluster.controller("asker", &flags).await?;
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": "default"}});
    api.apply(&account).await?;
    api.apply_all(&[
        pki.provider(&server),
        pod("a", &["good:1"]),
        pod("b", &["evil:1"]),
    ])
    .await?;
    for file in ["template", "constraint"] {
        api.apply_path(policy(file)).await?;
    }
    cluster.total(CONSTRAINT, 1).await?;

    let is_down =
        |status: &Value| gaps(&status["coverage"]) == ["ProviderUnavailable SignedImages/pods"];
    server.set(|_| Some((503, "down".to_owned())));
    let status = cluster.audited(CONSTRAINT, is_down).await?;
    assert_eq!(
        (
            &status["totalViolations"],
            text(&status["violations"][0]["message"])
        ),
        (&json!(1), "image evil:1 is unsigned")
    );

    // It comes back with another answer, for objects that have not changed.
    server.set(digests);
    cluster.total(CONSTRAINT, 2).await?;

    let stranger = server::identity()?;
    pki.install(&stranger, &stranger)?;
    cluster.audited(CONSTRAINT, is_down).await?;
    pki.install(&pki.client, &pki.client)?;
    cluster.total(CONSTRAINT, 2).await?;

    let path = "/apis/externaldata.gatekeeper.sh/v1beta1/providers/signatures";
    cluster
        .status(path, |status| status["byPod"][0]["active"] == true)
        .await?;
    controller
        .metrics(&[r#"gatekeeper_providers{status="active"} 1"#])
        .await?;
    let pod_status = "v1beta1/namespaces/gatekeeper-system/providerpodstatuses/asker-signatures";
    pod_status_follows(cluster, path, pod_status, json!({"caBundle": "?"})).await?;
    retire(cluster, CONSTRAINT).await
}
