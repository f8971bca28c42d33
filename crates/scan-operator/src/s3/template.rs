//! `S3_URL_TEMPLATE`: the part of Go's template syntax that can name an object.

use anyhow::{Context, Result, bail, ensure};
use kube::ResourceExt;

use crate::api::Scan;

#[derive(Debug)]
pub struct Template(Vec<Part>);

#[derive(Debug, PartialEq)]
enum Part {
    Text(String),
    Filename,
    Uid,
    Name,
    Namespace,
    ScanType,
    Label(String),
    Annotation(String),
}

impl Template {
    pub const DEFAULT: &str = "scan-{{ .Scan.UID }}/{{ .Filename }}";

    pub fn parse(mut rest: &str) -> Result<Self> {
        let mut parts = Vec::new();
        while let Some((mut text, tail)) = rest.split_once("{{") {
            let (mut action, tail) = tail.split_once("}}").context("a {{ is never closed")?;
            rest = tail;
            if let Some(trimmed) = action.strip_prefix("- ") {
                (text, action) = (text.trim_end(), trimmed);
            }
            if let Some(trimmed) = action.strip_suffix(" -") {
                (rest, action) = (rest.trim_start(), trimmed);
            }
            parts.extend([Part::Text(text.into()), Part::parse(action.trim())?]);
        }
        parts.push(Part::Text(rest.into()));
        ensure!(
            parts.contains(&Part::Filename),
            "without {{{{ .Filename }}}} the findings would overwrite the scanner's result"
        );
        Ok(Self(parts))
    }

    pub fn render(&self, scan: &Scan, filename: &str) -> String {
        let values = self.0.iter().map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            Part::Filename => Some(filename),
            Part::Uid => scan.metadata.uid.as_deref(),
            Part::Name => scan.metadata.name.as_deref(),
            Part::Namespace => scan.metadata.namespace.as_deref(),
            Part::ScanType => Some(scan.spec.scan_type.as_str()),
            Part::Label(key) => scan.labels().get(key).map(String::as_str),
            Part::Annotation(key) => scan.annotations().get(key).map(String::as_str),
        });
        values.flatten().collect()
    }
}

impl Part {
    fn parse(action: &str) -> Result<Self> {
        fn metadata(path: &str) -> Option<&str> {
            path.strip_prefix(".Scan.ObjectMeta.")
                .or(path.strip_prefix(".Scan."))
        }
        let quoted = |word: &str| {
            let key = ['"', '`']
                .into_iter()
                .find_map(|quote| word.strip_prefix(quote)?.strip_suffix(quote));
            key.filter(|key| !key.contains(['"', '`', '\\']))
                .map(str::to_owned)
        };
        let part = match action.split_whitespace().collect::<Vec<_>>()[..] {
            [".Filename"] => Some(Self::Filename),
            [".Scan.Spec.ScanType"] => Some(Self::ScanType),
            [path] => match metadata(path) {
                Some("UID") => Some(Self::Uid),
                Some("Name") => Some(Self::Name),
                Some("Namespace") => Some(Self::Namespace),
                _ => None,
            },
            ["index", path, key] => match metadata(path) {
                Some("Labels") => quoted(key).map(Self::Label),
                Some("Annotations") => quoted(key).map(Self::Annotation),
                _ => None,
            },
            _ => None,
        };
        let Some(part) = part else {
            bail!(
                "{{{{ {action} }}}} is not supported: use .Filename, .Scan.UID, .Scan.Name, \
                 .Scan.Namespace, .Scan.Spec.ScanType, or index on .Scan.Labels or .Scan.Annotations"
            )
        };
        Ok(part)
    }
}

#[cfg(test)]
mod tests;
