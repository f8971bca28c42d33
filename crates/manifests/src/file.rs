//! Reads one file, or standard input.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use crate::{
    encoding, json,
    manifest::{Found, unpack},
    origin::{Origin, Unreadable, is_stdin, name_of},
    parsed::{Parsed, SyntaxError},
    yaml,
};

const MAX_FILE_BYTES: u64 = 1 << 30;
const JSON_EXTENSIONS: [&str; 3] = ["json", "jsonl", "ndjson"];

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
    let bytes = if is_stdin(path) {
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

/// As [`read_file`], for a file that is already in memory.
pub fn read_bytes(path: &Path, bytes: Vec<u8>, found: Found) {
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

/// Whether the file's extension is one of YAML or JSON.
pub fn is_manifest(path: &Path) -> bool {
    has_extension(path, &["yaml", "yml"]) || has_extension(path, &JSON_EXTENSIONS)
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|actual| {
        extensions
            .iter()
            .any(|wanted| actual.eq_ignore_ascii_case(wanted))
    })
}
