//! `check -f .` on a repository, with the real helm, kubectl and git.

mod copies;
mod files;
mod helm;
mod hiding;
mod kustomize;
mod releases;
mod workflow;

use std::{env, ffi::OsString, fs, os::unix::fs::PermissionsExt, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use testbed::{Launch, Scratch, programs};

use crate::support::*;

/// A Pod whose image stands on line 7.
fn pod(name: &str, image: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}}}\nspec:\n  containers:\n  - name: app\n    image: {image}\n"
    )
}

/// The checkout `repo`, beside the folders `policies`, `outside` and `bin`.
struct Repository {
    folder: Scratch,
    path: OsString,
}

impl Repository {
    /// The policies want every Pod's images pinned.
    fn new(files: &[(&str, &str)]) -> Result<Self> {
        let folder = Scratch::new()?;
        let mut path = vec![folder.path().join("bin")];
        for program in [programs::HELM, programs::KUBECTL] {
            path.push(programs::find(program)?.with_file_name(""));
        }
        path.extend(env::split_paths(&env::var_os("PATH").context("no PATH")?));
        let path = env::join_paths(path)?;
        let examples = testbed::workspace_root().join("examples/audit/policies");
        for part in ["templates", "constraints"] {
            let text = fs::read(examples.join(part).join("pinned-images.yaml"))?;
            folder.write(format!("policies/{part}.yaml"), text)?;
        }
        folder.write("repo/README.md", "")?;
        let repository = Self { folder, path };
        repository.git("init --quiet --initial-branch=main")?;
        repository.git("remote add origin https://git.example.com/team/repo.git")?;
        repository.write(files)?;
        Ok(repository)
    }

    fn root(&self) -> PathBuf {
        self.folder.path().join("repo")
    }

    fn write(&self, files: &[(&str, &str)]) -> Result<()> {
        for (name, text) in files {
            self.folder.write(format!("repo/{name}"), text)?;
        }
        Ok(())
    }

    /// Puts a shell script first on `PATH`.
    fn install(&self, name: &str, script: &str) -> Result<()> {
        let file = (self.folder).write(format!("bin/{name}"), format!("#!/bin/sh\n{script}\n"))?;
        Ok(fs::set_permissions(
            file,
            fs::Permissions::from_mode(0o755),
        )?)
    }

    fn git(&self, line: &str) -> Result<()> {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
        git.env("GIT_CONFIG_GLOBAL", "/dev/null");
        let output = git
            .args(line.split(' '))
            .current_dir(self.root())
            .output()?;
        ensure!(output.status.success(), "git {line}: {output:?}");
        Ok(())
    }

    fn command(&self, line: &str) -> Result<Launch> {
        let launch = audit_manager()?.args(line.split_whitespace());
        Ok(launch.current_dir(self.root()).env("PATH", &self.path))
    }

    async fn check(&self, flags: &str) -> Result<Checked> {
        let line = format!("check --policies ../policies -o json -f . {flags}");
        Checked::of(self.command(&line)?.output().await?)
    }
}

/// `name image file:line` for each violation, sorted.
fn found(checked: &Checked) -> Vec<String> {
    let mut all = Vec::from_iter(list(&checked.report["violations"]).iter().map(|it| {
        let image = text(&it["message"]).split(' ').nth(1).unwrap_or_default();
        let (name, file) = (text(&it["object"]["name"]), text(&it["file"]));
        format!(
            "{name} {image} {}:{}",
            file.trim_start_matches("./"),
            it["line"]
        )
    }));
    all.sort();
    all
}

/// Asserts that the gaps are these, each given by its place and a part of its message.
#[track_caller]
fn assert_gaps(checked: &Checked, expected: &[(&str, &str)]) {
    let gaps = list(&checked.report["coverage"]["gaps"]);
    for (place, part) in expected {
        let mut there = gaps
            .iter()
            .filter(|it| it["subject"] == format!("./{place}"));
        assert!(
            there.any(|it| text(&it["message"]).contains(part)),
            "{place}: {part}: {gaps:#?}"
        );
    }
    assert_eq!(gaps.len(), expected.len(), "{gaps:#?}");
    assert_eq!(checked.code == Some(2), !expected.is_empty());
}

fn skipped<'a>(checked: &'a Checked, reason: &str) -> Vec<&'a str> {
    let names = list(&checked.report["coverage"]["skipped"][reason]).iter();
    names.map(|it| text(it).trim_start_matches("./")).collect()
}
