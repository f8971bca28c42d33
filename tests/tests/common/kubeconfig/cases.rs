//! Tables of what kubectl does. Each row is run with kubectl too.

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{ANN, BOB, Rig, Seen, authority, kubeconfig, with};

/// The user who gets through, or a part of our error.
type Expected<'a> = Result<&'a str, &'a str>;

/// Collects the rows that fail, so that one run shows them all.
struct Table<'a> {
    rig: &'a Rig,
    failures: Vec<String>,
}

impl<'a> Table<'a> {
    fn new(rig: &'a Rig) -> Self {
        let failures = Vec::new();
        Self { rig, failures }
    }

    async fn row(
        &mut self,
        name: &str,
        (variables, flags): (&[(&str, &str)], &[&str]),
        expected: Expected<'_>,
        is_proxied: bool,
    ) {
        let user = expected.ok().map(str::to_owned);
        let seen = Seen { user, is_proxied };
        let failure = match (self.rig.compare(variables, flags, &seen).await, expected) {
            (Err(error), _) => format!("{error:#}"),
            (Ok(printed), Err(cause)) if !printed.contains(cause) => printed,
            _ => return,
        };
        self.failures.push(format!("{name}: {}", failure.trim()));
    }

    fn finish(self) -> Result<()> {
        ensure!(self.failures.is_empty(), "\n{}", self.failures.join("\n"));
        Ok(())
    }
}

#[tokio::test]
async fn files_and_contexts_have_kubectls_precedence() -> Result<()> {
    let rig = Rig::new().await?;
    let (ann, bob) = (
        json!({"token": rig.anns_token}),
        json!({"token": rig.bobs_token}),
    );
    std::fs::create_dir(rig.folder.path().join(".kube"))?;
    for (file, name, current, user) in [
        (".kube/config", "home", "home", &bob),
        ("a", "a", "a", &ann),
        ("b", "b", "b", &bob),
        ("other-a", "a", "", &bob),
    ] {
        let text = kubeconfig(name, current, &rig.cluster, user);
        rig.folder.write(file, text)?;
    }
    rig.folder.write("broken", "users: [{user: hunter2")?;
    let port = testbed::free_port()?.to_string();
    let mut table = Table::new(&rig);
    for (list, flags, expected) in [
        ("", "", Ok(BOB)),
        ("a", "", Ok(ANN)),
        ("b", "--kubeconfig=a", Ok(ANN)),
        ("a:b", "", Ok(ANN)),
        ("absent::a:absent", "", Ok(ANN)),
        ("other-a:a", "", Ok(BOB)),
        ("a:b", "--context=b", Ok(BOB)),
        ("a:b", "--context=", Ok(ANN)),
        ("a", "--context=b", Err("it has no context \"b\"")),
        ("a", "--kubeconfig=absent", Err("absent: there is no such")),
        ("a:broken", "", Err("broken: it is malformed")),
    ] {
        // A pod's ServiceAccount comes after all of these.
        let variables = [
            ("KUBECONFIG", list),
            ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
            ("KUBERNETES_SERVICE_PORT", &port),
        ];
        let name = format!("KUBECONFIG={list} {flags}");
        let flags = Vec::from_iter(flags.split_whitespace());
        table
            .row(&name, (&variables, &flags), expected, false)
            .await;
    }
    table.finish()
}

