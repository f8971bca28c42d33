//! Where a result is. GitHub refuses a whole log if one result lacks a path.

use std::{
    collections::HashMap,
    fs,
    path::{Component, Path, PathBuf},
};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::line_hash;

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

/// Where a result is.
pub enum Location {
    /// A line of a file, counted from 1.
    File(String, usize),
    /// Something that is no file, such as an object of a cluster or a host's port. The text is
    /// written as a relative path.
    Other(String),
}

/// The folder that paths are relative to. Each of its files is read at most once.
pub struct Repository {
    root: PathBuf,
    line_hashes: HashMap<PathBuf, Vec<String>>,
}

impl Repository {
    pub fn at(root: PathBuf) -> Self {
        let line_hashes = HashMap::new();
        Self { root, line_hashes }
    }

    pub fn physical_location(&self, location: &Location) -> Value {
        let (uri, line) = match location {
            Location::File(file, line) => {
                let path = self.relative(file);
                let scheme = if path.is_absolute() { "file://" } else { "" };
                (scheme.to_owned() + &encode(&path.to_string_lossy()), *line)
            }
            Location::Other(name) => {
                let parts = name.split('/').filter(|it| !matches!(*it, "" | "." | ".."));
                match Vec::from_iter(parts).join("/") {
                    path if path.is_empty() => ("unknown".to_owned(), 1),
                    path => (encode(&path), 1),
                }
            }
        };
        json!({"artifactLocation": {"uri": uri}, "region": {"startLine": line.max(1)}})
    }

    /// `None` unless the location is a line of one of the repository's files.
    pub fn line_hash(&mut self, location: &Location) -> Option<String> {
        let Location::File(file, line) = location else {
            return None;
        };
        let (relative, root) = (self.relative(file), &self.root);
        let hashes = self.line_hashes.entry(relative.to_owned());
        let hashes = hashes.or_insert_with(|| {
            let is_inside = (relative.components()).all(|it| matches!(it, Component::Normal(_)));
            let path = Some(root.join(relative)).filter(|path| is_inside && path.is_file());
            let bytes = path.and_then(|path| fs::read(path).ok());
            bytes.map_or_else(Vec::new, |it| {
                line_hash::of_lines(&String::from_utf8_lossy(&it))
            })
        });
        hashes.get(line.saturating_sub(1)).cloned()
    }

    fn relative<'a>(&self, file: &'a str) -> &'a Path {
        let file = Path::new(file);
        let relative = file.strip_prefix(&self.root);
        relative.or_else(|_| file.strip_prefix(".")).unwrap_or(file)
    }
}

fn encode(path: &str) -> String {
    utf8_percent_encode(path, ESCAPED_IN_PATHS).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_location_becomes_a_path() {
        let file = |path: &str| Location::File(path.to_owned(), 1);
        let other = |name: &str| Location::Other(name.to_owned());
        let cases = [
            (file("./apps/web.yaml"), "apps/web.yaml"),
            (file("/repo/a b#é:.yaml"), "a%20b%23%C3%A9%3A.yaml"),
            (file("/repository/web.yaml"), "file:///repository/web.yaml"),
            (other("tcp://db:5432/../x"), "tcp%3A/db%3A5432/x"),
            (other("/"), "unknown"),
        ];
        let repository = Repository::at("/repo".into());
        for (location, expected) in cases {
            let physical = repository.physical_location(&location);
            assert_eq!(physical["artifactLocation"]["uri"], expected);
        }
    }

    #[test]
    fn only_the_repositorys_own_files_are_read() {
        let mut repository = Repository::at(env!("CARGO_MANIFEST_DIR").into());
        let cases = [
            ("./Cargo.toml", 2, true),
            ("Cargo.toml", 9999, false),
            ("../../Cargo.toml", 2, false),
            ("src", 1, false),
        ];
        for (file, line, expected) in cases {
            let hash = repository.line_hash(&Location::File(file.to_owned(), line));
            assert_eq!(hash.is_some(), expected, "{file}:{line}");
        }
    }
}
