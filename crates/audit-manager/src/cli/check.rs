//! The flags of `check` and `explain`.

use std::path::PathBuf;

use audit_report::{Filters, Format, Gate, GroupBy};
use clap::{ArgGroup, Args, ValueEnum, builder::NonEmptyStringValueParser};

use super::{PolicyArgs, repository::RepositoryArgs};

/// Where the policies and the objects come from.
#[derive(Args)]
#[command(group = ArgGroup::new("input").args(["filename", "cluster"]).required(true).multiple(true))]
#[command(group = ArgGroup::new("live").args(["cluster", "against_cluster"]))]
#[command(group = ArgGroup::new("connection").args(["kubeconfig", "context"]).requires("live").multiple(true))]
pub struct SourceArgs {
    /// Files or folders with policies and objects, or - for standard input
    #[arg(short, long, value_name = "PATH", num_args = 1..)]
    pub filename: Vec<PathBuf>,
    /// Take policies and settings from these files or folders alone, and not from what is audited
    #[arg(long, value_name = "PATH", num_args = 1..)]
    pub policies: Vec<PathBuf>,
    /// Audit the cluster. Policies from -f are added to its own, or replace those of the same name
    #[arg(long)]
    pub cluster: bool,
    /// Audit the files of -f against the cluster's policies, Namespaces and inventory
    #[arg(long, requires = "filename")]
    pub against_cluster: bool,
    /// In files, let a policy on Pods judge the pod templates of the built-in workloads
    #[arg(long, default_value_t = true, help_heading = "Policies")]
    pub pod_templates: bool,
    /// The one namespace of the cluster that is audited.
    #[arg(skip)]
    pub only_namespace: Option<String>,
    #[command(flatten)]
    pub connection: ctrl_common::ClusterArgs,
    #[command(flatten)]
    pub policy: PolicyArgs,
    #[command(flatten)]
    pub repository: RepositoryArgs,
}

#[derive(Args)]
pub struct CheckArgs {
    /// Format of the report
    #[arg(short, long, value_enum, default_value_t = Format::Table)]
    pub output: Format,
    /// An earlier report from -o json. Show what is new and what is fixed, and fail only on the new
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// With --cluster, the one namespace to audit. Otherwise that of the objects in files that name none [default: all with --cluster, the kubeconfig's with --against-cluster, else default]
    #[arg(short, long, value_parser = NonEmptyStringValueParser::new())]
    pub namespace: Option<String>,
    /// Exit with 1 on a violation of this action or severity, or of a greater one. A violation without a severity fails for any severity [default: deny]
    #[arg(long, value_name = "LEVEL", value_enum)]
    pub fail_on: Option<Gate>,
    /// Sort the violations into groups: namespace, or label:KEY for a label of the object or else of its Namespace
    #[arg(long, value_name = "WHAT")]
    pub group_by: Option<GroupBy>,
    /// Also audit the cluster's ReplicaSets that their owner has scaled to zero
    #[arg(long)]
    pub old_replicasets: bool,
    #[command(flatten)]
    pub sources: SourceArgs,
    #[command(flatten)]
    pub filters: Filters,
}

#[derive(Args)]
pub struct ExplainArgs {
    /// The object, such as pod/web or deployment.apps/web
    #[arg(value_name = "KIND/NAME")]
    object: Option<String>,
    /// The object's namespace, and that of the objects in files that name none [default: any in files, the kubeconfig's in a cluster]
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// Format of the explanation
    #[arg(short, long, value_enum, default_value_t = ExplainOutput::Text)]
    pub output: ExplainOutput,
    /// Print a Secret's data
    #[arg(long)]
    pub show_secrets: bool,
    #[command(flatten)]
    pub sources: SourceArgs,
}

impl ExplainArgs {
    /// `-f` and `--policies` take any number of paths, so an object that follows arrives as the last.
    pub fn take_object(&mut self) -> Option<String> {
        let take_last = |paths: &mut Vec<PathBuf>| {
            let is_object = paths.len() > 1 && !paths.last()?.exists();
            Some(paths.pop_if(|_| is_object)?.display().to_string())
        };
        let lists = [&mut self.sources.filename, &mut self.sources.policies];
        (self.object.take()).or_else(|| lists.into_iter().find_map(take_last))
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ExplainOutput {
    Text,
    Json,
}
