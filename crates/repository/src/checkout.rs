//! The folders that a repository's files may refer to, and the names that reports give their files.
//!
//! A *real* path is absolute and has no symbolic link in it.

use std::{
    env,
    path::{Component, Path, PathBuf},
};

use manifests::{Origin, Unreadable};

use crate::git;

pub struct Checkout {
    /// The real working directory.
    pub current: PathBuf,
    /// The real path of each folder that the user named, and how the user wrote it.
    named: Vec<(PathBuf, PathBuf)>,
    /// The real path of the repository of each of them.
    roots: Vec<PathBuf>,
}

impl Checkout {
    pub fn new(paths: &[PathBuf]) -> Self {
        let current = env::current_dir().and_then(|it| it.canonicalize());
        let current = current.unwrap_or_default();
        let (mut named, mut roots) = (Vec::new(), Vec::new());
        for path in paths {
            let folder = match path.is_dir() {
                true => path,
                false => path.parent().unwrap_or(path),
            };
            let Ok(real) = current.join(folder).canonicalize() else {
                continue;
            };
            // A pull request can make a named folder a link, which must not move the boundary.
            let written = normalize(&current.join(folder));
            let is_below_current = written.starts_with(&current) && current.parent().is_some();
            let root = match is_below_current {
                true if git::root_of(&current).is_some() => git::root_of(&current),
                true => git::root_of(&real)
                    .filter(|root| root.starts_with(&current))
                    .or(Some(current.as_path())),
                false => git::root_of(&real),
            };
            roots.push(root.unwrap_or(&real).to_owned());
            named.push((real, folder.to_owned()));
        }
        Self {
            current,
            named,
            roots,
        }
    }

    /// The repository that holds this real path.
    pub fn root_of(&self, real: &Path) -> Option<&Path> {
        let roots = self.roots.iter().filter(|root| real.starts_with(root));
        roots.min().map(PathBuf::as_path)
    }

    /// The real path of what a file in `folder` refers to, or why that may not be read.
    pub fn resolve(
        &self,
        folder: &Path,
        reference: impl AsRef<Path>,
    ) -> Result<PathBuf, &'static str> {
        const OUTSIDE: &str = "is outside the repository";
        // Go removes `..` before it follows links.
        let path = normalize(&folder.join(reference));
        self.root_of(&path).ok_or(OUTSIDE)?;
        let real = path.canonicalize().map_err(|_| "does not exist")?;
        let inside = self
            .root_of(&real)
            .and_then(|it| real.strip_prefix(it).ok());
        // Git's own folder holds the checkout's credentials.
        match inside
            .ok_or(OUTSIDE)?
            .iter()
            .any(|it| it.eq_ignore_ascii_case(".git"))
        {
            true => Err(OUTSIDE),
            false if real.is_file() || real.is_dir() => Ok(real),
            false => Err("is no file or folder"),
        }
    }

    /// A real path as the user would write it.
    pub fn path_of(&self, real: &Path) -> PathBuf {
        let current = (self.current.clone(), PathBuf::new());
        let mut bases = self.named.iter().chain([&current]);
        let path = bases.find_map(|(base, written)| match real.strip_prefix(base).ok()? {
            rest if rest.as_os_str().is_empty() => Some(written.clone()),
            rest => Some(written.join(rest)),
        });
        match path {
            Some(path) if path.as_os_str().is_empty() => ".".into(),
            Some(path) if manifests::is_stdin(&path) => Path::new(".").join(path),
            path => path.unwrap_or_else(|| real.to_owned()),
        }
    }

    pub fn name_of(&self, real: &Path) -> String {
        self.path_of(real).display().to_string()
    }

    /// A problem of a whole file or folder.
    pub fn problem(&self, real: &Path, problem: impl ToString) -> Unreadable {
        Unreadable {
            origin: Origin::new(self.name_of(real), 0),
            problem: problem.to_string(),
        }
    }
}

/// An absolute path without `.` and `..`.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = normal.pop(),
            component => normal.push(component),
        }
    }
    normal
}
