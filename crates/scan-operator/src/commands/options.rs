//! The flags that `run` and `findings` share.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use clap::ValueEnum;
use http::uri::Authority;

use crate::findings::Severity;

#[derive(clap::Args)]
pub struct ReportOptions {
    /// Exit with 1 if a finding is this severe or more
    /// [default: informational, but never for `findings` without --new-only or --baseline]
    #[arg(long, value_name = "SEVERITY", ignore_case = true)]
    pub fail_on: Option<FailOn>,

    /// Print and fail on only what is new or more severe since the previous run
    #[arg(long)]
    pub new_only: bool,

    /// Like --new-only, but compare with this earlier report from -o json
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,

    /// Print what is new, fixed or of another severity since the previous run or the baseline
    #[arg(long)]
    pub diff: bool,

    /// The form of the output
    #[arg(short, long, default_value = "table")]
    pub output: Format,

    /// Also write the report to a file, as in sarif=scan.sarif; repeat it for several
    #[arg(long, value_name = "FORMAT=FILE", value_parser = destination)]
    pub save: Vec<(Format, PathBuf)>,

    /// Leave the passwords, keys and HTTP messages that the scanner found in the JSON
    #[arg(long)]
    pub show_secrets: bool,

    /// The folder in which the scanner saw the repository, to give SARIF and JUnit paths relative to it
    #[arg(long, value_name = "FOLDER")]
    pub source_root: Option<PathBuf>,

    /// Reach the store at this address, such as that of a port-forward, and not at its own name
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    pub connect_to: Option<Authority>,

    /// The largest file of findings to read
    #[arg(long, value_name = "MIB", default_value_t = 1024)]
    pub max_size: u32,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum FailOn {
    #[value(alias = "info")]
    Informational,
    Low,
    Medium,
    High,
    Never,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Table,
    Json,
    Sarif,
    Junit,
    Csv,
}

impl ReportOptions {
    /// Whether the user has asked to fail only on what is new.
    pub fn wants_new_only(&self) -> bool {
        self.new_only || self.baseline.is_some()
    }

    /// CI would publish an old report as this run's, if this run gives none.
    pub fn remove_old_reports(&self) -> anyhow::Result<()> {
        let baseline = self.baseline.as_ref().and_then(|it| it.canonicalize().ok());
        for (at, (_, path)) in self.save.iter().enumerate() {
            let name = path.display();
            let is_same = |other: &(Format, PathBuf)| {
                Path::new(".").join(&other.1) == Path::new(".").join(path)
            };
            ensure!(
                !self.save[..at].iter().any(is_same),
                "--save names {name} twice"
            );
            ensure!(
                baseline.is_none() || path.canonicalize().ok() != baseline,
                "--save would overwrite the baseline {name}, so that a failed run passes the next time"
            );
            // A link such as /dev/stdout is no report.
            if path.symlink_metadata().is_ok_and(|it| it.is_file()) {
                fs::remove_file(path).with_context(|| format!("cannot remove the old {name}"))?;
            }
        }
        Ok(())
    }

    pub fn compares(&self) -> bool {
        self.diff || self.wants_new_only()
    }

    /// The lowest severity that fails the gate, if there is a gate.
    pub fn threshold(&self, gates_by_default: bool) -> Option<Severity> {
        match self.fail_on {
            None if !gates_by_default && !self.wants_new_only() => None,
            None | Some(FailOn::Informational) => Some(Severity::Informational),
            Some(FailOn::Low) => Some(Severity::Low),
            Some(FailOn::Medium) => Some(Severity::Medium),
            Some(FailOn::High) => Some(Severity::High),
            Some(FailOn::Never) => None,
        }
    }
}

/// Checks the folder now, so that a typo does not cost a whole scan.
fn destination(text: &str) -> Result<(Format, PathBuf), String> {
    let (format, file) = text.split_once('=').ok_or("expected FORMAT=FILE")?;
    let format = Format::from_str(format, true);
    let format = format.map_err(|_| "the format must be table, json, sarif, junit or csv")?;
    let file = Path::new(file);
    match file.parent() {
        Some(folder) if Path::new(".").join(folder).is_dir() => Ok((format, file.into())),
        Some(folder) => Err(format!("there is no folder {}", folder.display())),
        None => Err("expected FORMAT=FILE".into()),
    }
}

fn address(text: &str) -> Result<Authority, &'static str> {
    let address = text.parse::<Authority>().ok();
    (address.filter(|it| it.port().is_some())).ok_or("expected HOST:PORT")
}
