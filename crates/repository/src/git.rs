//! What Git knows of a checkout.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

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

/// The host and the path of a repository, which are the same over HTTPS and SSH.
pub fn address(url: &str) -> String {
    let (has_scheme, rest) = url
        .split_once("://")
        .map_or((false, url), |it| (true, it.1));
    let separator = if has_scheme { '/' } else { ':' };
    let (authority, path) = rest.split_once(separator).unwrap_or((rest, ""));
    let host = authority.rsplit('@').next().unwrap_or_default();
    let host = host.split(':').next().unwrap_or_default();
    let path = path.trim_matches('/');
    format!("{host}/{}", path.strip_suffix(".git").unwrap_or(path)).to_lowercase()
}

fn output(root: &Path, arguments: &[&str]) -> Option<String> {
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false", "-C"]).arg(root);
    let output = git.args(arguments).stdin(Stdio::null()).output().ok()?;
    // A name that is not UTF-8 would match no path, and so would pass for untracked.
    String::from_utf8(output.stdout)
        .ok()
        .filter(|_| output.status.success())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_has_one_address() {
        for url in [
            "https://example.com/Team/app",
            "https://user:token@example.com/team/app.git/",
            "ssh://git@example.com:22/team/app.git",
            "git@example.com:team/app.git",
        ] {
            assert_eq!(address(url), "example.com/team/app", "{url}");
        }
        let other = address("https://other.test/x@example.com/team/app");
        assert_eq!(other, "other.test/x@example.com/team/app");
    }
}
