//! The logging flags that manifests pass to the Go programs.

use clap::{Arg, ArgAction, ArgMatches, Command};

/// Accepts klog's flags and ignores them.
pub struct KlogArgs;

const VALUES: [&str; 7] = [
    "v",
    "vmodule",
    "stderrthreshold",
    "log_backtrace_at",
    "log_dir",
    "log_file",
    "log_file_max_size",
];
const SWITCHES: [&str; 6] = [
    "logtostderr",
    "alsologtostderr",
    "add_dir_header",
    "one_output",
    "skip_headers",
    "skip_log_headers",
];

impl clap::Args for KlogArgs {
    fn augment_args(command: Command) -> Command {
        let flag = |name: &'static str| Arg::new(format!("klog_{name}")).long(name).hide(true);
        command
            .args(VALUES.map(flag))
            .args(SWITCHES.map(|name| flag(name).action(ArgAction::SetTrue)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for KlogArgs {
    fn from_arg_matches(_: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self)
    }

    fn update_from_arg_matches(&mut self, _: &ArgMatches) -> Result<(), clap::Error> {
        Ok(())
    }
}
