//! Reads findings from a Scan's presigned link, which needs no key of the store, or from a file.

use std::{io::Read, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use flotilla_text::one_line;
use http::{Uri, uri::Authority};
use kube::ResourceExt;
use ureq::{
    Agent,
    config::Config,
    tls::{RootCerts, TlsConfig},
    unversioned::{
        resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver},
        transport::{DefaultConnector, NextTimeout},
    },
};

use super::options::ReportOptions;
use crate::{
    api::Scan,
    findings::{Finding, Reader},
    text::quotable,
};

/// nuclei can put a whole HTTP response into a finding.
const LARGEST_FINDING: usize = 64 << 20;

type Visit<'a> = &'a mut dyn FnMut(&Finding);

pub struct Downloader {
    agent: Agent,
    /// In MiB.
    max_size: u32,
}

impl Downloader {
    pub fn new(options: &ReportOptions) -> Self {
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .timeout_connect(Some(Duration::from_secs(10)))
            .timeout_per_read(Some(Duration::from_secs(60)))
            .http_status_as_error(false)
            .max_redirects(0);
        let agent = match &options.connect_to {
            None => config.build().new_agent(),
            Some(address) => Agent::with_parts(
                config.proxy(None).build(),
                DefaultConnector::new(),
                ConnectTo(address.clone()),
            ),
        };
        let max_size = options.max_size;
        Self { agent, max_size }
    }

    pub fn scan(&self, scan: &Scan, visit: Visit) -> Result<()> {
        let (name, link) = (scan.name_any(), &scan.stored().finding_download_link);
        let link = (link.as_deref())
            .with_context(|| format!("Scan {name} has no status.findingDownloadLink"))?;
        let uri: Uri =
            (link.parse()).with_context(|| format!("Scan {name}: status.findingDownloadLink"))?;
        let host = one_line(uri.host().unwrap_or_default(), 255);
        (self.link(uri, visit))
            .with_context(|| format!("cannot read the findings of Scan {name} from {host}"))
    }

    fn link(&self, uri: Uri, visit: Visit) -> Result<()> {
        let reply = self.agent.get(uri).call().map_err(|error| {
            let cause = quotable(&error.to_string());
            anyhow!("{cause}; --connect-to reaches a store at another address")
        })?;
        let status = reply.status();
        ensure!(status.is_success(), "it answered {status}");
        self.check_size(reply.body().content_length().unwrap_or(0))?;
        self.read(reply.into_body().into_reader(), visit)
    }

    pub fn read(&self, mut file: impl Read, visit: Visit) -> Result<()> {
        let (mut reader, mut buffer, mut size) =
            (Reader::new(LARGEST_FINDING), vec![0; 1 << 18], 0);
        loop {
            let length = file.read(&mut buffer).map_err(|error| {
                anyhow!(
                    "it is cut off after {size} bytes: {}",
                    quotable(&error.to_string())
                )
            })?;
            if length == 0 {
                return reader.finish(visit).map(drop).map_err(anyhow::Error::msg);
            }
            size += length as u64;
            self.check_size(size)?;
            reader
                .push(&buffer[..length], visit)
                .map_err(anyhow::Error::msg)?;
        }
    }

    fn check_size(&self, bytes: u64) -> Result<()> {
        let limit = self.max_size;
        ensure!(
            bytes <= u64::from(limit) << 20,
            "the file is larger than {limit} MiB; raise --max-size"
        );
        Ok(())
    }
}

/// Changes only where the connection goes. A link's signature covers its host name, and TLS checks it.
#[derive(Debug)]
struct ConnectTo(Authority);

impl Resolver for ConnectTo {
    fn resolve(
        &self,
        _: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let uri = Uri::builder().scheme("http").authority(self.0.clone());
        DefaultResolver::default().resolve(&uri.path_and_query("/").build()?, config, timeout)
    }
}
