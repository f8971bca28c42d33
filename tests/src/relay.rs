//! A TCP relay that can have an outage.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

/// Passes connections on to a loopback port, until it is dropped.
pub struct Relay {
    address: SocketAddr,
    up: watch::Sender<bool>,
}

impl Relay {
    /// Listens on a free port of `host`, on the current tokio runtime.
    pub async fn start(host: Ipv4Addr, target: u16) -> Result<Self> {
        let listener = TcpListener::bind((host, 0)).await?;
        let address = listener.local_addr()?;
        let (up, mut state) = watch::channel(true);
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    Ok((client, _)) = listener.accept() => drop(tokio::spawn(carry(client, target, state.clone()))),
                    changed = state.changed() => if changed.is_err() { break },
                }
            }
        });
        Ok(Self { address, up })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// While it is down, every connection is closed at once.
    pub fn set_up(&self, up: bool) {
        self.up.send_replace(up);
    }
}

async fn carry(mut client: TcpStream, target: u16, mut state: watch::Receiver<bool>) {
    let copy = async {
        let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, target)).await?;
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await
    };
    tokio::select! {
        biased;
        _ = state.wait_for(|up| !up) => {}
        _ = copy => {}
    }
}
