//! The cluster's DNS: dnsmasq, which serves the node's /etc/hosts and forwards nothing.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::net::Ipv4Addr;

use anyhow::Result;

use super::{ADDRESS, run};
use crate::{Process, Signal};

pub(super) const DOMAIN: &str = "cluster.local";
/// Mounted over /etc/hosts, so that programs beside the node find the same names as pods.
const HOSTS: &str = "/run/hosts";

/// The full host name of a Service, given `NAME.NAMESPACE`.
pub fn host_name(service: &str) -> String {
    format!("{service}.svc.{DOMAIN}")
}

pub(super) struct Server(Process);

impl Server {
    pub async fn start() -> Result<Self> {
        fs::write(HOSTS, "127.0.0.1 localhost node\n")?;
        run(&format!("mount --bind {HOSTS} /etc/hosts")).await?;
        let dnsmasq = Process::command("dnsmasq")
            .args(["--no-daemon", "--conf-file=/dev/null", "--no-resolv"])
            .arg(format!("--listen-address={ADDRESS}"))
            .arg(format!("--local=/{DOMAIN}/"))
            .quiet()
            .spawn()?;
        dnsmasq.wait_for_log("read /etc/hosts").await?;
        Ok(Self(dnsmasq))
    }

    pub fn publish(&self, service: &str, address: Ipv4Addr) -> Result<()> {
        let name = host_name(service);
        writeln!(
            OpenOptions::new().append(true).open(HOSTS)?,
            "{address} {name}"
        )?;
        self.0.signal(Signal::SIGHUP)
    }
}
