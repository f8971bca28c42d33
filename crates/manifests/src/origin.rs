//! Places in files, and what is wrong at them.

use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    path::Path,
    sync::Arc,
};

use crate::trace::Trace;

const STDIN: &str = "<stdin>";

/// A place in a file. Line 0 stands for the whole file.
#[derive(Clone)]
pub struct Origin {
    /// The file, as [`name_of`] names it.
    pub file: Arc<str>,
    /// Counted from 1.
    pub line: usize,
    pub(crate) trace: Option<Arc<Trace>>,
}

impl Origin {
    /// A line of a file.
    pub fn new(file: impl Into<Arc<str>>, line: usize) -> Self {
        let (file, trace) = (file.into(), None);
        Self { file, line, trace }
    }

    /// Another line of the same file.
    pub(crate) fn on_line(&self, line: usize) -> Self {
        Self {
            line,
            ..self.clone()
        }
    }

    /// The chart or the overlay that the object was rendered from.
    pub fn rendered_from(&self) -> Option<&str> {
        self.key().2.map(|(from, _)| from)
    }

    /// The folder that a release deploys, if the object was rendered for one.
    pub fn deployed_folder(&self) -> Option<&str> {
        match self.trace.as_deref()? {
            Trace::Rendered { deployed, .. } => deployed.as_deref(),
            _ => None,
        }
    }

    /// Tells whether there is a file to open.
    pub fn is_on_disk(&self) -> bool {
        *self.file != *STDIN
    }

    fn key(&self) -> (&str, usize, Option<(&str, usize)>) {
        let rendering = match self.trace.as_deref() {
            Some(Trace::Rendered { from, number, .. }) => Some((&**from, *number)),
            _ => None,
        };
        (&self.file, self.line, rendering)
    }
}

impl PartialEq for Origin {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Origin {}

impl PartialOrd for Origin {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Origin {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl Hash for Origin {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.key(), f)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => write!(f, "{}", self.file),
            line => write!(f, "{}:{line}", self.file),
        }
    }
}

/// A file, or a part of one, that gives no object.
#[derive(Debug, thiserror::Error)]
#[error("{origin}: {problem}")]
pub struct Unreadable {
    /// Where the problem is.
    pub origin: Origin,
    /// What is wrong there.
    pub problem: String,
}

impl Unreadable {
    pub(crate) fn file(path: &Path, problem: impl ToString) -> Self {
        Self {
            origin: Origin::new(name_of(path), 0),
            problem: problem.to_string(),
        }
    }
}

/// Tells whether the path is `-`, which stands for standard input.
pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// The name that messages and reports give a file.
pub fn name_of(path: &Path) -> Arc<str> {
    if is_stdin(path) {
        STDIN.into()
    } else {
        path.display().to_string().into()
    }
}
