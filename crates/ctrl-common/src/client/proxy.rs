//! Chooses the proxy to an API server by Go's rules. kube makes the connection.
//!
//! A proxy's URL may hold a password, so no error quotes it.

use std::net::IpAddr;

use anyhow::{Context as _, bail, ensure};
use http::Uri;
use ipnet::IpNet;

/// The proxy that `HTTPS_PROXY` or `HTTP_PROXY` names for `server`, unless `NO_PROXY` exempts it.
pub(super) fn from_environment(
    server: &Uri,
    variable: impl Fn(&str) -> Option<String>,
) -> anyhow::Result<Option<Uri>> {
    let either_case = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase()));
    let (name, default_port) = match server.scheme_str() {
        Some("https") => ("HTTPS_PROXY", 443),
        _ => ("HTTP_PROXY", 80),
    };
    let (host, port) = (host(server), server.port_u16().unwrap_or(default_port));
    let exempt = either_case("NO_PROXY").unwrap_or_default().to_lowercase();
    if is_loopback(server) || (exempt.split(',')).any(|entry| exempts(entry.trim(), &host, port)) {
        return Ok(None);
    }
    let url = either_case(name).map(|url| parse(&url).with_context(|| format!("${name}")));
    url.transpose()
}

pub(super) fn is_loopback(server: &Uri) -> bool {
    let host = host(server);
    host == "localhost" || address(&host).is_some_and(|ip| ip.is_loopback())
}

fn host(server: &Uri) -> String {
    let host = server.host().unwrap_or_default();
    host.trim_matches(['[', ']']).to_lowercase()
}

fn address(host: &str) -> Option<IpAddr> {
    host.parse().ok().as_ref().map(IpAddr::to_canonical)
}

/// Whether one entry of `NO_PROXY` covers the server.
fn exempts(entry: &str, host: &str, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return address(host).is_some_and(|ip| network.contains(&ip));
    }
    let name = match entry.rsplit_once(':').filter(|_| address(entry).is_none()) {
        Some((name, wanted)) if wanted.parse() == Ok(port) => name.trim_matches(['[', ']']),
        Some(_) => return false,
        None => entry,
    };
    if name.is_empty() || address(host).is_some() {
        return address(name).is_some_and(|ip| Some(ip) == address(host));
    }
    match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(parent) => host.ends_with(&format!(".{parent}")),
        None => host == name || host.ends_with(&format!(".{name}")),
    }
}

/// Go reads `host:port` as plain HTTP.
pub(super) fn with_scheme(url: &str) -> String {
    if url.contains("://") {
        url.to_owned()
    } else {
        format!("http://{url}")
    }
}

/// A proxy's URL, in the spelling that kube reads as Go does.
pub(super) fn parse(url: &str) -> anyhow::Result<Uri> {
    let url: Uri = with_scheme(url).parse().context("it is no URL")?;
    let (Some(scheme), Some(authority)) = (url.scheme_str(), url.authority()) else {
        bail!("it is no URL");
    };
    let (user, host) = (authority.as_str().rsplit_once('@')).unwrap_or(("", authority.as_str()));
    // A raw `/` in a password ends the host early, and the user's name would pass for one.
    ensure!(
        url.port().is_some() || host == authority.host(),
        "its port is no number"
    );
    let port = match scheme {
        "http" => 80,
        "https" => 443,
        "socks5" | "socks5h" if user.is_empty() => 1080,
        "socks5" | "socks5h" => bail!("a SOCKS5 proxy with a user name is not supported"),
        _ => bail!("its scheme must be http, https or socks5"),
    };
    let user = match user.replace('@', "%40") {
        user if user.is_empty() => user,
        user if user.contains(':') => user + "@",
        user => user + ":@",
    };
    let (host, port) = (authority.host(), url.port_u16().unwrap_or(port));
    (format!("{scheme}://{user}{host}:{port}").parse()).context("it is no URL")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, variables: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| {
            let found = variables.iter().find(|(set, _)| *set == name);
            found.map(|(_, value)| (*value).to_owned())
        };
        let proxy = from_environment(&server.parse().unwrap(), variable).unwrap();
        proxy.map(|url| url.host().unwrap().to_owned())
    }

    #[test]
    fn the_servers_scheme_picks_the_variable() {
        let all = [
            ("HTTPS_PROXY", "a"),
            ("https_proxy", "b"),
            ("http_proxy", "c"),
        ];
        assert_eq!(chosen("https://k.example", &all).unwrap(), "a");
        assert_eq!(chosen("https://k.example", &all[1..]).unwrap(), "b");
        assert_eq!(chosen("https://k.example", &all[2..]), None);
        assert_eq!(chosen("http://k.example", &all).unwrap(), "c");
        assert_eq!(chosen("http://k.example", &all[..2]), None);
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (server, exempt, is_direct) in [
            ("api.k.example", "", false),
            ("api.k.example", "a, *", true),
            ("api.k.example", ",,K.example,", true),
            ("api.k.example", "*.k.example", true),
            ("api.k.example", "k.example:443", true),
            ("api.k.example:6443", "k.example:443", false),
            ("k.example", "k.example", true),
            ("k.example", ".k.example", false),
            ("ok.example", "k.example", false),
            ("10.0.0.1", "10.0.0.0/8", true),
            ("10.0.0.1", "10.1.0.0/16,.1,0.1", false),
            ("10.0.0.1:6443", "10.0.0.1:6443", true),
            ("[fd00::1]", "fd00::/8", true),
            ("[fd00::1]", "fd00::1", true),
            ("[fd00::1]", "[fd00::1]:443", true),
            ("[fd00::1]", "fd00::2", false),
            ("localhost", "", true),
            ("127.0.0.2", "", true),
            ("[::1]", "", true),
        ] {
            let variables = [("HTTPS_PROXY", "proxy"), ("no_proxy", exempt)];
            let proxy = chosen(&format!("https://{server}"), &variables);
            assert_eq!(proxy.is_none(), is_direct, "{server} with {exempt}");
        }
    }

    #[test]
    fn a_url_is_completed_or_refused_unquoted() {
        for (url, expected) in [
            ("proxy:3128", "http://proxy:3128/"),
            ("socks5://proxy", "socks5://proxy:1080/"),
            ("https://jane@proxy/", "https://jane:@proxy:443/"),
            ("jane:p@ss@[::1]:1", "http://jane:p%40ss@[::1]:1/"),
            ("http://jane:pa/ss@proxy", "its port is no number"),
            ("http://jane:pa ss@proxy", "it is no URL"),
            (
                "ftp://jane:pass@proxy",
                "its scheme must be http, https or socks5",
            ),
        ] {
            let read = parse(url).map_or_else(|error| error.to_string(), |url| url.to_string());
            assert_eq!(read, expected);
        }
    }
}
