//! Lists the files below a path, and reports what the walk leaves out.

use std::path::{Path, PathBuf};

use manifests::{SkipReason, Strictness};

use super::{file::File, output::Output};
use crate::{
    checkout::Checkout,
    ignored::{GitIgnored, Patterns},
};

const LEAVES: &str = "a link leads out of the repository here; name its target with -f, or leave it out with --exclude";

pub struct Walker<'a> {
    checkout: &'a Checkout,
    excluded: Patterns,
    git_ignored: GitIgnored,
}

#[derive(Default)]
pub struct Listing {
    pub files: Vec<File>,
    /// What `--exclude` has left out.
    pub excluded: Vec<PathBuf>,
    /// The real paths that links lead to.
    pub linked: Vec<PathBuf>,
    pub has_gap: bool,
}

impl<'a> Walker<'a> {
    /// `patterns` are those of `--exclude`.
    pub fn new(checkout: &'a Checkout, patterns: &[String]) -> Result<Self, String> {
        Ok(Self {
            checkout,
            excluded: Patterns::new(patterns).map_err(|error| format!("--exclude: {error}"))?,
            git_ignored: GitIgnored::default(),
        })
    }

    pub fn is_excluded(&self, folder: &Path) -> bool {
        let root = self.checkout.root_of(folder).unwrap_or(folder);
        self.excluded
            .has(folder, true, [&self.checkout.current, root])
    }

    /// The files that a path stands for, each marked with `source`.
    pub fn list(
        &mut self,
        top: &Path,
        source: usize,
        recurses: bool,
        output: &mut Output,
    ) -> Listing {
        let (mut listing, mut gaps) = (Listing::default(), Vec::new());
        let real_top = top.canonicalize().unwrap_or_default();
        if top.is_dir() && !manifests::is_stdin(top) && self.checkout.root_of(&real_top).is_none() {
            output.refuse(self.checkout.problem(&real_top, LEAVES));
            listing.has_gap = true;
            return listing;
        }
        // A folder that the user names is read, even if Git ignores it.
        let mut above = real_top.ancestors().filter(|_| top.is_dir());
        let is_top_ignored = above.any(|it| self.git_ignored.has(it, true));
        let found = manifests::list(top, &mut |path, is_folder| {
            let path = real_top.join(path.strip_prefix(top).unwrap_or(path));
            if is_folder && !recurses {
                return false;
            } else if self
                .excluded
                .has(&path, is_folder, [&self.checkout.current, &real_top])
            {
                output.skip(SkipReason::Excluded, &path);
                listing.excluded.push(path);
            } else if !is_top_ignored && self.git_ignored.has(&path, is_folder) {
                output.skip(SkipReason::GitIgnored, &path);
            } else if let Err(problem) = self.check(&path, is_folder, &mut listing.linked) {
                gaps.push(self.checkout.problem(&path, problem));
            } else {
                return true;
            }
            false
        });
        let mut folder = (PathBuf::new(), self.checkout.current.clone());
        let mut file = |(path, strictness): (PathBuf, Strictness)| {
            let parent = path.parent().unwrap_or(&path);
            if parent != folder.0 {
                folder = (
                    parent.to_owned(),
                    parent.canonicalize().unwrap_or(parent.to_owned()),
                );
            }
            let place = folder.1.join(path.file_name().unwrap_or_default());
            let real = path
                .is_symlink()
                .then(|| path.canonicalize().ok())
                .flatten();
            File {
                real: real.unwrap_or_else(|| place.clone()),
                path,
                place,
                strictness,
                is_named: strictness == Strictness::Always,
                source,
            }
        };
        for found in found {
            match found {
                Ok(found) => listing.files.push(file(found)),
                Err(error) => gaps.push(error),
            }
        }
        listing.has_gap = !gaps.is_empty();
        gaps.into_iter().for_each(|it| output.refuse(it));
        listing
    }

    /// Says why an entry cannot be audited, and notes where it leads if it is a link.
    fn check(
        &mut self,
        path: &Path,
        is_folder: bool,
        linked: &mut Vec<PathBuf>,
    ) -> Result<(), &'static str> {
        if path.is_symlink() && path.exists() {
            linked.push(self.checkout.resolve(path, "").map_err(|_| LEAVES)?);
        }
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        match is_folder {
            true if self.git_ignored.is_absent_submodule(path) => Err(
                "it is a submodule that is not checked out; run `git submodule update --init`, or leave it out with --exclude",
            ),
            false if name.starts_with(b".argocd-source") => Err(
                "it changes what Argo CD deploys, and is not applied; move its settings into the Application, or leave it out with --exclude",
            ),
            _ => Ok(()),
        }
    }
}
