//! What the user says about how to read a repository.

use std::{path::PathBuf, str::FromStr, time::Duration};

/// How to read a repository. All of it is trusted.
#[derive(Default)]
pub struct Options {
    /// Patterns of files to leave out, as in `.gitignore`.
    pub exclude: Vec<String>,
    /// Patterns of kustomizations that are audited even if another uses them as its base.
    pub overlays: Vec<String>,
    /// The renderings that stand in for those of some charts' default values.
    pub helm_values: Vec<NamedValues>,
    /// Patterns of releases, or of their sources, that are no gap if they cannot be rendered.
    pub allow_unrendered: Vec<String>,
    /// The namespace of Helm's releases.
    pub namespace: Option<String>,
    /// The most that one run of a program may take.
    pub time_limit: Duration,
    /// Files that are no input, although they may lie in one of the folders.
    pub own_files: Vec<PathBuf>,
}

/// One rendering of a chart, written as `[CHART=]FILE[,FILE...]`.
#[derive(Debug, Clone)]
pub struct NamedValues {
    pub(crate) chart: Option<PathBuf>,
    pub(crate) files: Vec<PathBuf>,
}

impl FromStr for NamedValues {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let split = text.split_once('=');
        let (chart, files) = split.map_or((None, text), |(chart, files)| (Some(chart), files));
        if chart.into_iter().chain(files.split(',')).any(str::is_empty) {
            return Err("expected [CHART=]FILE[,FILE...]");
        }
        Ok(Self {
            chart: chart.map(PathBuf::from),
            files: files.split(',').map(PathBuf::from).collect(),
        })
    }
}
