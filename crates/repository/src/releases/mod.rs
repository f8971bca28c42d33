//! Works out what Flux and Argo CD would deploy for the objects that instruct them.
//!
//! A *release* is such an object: a HelmRelease, a Flux Kustomization, an Application or an
//! ApplicationSet.

mod argo;
mod flux;
mod plan;
mod remotes;

use manifests::Manifest;
pub use plan::{Deployed, Deployer, Obstacle, Plan};
pub use remotes::Remotes;

use crate::fields::{Written, text};

/// The releases that have been read, and Flux's sources.
#[derive(Default)]
pub struct Releases {
    waiting: Vec<Written>,
    sources: Vec<serde_json::Value>,
}

impl Releases {
    /// Keeps an object if it is a release or a source.
    pub fn note(&mut self, object: &Manifest) {
        let group = text(&object.value["apiVersion"]).split('/').next();
        match (group.unwrap_or_default(), text(&object.value["kind"])) {
            ("helm.toolkit.fluxcd.io", "HelmRelease")
            | ("kustomize.toolkit.fluxcd.io", "Kustomization")
            | ("argoproj.io", "Application" | "ApplicationSet") => {
                self.waiting.push(object.clone().into());
            }
            ("source.toolkit.fluxcd.io" | "source.extensions.fluxcd.io", _) => {
                self.sources.push(object.value.clone());
            }
            _ => {}
        }
    }

    /// Takes the releases that have been noted since the last call.
    pub fn take(&mut self) -> Vec<Written> {
        std::mem::take(&mut self.waiting)
    }

    /// What a release in the repository at the real folder `root` deploys.
    pub fn plan(&self, release: &Written, remotes: &mut Remotes, root: &std::path::Path) -> Plan {
        let mut plan = Plan::default();
        match text(&release.value["kind"]) {
            "Application" | "ApplicationSet" => argo::plan(release, remotes, root, &mut plan),
            _ => flux::plan(release, &self.sources, remotes, root, &mut plan),
        }
        plan
    }
}
