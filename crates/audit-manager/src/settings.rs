//! The settings file, whose keys are the long flags of `check`.
//!
//! A pull request must not weaken its own gate. So the file is taken only from where the policies
//! come from, or from `--settings`, and never from the folders that are audited.

use std::{
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};
use clap::CommandFactory;
use manifests::{Locator, Manifest, Selection, SkipReason};
use serde_json::Value;

use crate::cli::{Cli, Command, SourceArgs};

const FILE_NAME: &str = ".audit-manager.yaml";
/// The flags that say what a run reads, whom it talks to and what it prints.
const ONLY_FLAGS: [&str; 12] = [
    "against-cluster",
    "baseline",
    "cert-dir",
    "cluster",
    "context",
    "enable-external-data",
    "filename",
    "help",
    "kubeconfig",
    "output",
    "policies",
    "settings",
];

/// Parses the command line again with the settings before it, so that a flag overrides its setting.
pub fn apply(cli: Cli) -> anyhow::Result<Cli> {
    let (name, sources) = match &cli.command {
        Some(Command::Check(args)) => ("check", &args.sources),
        Some(Command::Explain(args)) => ("explain", &args.sources),
        _ => return Ok(cli),
    };
    let Some(file) = find(sources)? else {
        return Ok(cli);
    };
    let mut named = OsString::from("--settings=");
    named.push(&file);
    let mut flags = flags(&file, name)?;
    // The setting places files. As a flag beside `--cluster`, it would narrow the audit.
    flags.retain(|it| !sources.cluster || !it.starts_with("--namespace="));
    let flags = flags.into_iter().map(OsString::from);
    let mut arguments = Vec::from_iter(env::args_os());
    arguments.splice(2..2, flags.chain([named]));
    ctrl_common::try_parse_from(arguments).map_err(|error| {
        let error = error.to_string();
        let words = error
            .split("\n\n")
            .next()
            .unwrap_or_default()
            .split_whitespace();
        anyhow!(
            "{}: {}",
            file.display(),
            Vec::from_iter(words.skip(1)).join(" ")
        )
    })
}

fn find(sources: &SourceArgs) -> anyhow::Result<Option<PathBuf>> {
    let found = sources.policies.iter().map(|it| it.join(FILE_NAME));
    let mut found = found.filter(|it| it.symlink_metadata().is_ok());
    match (&sources.repository.settings, found.next(), found.next()) {
        (Some(named), ..) => Ok(Some(named.clone())),
        (None, Some(one), Some(other)) => bail!(
            "{} and {} both hold settings; choose one with --settings",
            one.display(),
            other.display()
        ),
        (None, one, _) => Ok(one),
    }
}

/// The file's settings as flags, without those that this subcommand lacks.
fn flags(file: &Path, subcommand: &str) -> anyhow::Result<Vec<String>> {
    let mut documents = Vec::new();
    manifests::read_documents(file, &mut |it| documents.push(it));
    let documents = documents.into_iter().collect::<Result<Vec<_>, _>>()?;
    let cli = Cli::command();
    let has = |command: &str, key: &str| {
        let mut arguments = cli
            .find_subcommand(command)
            .into_iter()
            .flat_map(|it| it.get_arguments());
        arguments.any(|it| it.get_long() == Some(key))
    };
    let (mut flags, mut locator) = (Vec::new(), Locator::default());
    for Manifest { value, origin } in documents.iter().filter(|it| !it.value.is_null()) {
        let settings = value.as_object();
        for (key, value) in settings
            .with_context(|| format!("{origin}: expected flags' names with their values"))?
        {
            let place = locator.locate(origin, &[key.as_str().into()]);
            ensure!(
                has("check", key),
                "{place}: {key}: `check` has no flag --{key}"
            );
            ensure!(
                !ONLY_FLAGS.contains(&&**key),
                "{place}: {key}: give it on the command line"
            );
            for value in value
                .as_array()
                .map_or(std::slice::from_ref(value), Vec::as_slice)
            {
                let text = match value {
                    Value::String(text) => text.clone(),
                    Value::Bool(_) | Value::Number(_) => value.to_string(),
                    _ => bail!("{place}: {key}: expected a value, or a list of values"),
                };
                flags.extend(has(subcommand, key).then(|| format!("--{key}={text}")));
            }
        }
    }
    Ok(flags)
}

/// Names the settings that are `used` in the selection, in place of the copies among the audited
/// files. Returns a warning for each copy that differs.
pub fn note(selection: &mut Selection, used: Option<&Path>) -> Vec<String> {
    selection.settings = used.map(|it| it.display().to_string());
    let Some(skipped) = selection.skipped.get_mut(&SkipReason::NotKubernetes) else {
        return Vec::new();
    };
    let copies = Vec::from_iter(
        skipped
            .iter()
            .filter(|it| Path::new(it).ends_with(FILE_NAME))
            .cloned(),
    );
    skipped.retain(|it| !copies.contains(it));
    selection.skipped.retain(|_, names| !names.is_empty());
    let differs = |file: &&String| fs::read(file).ok() != used.and_then(|it| fs::read(it).ok());
    let warning =
        |file| format!("{file} is not used, as it does not come from --policies or --settings");
    copies.iter().filter(differs).map(warning).collect()
}
