//! Reads one file, or standard input.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use crate::{
    documents::{self, Parsed, SyntaxError},
    line_end::line_end,
    manifest::{Sink, unpack},
    origin::{Origin, Unreadable, is_stdin, name_of},
    trace::Trace,
};

const MAX_FILE_BYTES: u64 = 1 << 30;
const JSON_EXTENSIONS: [&str; 3] = ["json", "jsonl", "ndjson"];

/// Reports each document of a file as it stands: no list is taken apart, and nothing is checked.
pub fn read_documents(path: &Path, sink: Sink) {
    match bytes_of(path) {
        Ok(bytes) => parse(path, bytes, false, sink),
        Err(error) => sink(Err(error)),
    }
}

/// Reports each object of a file, and each part of it that is none. `-` is standard input.
pub fn read_file(path: &Path, sink: Sink) {
    match bytes_of(path) {
        Ok(bytes) => read_bytes(path, bytes, sink),
        Err(error) => sink(Err(error)),
    }
}

/// The text of a file, in UTF-8 or UTF-16.
pub fn read_text(path: &Path) -> Result<String, Unreadable> {
    let text = decode(&bytes_of(path)?).map(Cow::into_owned);
    text.map_err(|error| Unreadable::file(path, error.problem))
}

/// The text of a file, with U+FFFD for bytes that are none.
pub(crate) fn lossy_text(path: &Path) -> Option<String> {
    let bytes = bytes_of(path).ok()?;
    Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// As in kubectl, the text is UTF-8 unless a byte order mark says that it is UTF-16.
fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, SyntaxError> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let (bad, problem) = match is_malformed {
        true => ('\u{fffd}', format!("invalid {}", encoding.name())),
        false => ('\0', "a zero byte is not text".to_owned()),
    };
    match text.find(bad) {
        None => Ok(text),
        Some(offset) => Err(SyntaxError {
            line: 1 + text[..offset].matches(line_end(&text)).count(),
            problem: format!("{problem}; save the file as UTF-8"),
        }),
    }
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
    if known_size <= MAX_FILE_BYTES {
        let mut bytes = Vec::with_capacity(known_size as usize + 1);
        if source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 <= MAX_FILE_BYTES {
            return Ok(bytes);
        }
    }
    Err(io::Error::other(
        "it is larger than the limit of 1 GiB for one file; split it",
    ))
}

/// As [`read_file`], for a file that is already in memory.
pub fn read_bytes(path: &Path, bytes: Vec<u8>, sink: Sink) {
    parse(path, bytes, true, sink)
}

/// As [`read_documents`], for a text that stands inside another document.
pub fn read_embedded(text: &str, sink: Sink) {
    parse(Path::new(""), text.into(), false, sink)
}

fn parse(path: &Path, bytes: Vec<u8>, unpacks: bool, sink: Sink) {
    let (mut file, text) = (Origin::new(name_of(path), 0), decode(&bytes));
    if let Ok(text) = &text
        && (is_stdin(path) || !path.is_file())
    {
        file.trace = Some(Arc::new(Trace::Stream(text.as_ref().into())));
    }
    let mut each = |parsed: Result<Parsed, SyntaxError>| match parsed {
        Ok(Parsed { value, line, .. }) if !unpacks => {
            let origin = file.on_line(line);
            sink(Ok(crate::Manifest { value, origin }))
        }
        Ok(parsed) => {
            let mut origin = file.on_line(parsed.line);
            let is_one_object = parsed.value.is_object() && parsed.value.get("items").is_none();
            if let Some((fields, first)) = parsed.field_lines.filter(|_| is_one_object) {
                let object = parsed.line;
                let lines = || {
                    Arc::new(Trace::Lines {
                        object,
                        first,
                        fields,
                    })
                };
                origin.trace.get_or_insert_with(lines);
            }
            unpack(parsed.value, origin, Some(&parsed.item_lines), sink)
        }
        Err(SyntaxError { line, problem }) => {
            let origin = file.on_line(line);
            sink(Err(Unreadable { origin, problem }))
        }
    };
    match text {
        Ok(text) => documents::parse(&text, has_extension(path, &JSON_EXTENSIONS), &mut each),
        Err(error) => each(Err(error)),
    }
}

/// Tells whether the file's extension is one of YAML or JSON.
pub fn is_manifest(path: &Path) -> bool {
    has_extension(path, &["yaml", "yml"]) || has_extension(path, &JSON_EXTENSIONS)
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let actual = path.extension().unwrap_or_default();
    extensions.iter().any(|it| actual.eq_ignore_ascii_case(it))
}
