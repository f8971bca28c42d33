//! One PUT of the result file.
//!
//! The length is announced first, so a store discards an upload that breaks off.

use std::{
    fs::File,
    io::{self, ErrorKind, Read},
    os::unix::fs::FileExt,
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use ureq::{Agent, SendBody, http::Uri};

use crate::{Fault, trust};

const STALL: Option<Duration> = Some(Duration::from_secs(120));

pub enum Source {
    File(File),
    Empty,
}

impl Source {
    /// `None` if there is no such file.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let unreadable = || format!("cannot read {}", path.display());
        match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            // Opening a pipe would block for ever.
            metadata => ensure!(
                metadata.with_context(unreadable)?.is_file(),
                "{} is not a regular file",
                path.display()
            ),
        }
        Ok(Some(Self::File(File::open(path).with_context(unreadable)?)))
    }
}

/// Reads a file of a known length, and fails before its last bytes if that length has changed.
struct ExactFile<'a> {
    file: &'a File,
    position: u64,
    length: u64,
}

impl Read for ExactFile<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.length - self.position).min(buffer.len() as u64) as usize;
        self.file
            .read_exact_at(&mut buffer[..wanted], self.position)?;
        self.position += wanted as u64;
        if wanted > 0 && self.position == self.length && self.file.metadata()?.len() != self.length
        {
            return Err(io::Error::other("the file changed during the upload"));
        }
        Ok(wanted)
    }
}

/// Trusts every file in /etc/ssl/certs, where a custom CA is mounted, and obeys the proxy variables.
pub fn agent() -> Agent {
    Agent::config_builder()
        .tls_config(trust::only(rustls_native_certs::load_native_certs()))
        .timeout_resolve(Some(Duration::from_secs(30)))
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_per_read(STALL)
        .timeout_per_write(STALL)
        .http_status_as_error(false)
        .max_redirects(0)
        .build()
        .new_agent()
}

/// Errors name the store's host and never the URL, which is a credential.
pub fn put(agent: &Agent, url: &str, source: &Source) -> Result<(), Fault> {
    let uri = url.parse::<Uri>().ok().filter(|uri| uri.scheme().is_some());
    let uri = uri
        .context("the upload URL is malformed")
        .map_err(Fault::Refused)?;
    let host = uri.host().unwrap_or_default().to_owned();
    let (length, mut reader): (u64, Box<dyn Read>) = match source {
        Source::File(file) => {
            let length = file
                .metadata()
                .context("the result file")
                .map_err(Fault::Refused)?
                .len();
            (
                length,
                Box::new(ExactFile {
                    file,
                    position: 0,
                    length,
                }),
            )
        }
        Source::Empty => (0, Box::new(io::empty())),
    };
    let reply = agent
        .put(uri)
        .header("content-length", length)
        .send(SendBody::from_reader(&mut reader));
    let reply = reply.map_err(|error| {
        let cause = error.to_string();
        Fault::Transient(anyhow!(
            "{host}: {}",
            cause.split('?').next().unwrap_or_default()
        ))
    })?;
    let status = reply.status();
    if status.is_success() {
        eprintln!("uploaded {length} bytes to {host}");
        return Ok(());
    }
    // The rest of an S3 error can quote the signature.
    let mut body = String::new();
    let _ = reply
        .into_body()
        .into_reader()
        .take(4096)
        .read_to_string(&mut body);
    let code = body.split_once("<Code>").map_or("", |(_, rest)| rest);
    let code: String = code
        .chars()
        .take_while(char::is_ascii_alphanumeric)
        .take(64)
        .collect();
    let error = anyhow!("{host} answered {status} {code}");
    Err(if code == "RequestTimeout" {
        Fault::Transient(error)
    } else {
        Fault::of(status.as_u16(), error)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_changes_size_never_yields_the_announced_length() {
        let file = File::open(std::env::current_exe().unwrap()).unwrap();
        let actual = file.metadata().unwrap().len();
        for (length, is_whole) in [(actual, true), (actual - 1, false), (actual + 1, false)] {
            let copied = io::copy(
                &mut ExactFile {
                    file: &file,
                    position: 0,
                    length,
                },
                &mut io::sink(),
            );
            assert_eq!(copied.ok(), is_whole.then_some(length));
        }
    }
}
