//! Tells whether a URL names the repository that is audited.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use super::plan::Plan;
use crate::{git, url};

#[derive(Default)]
pub struct Remotes {
    /// By the real folder of a repository.
    addresses: HashMap<PathBuf, Option<Vec<String>>>,
    /// The addresses that were taken for this repository without a remote that says so.
    pub assumed: BTreeSet<String>,
}

impl Remotes {
    /// Whether this revision of a URL is the checkout at `root`. If not, the plan is told why.
    pub fn is_here(
        &mut self,
        root: &Path,
        [url, revision, path]: [&str; 3],
        plan: &mut Plan,
    ) -> bool {
        let address = url::address(url);
        let remotes = self.addresses.entry(root.to_owned());
        let is_same = match remotes.or_insert_with(|| git::remotes(root)).as_deref() {
            // An export has no remote. A pull request's checkout has one, so it cannot claim this.
            Some([]) => {
                let path = path.trim_matches(['.', '/']);
                let exists = !path.is_empty() && root.join(path).is_dir();
                self.assumed.extend(exists.then(|| address.clone()));
                self.assumed.contains(&address)
            }
            remotes => remotes.is_some_and(|it| it.contains(&address)),
        };
        let path = if path.is_empty() { "." } else { path };
        let branch = revision.strip_prefix("refs/heads/").unwrap_or(revision);
        match (is_same, ["", "HEAD", "main", "master"].contains(&branch)) {
            (true, true) => return true,
            (true, false) => plan.elsewhere(&format!("the revision {revision} of {path}"), url),
            (false, _) => plan.elsewhere(path, url),
        }
        false
    }
}
