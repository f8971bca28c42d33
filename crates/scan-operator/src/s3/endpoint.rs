//! Where the store is, and how it wants to be addressed.

use anyhow::{Context, Result};

#[derive(Debug)]
pub struct Endpoint {
    host: String,
    port: Option<u16>,
    tls: bool,
}

impl Endpoint {
    /// `host` may carry a port, which `port` overrides.
    pub fn new(host: &str, port: Option<u16>, tls: bool) -> Result<Self> {
        let authority = host
            .parse::<http::uri::Authority>()
            .ok()
            .filter(|_| !host.contains('@'));
        let authority = authority.context("expected a host name, without a scheme or a path")?;
        // Clients leave the default port out of the Host header, which is signed.
        let default = if tls { 443 } else { 80 };
        let port = port
            .or(authority.port_u16())
            .filter(|port| *port != default);
        Ok(Self {
            host: authority.host().to_lowercase(),
            port,
            tls,
        })
    }

    pub fn url(&self, region: &str) -> String {
        let scheme = if self.tls { "https" } else { "http" };
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        match self.host.as_str() {
            "s3.amazonaws.com" => format!("{scheme}://s3.{region}.amazonaws.com{port}"),
            host => format!("{scheme}://{host}{port}"),
        }
    }

    pub fn uses_path_style(&self, bucket: &str) -> bool {
        let by_host = self.is_aws()
            || self.host == "storage.googleapis.com"
            || self.host.ends_with(".aliyuncs.com");
        // A wildcard certificate covers one label only.
        !by_host || (self.tls && bucket.contains('.'))
    }

    /// The region, if the host's name tells it.
    pub fn region(&self) -> Option<&str> {
        let is_region = |label: &&str| {
            let parts: Vec<_> = label.split('-').collect();
            parts.len() >= 3 && parts[0].len() == 2 && label.ends_with(|c: char| c.is_ascii_digit())
        };
        let labels = self.host.split('.').filter(|_| self.is_aws());
        labels
            .map(|label| label.trim_start_matches("s3-").trim_start_matches("fips-"))
            .find(is_region)
    }

    pub fn is_aws(&self) -> bool {
        self.host.ends_with(".amazonaws.com") || self.host.ends_with(".amazonaws.com.cn")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_decides_on_region_and_addressing() {
        for (host, bucket, url, region, path_style) in [
            (
                "minio.test:9000",
                "b",
                "https://minio.test:9000",
                None,
                true,
            ),
            ("minio.test:443", "b", "https://minio.test", None, true),
            (
                "eu-west-1.minio.test",
                "b",
                "https://eu-west-1.minio.test",
                None,
                true,
            ),
            (
                "s3.amazonaws.com",
                "b",
                "https://s3.r.amazonaws.com",
                None,
                false,
            ),
            (
                "s3.amazonaws.com",
                "a.b",
                "https://s3.r.amazonaws.com",
                None,
                true,
            ),
            (
                "s3-eu-west-1.amazonaws.com",
                "b",
                "https://s3-eu-west-1.amazonaws.com",
                Some("eu-west-1"),
                false,
            ),
            (
                "s3.dualstack.us-gov-west-1.amazonaws.com",
                "b",
                "https://s3.dualstack.us-gov-west-1.amazonaws.com",
                Some("us-gov-west-1"),
                false,
            ),
            (
                "storage.googleapis.com",
                "b",
                "https://storage.googleapis.com",
                None,
                false,
            ),
        ] {
            let endpoint = Endpoint::new(host, None, true).unwrap();
            assert_eq!(endpoint.url("r"), url);
            assert_eq!(endpoint.region(), region, "{host}");
            assert_eq!(
                endpoint.uses_path_style(bucket),
                path_style,
                "{host} {bucket}"
            );
        }
    }
}
