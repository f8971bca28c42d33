//! A proxy that speaks HTTP's CONNECT and SOCKS5, and leads only to one loopback port.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
};

/// What CONNECT asks for, from the user `jane`.
const PASSWORD: &str = "hunter2@home";
const SOCKS5: u8 = 5;

pub struct Tunnel {
    pub address: String,
    connections: Arc<AtomicUsize>,
}

impl Tunnel {
    pub async fn start(target: u16) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let tunnel = Self {
            address: listener.local_addr()?.to_string(),
            connections: Arc::default(),
        };
        let connections = tunnel.connections.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                connections.fetch_add(1, SeqCst);
                tokio::spawn(carry(client, target));
            }
        });
        Ok(tunnel)
    }

    /// With the right password.
    pub fn url(&self) -> String {
        let password = PASSWORD.replace('@', "%40");
        format!("http://jane:{password}@{}", self.address)
    }

    /// Whether anybody has connected since the last call.
    pub fn was_used(&self) -> bool {
        self.connections.swap(0, SeqCst) > 0
    }
}

async fn carry(mut client: TcpStream, target: u16) -> Result<()> {
    match client.read_u8().await? {
        SOCKS5 => greet_socks(&mut client, target).await?,
        first => greet_http(&mut client, first, target).await?,
    }
    let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
    copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}

async fn greet_http(client: &mut TcpStream, first: u8, target: u16) -> Result<()> {
    let mut head = String::from(char::from(first));
    while !head.ends_with("\r\n\r\n") {
        head.push(client.read_u8().await?.into());
    }
    ensure!(head.starts_with("CONNECT ") && head.contains(&format!(":{target} HTTP/")));
    let credentials = BASE64_STANDARD.encode(format!("jane:{PASSWORD}"));
    let is_known = head.contains(&format!(": Basic {credentials}\r\n"));
    let status = if is_known { "200 OK" } else { "407 Who" };
    let reply = format!("HTTP/1.1 {status}\r\n\r\n");
    client.write_all(reply.as_bytes()).await?;
    ensure!(is_known);
    Ok(())
}

/// Without authentication, and for an IPv4 address.
async fn greet_socks(client: &mut TcpStream, target: u16) -> Result<()> {
    let mut methods = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut methods).await?;
    client.write_all(&[SOCKS5, 0]).await?;
    let mut request = [0; 10];
    client.read_exact(&mut request).await?;
    ensure!(request[8..] == target.to_be_bytes());
    Ok(client
        .write_all(&[SOCKS5, 0, 0, 1, 0, 0, 0, 0, 0, 0])
        .await?)
}
