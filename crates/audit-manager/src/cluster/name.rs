//! The name by which a report tells its cluster from others.

use ctrl_common::ClusterArgs;

/// The kubeconfig's context, if there is one, and the API server's host.
pub fn name(connection: &ClusterArgs) -> anyhow::Result<String> {
    let url = connection.config()?.cluster_url;
    // The whole URL may hold a password.
    let port = url.port().map(|port| format!(":{port}"));
    let host = url.host().unwrap_or_default().to_owned() + &port.unwrap_or_default();
    Ok(match connection.read()?.current_context {
        Some(context) => format!("the cluster {context} ({host})"),
        None => format!("the cluster {host}"),
    })
}
