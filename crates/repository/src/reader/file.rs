//! One file that is to be read.

use std::path::{Path, PathBuf};

use manifests::{Manifest, Strictness, Unreadable};

/// A larger file's objects are passed on one by one, and never held together.
const MAX_PARSED_AHEAD_BYTES: u64 = 256 << 10;

pub struct File {
    /// As reports name it.
    pub path: PathBuf,
    pub real: PathBuf,
    /// The real path of its folder, with its own name.
    pub place: PathBuf,
    pub strictness: Strictness,
    /// Whether the user has named it, and so has already rendered what it deploys.
    pub is_named: bool,
    /// Which of the paths it was found under.
    pub source: usize,
}

/// A file's parts, and whether it is meant to hold objects.
pub type Parsed = (Vec<Result<Manifest, Unreadable>>, bool);

impl File {
    /// A file that a kustomization lists.
    pub fn listed(path: PathBuf, real: &Path) -> Self {
        Self {
            path,
            real: real.to_owned(),
            place: real.to_owned(),
            strictness: Strictness::Always,
            is_named: false,
            source: 0,
        }
    }

    /// Whether kubectl would find an object in it, which it seldom does in a template.
    pub fn is_applicable(&self) -> bool {
        let (mut has_object, mut is_broken) = (false, false);
        manifests::read_file(&self.path, &mut |part| match part {
            Ok(_) => has_object |= !is_broken,
            Err(error) => is_broken |= error.problem.starts_with("invalid YAML"),
        });
        has_object
    }

    /// Parses a small file ahead of its turn, which any thread may do.
    pub fn parse_ahead(&self) -> Option<Parsed> {
        let size = self.real.metadata().ok().filter(|it| it.is_file())?.len();
        (size <= MAX_PARSED_AHEAD_BYTES && !manifests::is_stdin(&self.path)).then(|| {
            let mut parts = Vec::new();
            let keep = &mut |part| parts.push(part);
            let is_meant = manifests::read_unless_foreign(&self.path, self.strictness, keep);
            (parts, is_meant)
        })
    }
}
