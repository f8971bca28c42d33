//! Loopback ports, plain HTTP and the crypto provider.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

/// Below the kernel's ephemeral range, so no outgoing connection takes a port before its server.
const PORTS: Range<u16> = 12_000..30_000;

/// A loopback TCP port that is free, and that no other call returns while this process lives, here
/// or in another process.
pub fn free_port() -> Result<u16> {
    let reserve = |port| {
        // The UDP port of the same number is the lock: the kernel releases it when we exit.
        let lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
        std::mem::forget(lock);
        Some(port)
    };
    std::iter::repeat_with(|| fastrand::u16(PORTS))
        .take(1000)
        .find_map(reserve)
        .with_context(|| format!("found no free loopback port in {PORTS:?}"))
}

/// Gets `path` from a loopback port over plain HTTP, and returns the status code and the body.
pub async fn http_get(port: u16, path: &str) -> Result<(u16, String)> {
    let exchange = async {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let request = http::Request::get(path)
            .header(http::header::HOST, format!("127.0.0.1:{port}"))
            .body(Empty::<Bytes>::new())?;
        let response = sender.send_request(request).await?;
        let status = response.status().as_u16();
        let body = response.into_body().collect().await?.to_bytes();
        anyhow::Ok((status, String::from_utf8_lossy(&body).into_owned()))
    };
    exchange
        .await
        .with_context(|| format!("GET http://127.0.0.1:{port}{path}"))
}

#[allow(
    deprecated,
    reason = "it lacks post-quantum key exchange, but is the workspace's one provider"
)]
pub(crate) fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
