//! Discovery, with a real pod, real EndpointSlices and a garbage collector.

use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::{eventually, scan};

use super::{prepare_namespace, sleeper};
use crate::e2e::site::Site;

const NAMESPACE: &str = "storefront";
const CLUSTER_IP: Ipv4Addr = Ipv4Addr::new(10, 89, 0, 80);

/// The section `discovery` of the operator's settings.
pub fn settings() -> Value {
    let parameters = ["-sT", "-Pn", "-n", "-p", "{{port}}", "{{host}}"];
    let spec =
        json!({"interval": "24h", "scanSpec": {"scanType": "nmap", "parameters": parameters}});
    json!({"templates": [{"name": "ports", "kind": "Service", "spec": spec}]})
}

pub async fn follows_a_service(site: &Site) -> Result<()> {
    let (cluster, path) = (site.cluster(), format!("/api/v1/namespaces/{NAMESPACE}"));
    prepare_namespace(site, NAMESPACE).await?;
    let opt_in = json!({"metadata": {"labels": {"flotilla/discovery": "enabled"}}});
    cluster.patch(&path, &opt_in).await?;
    site.node.take_address(CLUSTER_IP).await?;
    let listener = TcpListener::bind((CLUSTER_IP, 0))?;
    let port = listener.local_addr()?.port();

    let mut container = sleeper("3600");
    container["securityContext"] = json!({
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    let metadata = json!({"name": "web", "labels": {"app": "web"}});
    let pod = json!({"metadata": metadata, "spec": {"containers": [container]}});
    cluster.post(&format!("{path}/pods"), &pod).await?;
    let spec =
        json!({"clusterIP": CLUSTER_IP, "selector": {"app": "web"}, "ports": [{"port": port}]});
    let service = json!({"metadata": metadata, "spec": spec});
    cluster.post(&format!("{path}/services"), &service).await?;

    let reports = format!("/apis/openreports.io/v1alpha1/namespaces/{NAMESPACE}/reports");
    eventually("a Report has the Service's open port", async || {
        let report = &cluster.get(&reports).await?["items"][0];
        let message = report["results"][0]["message"].to_string();
        ensure!(
            message.contains(&format!("tcp://{CLUSTER_IP}:{port}"))
                && report["scope"]["kind"] == "Service",
            "it is {report}"
        );
        Ok(())
    })
    .await?;

    cluster.delete(&format!("{path}/services/web")).await?;
    let lists = ["scheduledscans", "scans"].map(|it| scan::path(NAMESPACE, it));
    eventually("its schedule, Scan and Report are gone", async || {
        for list in lists.iter().chain([&reports]) {
            ensure!(site.list(list).await?.is_empty(), "{list} is not empty");
        }
        Ok(())
    })
    .await
}
