//! A scanner, a parser and two hooks, small enough to read, for the demo and the tests.
//!
//! The parser and the hooks get their URLs and report their counts as secureCodeBox's own do.

use std::{
    collections::BTreeMap, env, fs, net::TcpStream, path::PathBuf, sync::Arc, thread,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

fn main() -> Result<()> {
    #[allow(deprecated, reason = "ring is the one provider that we link")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let words: Vec<String> = env::args().skip(1).collect();
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["probe", "-oX", file, "-p", ports, host] => probe(file, ports, host),
        ["parse", raw, findings] => publish(findings, &parse(&download(raw)?)?),
        ["triage", _, findings, _, update] => {
            let mut findings: Vec<Value> = serde_json::from_str(&download(findings)?)?;
            findings
                .iter_mut()
                .for_each(|finding| finding["severity"] = json!("MEDIUM"));
            publish(update, &findings)
        }
        ["report", _, findings] => {
            for finding in serde_json::from_str::<Vec<Value>>(&download(findings)?)? {
                println!("{} {}", finding["severity"], finding["location"]);
            }
            Ok(())
        }
        _ => bail!(
            "usage: probe -oX FILE -p PORTS HOST | parse URL URL | triage URL URL URL URL | report URL URL"
        ),
    }
}

/// Connects to each port, and writes the part of nmap's XML that `parse` reads.
fn probe(file: &str, ports: &str, host: &str) -> Result<()> {
    let host: std::net::IpAddr = host.parse()?;
    let mut xml = format!("<nmaprun><host><address addr=\"{host}\"/>");
    for port in ports.split(',') {
        let state = if TcpStream::connect((host, port.parse()?)).is_ok() {
            "open"
        } else {
            "closed"
        };
        xml +=
            &format!("<port protocol=\"tcp\" portid=\"{port}\"><state state=\"{state}\"/></port>");
    }
    Ok(fs::write(file, xml + "</host></nmaprun>")?)
}

fn parse(xml: &str) -> Result<Vec<Value>> {
    let options = roxmltree::ParsingOptions {
        allow_dtd: true,
        ..Default::default()
    };
    let document = roxmltree::Document::parse_with_options(xml, options)?;
    let finding = |node: roxmltree::Node| {
        let state = node
            .children()
            .find(|child| child.has_tag_name("state"))?
            .attribute("state")?;
        let host = node
            .ancestors()
            .find(|ancestor| ancestor.has_tag_name("host"))?;
        let address = host.children().find_map(|child| child.attribute("addr"))?;
        let (protocol, port) = (node.attribute("protocol")?, node.attribute("portid")?);
        (state == "open").then(|| {
            json!({
                "name": format!("Open port {port}"),
                "category": "Open Port",
                "severity": "INFORMATIONAL",
                "location": format!("{protocol}://{address}:{port}"),
            })
        })
    };
    Ok(document.descendants().filter_map(finding).collect())
}

/// A store can be busy, and a new RoleBinding takes a moment to work.
fn patiently<T>(request: impl Fn() -> Result<T>) -> Result<T> {
    for _ in 0..120 {
        match request() {
            Ok(reply) => return Ok(reply),
            Err(_) => thread::sleep(Duration::from_millis(500)),
        }
    }
    request()
}

/// Trusts the system's authorities.
fn store() -> ureq::Agent {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    let config = ureq::Agent::config_builder().tls_config(tls.build());
    config.build().new_agent()
}

fn download(url: &str) -> Result<String> {
    patiently(|| Ok(store().get(url).call()?.into_body().read_to_string()?))
}

/// Uploads the findings, and writes their counts to the Scan's status.
fn publish(url: &str, findings: &[Value]) -> Result<()> {
    patiently(|| publish_once(url, findings))
}

fn publish_once(url: &str, findings: &[Value]) -> Result<()> {
    store()
        .put(url)
        .header("content-type", "")
        .send(&serde_json::to_vec(findings)?)?;

    let mut severities = BTreeMap::from(
        ["informational", "low", "medium", "high"].map(|level| (level.to_owned(), 0)),
    );
    for finding in findings {
        *severities
            .entry(
                finding["severity"]
                    .as_str()
                    .context("no severity")?
                    .to_lowercase(),
            )
            .or_default() += 1;
    }
    let counts = json!({"count": findings.len(), "severities": severities, "categories": {"Open Port": findings.len()}});
    let account = env::var("LURKER_ACCOUNT_DIR");
    let account = PathBuf::from(
        account
            .as_deref()
            .unwrap_or("/var/run/secrets/kubernetes.io/serviceaccount"),
    );
    let authority = Certificate::from_pem(&fs::read(account.join("ca.crt"))?)?;
    let tls = TlsConfig::builder().root_certs(RootCerts::Specific(Arc::new(vec![authority])));
    let status = format!(
        "https://{}:{}/apis/execution.securecodebox.io/v1/namespaces/{}/scans/{}/status",
        env::var("KUBERNETES_SERVICE_HOST")?,
        env::var("KUBERNETES_SERVICE_PORT")?,
        env::var("NAMESPACE")?,
        env::var("SCAN_NAME")?,
    );
    ureq::Agent::config_builder()
        .tls_config(tls.build())
        .build()
        .new_agent()
        .patch(status)
        .header(
            "authorization",
            format!(
                "Bearer {}",
                fs::read_to_string(account.join("token"))?.trim()
            ),
        )
        .header("content-type", "application/merge-patch+json")
        .send(json!({"status": {"findings": counts}}).to_string())?;
    Ok(())
}
