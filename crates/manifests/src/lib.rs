//! Reads Kubernetes objects from files, folders and standard input, as people have them.

mod encoding;
mod json;
mod scalar;
#[cfg(test)]
mod tests;
mod yaml;

use std::{
    fmt,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;
use walkdir::WalkDir;

const MAX_FILE_BYTES: u64 = 1 << 30;
/// A group and a version at their longest. A typed list's type is copied into each of its items.
const MAX_TYPE_BYTES: usize = 253 + 1 + 63;
const STDIN: &str = "<stdin>";
const JSON_EXTENSIONS: [&str; 3] = ["json", "jsonl", "ndjson"];

/// A place in a file. Line 0 stands for the whole file.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub file: Arc<str>,
    pub line: usize,
}

impl Origin {
    /// Whether there is a file to open.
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

/// An object that has an `apiVersion` and a `kind`.
#[derive(Debug, Clone)]
pub struct Manifest {
    pub value: Value,
    pub origin: Origin,
}

#[derive(Debug, thiserror::Error)]
#[error("{origin}: {problem}")]
pub struct Unreadable {
    pub origin: Origin,
    pub problem: String,
}

impl Unreadable {
    fn file(path: &Path, problem: impl ToString) -> Self {
        Self {
            origin: Origin {
                file: name_of(path),
                line: 0,
            },
            problem: problem.to_string(),
        }
    }
}

/// One top-level value of a file.
struct Parsed {
    value: Value,
    line: usize,
    /// Where each element of its `items` starts, or of the value itself if it is a list.
    item_lines: Vec<usize>,
}

#[derive(Debug)]
struct SyntaxError {
    line: usize,
    problem: String,
}

type Found<'a> = &'a mut dyn FnMut(Result<Manifest, Unreadable>);

pub fn name_of(path: &Path) -> Arc<str> {
    if path == Path::new("-") {
        STDIN.into()
    } else {
        path.display().to_string().into()
    }
}

/// The files that a path stands for: itself, or the YAML and JSON files below a folder.
pub fn files_under(path: &Path) -> Vec<Result<PathBuf, Unreadable>> {
    if path == Path::new("-") || !path.is_dir() {
        return vec![Ok(path.to_owned())];
    }
    let walk = WalkDir::new(path)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter();
    // Hidden folders hold tools' own files, and in a mounted ConfigMap a second copy of everything.
    let is_hidden = |entry: &walkdir::DirEntry| {
        entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    walk.filter_entry(|entry| !is_hidden(entry))
        .filter_map(|entry| match entry {
            Ok(entry) => {
                let wanted = has_extension(entry.path(), &["yaml", "yml"])
                    || has_extension(entry.path(), &JSON_EXTENSIONS);
                (wanted && entry.file_type().is_file()).then(|| Ok(entry.into_path()))
            }
            Err(error) if error.loop_ancestor().is_some() => None,
            Err(error) => Some(Err(Unreadable::file(error.path().unwrap_or(path), &error))),
        })
        .collect()
}

/// Reports each object of a file, and each part of it that is none. `-` is standard input.
pub fn read_file(path: &Path, found: Found) {
    match bytes_of(path) {
        Ok(bytes) => read_bytes(path, bytes, found),
        Err(error) => found(Err(error)),
    }
}

/// The text of a file, in whichever encoding it was saved.
pub fn read_text(path: &Path) -> Result<String, Unreadable> {
    encoding::decode(bytes_of(path)?).map_err(|error| Unreadable::file(path, error.problem))
}

fn bytes_of(path: &Path) -> Result<Vec<u8>, Unreadable> {
    let bytes = if path == Path::new("-") {
        read_capped(io::stdin().lock(), 0)
    } else {
        File::open(path).and_then(|file| read_capped(&file, file.metadata()?.len()))
    };
    bytes.map_err(|error| Unreadable::file(path, error))
}

fn read_capped(source: impl Read, known_size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if known_size <= MAX_FILE_BYTES
        && source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 <= MAX_FILE_BYTES
    {
        return Ok(bytes);
    }
    Err(io::Error::other(
        "it is larger than the limit of 1 GiB for one file; split it",
    ))
}

fn read_bytes(path: &Path, bytes: Vec<u8>, found: Found) {
    let file: Arc<str> = name_of(path);
    let mut each = |parsed: Result<Parsed, SyntaxError>| match parsed {
        Ok(Parsed {
            value,
            line,
            item_lines,
        }) => unpack(
            value,
            Origin {
                file: file.clone(),
                line,
            },
            &item_lines,
            found,
        ),
        Err(SyntaxError { line, problem }) => found(Err(Unreadable {
            origin: Origin {
                file: file.clone(),
                line,
            },
            problem,
        })),
    };
    match encoding::decode(bytes) {
        Ok(text) if json::is_json(&text, has_extension(path, &JSON_EXTENSIONS)) => {
            json::parse(&text, &mut each)
        }
        Ok(text) => yaml::parse(&text, &mut each),
        Err(error) => each(Err(error)),
    }
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|actual| {
        extensions
            .iter()
            .any(|wanted| actual.eq_ignore_ascii_case(wanted))
    })
}

/// Takes lists apart, and checks that what is left is an object.
fn unpack(mut value: Value, origin: Origin, item_lines: &[usize], found: Found) {
    let is_too_long = |field: &&str| {
        value[field]
            .as_str()
            .is_some_and(|text| text.len() > MAX_TYPE_BYTES)
    };
    if let Some(field) = ["apiVersion", "kind"].into_iter().find(is_too_long) {
        let problem = format!("{field}: it is longer than {MAX_TYPE_BYTES} bytes");
        return found(Err(Unreadable { origin, problem }));
    }
    let item_kind = value["kind"]
        .as_str()
        .and_then(|kind| kind.strip_suffix("List"))
        .map(str::to_owned);
    // A custom resource may be called SomethingList too, but it has a name.
    let item_kind = item_kind.filter(|kind| {
        value.get("items").is_some()
            && (kind.is_empty() || value["metadata"]["name"].as_str().is_none_or(str::is_empty))
    });
    let api_version = Value::from(value["apiVersion"].as_str());
    let items = match if item_kind.is_some() {
        value["items"].take()
    } else {
        value
    } {
        Value::Null => return,
        Value::Array(items) => items,
        _ if item_kind.is_some() => {
            return found(Err(Unreadable {
                origin,
                problem: "items: it must be a list".to_owned(),
            }));
        }
        value => {
            return found(match check_object(&value) {
                Ok(()) => Ok(Manifest { value, origin }),
                Err(problem) => Err(Unreadable { origin, problem }),
            });
        }
    };
    for (index, mut item) in items.into_iter().enumerate() {
        // The API server leaves the type out of the items of a PodList and its like.
        if let (Some(fields), Some(kind)) = (
            item.as_object_mut(),
            item_kind.as_deref().filter(|kind| !kind.is_empty()),
        ) {
            fields.entry("kind").or_insert_with(|| kind.into());
            fields
                .entry("apiVersion")
                .or_insert_with(|| api_version.clone());
        }
        let line = item_lines.get(index).copied().unwrap_or(origin.line);
        unpack(
            item,
            Origin {
                line,
                ..origin.clone()
            },
            &[],
            found,
        );
    }
}

fn check_object(value: &Value) -> Result<(), String> {
    if !value.is_object() {
        return Err(
            "not a Kubernetes object: expected a mapping with apiVersion and kind".to_owned(),
        );
    }
    if let Some(field) = ["kind", "apiVersion"]
        .iter()
        .find(|field| value[field].as_str().is_none_or(str::is_empty))
    {
        return Err(format!(
            "not a Kubernetes object: {field} is missing or not a string"
        ));
    }
    let is_foreign = |character: char| !character.is_ascii_alphanumeric() && character != '-';
    let (kind, api_version) = (
        value["kind"].as_str().unwrap_or_default(),
        value["apiVersion"].as_str().unwrap_or_default(),
    );
    if kind.contains(is_foreign)
        || api_version
            .split(['.', '/'])
            .any(|part| part.is_empty() || part.contains(is_foreign))
    {
        return Err(format!(
            "{api_version:?} and {kind:?} cannot be an apiVersion and a kind"
        ));
    }
    let metadata = &value["metadata"];
    if !metadata.is_object() && !metadata.is_null() {
        return Err("metadata: it must be a mapping".to_owned());
    }
    // Matching reads these as text, so anything else would silently match nothing.
    let names = ["name", "namespace"].map(|field| (field.to_owned(), &metadata[field]));
    let labels = metadata["labels"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, label)| (format!("labels.{key}"), label));
    match names
        .into_iter()
        .chain(labels)
        .find(|(_, text)| !text.is_string() && !text.is_null())
    {
        Some((field, _)) => Err(format!(
            "metadata.{field}: it must be a string; put it in quotes"
        )),
        None => Ok(()),
    }
}
