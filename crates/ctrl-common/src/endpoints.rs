//! Environment variables that hold a service's URL.

use anyhow::{Result, ensure};
use http::Uri;

/// Fails if one of these variables is set to anything but an HTTP or HTTPS URL. The error does not
/// quote the value, which can hold a password.
pub fn check(names: &[&str], get: impl Fn(&str) -> Option<String>) -> Result<()> {
    for name in names {
        ensure!(
            get(name).is_none_or(|text| is_http_url(&text)),
            "{name} must start with http:// or https://, followed by HOST or HOST:PORT"
        );
    }
    Ok(())
}

fn is_http_url(text: &str) -> bool {
    let Ok(uri) = text.parse::<Uri>() else {
        return false;
    };
    let (Some("http" | "https"), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
        return false;
    };
    // `Uri` takes any text for a port.
    let host = authority.host();
    !host.is_empty() && (authority.port().is_some() || authority.as_str().ends_with(host))
}