#[tokio::test]
async fn credentials_sign_in_as_with_kubectl() -> Result<()> {
    let rig = Rig::new().await?;
    let (ann, bob) = (&rig.anns_token, &rig.bobs_token);
    rig.folder.write("token", format!("{ann}\n"))?;
    let [certificate, key] = authority::version_3("carol")?;
    let [old_certificate, old_key] = authority::version_1("microk8s")?;
    rig.folder.write("carol.crt", &certificate)?;
    rig.folder.write("carol.key", key)?;
    let carol = json!({"client-certificate": "carol.crt", "client-key": "carol.key"});
    let data = |pem: &str| BASE64_STANDARD.encode(pem);
    let old = json!({"client-certificate-data": data(&old_certificate), "client-key-data": data(&old_key)});
    let wrapped = json!({"client-certificate": "", "client-certificate-data": data(&certificate).replace('A', "\nA")});
    let version = "client.authentication.k8s.io/v1";
    let plugin = |script: &str| json!({"exec": {"apiVersion": version, "interactiveMode": "Never", "command": "sh", "args": ["-c", script]}});
    let credential =
        json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": bob}});
    let (bobs_plugin, failing) = (format!("echo '{credential}'"), "echo hunter2; exit 3");
    let bobs_plugin = plugin(&bobs_plugin);

    let mut table = Table::new(&rig);
    for (name, user, expected) in [
        ("a newline", json!({"tokenFile": "token"}), Ok(ANN)),
        (
            "file and token",
            json!({"tokenFile": "token", "token": bob}),
            Ok(ANN),
        ),
        (
            "only the token",
            json!({"tokenFile": "absent", "token": bob}),
            Ok(BOB),
        ),
        (
            "no file",
            json!({"tokenFile": "absent"}),
            Err("the tokenFile absent"),
        ),
        (
            "two lines",
            json!({"token": "hunter2\nx"}),
            Err("token holds a line break"),
        ),
        (
            "two ways",
            json!({"token": ann, "username": "a", "password": "hunter2"}),
            Err("beside a username"),
        ),
        ("version 3", carol.clone(), Ok("carol")),
        ("version 1", old, Ok("microk8s")),
        ("wrapped data", with(&carol, wrapped), Ok("carol")),
        (
            "another's key",
            json!({"client-certificate": "carol.crt", "client-key-data": data(&old_key)}),
            Err("not the key of"),
        ),
        (
            "a key alone",
            json!({"client-key": "carol.key", "token": ann}),
            Ok(ANN),
        ),
        (
            "a plugin",
            with(&bobs_plugin, json!({"token": "", "as": ""})),
            Ok(BOB),
        ),
        (
            "plugin and file",
            with(&bobs_plugin, json!({"tokenFile": "token"})),
            Ok(ANN),
        ),
        (
            "plugin and certificate",
            with(&plugin(failing), carol),
            Ok("carol"),
        ),
        ("a plugin fails", plugin(failing), Err("plugin sh failed")),
        (
            "a plugin babbles",
            plugin("echo '{\"status\": \"hunter2\"}'"),
            Err("no ExecCredential"),
        ),
    ] {
        rig.folder
            .write("config", kubeconfig("a", "a", &rig.cluster, &user))?;
        table
            .row(name, (&[], &["--kubeconfig=config"]), expected, false)
            .await;
    }
    let lax = with(&rig.cluster, json!({"insecure-skip-tls-verify": true}));
    rig.folder
        .write("config", kubeconfig("a", "a", &lax, &json!({"token": ann})))?;
    let refusal = Err("insecure-skip-tls-verify");
    table
        .row(
            "a CA that is skipped",
            (&[], &["--kubeconfig=config"]),
            refusal,
            false,
        )
        .await;
    table.finish()
}

#[tokio::test]
async fn proxies_are_used_where_kubectl_uses_them() -> Result<()> {
    let rig = Rig::new().await?;
    let (url, address) = (&*rig.tunnel.url(), &rig.tunnel.address);
    let bare = &*format!("jane:hunter2@home@{address}");
    let wrong = &*format!("http://jane:hunter2@{address}");
    let (near, far) = (&rig.cluster, &rig.far_cluster);
    let via = |url: &str| with(near, json!({"proxy-url": url}));
    let (own, socks) = (via(url), via(&format!("socks5://{address}")));
    let ftp = via(&wrong.replace("http", "ftp"));
    let (name, no) = ("HTTPS_PROXY", "NO_PROXY");
    let rows: [(&Value, &[_], _, _); _] = [
        (far, &[(name, url)], Ok(ANN), true),
        (far, &[("https_proxy", bare)], Ok(ANN), true),
        (
            far,
            &[("HTTP_PROXY", url), ("ALL_PROXY", url)],
            Ok(ANN),
            false,
        ),
        (far, &[(name, url), (no, "a.test,,")], Ok(ANN), true),
        (
            far,
            &[(name, url), (no, "a.test, 0.0.0.0/8,")],
            Ok(ANN),
            false,
        ),
        (far, &[(name, url), (no, "0.0.0.0:1")], Ok(ANN), true),
        (far, &[(name, wrong)], Err("proxy authorization"), true),
        (near, &[(name, url)], Ok(ANN), false),
        (&own, &[(name, wrong), (no, "*")], Ok(ANN), true),
        (&socks, &[], Ok(ANN), true),
        (&ftp, &[], Err("proxy-url: its scheme"), false),
    ];
    let (mut table, user) = (Table::new(&rig), json!({"token": rig.anns_token}));
    for (cluster, variables, expected, is_proxied) in rows {
        rig.folder
            .write("config", kubeconfig("a", "a", cluster, &user))?;
        let name = format!(
            "{} {} {variables:?}",
            cluster["server"], cluster["proxy-url"]
        );
        table
            .row(
                &name,
                (variables, &["--kubeconfig=config"]),
                expected,
                is_proxied,
            )
            .await;
    }
    table.finish()
}
