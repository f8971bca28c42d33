//! Keeps the text of findings out of memory until the report is written.

use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};

use tempfile::SpooledTempFile;

use crate::findings::Finding;

/// Up to this many bytes need no writable folder. The rest go to a file that has no name.
const IN_MEMORY: usize = 16 << 20;

/// Where a finding's text is.
#[derive(Clone, Copy, Default)]
pub struct Place {
    start: u64,
    length: usize,
}

pub struct Spool {
    file: BufWriter<SpooledTempFile>,
    length: u64,
    /// The first write that failed.
    written: io::Result<()>,
}

impl Spool {
    pub fn new() -> Self {
        Self {
            file: BufWriter::with_capacity(1 << 18, SpooledTempFile::new(IN_MEMORY)),
            length: 0,
            written: Ok(()),
        }
    }

    /// [`Spool::close`] reports a failure.
    pub fn add(&mut self, finding: &Finding) -> Place {
        let (start, length) = (self.length, finding.source().len());
        if self.written.is_ok() {
            self.written = self.file.write_all(finding.source());
        }
        self.length += length as u64;
        Place { start, length }
    }

    pub fn close(self) -> io::Result<Spooled> {
        self.written?;
        let file = self.file.into_inner().map_err(|error| error.into_error())?;
        Ok(Spooled(file.into()))
    }
}

pub struct Spooled(std::cell::RefCell<SpooledTempFile>);

impl Spooled {
    pub fn with<T>(&self, place: Place, read: impl FnOnce(&Finding) -> T) -> io::Result<T> {
        let mut file = self.0.borrow_mut();
        file.seek(SeekFrom::Start(place.start))?;
        let text = io::read_to_string((&mut *file).take(place.length as u64))?;
        Ok(read(&Finding::parse(&text, usize::MAX)?))
    }
}
