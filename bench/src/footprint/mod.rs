//! `cargo xtask bench footprint`: each image's size, and each controller's idle memory and start.

mod controllers;
pub mod link_order;
mod measure;

use std::time::Duration;

use anyhow::{Result, ensure};
use testbed::{SHIPPED, Scratch};
use xtask::cost::median;
use xtask::images::{self, Binaries, Context, Naming, megabytes};
use xtask::table;

use self::controllers::Controllers;
use self::measure::Memory;

const IDLE_BYTES: u64 = 15 << 20;
/// This spans an audit.
const IDLE_SECONDS: u64 = 65;
const READY: Duration = Duration::from_secs(1);

#[derive(clap::Parser)]
pub struct Options {
    #[command(flatten)]
    binaries: Binaries,
    /// How often each controller is started
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    starts: u32,
    /// How long the controllers idle before their memory is read. The default spans an audit
    #[arg(long, default_value_t = IDLE_SECONDS)]
    idle_seconds: u64,
}

fn image_limit(binary: &str) -> u64 {
    match binary {
        "audit-manager" | "scan-operator" => 15_000_000,
        _ => 10_000_000,
    }
}

pub async fn run(options: Options) -> Result<()> {
    let folder = Scratch::new()?;
    let binaries = options.binaries.folder()?;
    let context = Context::lay_out(&folder.path().join("context"), &binaries, None).await?;
    images::build(&context, &Naming::default(), folder.path()).await?;
    let mut misses = Vec::new();

    table::heading("images: the OCI archive, with its layer compressed by gzip");
    let mut rows = Vec::new();
    for binary in SHIPPED {
        let size = images::archive(folder.path(), binary).metadata()?.len();
        let limit = image_limit(binary);
        if size >= limit {
            misses.push(format!("{binary}'s image has {}", megabytes(size)));
        }
        let program = context.folder.join(binary).metadata()?.len();
        rows.push([
            binary.to_owned(),
            megabytes(program),
            megabytes(size),
            megabytes(limit),
        ]);
    }
    table::print(["", "BINARY", "IMAGE", "TARGET"], &rows);

    println!();
    table::heading(&format!(
        "controllers: {} starts until each leads and is ready, and memory after {} s without work",
        options.starts, options.idle_seconds
    ));
    let controllers = Controllers::install(&context.folder).await?;
    let mut running = Vec::new();
    for name in controllers::NAMES {
        let (process, times) = measure::starts(&controllers, name, options.starts).await?;
        running.push((name, process, times));
    }
    tokio::time::sleep(Duration::from_secs(options.idle_seconds)).await;

    let mut rows = Vec::new();
    for (name, process, times) in &running {
        let memory = Memory::of(process)?;
        let longest = times.iter().copied().max().unwrap_or_default();
        if memory.resident >= IDLE_BYTES {
            misses.push(format!("{name} idles in {}", mebibytes(memory.resident)));
        }
        if longest >= READY {
            misses.push(format!("{name} was ready after {longest:.2?}"));
        }
        rows.push([
            (*name).to_owned(),
            format!("{} ms", median(times).as_millis()),
            format!("{} ms", longest.as_millis()),
            mebibytes(memory.resident),
            mebibytes(memory.anonymous),
        ]);
    }
    let (ready, idle) = (format!("{} ms", READY.as_millis()), mebibytes(IDLE_BYTES));
    rows.push([
        "target".to_owned(),
        String::new(),
        ready,
        idle,
        String::new(),
    ]);
    table::print(
        [
            "",
            "READY, MEDIAN",
            "LONGEST",
            "RESIDENT",
            "OF WHICH HEAP AND STACKS",
        ],
        &rows,
    );
    ensure!(misses.is_empty(), "missed targets: {}", misses.join("; "));
    Ok(())
}

fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}
