//! `cargo xtask bench`: one module for each controller.

mod audit;
mod cost;

use anyhow::Result;
use clap::{Parser, Subcommand};

pub use cost::Cost;

#[derive(Subcommand)]
pub enum Benchmark {
    /// One audit of a model cluster, beside OPA, and Gatekeeper and gator if they are on PATH
    Audit(audit::Options),
}

pub async fn run(only: Option<Benchmark>) -> Result<()> {
    let all = || vec![Benchmark::Audit(Parser::parse_from(["audit"]))];
    for benchmark in only.map_or_else(all, |only| vec![only]) {
        match benchmark {
            Benchmark::Audit(options) => audit::run(&options).await?,
        }
    }
    Ok(())
}
