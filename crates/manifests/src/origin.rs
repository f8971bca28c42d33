//! Places in files, and what is wrong at them.

use std::{fmt, path::Path, sync::Arc};

const STDIN: &str = "<stdin>";

/// A place in a file. Line 0 stands for the whole file.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin {
    /// The file, as [`name_of`] names it.
    pub file: Arc<str>,
    /// Counted from 1.
    pub line: usize,
}

impl Origin {
    pub(crate) fn at(file: &Arc<str>, line: usize) -> Self {
        let file = file.clone();
        Self { file, line }
    }

    /// Tells whether there is a file to open.
    pub fn is_on_disk(&self) -> bool {
        *self.file != *STDIN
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
            origin: Origin::at(&name_of(path), 0),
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
