//! Decides what may be audited only through something else.
//!
//! A pull request writes every file, so it can make anything a part of a harmless overlay or chart.
//! It cannot change the path that a deployer reads. So these decisions go by paths alone.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use crate::{checkout::Checkout, ignored::Patterns};

const USUAL: [&str; 4] = ["base/", "bases/", "patches/", "**/charts/*/charts/"];

pub struct Bases<'a> {
    checkout: &'a Checkout,
    patterns: Patterns,
    /// The real paths that links lead to. A link gives its target a second path, which may be deployed.
    pub linked: HashSet<PathBuf>,
}

impl<'a> Bases<'a> {
    /// `patterns` are those of `--base`.
    pub fn new(checkout: &'a Checkout, patterns: &[String]) -> Result<Self, String> {
        let patterns = Patterns::new(&[&USUAL.map(str::to_owned)[..], patterns].concat());
        Ok(Self {
            checkout,
            patterns: patterns.map_err(|error| format!("--base: {error}"))?,
            linked: HashSet::new(),
        })
    }

    /// Whether nothing deploys this real path by itself.
    pub fn has(&self, real: &Path, is_folder: bool) -> bool {
        let root = self.checkout.root_of(real).unwrap_or(real);
        self.patterns
            .has(real, is_folder, [&self.checkout.current, root])
            && !real.ancestors().any(|it| self.linked.contains(it))
    }

    /// Whether a real file may be deployed as it stands, whatever is made from it.
    pub fn is_plain(&self, file: &Path) -> bool {
        let root = self.checkout.root_of(file).unwrap_or(file);
        self.linked.contains(file)
            || self
                .patterns
                .takes_back(file, [&self.checkout.current, root])
    }

    /// Whether the kustomization in `folder` stands in for a file that it names.
    pub fn is_covered(&self, file: &Path, folder: &Path) -> bool {
        (file.parent() == Some(folder) && !self.is_plain(file)) || self.has(file, false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kustomization_covers_only_the_files_beside_it_and_those_of_bases() {
        let checkout = Checkout::new(&[]);
        let real = |path: &str| checkout.current.join(path);
        let patterns = [
            "/common/",
            "!/live/base/",
            "!/plain/**",
            "!/prod/plain.yaml",
        ]
        .map(str::to_owned);
        let mut bases = Bases::new(&checkout, &patterns).unwrap();
        bases
            .linked
            .extend(["prod/linked.yaml", "linked/base"].map(real));
        for (file, is_covered) in [
            ("prod/a.yaml", true),
            ("prod/patches/a.yaml", true),
            ("apps/base/web/a.yaml", true),
            ("common/a.yaml", true),
            ("prod/apps/a.yaml", false),
            ("apps/a.yaml", false),
            ("apps/common/a.yaml", false),
            ("live/base/a.yaml", false),
            ("plain/base/a.yaml", false),
            ("prod/plain.yaml", false),
            ("prod/linked.yaml", false),
            ("linked/base/a.yaml", false),
        ] {
            assert_eq!(
                bases.is_covered(&real(file), &real("prod")),
                is_covered,
                "{file}"
            );
        }
    }
}
