//! The files that were not audited as they stand.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

/// Why something was left out. The names are part of the JSON report.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum SkipReason {
    /// A pattern of `--exclude` matches the file or the folder.
    Excluded,
    /// A pattern of `--allow-unrendered` matches the release or its source.
    Unrendered,
    /// The folder is a kustomize base, which is audited only through its overlays.
    Base,
    /// The file holds a chart's values, and no rendering uses them.
    UnnamedValues,
    /// A kustomize Component, a subchart or a template that nothing turns on, or a library chart.
    Unused,
    /// Git ignores the file or the folder, and does not track it.
    GitIgnored,
    /// The file is YAML or JSON of some other tool.
    NotKubernetes,
}

impl SkipReason {
    /// The words that follow "Skipped".
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Excluded => "by --exclude",
            Self::Unrendered => "by --allow-unrendered",
            Self::Base => "as bases, in favour of their overlays",
            Self::UnnamedValues => "as values that --helm-values does not name",
            Self::Unused => "as nothing is rendered from them",
            Self::GitIgnored => "by .gitignore",
            Self::NotKubernetes => "as not Kubernetes objects",
        }
    }
}

/// What was rendered, and what was left out.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// Each chart and overlay, with the files that were audited through it.
    pub rendered: BTreeMap<String, BTreeSet<String>>,
    /// Files, folders and releases.
    pub skipped: BTreeMap<SkipReason, BTreeSet<String>>,
    /// What was audited both alone and as a part of an overlay or a chart.
    pub shared: BTreeSet<String>,
    /// The file of settings that was used.
    pub settings: Option<String>,
}

impl Selection {
    /// Notes something that is left out.
    pub fn skip(&mut self, reason: SkipReason, name: impl ToString) {
        let names = self.skipped.entry(reason).or_default();
        names.insert(name.to_string());
    }

    /// Adds what another reading has left out.
    pub fn append(&mut self, mut other: Self) {
        self.rendered.append(&mut other.rendered);
        self.shared.append(&mut other.shared);
        self.settings = self.settings.take().or(other.settings);
        for (reason, mut names) in other.skipped {
            self.skipped.entry(reason).or_default().append(&mut names);
        }
    }

    /// Sentences for the settings and for what was rendered, and one for each reason to skip.
    pub fn sentences(&self) -> Vec<String> {
        let mut sentences =
            Vec::from_iter(self.settings.iter().map(|it| format!("Settings: {it}.")));
        if !self.rendered.is_empty() {
            sentences.push(format!("Rendered: {}.", first_few(self.rendered.keys())));
        }
        if !self.shared.is_empty() {
            sentences.push(format!(
                "Audited alone and as parts of others: {}. If nothing deploys one alone, add it to --base.",
                first_few(self.shared.iter())
            ));
        }
        for (reason, names) in self.skipped.iter().filter(|it| !it.1.is_empty()) {
            let names = first_few(names.iter());
            sentences.push(format!("Skipped {}: {names}.", reason.phrase()));
        }
        sentences
    }
}

fn first_few<'a>(names: impl ExactSizeIterator<Item = &'a String>) -> String {
    const NAMED: usize = 5;
    let others = names.len().saturating_sub(NAMED);
    let named = Vec::from_iter(names.take(NAMED).map(String::as_str)).join(", ");
    match others {
        0 => named,
        _ => format!("{named} and {others} more"),
    }
}
