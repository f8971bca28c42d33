//! The keys of a Scan's objects.

use ctrl_common::Meta;

use super::{Settings, link};
use crate::{api::Scan, text};

const FINDINGS: &str = "findings.json";
const LOG: &str = "failed-container.log";
const PLACEHOLDER: &str = ".placeholder";

/// A Scan's two main objects. The keys of its others derive from these.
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

    /// Where the end of a failed container's log is kept.
    pub fn log(&self) -> String {
        self.beside_findings(LOG)
    }

    /// Where the findings are kept as a ReadAndWrite hook got them, until that hook has succeeded.
    pub fn backup(&self, hook: &str) -> String {
        // The name comes from the status, which hooks can edit, so it does not go into the key.
        self.beside_findings(&format!("backup-{:016x}.json", text::hash(&[hook])))
    }

    /// Where the findings are kept while a retry parses the result again.
    pub fn before_retry(&self) -> String {
        self.beside_findings("backup-retry.json")
    }

    fn beside_findings(&self, file: &str) -> String {
        match self.findings.rsplit_once(FINDINGS) {
            Some((before, after)) => format!("{before}{file}{after}"),
            None => format!("{}.{file}", self.findings),
        }
    }
}

/// Whether a presigned URL is for this key.
pub fn leads_to(link: &str, key: &str, settings: &Settings) -> bool {
    let path_style = settings.endpoint.uses_path_style(&settings.bucket);
    link::key(link, &settings.bucket, path_style).is_some_and(|linked| linked == key)
}

/// The template's key for the scanner's result, which is never that of another of its objects.
pub fn new_raw_key(scan: &Scan, settings: &Settings) -> String {
    let file = scan.stored().raw_result_file.as_deref().and_then(file_name);
    let file = file.unwrap_or("result");
    let prefix = match file.strip_prefix(FINDINGS) {
        Some("" | PLACEHOLDER) => "raw-",
        _ if file == LOG => "raw-",
        _ => "",
    };
    settings.template.render(scan, &format!("{prefix}{file}"))
}

/// The last part of a path, if it can name a file.
pub fn file_name(path: &str) -> Option<&str> {
    std::path::Path::new(path).file_name()?.to_str()
}
