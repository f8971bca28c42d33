//! How to reach the driver.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use cosi_api::grpc::Address;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};

#[derive(clap::Args)]
#[group(skip)]
#[command(about = None, long_about = None)]
pub struct Args {
    /// unix:///PATH, tcp://HOST:PORT or tls://HOST:PORT [default: $COSI_ENDPOINT, else unix:///var/lib/cosi/cosi.sock]
    #[arg(
        long,
        short = 'd',
        env = "DRIVER_ADDR",
        value_name = "ADDRESS",
        global = true,
        help_heading = "Driver"
    )]
    driver_addr: Option<Address>,

    /// Deadline of each call
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = crate::positive_duration, global = true, help_heading = "Driver")]
    pub driver_timeout: Duration,

    /// PEM file of the authorities that may sign the driver's certificate [default: the system's]
    #[arg(long, value_name = "FILE", global = true, help_heading = "Driver")]
    driver_ca: Option<PathBuf>,

    /// PEM file of a client certificate
    #[arg(
        long,
        value_name = "FILE",
        requires = "driver_key",
        global = true,
        help_heading = "Driver"
    )]
    driver_cert: Option<PathBuf>,

    /// PEM file of that certificate's key
    #[arg(
        long,
        value_name = "FILE",
        requires = "driver_cert",
        global = true,
        help_heading = "Driver"
    )]
    driver_key: Option<PathBuf>,
}

impl Args {
    pub fn address(&self) -> Result<Address> {
        if let Some(address) = &self.driver_addr {
            return Ok(address.clone());
        }
        let variable = std::env::var("COSI_ENDPOINT")
            .ok()
            .filter(|value| !value.is_empty());
        variable
            .as_deref()
            .unwrap_or(Address::DEFAULT)
            .parse()
            .map_err(|error| anyhow!("COSI_ENDPOINT: {error}"))
    }

    /// A channel that connects when it is first used, and again whenever it has to.
    pub(super) fn channel(&self) -> Result<Channel> {
        let address = self.address()?;
        ensure!(
            matches!(address, Address::Tls(_))
                || (self.driver_ca.is_none() && self.driver_cert.is_none()),
            "--driver-ca and --driver-cert need a tls:// address, not {address}"
        );
        let endpoint = match &address {
            Address::Unix(_) => Endpoint::from_shared(address.to_string()),
            Address::Tcp(authority) => Endpoint::from_shared(format!("http://{authority}")),
            Address::Tls(authority) => {
                let tls = self.tls()?;
                Endpoint::from_shared(format!("https://{authority}"))
                    .and_then(|endpoint| endpoint.tls_config(tls))
            }
        };
        Ok(endpoint
            .with_context(|| format!("cannot use the driver's address {address}"))?
            .connect_timeout(Duration::from_secs(10))
            // Finds a peer that vanished. Go servers hang up on frequent HTTP/2 pings.
            .tcp_keepalive(Some(Duration::from_secs(30)))
            .connect_lazy())
    }

    fn tls(&self) -> Result<ClientTlsConfig> {
        let read = |path: &Path| {
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
        };
        let tls = match &self.driver_ca {
            Some(path) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(path)?)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        Ok(
            match self.driver_cert.as_ref().zip(self.driver_key.as_ref()) {
                Some((certificate, key)) => {
                    tls.identity(Identity::from_pem(read(certificate)?, read(key)?))
                }
                None => tls,
            },
        )
    }
}
