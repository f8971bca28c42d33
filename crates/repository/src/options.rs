//! What the user says about how to read a repository.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
};

use crate::{
    checkout::{Checkout, normalize},
    program::TimeLimit,
};

/// How to read a repository. All of it is trusted.
pub struct Options {
    /// Patterns of files to leave out, as in `.gitignore`.
    pub exclude: Vec<String>,
    /// Patterns of what nothing deploys by itself, besides the usual names.
    pub bases: Vec<String>,
    /// The renderings that stand in for those of some charts' default values.
    pub helm_values: Vec<NamedValues>,
    /// Patterns of releases, or of their sources, that are no gap if they cannot be rendered.
    pub allow_unrendered: Vec<String>,
    /// The namespace of Helm's releases.
    pub namespace: Option<String>,
    /// How long helm and kustomize may take.
    pub time_limit: TimeLimit,
    /// Files that are no input, although they may lie in one of the folders.
    pub own_files: Vec<PathBuf>,
}

/// One rendering of a chart, written as `[CHART=]FILE[,FILE...]`.
#[derive(Debug, Clone)]
pub struct NamedValues {
    pub(crate) chart: Option<PathBuf>,
    pub(crate) files: Vec<PathBuf>,
}

impl NamedValues {
    /// The real folder of the chart, and the real files of the values.
    pub(crate) fn resolve(&self, checkout: &Checkout) -> Result<(PathBuf, Vec<PathBuf>), String> {
        let real = |path: &PathBuf| {
            let real = path
                .canonicalize()
                .map_err(|it| format!("{}: {it}", path.display()))?;
            // The user may name a file anywhere, but a link in the repository may not lead out of it.
            match checkout.root_of(&normalize(&checkout.current.join(path))) {
                Some(_) => checkout
                    .resolve(&checkout.current, path)
                    .map_err(|why| format!("{} {why}", path.display())),
                None => Ok(real),
            }
        };
        let files = self
            .files
            .iter()
            .map(real)
            .collect::<Result<Vec<_>, String>>()?;
        let chart = match &self.chart {
            Some(chart) => Some(real(chart)?).filter(|it| it.join("Chart.yaml").is_file()),
            None => files[0]
                .ancestors()
                .find(|it| it.join("Chart.yaml").is_file())
                .map(Path::to_owned),
        };
        let given = self.chart.as_ref().unwrap_or(&self.files[0]).display();
        let chart = chart.ok_or(format!(
            "{given} is in no chart; write CHART=FILE, with the chart's folder"
        ))?;
        Ok((chart, files))
    }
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
