//! What a release deploys, and what of that cannot be rendered.

use crate::{fields::Written, url};

#[derive(Default)]
pub struct Plan {
    pub deployed: Vec<Deployed>,
    pub obstacles: Vec<Obstacle>,
}

/// A folder of this repository. Paths start at the repository's top, and are not yet checked.
#[derive(Default)]
pub struct Deployed {
    pub path: String,
    pub deployer: Deployer,
    /// The name that helm is given, if that is known.
    pub release_name: Option<String>,
    pub value_files: Vec<String>,
    /// They override those of the files.
    pub values: Vec<Written>,
    pub namespace: Option<String>,
    /// A kustomization, without resources, that the release lays over the folder.
    pub overlay: Option<Written>,
}

/// What reads the folder.
#[derive(Default, Clone, Copy, PartialEq)]
pub enum Deployer {
    /// Flux's Kustomization, which takes a kustomization, or else all files and kustomizations below.
    #[default]
    Kustomize,
    /// Flux's HelmRelease.
    Helm,
    /// Argo CD, which takes a chart or a kustomization, or else the files at the top.
    Argo,
    /// Argo CD with `directory`, which takes only files.
    ArgoFiles { recurses: bool },
}

/// Something that keeps a release from being rendered as it would be deployed.
pub struct Obstacle {
    /// The URL of what it deploys, if that is elsewhere.
    pub source: Option<String>,
    /// It follows the release's name in a sentence.
    pub problem: String,
}

impl Plan {
    pub fn refuse(&mut self, problem: impl ToString) {
        let (source, problem) = (None, problem.to_string());
        self.obstacles.push(Obstacle { source, problem });
    }

    /// Notes that `what` comes from a URL.
    pub fn elsewhere(&mut self, what: &str, url: &str) {
        let url = url::without_secrets(url);
        self.obstacles.push(Obstacle {
            problem: format!("takes {what} from {url}, which is not fetched"),
            source: Some(url),
        });
    }
}
