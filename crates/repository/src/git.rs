//! What Git knows of a checkout.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use crate::{program, url::address};

/// The nearest folder at or above this one that has a `.git`. No commit can hold such a name.
pub fn root_of(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|it| it.join(".git").exists())
}

/// The files that Git tracks, and the folders that hold them. `None` if Git cannot say.
pub fn tracked(root: &Path) -> Option<HashSet<PathBuf>> {
    let listed = output(root, &["ls-files", "-z"])?;
    let files = listed.split_terminator('\0').map(Path::new);
    let paths = HashSet::<&Path>::from_iter(files.flat_map(Path::ancestors));
    Some(paths.into_iter().map(|path| root.join(path)).collect())
}

/// The [addresses](address) of the remotes that are on some server. `None` if Git cannot say.
pub fn remotes(root: &Path) -> Option<Vec<String>> {
    if !root.join(".git").exists() {
        return Some(Vec::new());
    }
    let listed = output(root, &["remote", "--verbose"])?;
    let urls = listed.lines().filter_map(|it| it.split_whitespace().nth(1));
    let urls = urls.filter(|url| url.contains(':') && !url.starts_with("file:"));
    Some(urls.map(address).collect())
}

fn output(root: &Path, arguments: &[&str]) -> Option<String> {
    let mut git = Command::new(program::find("git")?);
    git.args(["-c", "core.fsmonitor=false", "-C"]).arg(root);
    let output = git.args(arguments).stdin(Stdio::null()).output().ok()?;
    // A name that is not UTF-8 would match no path, and so would pass for untracked.
    String::from_utf8(output.stdout)
        .ok()
        .filter(|_| output.status.success())
}
