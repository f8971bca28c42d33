//! `cargo xtask bench link-order`: writes the linker script that keeps an idle controller's code together.
//!
//! The kernel maps at least 64 KiB around each function that runs. Scattered over the binary, the
//! few functions that an idle controller runs would have most of it mapped.

use std::collections::HashSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use testbed::{LINK_ORDER, Process, Scratch, Signal, workspace_root};
use xtask::images::{Binaries, Context};
use xtask::shell::succeed;

use super::{IDLE_SECONDS, controllers::Controllers, measure};

/// The others are small enough to be mapped whole.
const LARGE: [&str; 2] = ["audit-manager", "scan-operator"];
/// A pattern may take in this many bytes of unused code, or a quarter of its used code.
const SPARE_BYTES: u64 = 2 << 10;

/// It takes the place of a binary, which it runs under Valgrind.
const TRACER: &str = r#"#!/bin/sh
exec valgrind --tool=callgrind --demangle=no --compress-strings=no --callgrind-out-file="$0.trace" "$0.traced" "$@"
"#;

#[derive(clap::Parser)]
pub struct Options {
    #[command(flatten)]
    binaries: Binaries,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Function {
    /// Its symbol without the hash, which changes from build to build.
    name: String,
    bytes: u64,
    is_used: bool,
}

pub async fn run(options: Options) -> Result<()> {
    let folder = Scratch::new()?;
    let context = Context::lay_out(folder.path(), &options.binaries.folder()?, None).await?;
    let controllers = Controllers::install(&context.folder).await?;
    let mut running = Vec::new();
    for name in LARGE {
        let program = context.folder.join(name);
        fs::rename(&program, program.with_extension("traced"))?;
        fs::write(&program, TRACER)?;
        fs::set_permissions(&program, Permissions::from_mode(0o755))?;
        running.push((program, measure::starts(&controllers, name, 0).await?.0));
    }
    tokio::time::sleep(Duration::from_secs(IDLE_SECONDS)).await;

    let mut functions = Vec::new();
    for (program, process) in running {
        process.signal(Signal::SIGTERM)?;
        process.wait().await?;
        functions.extend(functions_of(&program).await?);
    }
    functions.sort();
    let prefixes = prefixes(&functions, 0);
    fs::write(workspace_root().join(LINK_ORDER), script(&prefixes))?;
    println!("{LINK_ORDER} has {} patterns.", prefixes.len());
    Ok(())
}

/// The functions that rustc has compiled for a program that has run under [`TRACER`].
async fn functions_of(program: &Path) -> Result<Vec<Function>> {
    let trace = fs::read_to_string(program.with_extension("trace")).context("there is no trace")?;
    let used = trace.lines().filter_map(|line| line.strip_prefix("fn="));
    // Callgrind puts the depth of a recursion after an apostrophe.
    let used: HashSet<_> = used.filter_map(|name| name.split('\'').next()).collect();
    let list = Process::command("nm").args(["--print-size", "--radix=d"]);
    let symbols = succeed(list.arg(program.with_extension("traced"))).await?;
    let function = |line: &str| match Vec::from_iter(line.split(' '))[..] {
        [_, bytes, "t" | "T", symbol] if symbol.starts_with("_ZN") => Some(Function {
            name: symbol[..symbol.rfind("17h")? + 3].to_owned(),
            bytes: bytes.parse().ok()?,
            is_used: used.contains(symbol),
        }),
        _ => None,
    };
    let functions = Vec::from_iter(symbols.lines().filter_map(function));
    ensure!(
        functions.iter().any(|it| it.is_used),
        "the binaries have no symbols; build them with CARGO_PROFILE_RELEASE_STRIP=false"
    );
    Ok(functions)
}

/// Short prefixes that cover every used function, and little else. The functions are sorted, and no
/// others start with the `length` bytes that all of them start with.
fn prefixes(functions: &[Function], length: usize) -> Vec<&str> {
    let bytes = |is_used| -> u64 {
        let chosen = functions.iter().filter(|it| it.is_used == is_used);
        chosen.map(|it| it.bytes).sum()
    };
    let (Some(first), Some(last), used @ 1..) = (functions.first(), functions.last(), bytes(true))
    else {
        return Vec::new();
    };
    if first.name == last.name || bytes(false) <= SPARE_BYTES.max(used / 4) {
        return vec![first.name.get(..length).unwrap_or(&first.name)];
    }
    let groups = functions.chunk_by(|a, b| a.name.get(..=length) == b.name.get(..=length));
    groups.flat_map(|it| prefixes(it, length + 1)).collect()
}

fn script(prefixes: &[&str]) -> String {
    let patterns = String::from_iter(prefixes.iter().map(|it| format!("      .text*.{it}*\n")));
    format!(
        "/* Written by `cargo xtask bench link-order`. Do not edit. */\n\
         SECTIONS {{\n  .text.idle : {{\n    *(\n      /* The standard library. */\n      .text*._R*\n\
         {patterns}    )\n  }}\n}} INSERT BEFORE .text;\n"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_cover_the_used_functions_and_leave_out_large_unused_ones() {
        let large = 2 * SPARE_BYTES;
        let functions = [
            ("clap_a", 10, true),
            ("clap_b", 10, false),
            ("rego", large, false),
            ("tokio_fs", large, false),
            ("tokio_net", 10, true),
            ("vec", 10, true),
            ("vec", large, false),
        ]
        .map(|(name, bytes, is_used)| Function {
            name: name.to_owned(),
            bytes,
            is_used,
        });
        assert_eq!(prefixes(&functions, 0), ["c", "tokio_n", "v"]);
    }
}
