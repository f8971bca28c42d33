//! Rules about the shape of the audit's code.
//!
//! The tests read the checkout that holds the working directory, so one build can check any.

mod cycles;
mod modules;
mod paths;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;

use cycles::Level;

const CRATES: [(&str, Level); 12] = [
    ("audit-core", Level::Files),
    ("audit-manager", Level::Files),
    ("audit-report", Level::Files),
    ("flotilla-policy", Level::Files),
    ("flotilla-text", Level::Files),
    ("go-compat", Level::Files),
    ("manifests", Level::Files),
    ("policy-cel", Level::Files),
    ("policy-reads", Level::TopModules),
    ("policy-rego", Level::Files),
    ("repository", Level::Files),
    ("report-formats", Level::Files),
];

fn checkout() -> Result<PathBuf> {
    let start = env::current_dir()?;
    let is_root = |folder: &&Path| folder.join("Cargo.lock").is_file();
    let root = start.ancestors().find(is_root);
    Ok(root
        .context("the working directory is in no checkout")?
        .into())
}

#[test]
fn no_two_modules_import_each_other() -> Result<()> {
    let mut problems = Vec::new();
    for (name, level) in CRATES {
        let source = checkout()?.join("crates").join(name).join("src");
        let found = cycles::find(&source, level).unwrap_or_else(|error| vec![format!("{error:#}")]);
        problems.extend(found.iter().map(|problem| format!("{name}: {problem}")));
    }
    ensure!(problems.is_empty(), "\n{}", problems.join("\n"));
    Ok(())
}

/// The names of audit-core's dependencies, down to `depth`.
fn dependencies_of_core(depth: u8) -> Result<Vec<String>> {
    let output = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
        .args([
            "tree",
            "--frozen",
            "--package=audit-core",
            "--edges=normal",
            "--prefix=none",
        ])
        .arg(format!("--depth={depth}"))
        .current_dir(checkout()?)
        .output()?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let tree = String::from_utf8(output.stdout)?;
    let names = Vec::from_iter(
        tree.lines()
            .filter_map(|line| Some(line.split_once(' ')?.0.to_owned())),
    );
    ensure!(names.len() > 1, "cargo printed no dependency:\n{tree}");
    Ok(names)
}

#[test]
fn the_core_depends_on_no_runtime_cluster_log_or_clock() -> Result<()> {
    let rules: [(&[&str], u8); 2] = [
        (&["tokio", "kube", "tracing", "prometheus"], u8::MAX),
        // The policy languages need jiff for their functions on times.
        (&["jiff"], 1),
    ];
    for (families, depth) in rules {
        for name in dependencies_of_core(depth)? {
            let family = name.split('-').next().unwrap_or_default();
            ensure!(!families.contains(&family), "audit-core depends on {name}");
        }
    }
    Ok(())
}

#[test]
fn the_core_reads_no_clock() -> Result<()> {
    for entry in WalkDir::new(checkout()?.join("crates/audit-core/src")) {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            for (number, line) in (1..).zip(fs::read_to_string(&path)?.lines()) {
                let mut words = line.split(|c: char| !c.is_alphanumeric() && c != '_');
                let clock =
                    words.find(|word| ["Instant", "SystemTime", "UNIX_EPOCH"].contains(word));
                if let Some(clock) = clock {
                    bail!("{}:{number} names {clock}", path.display());
                }
            }
        }
    }
    Ok(())
}
