//! An earlier report, which an audit is compared with.

pub mod pairing;
mod saved;

use std::{collections::HashMap, path::Path, sync::Arc};

use anyhow::{Context, ensure};
use audit_core::{Object, Violation};
use flotilla_policy::{ExceptionRef, ObjectRef, PolicyId};
use report_formats::Severity;
use saved::SavedException;

/// Tells whether a policy's first message names no fault that its second does not.
pub type IsWithin = fn(&PolicyId, &str, &str) -> bool;

/// The violations of a report that was saved as JSON.
pub struct Baseline {
    /// Tells a violation that was partly fixed from a new one. At first it takes none as such.
    pub is_within: IsWithin,
    pub(crate) file: Arc<str>,
    pub(crate) is_complete: bool,
    /// Whether it has a violation once for each chart or overlay.
    names_renderings: bool,
    pub(crate) violations: Vec<Violation>,
    pub(crate) excepted: Vec<Violation>,
    /// The severities that the policies of its violations had.
    pub(crate) severities: HashMap<Arc<PolicyId>, Severity>,
    pub(crate) filters: Vec<String>,
    exceptions: Vec<SavedException>,
}

impl Baseline {
    /// Reads the file, in any encoding that a manifest may have. `-` is standard input.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let file = manifests::name_of(path);
        let text = manifests::read_text(path).context("--baseline")?;
        ensure!(
            !text.trim().is_empty(),
            "--baseline: {file} is empty; note that `> FILE` empties a file before it is read"
        );
        let report = saved::parse(&text);
        ensure!(
            report.is_ok() || !saved::is_other_format(&text),
            "--baseline: {file} is in another format; \
             a baseline is a report written with `check -o json`"
        );
        let report = report
            .with_context(|| format!("--baseline: {file} is not a report from `check -o json`"))?;
        ensure!(
            report.version.is_some(),
            "--baseline: {file} has no `version`, so it is too old to read; \
             save it again with `check -o json`"
        );
        Ok(Self {
            is_within: |_, _, _| false,
            file,
            is_complete: report.complete,
            names_renderings: report.coverage.rendered.is_some(),
            severities: report
                .violations
                .iter()
                .filter_map(|it| it.severity())
                .collect(),
            filters: report.filters,
            violations: report.violations.into_iter().map(Violation::from).collect(),
            excepted: report.excepted.into_iter().map(Violation::from).collect(),
            exceptions: report.coverage.exceptions,
        })
    }

    /// The namespace of each of its violations.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.violations.iter().map(|it| it.object.namespace())
    }

    /// Whether it was saved after this exception had expired.
    pub(crate) fn knows_expiry_of(&self, exception: &ExceptionRef) -> bool {
        let mut expired = self.exceptions.iter().filter(|it| it.expired);
        expired.any(|it| it.name == exception.name && it.expires == exception.expires)
    }

    /// Moves each object to the namespace that this audit would give it. A report may have an
    /// object of a file as it was written there.
    pub fn place(&mut self, namespace_of: impl Fn(&ObjectRef) -> String) {
        for Violation { object, .. } in self.violations.iter_mut().chain(&mut self.excepted) {
            let mut name = object.reference();
            name.namespace = namespace_of(&name);
            *object = Object::named(name, object.origin().cloned(), object.owner().cloned()).into();
        }
    }
}
