//! `cargo xtask bench`: one module for each controller.

mod audit;
mod cliffs;
mod continuous;
mod cosi;
mod failover;
mod findings;
mod footprint;
mod policy;
mod scan;
mod shards;
mod sources;
mod token;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};
use xtask::task::{exit_code, until_interrupted};

/// Measure the controllers, and their peers in the same run
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Cli {
    /// One controller's benchmark [default: all of them]
    #[command(subcommand)]
    only: Option<Benchmark>,
}

#[derive(Subcommand)]
enum Benchmark {
    /// One audit of a model cluster, beside OPA, and Gatekeeper and gator if they are on PATH
    Audit(audit::Options),
    /// The watching audit: delay, cost at rest, growth and memory on large clusters
    Continuous(continuous::Options),
    /// Pod Security, admission policies and Kyverno's, beside its CLI if that is on PATH
    Sources(sources::Options),
    /// A repository of many files, beside gator and Conftest if they are on PATH
    Repository(audit::repository::Options),
    /// Inputs on which an audit's time could grow faster than their size
    Cliffs(cliffs::Options),
    /// Each image's size, and each controller's idle memory and time to ready
    Footprint(footprint::Options),
    /// Write the linker script that keeps an idle controller's code together. It needs Valgrind
    LinkOrder(footprint::link_order::Options),
    /// Throughput of one replica and of three, with a slow driver
    Shards(shards::Options),
    /// How soon a standby leads after SIGTERM and after SIGKILL
    Failover,
    /// BucketAccesses taken to granted by an instant driver, beside a bare client
    Cosi(cosi::Options),
    /// Scans taken to Done by Jobs that finish at once, beside many unrelated Jobs
    Scan(scan::Options),
    /// Two runs of 100,000 findings compared, by the command and by the operator
    Findings(findings::Options),
    /// Requests for tokens filled, beside a bare client that makes the same calls
    Token(token::Options),
}

fn main() -> ExitCode {
    exit_code(until_interrupted(run(Cli::parse().only)))
}

async fn run(only: Option<Benchmark>) -> Result<()> {
    let all = || {
        vec![
            Benchmark::Audit(Parser::parse_from(["audit"])),
            Benchmark::Audit(Parser::parse_from([
                "audit",
                "--distinct",
                "--skip=opa,gator",
            ])),
            Benchmark::Continuous(Parser::parse_from(["continuous"])),
            Benchmark::Sources(Parser::parse_from(["sources"])),
            Benchmark::Repository(Parser::parse_from(["repository"])),
            Benchmark::Cliffs(Parser::parse_from(["cliffs"])),
            Benchmark::Footprint(Parser::parse_from(["footprint"])),
            Benchmark::Shards(Parser::parse_from(["shards"])),
            Benchmark::Failover,
            Benchmark::Token(Parser::parse_from(["token"])),
            Benchmark::Cosi(Parser::parse_from(["cosi"])),
            Benchmark::Scan(Parser::parse_from(["scan"])),
            Benchmark::Findings(Parser::parse_from(["findings"])),
        ]
    };
    let mut failures = Vec::new();
    for benchmark in only.map_or_else(all, |only| vec![only]) {
        let outcome = match benchmark {
            Benchmark::Audit(options) => audit::run(&options).await,
            Benchmark::Continuous(options) => continuous::run(options).await,
            Benchmark::Sources(options) => sources::run(&options).await,
            Benchmark::Repository(options) => audit::repository::run(&options).await,
            Benchmark::Cliffs(options) => cliffs::run(&options).await,
            Benchmark::Footprint(options) => footprint::run(options).await,
            Benchmark::LinkOrder(options) => footprint::link_order::run(options).await,
            Benchmark::Shards(options) => shards::run(options).await,
            Benchmark::Failover => failover::run().await,
            Benchmark::Findings(options) => findings::run(&options).await,
            Benchmark::Token(options) => token::run(&options).await,
            Benchmark::Cosi(options) => cosi::run(&options).await,
            Benchmark::Scan(options) => scan::run(&options).await,
        };
        failures.extend(outcome.err().map(|error| format!("{error:#}")));
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}
