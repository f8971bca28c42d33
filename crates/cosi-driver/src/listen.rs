//! Serves the driver on a Unix socket, TCP or TLS.

use std::{
    net::SocketAddr,
    os::unix::{fs::FileTypeExt, net::UnixStream},
    path::{Path, PathBuf},
    task::Poll,
};

use anyhow::{Context, Result, ensure};
use cosi_api::grpc::{
    Address, identity_server::IdentityServer, provisioner_server::ProvisionerServer,
};
use tokio::{
    net::{TcpListener, UnixListener, lookup_host},
    signal::unix::{SignalKind, signal},
};
use tonic::transport::{Certificate, Identity, Server, ServerTlsConfig, server::TcpIncoming};
use tower::ServiceExt;

use crate::{service::Driver, upkeep};

#[derive(clap::Args)]
#[group(skip)]
#[command(about = None, long_about = None)]
pub struct Args {
    /// Where to listen: unix:///PATH, tcp://HOST:PORT or tls://HOST:PORT
    #[arg(long, env = "COSI_ENDPOINT", value_name = "ADDRESS", default_value = Address::DEFAULT)]
    endpoint: Address,

    /// PEM file of the certificate to serve with
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// PEM file of that certificate's key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// PEM file of authorities; with it, every client needs a certificate from one of them. Required beyond loopback
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,
}

pub async fn serve(args: &Args, driver: Driver) -> Result<()> {
    let address = &args.endpoint;
    let (identity, provisioner) = (
        IdentityServer::new(driver.clone()),
        ProvisionerServer::new(driver.clone()),
    );
    // tonic's own router would bring in a web framework for these two paths.
    let service =
        tower::service_fn(move |request: http::Request<tonic::body::Body>| {
            match request.uri().path().starts_with("/cosi.v1alpha1.Identity/") {
                true => futures::future::Either::Left(identity.clone().oneshot(request)),
                false => futures::future::Either::Right(provisioner.clone().oneshot(request)),
            }
        });
    let mut server = Server::builder();
    let tls = args.tls()?;
    ensure!(
        tls.is_some() == matches!(address, Address::Tls(_)),
        "--tls-cert and a tls:// endpoint need each other"
    );
    if let Some(tls) = tls {
        server = server
            .tls_config(tls)
            .context("cannot use --tls-cert, --tls-key or --tls-client-ca")?;
    }
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let stop = async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let unusable = || format!("cannot listen on {address}");
    match address {
        Address::Unix(path) => {
            let listener = bind_socket(path).with_context(unusable)?;
            let incoming = futures::stream::poll_fn(|context| {
                let accepted = std::task::ready!(listener.poll_accept(context));
                Poll::Ready(Some(accepted.map(|(stream, _)| stream)))
            });
            tracing::info!(%address, "listening");
            upkeep::start(&driver);
            server
                .serve_with_incoming_shutdown(service, incoming, stop)
                .await?;
        }
        Address::Tcp(authority) | Address::Tls(authority) => {
            let resolved = Vec::from_iter(lookup_host(authority).await.with_context(unusable)?);
            ensure!(
                args.tls_client_ca.is_some() || are_loopback(&resolved),
                "whoever can reach {address} could get keys to any bucket: beyond loopback, use tls:// with --tls-client-ca"
            );
            let listener = TcpListener::bind(&resolved[..]).await;
            let listener = listener.with_context(unusable)?;
            tracing::info!(%address, "listening");
            upkeep::start(&driver);
            let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
            server
                .serve_with_incoming_shutdown(service, incoming, stop)
                .await?;
        }
    }
    Ok(())
}

impl Args {
    fn tls(&self) -> Result<Option<ServerTlsConfig>> {
        let read = |path: &Path| {
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
        };
        let Some((certificate, key)) = self.tls_cert.as_ref().zip(self.tls_key.as_ref()) else {
            return Ok(None);
        };
        let tls =
            ServerTlsConfig::new().identity(Identity::from_pem(read(certificate)?, read(key)?));
        Ok(Some(match &self.tls_client_ca {
            Some(path) => tls.client_ca_root(Certificate::from_pem(read(path)?)),
            None => tls,
        }))
    }
}

fn are_loopback(addresses: &[SocketAddr]) -> bool {
    let mut ips = addresses.iter().map(|address| address.ip().to_canonical());
    ips.all(|ip| ip.is_loopback())
}

/// Replaces the socket of an earlier run, and nothing else.
fn bind_socket(path: &Path) -> std::io::Result<UnixListener> {
    let is_socket = path
        .symlink_metadata()
        .is_ok_and(|file| file.file_type().is_socket());
    if is_socket && UnixStream::connect(path).is_err() {
        std::fs::remove_file(path)?;
    }
    UnixListener::bind(path)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_host_is_loopback_only_if_all_its_addresses_are() {
        for (addresses, expected) in [
            ("127.0.0.1:1 [::1]:1", true),
            ("127.8.8.8:1", true),
            ("[::ffff:127.0.0.1]:1", true),
            ("0.0.0.0:1", false),
            ("[::]:1", false),
            ("127.0.0.1:1 192.0.2.1:1", false),
        ] {
            let parsed = Vec::from_iter(addresses.split(' ').map(|it| it.parse().unwrap()));
            assert_eq!(super::are_loopback(&parsed), expected, "{addresses}");
        }
    }
}
