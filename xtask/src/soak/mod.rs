//! `cargo xtask soak`.

use anyhow::{Result, bail};

#[derive(clap::Parser)]
pub struct Options {}

pub async fn run(_options: Options) -> Result<()> {
    bail!("not built yet")
}
