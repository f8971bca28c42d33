//! The flags that say how the folders of `-f` are read.

use std::{path::PathBuf, time::Duration};

use clap::Args;
use repository::{NamedValues, Options, TimeLimit};

#[derive(Args)]
pub struct RepositoryArgs {
    /// A YAML file with values for these flags [default: .audit-manager.yaml in a folder of --policies]
    #[arg(long, value_name = "FILE", help_heading = "Repositories")]
    pub settings: Option<PathBuf>,
    /// Leave out the files and folders that match, as in .gitignore (repeatable)
    #[arg(long, value_name = "PATTERN", help_heading = "Repositories")]
    exclude: Vec<String>,
    /// Audit what matches only through the overlays and charts that use it. Adds to base/, bases/, patches/ and `**/charts/*/charts/` (repeatable)
    #[arg(long, value_name = "PATTERN", help_heading = "Repositories")]
    base: Vec<String>,
    /// Render a chart with these files of values. CHART may be left out if the first file is in it (repeatable, for one rendering each)
    #[arg(
        long,
        value_name = "[CHART=]FILE[,FILE]",
        help_heading = "Repositories"
    )]
    helm_values: Vec<NamedValues>,
    /// Accept that a release of Flux or Argo CD is not rendered, if its source's URL or its KIND/NAME matches (repeatable)
    #[arg(long, value_name = "PATTERN", help_heading = "Repositories")]
    allow_unrendered: Vec<String>,
    /// The most that helm or kustomize may spend on one chart or overlay. All of them together get 30 times as long
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = go_compat::duration::parse, help_heading = "Repositories")]
    render_timeout: Duration,
}

impl RepositoryArgs {
    /// `namespace` is that of `-n`, and `baseline` is a report that may lie in one of the folders.
    pub fn options(&self, namespace: Option<&str>, baseline: Option<PathBuf>) -> Options {
        Options {
            exclude: self.exclude.clone(),
            bases: self.base.clone(),
            helm_values: self.helm_values.clone(),
            allow_unrendered: self.allow_unrendered.clone(),
            namespace: namespace.map(str::to_owned),
            time_limit: TimeLimit::starting_now(self.render_timeout),
            own_files: baseline.into_iter().chain(self.settings.clone()).collect(),
        }
    }
}
