//! Decides what `--exclude` and `.gitignore` leave out.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::git;

/// The patterns of a flag such as `--exclude`, in the syntax of `.gitignore`.
pub struct Patterns(Gitignore);

impl Patterns {
    pub fn new(patterns: &[String]) -> Result<Self, ignore::Error> {
        let mut builder = GitignoreBuilder::new(".");
        for pattern in patterns {
            builder.add_line(None, pattern.strip_prefix("./").unwrap_or(pattern))?;
        }
        builder.build().map(Self)
    }

    /// Whether a pattern matches an absolute path, taken from the first of `bases` that holds it.
    pub fn has(&self, path: &Path, is_folder: bool, bases: [&Path; 2]) -> bool {
        let matched =
            relative(path, bases).map(|it| self.0.matched_path_or_any_parents(it, is_folder));
        matched.is_some_and(|it| it.is_ignore())
    }

    /// Whether a pattern with `!` matches a file itself, and not only a folder above it.
    pub fn takes_back(&self, file: &Path, bases: [&Path; 2]) -> bool {
        relative(file, bases).is_some_and(|it| self.0.matched(it, false).is_whitelist())
    }
}

fn relative<'a>(path: &'a Path, bases: [&Path; 2]) -> Option<&'a Path> {
    let relative = bases.iter().find_map(|base| path.strip_prefix(base).ok());
    relative.filter(|it| !it.as_os_str().is_empty())
}

/// The `.gitignore` files of checkouts, each read when it is first needed.
#[derive(Default)]
pub struct GitIgnored {
    /// By folder: its patterns, and whether it is the top of a checkout.
    folders: HashMap<PathBuf, (Gitignore, bool)>,
    /// By the top of a checkout.
    tracked: HashMap<PathBuf, Option<HashSet<PathBuf>>>,
}

impl GitIgnored {
    /// Whether Git ignores an absolute path. It never ignores what it tracks, so a pull request
    /// cannot hide a file that it commits. Where Git cannot say what it tracks, nothing is ignored.
    pub fn has(&mut self, path: &Path, is_folder: bool) -> bool {
        let mut verdict = None;
        for folder in path.ancestors().skip(1) {
            if !self.folders.contains_key(folder) {
                self.folders.insert(folder.to_owned(), read_folder(folder));
            }
            let (patterns, is_top) = &self.folders[folder];
            let matched = patterns.matched(path, is_folder);
            verdict = verdict.or((!matched.is_none()).then(|| matched.is_ignore()));
            if *is_top {
                return verdict == Some(true) && self.is_untracked(folder, path);
            }
        }
        false
    }

    /// Whether a folder is empty although Git tracks it, as a submodule is until it is checked out.
    pub fn is_absent_submodule(&mut self, folder: &Path) -> bool {
        let is_empty = folder.read_dir().is_ok_and(|mut it| it.next().is_none());
        let top = is_empty.then(|| git::root_of(folder)).flatten();
        top.is_some_and(|top| self.tracks(top, folder) == Some(true))
    }

    fn is_untracked(&mut self, top: &Path, path: &Path) -> bool {
        // Git knows a file behind a link to a folder by another name.
        let real = path.parent().and_then(|it| it.canonicalize().ok());
        real.as_deref() == path.parent() && self.tracks(top, path) == Some(false)
    }

    fn tracks(&mut self, top: &Path, path: &Path) -> Option<bool> {
        let tracked = self.tracked.entry(top.to_owned());
        let tracked = tracked.or_insert_with(|| git::tracked(top));
        Some(tracked.as_ref()?.contains(path))
    }
}

fn read_folder(folder: &Path) -> (Gitignore, bool) {
    let file = folder.join(".gitignore");
    // As in Git, a link does not count, and a bad pattern matches nothing.
    let patterns = match file.symlink_metadata().is_ok_and(|it| it.is_file()) {
        true => Gitignore::new(file).0,
        false => Gitignore::empty(),
    };
    (patterns, folder.join(".git").exists())
}
