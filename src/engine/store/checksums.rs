//! Computes SHA-256 checksums, and verifies an installed model against its recorded ones.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use sha2::{Digest, Sha256};

use super::{Installed, Progress, StoreError};
pub use claw_util::hex;

const BUFFER_BYTES: usize = 1 << 20;
/// Smallest file for which progress is reported.
const NOTICEABLE_BYTES: u64 = 32 << 20;

/// A reader that hashes the bytes that pass through it, and reports progress.
pub struct Summing<'a, R> {
    source: BufReader<R>,
    hasher: Sha256,
    bytes: u64,
    progress: Option<&'a dyn Progress>,
}

impl<'a, R: Read> Summing<'a, R> {
    /// Wraps `source`, and begins a progress step named `step` with a total of `bytes`.
    pub fn new(source: R, step: &str, bytes: u64, progress: &'a dyn Progress) -> Self {
        let progress = (bytes >= NOTICEABLE_BYTES).then_some(progress);
        progress.inspect(|progress| progress.begin(step, 0, bytes));
        Self { source: BufReader::with_capacity(BUFFER_BYTES, source), hasher: Sha256::new(), bytes: 0, progress }
    }

    pub fn pour(mut self, into: &mut impl Write) -> io::Result<Self> {
        io::copy(&mut BufReader::with_capacity(BUFFER_BYTES, &mut self), into)?;
        Ok(self)
    }

    pub fn sum(self) -> String {
        hex(&self.hasher.finalize())
    }
}

impl<R: Read> Read for Summing<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        self.bytes += count as u64;
        self.progress.filter(|_| self.source.buffer().is_empty()).inspect(|progress| progress.advance(self.bytes));
        Ok(count)
    }
}

pub fn sum_of_text(text: &str) -> String {
    hex(&Sha256::digest(text))
}

pub fn sum_of_file(path: &Path, progress: &dyn Progress) -> Result<String, StoreError> {
    let step = format!("checking {}", path.file_name().unwrap_or_default().display());
    let read = || Summing::new(File::open(path)?, &step, path.metadata()?.len(), progress).pour(&mut io::sink());
    Ok(read().map_err(StoreError::at(path))?.sum())
}

impl Installed {
    /// Checks the model's size and checksums. Returns false if it was installed without checksums, so that only its
    /// size could be checked.
    pub fn verify(&self, progress: &dyn Progress) -> Result<bool, StoreError> {
        self.check_size()?;
        for (file, sum) in &self.manifest.sums {
            let path = self.folder.join(file);
            if !path.exists() || sum_of_file(&path, progress)? != *sum {
                return Err(self.altered(file));
            }
        }
        Ok(!self.manifest.sums.is_empty())
    }

    pub(super) fn altered(&self, file: &str) -> StoreError {
        StoreError::Altered { name: self.manifest.name.clone(), file: file.to_owned() }
    }
}
