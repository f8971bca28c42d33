//! Copies a chart for helm to read.
//!
//! helm follows any link in a chart and lets templates print any file of it. The copy holds only
//! files of the repository, and has the dependencies that the repository itself supplies.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde_json::Value;
use walkdir::WalkDir;

use super::random::may_be_random;
use crate::{
    checkout::Checkout,
    fields::{documents, items, text},
};

const MAX_BYTES: u64 = 256 << 20;
const MAX_FILES: usize = 50_000;
const MAX_DEPTH: usize = 16;

/// A chart that has been copied.
#[derive(Default)]
pub struct Staged {
    /// Its real folder.
    pub folder: PathBuf,
    /// Its name and its aliases.
    pub names: Vec<String>,
    pub is_library: bool,
    /// Those that are folders, and not archives.
    pub subcharts: Vec<Staged>,
}

pub struct Stage<'a> {
    checkout: &'a Checkout,
    bytes: u64,
    files: usize,
    /// Whether something that has been copied may yield random names.
    pub may_be_random: bool,
}

impl<'a> Stage<'a> {
    pub fn new(checkout: &'a Checkout) -> Self {
        Self {
            checkout,
            bytes: 0,
            files: 0,
            may_be_random: false,
        }
    }

    /// Copies the chart in the real folder `from`.
    pub fn chart(&mut self, from: &Path, to: &Path) -> Result<Staged, String> {
        self.copy(from, to)?;
        self.complete(from, to, 0)
    }

    /// Adds the `file://` dependencies to a chart that has been copied.
    fn complete(&mut self, from: &Path, to: &Path, depth: usize) -> Result<Staged, String> {
        if depth > MAX_DEPTH {
            return Err(format!(
                "its dependencies are nested deeper than {MAX_DEPTH} levels"
            ));
        }
        let [chart, requirements] =
            ["Chart.yaml", "requirements.yaml"].map(|it| first(&to.join(it)));
        let (mut subcharts, mut archives) = (Vec::new(), Vec::new());
        for entry in fs::read_dir(to.join("charts"))
            .into_iter()
            .flatten()
            .flatten()
        {
            let name = entry.file_name();
            match self.checkout.resolve(&from.join("charts"), &name) {
                Ok(real) if real.join("Chart.yaml").is_file() => {
                    subcharts.push(self.complete(&real, &entry.path(), depth + 1)?);
                }
                _ => archives.push(name.to_string_lossy().into_owned()),
            }
        }
        let dependencies = [&chart, &requirements].map(|it| items(&it["dependencies"]));
        for (number, dependency) in dependencies.into_iter().flatten().enumerate() {
            let (name, repository) = (text(&dependency["name"]), text(&dependency["repository"]));
            let is_named = |it: &Staged| it.names[0] == name;
            let is_packed = |file: &String| {
                let version = file.strip_prefix(name).and_then(|it| it.strip_prefix('-'));
                version.is_some_and(|it| it.trim_start_matches('v').starts_with(char::is_numeric))
            };
            let is_there = subcharts.iter().any(is_named) || archives.iter().any(is_packed);
            if let Some(path) = repository.strip_prefix("file://").filter(|_| !is_there) {
                let real = self.checkout.resolve(from, path);
                let real = real.map_err(|why| format!("its dependency {repository} {why}"))?;
                let to = to.join(format!("charts/local-dependency-{number}"));
                self.copy(&real, &to)?;
                subcharts.push(self.complete(&real, &to, depth + 1)?);
            }
            if let Some(subchart) = subcharts.iter_mut().find(|it| is_named(it)) {
                subchart
                    .names
                    .extend(dependency["alias"].as_str().map(str::to_owned));
            }
        }
        Ok(Staged {
            folder: from.to_owned(),
            names: vec![text(&chart["name"]).to_owned()],
            is_library: chart["type"] == "library",
            subcharts,
        })
    }

    fn copy(&mut self, from: &Path, to: &Path) -> Result<(), String> {
        let walk = WalkDir::new(from).follow_links(true).into_iter();
        for entry in walk.filter_entry(|it| it.file_name() != ".git") {
            let entry = entry.map_err(|error| error.to_string())?;
            let (path, kind) = (entry.path(), entry.file_type());
            let name = || self.checkout.name_of(path);
            if entry.path_is_symlink() {
                let real = self.checkout.resolve(from, path);
                real.map_err(|why| format!("the target of the link {} {why}", name()))?;
            }
            self.files += 1;
            self.bytes += entry.metadata().map_or(0, |it| it.len());
            if self.files > MAX_FILES || self.bytes > MAX_BYTES {
                let mebibytes = MAX_BYTES >> 20;
                return Err(format!(
                    "it is over the limit of {MAX_FILES} files or {mebibytes} MiB"
                ));
            }
            self.may_be_random |= kind.is_file() && may_be_random(path);
            let target = to.join(path.strip_prefix(from).unwrap_or(Path::new("")));
            let copied: io::Result<()> = match kind {
                _ if kind.is_dir() => fs::create_dir_all(target),
                _ if kind.is_file() => fs::copy(path, target).map(drop),
                _ => Ok(()),
            };
            copied.map_err(|error| format!("cannot copy {}: {error}", name()))?;
        }
        Ok(())
    }
}

/// The first document of a file, or null. helm reports what is wrong with the file.
pub fn first(file: &Path) -> Value {
    let first = documents(file).ok().and_then(|it| it.into_iter().next());
    first.map(|it| it.value).unwrap_or_default()
}
