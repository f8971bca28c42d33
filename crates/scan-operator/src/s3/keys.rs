//! The keys of a Scan's objects.

use ctrl_common::Meta;

use super::{Settings, link};
use crate::api::Scan;

const FINDINGS: &str = "findings.json";
const PLACEHOLDER: &str = ".placeholder";

/// A Scan's two objects.
#[derive(Clone, Debug)]
pub struct Keys {
    pub raw: String,
    pub findings: String,
}

impl Keys {
    /// Takes the keys from the Scan's links, so that they outlast a change of template or labels.
    pub fn of(scan: &Scan, settings: &Settings) -> Self {
        let (status, bucket) = (scan.stored(), &settings.bucket);
        let path_style = settings.endpoint.uses_path_style(bucket);
        let own = |link: Option<&str>| link::own_key(link?, bucket, path_style, scan.id());
        let findings = own(status.finding_download_link.as_deref())
            .unwrap_or_else(|| settings.template.render(scan, FINDINGS));
        let raw_link = status.raw_result_download_link.as_deref();
        // A result that was uploaded to the findings' key stays there until it is moved.
        let shared = || link::key(raw_link?, bucket, path_style).filter(|key| *key == findings);
        let raw = own(raw_link).or_else(shared);
        Self {
            raw: raw.unwrap_or_else(|| new_raw_key(scan, settings)),
            findings,
        }
    }

    /// Where a hook that follows a failure finds a placeholder for a missing object.
    pub fn placeholders(&self) -> Self {
        Self {
            raw: format!("{}{PLACEHOLDER}", self.raw),
            findings: format!("{}{PLACEHOLDER}", self.findings),
        }
    }
}

/// The template's key for the scanner's result, which is never one of the findings' keys.
pub fn new_raw_key(scan: &Scan, settings: &Settings) -> String {
    let file = scan.stored().raw_result_file.as_deref().and_then(file_name);
    let file = file.unwrap_or("result");
    let prefix = match file.strip_prefix(FINDINGS) {
        Some("" | PLACEHOLDER) => "raw-",
        _ => "",
    };
    settings.template.render(scan, &format!("{prefix}{file}"))
}

/// The last part of a path, if it can name a file.
pub fn file_name(path: &str) -> Option<&str> {
    std::path::Path::new(path).file_name()?.to_str()
}
