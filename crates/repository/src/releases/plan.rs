//! What a release deploys, and what of that cannot be rendered.

use crate::fields::Written;

#[derive(Default)]
pub struct Plan {
    pub deployed: Vec<Deployed>,
    pub obstacles: Vec<Obstacle>,
}

/// A folder of this repository. Paths start at the repository's top, and are not yet checked.
#[derive(Default)]
pub struct Deployed {
    pub path: String,
    /// Whether a `Chart.yaml` there makes it a chart. Flux's Kustomizations render none.
    pub may_be_chart: bool,
    /// Whether Jsonnet there would be run.
    pub runs_jsonnet: bool,
    pub value_files: Vec<String>,
    /// They override those of the files.
    pub values: Vec<Written>,
    pub namespace: Option<String>,
    /// A kustomization, without resources, that the release lays over the folder.
    pub overlay: Option<Written>,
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
        // A URL's user may be a token.
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (authority, _) = rest.split_once('/').unwrap_or((rest, ""));
        let url = match authority.rfind('@') {
            Some(at) => format!("{scheme}://{}", &rest[at + 1..]),
            None => url.to_owned(),
        };
        self.obstacles.push(Obstacle {
            problem: format!("takes {what} from {url}, which is not fetched"),
            source: Some(url),
        });
    }
}
