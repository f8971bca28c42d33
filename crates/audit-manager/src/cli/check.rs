//! The flags of `check` and `explain`.

use std::path::PathBuf;

use clap::{ArgGroup, Args, ValueEnum};

use super::PolicyArgs;

/// Where the policies and the objects come from.
#[derive(Args)]
#[command(group = ArgGroup::new("input").args(["filename", "cluster"]).required(true).multiple(true))]
pub struct SourceArgs {
    /// Files or folders with policies and objects, or - for standard input
    #[arg(short, long, value_name = "PATH", num_args = 1..)]
    pub filename: Vec<PathBuf>,
    /// Audit the cluster. Policies in the files are added to its own, or replace those of the same name
    #[arg(long)]
    pub cluster: bool,
    /// Kubeconfig file [default: $KUBECONFIG, else the pod's ServiceAccount, else ~/.kube/config]
    #[arg(long, value_name = "FILE", requires = "cluster")]
    pub kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    pub policy: PolicyArgs,
}

#[derive(Args)]
pub struct CheckArgs {
    /// Format of the report
    #[arg(short, long, value_enum, default_value_t = Output::Table)]
    pub output: Output,
    /// An earlier report from -o json. Show what is new and what is fixed, and fail only on the new
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    #[command(flatten)]
    pub sources: SourceArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Output {
    Table,
    Json,
    Sarif,
    Junit,
    Csv,
    Html,
}
