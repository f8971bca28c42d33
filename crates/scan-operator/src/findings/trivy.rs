//! What makes a vulnerability that trivy found in an image or a repository the same in two runs.

use super::{Finding, fingerprint::without_release};
use crate::text;

/// The start of the location of a finding in an image, a repository or a folder.
pub const ARTIFACT: &str = "scb://trivy/?ArtifactName=";

/// The rest of such a finding is the advisory's text, which gets revised.
pub struct Vulnerability<'a> {
    artifact: &'a str,
    id: &'a str,
    package: &'a str,
    version: &'a str,
    file: String,
}

impl<'a> Vulnerability<'a> {
    pub fn of(finding: &'a Finding) -> Option<Self> {
        let artifact = finding.field("location").strip_prefix(ARTIFACT)?;
        let attributes = finding.json.get("attributes");
        let [id, package, version, place] = [
            "vulnerabilityId",
            "packageName",
            "installedVersion",
            "foundIn",
        ]
        .map(|name| attributes.get(name).text());
        // The packages of the operating system are found in the image itself, as in `app:1 (alpine 3)`.
        let is_image = place
            .strip_prefix(artifact)
            .is_some_and(|rest| rest.starts_with(" ("));
        (!id.is_empty()).then(|| Self {
            artifact,
            id,
            package,
            version,
            file: without_release(if is_image { "" } else { place }),
        })
    }

    pub fn identity(&self) -> u64 {
        self.hash_in(self.artifact)
    }

    /// The identity without the image's tag or digest, since CI gives each build a new one.
    pub fn across_builds(&self) -> Option<u64> {
        let name = self
            .artifact
            .split_once('@')
            .map_or(self.artifact, |(name, _)| name);
        let tagged = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        // A repository's URL with credentials is redacted in a saved report, whose fingerprints still fit.
        (!self.artifact.contains("://"))
            .then(|| self.hash_in(tagged.map_or(name, |(repository, _)| repository)))
    }

    fn hash_in(&self, artifact: &str) -> u64 {
        text::hash(&[
            "trivy",
            artifact,
            self.id,
            self.package,
            self.version,
            &self.file,
        ])
    }
}
