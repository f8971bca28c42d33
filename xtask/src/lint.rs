//! `cargo xtask lint`: the workflows, and the dependencies' licences and sources.

use std::process::Command;

use anyhow::Result;
use testbed::{programs, workspace_root};

use crate::shell::show;

#[derive(clap::Args)]
pub struct Options {
    /// Also fetch the RustSec database, and check the dependencies against it
    #[arg(long)]
    advisories: bool,
}

pub async fn run(options: Options) -> Result<()> {
    let root = workspace_root();
    let mut actionlint = Command::new(programs::find(programs::ACTIONLINT)?);
    // Unless they are named, it finds them only in a git checkout.
    for workflow in root.join(".github/workflows").read_dir()? {
        actionlint.arg(workflow?.path());
    }
    show(actionlint.current_dir(root))?;
    show(
        Command::new(programs::find(programs::CARGO_DENY)?)
            .current_dir(root)
            .args(["check", "licenses", "bans", "sources"])
            .args(options.advisories.then_some("advisories")),
    )
}
