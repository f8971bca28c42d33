//! One level, as a [`Policy`].

use std::{sync::Arc, time::Instant};

use super::{
    controls,
    labels::Labels,
    pod::{self, Path, Pod},
    standard::{Level, Standard, Version},
};
use crate::{
    identity::Gvk,
    inventory::Inventory,
    policy::{Needs, Note, Policy, PolicyId},
    reads::Reads,
    subject::{Namespace, Subject},
    verdict::{Enforcement, Failure, FailureKind, Verdict, Work},
};

/// The `kind` that reports give these policies. The name of each is its level.
pub const KIND: &str = "PodSecurity";

/// Where a level applies, and at which version.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// In every namespace, with the action `deny`, whatever the labels say.
    Everywhere(Version),
    /// Where a Namespace's labels ask for it. The API server has this version, and takes it for any
    /// later one. An object whose Namespace cannot be read is not judged.
    ClusterLabels(Version),
    /// Where a Namespace's labels ask for it. A Namespace that the files lack has no labels.
    FileLabels,
}

/// The strictest level that a Pod meets. It is the [`Note`] of a policy [that grades](PodSecurity::grading).
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Grade {
    /// `None` if the Pod or its Namespace could not be read.
    pub level: Option<Level>,
    /// The controls of the next level that the Pod fails.
    pub controls: Vec<&'static str>,
}

/// One level of the Pod Security Standards.
pub struct PodSecurity {
    id: Arc<PolicyId>,
    level: Level,
    scope: Scope,
    grades: bool,
    /// In the order of [`Labels::modes`].
    enforcements: [Arc<Enforcement>; 3],
}

impl PodSecurity {
    /// The policy of a level.
    pub fn new(level: Level, scope: Scope) -> Self {
        let enforcement = |(action, _): (&str, Standard)| Enforcement::of(action);
        Self {
            id: Arc::new(PolicyId::new(KIND, level.name())),
            level,
            scope,
            grades: false,
            enforcements: Labels::default().modes().map(enforcement).map(Arc::new),
        }
    }

    /// Has it also note a [`Grade`] for every Pod and template, in any namespace.
    pub fn grading(mut self) -> Self {
        self.grades = true;
        self
    }

    /// The standards that it holds a namespace to, each with its action, the gravest first.
    pub fn standards(&self, labels: &Labels) -> Vec<(Standard, &Arc<Enforcement>)> {
        let mut standards = Vec::new();
        for ((_, asked), enforcement) in labels.modes().into_iter().zip(&self.enforcements) {
            let standard = Standard {
                level: self.level,
                version: self.version(asked.version),
            };
            let applies = matches!(self.scope, Scope::Everywhere(_)) || asked.level == self.level;
            if applies && standards.iter().all(|(known, _)| *known != standard) {
                standards.push((standard, enforcement));
            }
        }
        standards
    }

    /// The version that counts where a label names `asked`.
    fn version(&self, asked: Version) -> Version {
        match self.scope {
            Scope::Everywhere(version) => version,
            Scope::ClusterLabels(newest) => asked.min(newest),
            Scope::FileLabels => asked,
        }
    }

    fn labels(&self, subject: &Subject) -> Result<Labels, Failure> {
        match (self.scope, &subject.namespace) {
            (Scope::Everywhere(_), _) => Ok(Labels::default()),
            (_, Namespace::Known(namespace)) => Ok(Labels::of(namespace)),
            (Scope::ClusterLabels(_), Namespace::Unavailable(cause)) => {
                Err(Failure::new(FailureKind::Namespace, cause))
            }
            _ => Ok(Labels::default()),
        }
    }

    /// `None` if it does not apply in the subject's namespace.
    fn judge(&self, subject: &Subject, path: Path) -> Result<Option<Verdict>, Failure> {
        let standards = self.standards(&self.labels(subject)?);
        if standards.is_empty() {
            return Ok(None);
        }
        let pod = Pod::read(&subject.object, path);
        let pod = pod.map_err(|problem| Failure::new(FailureKind::Error, problem))?;
        let (prefix, mut seen, mut messages) = (pod::prefix(path), Vec::new(), Vec::new());
        let mut fields = Vec::new();
        for (standard, enforcement) in standards {
            for (control, findings) in controls::failed(&pod, standard) {
                // A control that fails in several modes is one violation, with the gravest action.
                if !seen.contains(&control) {
                    seen.push(control);
                    messages.push(findings.message(control, standard, &prefix, enforcement));
                    fields.extend(subject.locates.then(|| findings.field(&prefix)));
                }
            }
        }
        Ok(Some(Verdict {
            fields,
            ..Verdict::of(messages.into())
        }))
    }

    /// The version is the one that a new `enforce` label would get.
    fn grade(&self, subject: &Subject, path: Path) -> Option<Grade> {
        let version = self.version(self.labels(subject).ok()?.enforce.version);
        let pod = Pod::read(&subject.object, path).ok()?;
        let (mut level, mut controls) = (Level::Privileged, Vec::new());
        while let Some(next) = level.next() {
            let standard = Standard {
                level: next,
                version,
            };
            controls.extend(controls::failed(&pod, standard).map(|(name, _)| name));
            if !controls.is_empty() {
                break;
            }
            level = next;
        }
        let level = Some(level);
        Some(Grade { level, controls })
    }
}

/// Where the subject has a Pod that counts.
fn path_in(subject: &Subject) -> Option<Path> {
    let gvk = &subject.names.gvk;
    pod::path_in(gvk).filter(|_| !pod::is_old_revision(gvk, &subject.object))
}

impl Policy for PodSecurity {
    fn id(&self) -> &Arc<PolicyId> {
        &self.id
    }

    fn may_match_group(&self, group: &str) -> bool {
        pod::is_in_group(group)
    }

    fn needs(&self, gvk: &Gvk, _: Option<bool>) -> Option<Needs> {
        let reads_labels = !matches!(self.scope, Scope::Everywhere(_));
        Some(Needs {
            object: pod::reads(gvk)?,
            namespace: reads_labels.then(Reads::default),
            is_volatile: false,
            version: self.version(Version::LATEST).0,
        })
    }

    fn reads_inventory(&self) -> bool {
        false
    }

    fn inventory_reads(&self, _: &Gvk) -> Reads {
        Reads::default()
    }

    fn evaluate(&self, subject: &Subject, _: &Inventory) -> Option<Verdict> {
        let started = Instant::now();
        let mut verdict = match self.judge(subject, path_in(subject)?) {
            Ok(verdict) => verdict?,
            Err(failure) => Verdict {
                failure: Some(failure),
                ..Verdict::default()
            },
        };
        verdict.work = Work {
            time: started.elapsed(),
            evaluations: 1,
        };
        Some(verdict)
    }

    fn note(&self, subject: &Subject) -> Option<Note> {
        let path = self.grades.then(|| path_in(subject))??;
        Some(Box::new(self.grade(subject, path).unwrap_or(Grade {
            level: None,
            controls: Vec::new(),
        })))
    }
}
