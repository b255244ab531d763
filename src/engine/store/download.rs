//! Downloads one file, and adds what hf-hub lacks: resuming, checksum verification and rate limiting.

use std::fs::File;
use std::io::{self, Read, Write};
use std::num::NonZeroU64;
use std::path::Path;
use std::time::Duration;

use futures_util::TryStreamExt;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::checksums::hex;
use super::hub::{Hub, Retries};
use super::listing::SourceFile;
use super::{Progress, StoreError};

pub struct Downloader<'a> {
    pub hub: &'a Hub,
    pub repository: &'a str,
    /// Rate limit in bytes per second.
    pub limit_rate: Option<NonZeroU64>,
    pub progress: &'a dyn Progress,
}

/// The outcome of a download attempt in which the connection held.
enum Attempt {
    Complete,
    /// The hub did not send the bytes that were asked for.
    WrongBytes,
}

impl Downloader<'_> {
    /// Downloads `file` to `to` and verifies it, resuming from whatever `to` already holds.
    pub async fn fetch(&self, file: &SourceFile, to: &Path) -> Result<(), StoreError> {
        let mut partial = Partial::open(to).map_err(StoreError::at(to))?;
        let verb = if partial.length == 0 { "downloading" } else { "resuming" };
        self.progress.begin(&format!("{verb} {}", file.name()), partial.length, file.size);
        let (mut retries, mut furthest) = (Retries::default(), partial.length);
        while partial.length < file.size {
            let resumed = partial.length > 0;
            match self.attempt(file, &mut partial).await {
                Ok(Attempt::WrongBytes) if resumed => {
                    self.progress.note("the hub cannot resume this file; starting again");
                    partial.clear().map_err(StoreError::at(to))?;
                }
                Ok(Attempt::Complete | Attempt::WrongBytes) => break,
                Err(StoreError::Hub(error)) => {
                    // A bad connection may break any number of times, as long as the file grows.
                    if partial.length > furthest {
                        (retries, furthest) = (Retries::default(), partial.length);
                    }
                    retries.wait(error, self.progress).await?;
                }
                Err(error) => return Err(error),
            }
        }
        let sha256 = hex(&partial.hasher.finalize());
        if partial.length != file.size || file.sha256.as_ref().is_some_and(|expected| *expected != sha256) {
            std::fs::remove_file(to).map_err(StoreError::at(to))?;
            return Err(StoreError::Corrupt(file.path.clone()));
        }
        Ok(())
    }

    async fn attempt(&self, file: &SourceFile, partial: &mut Partial<'_>) -> Result<Attempt, StoreError> {
        let start = partial.length;
        let (length, chunks) =
            self.hub.open(self.repository, &file.path, (start > 0).then_some(start..file.size)).await?;
        // hf-hub hides the status, so only the length shows that a server ignored the range.
        if length.is_some_and(|length| length != file.size - start) {
            return Ok(Attempt::WrongBytes);
        }
        let began = Instant::now();
        // Under a limit, bytes are taken a tenth of a second's worth at a time, to keep the pace even.
        let piece_bytes = self.limit_rate.map_or(usize::MAX, |rate| rate.get().div_ceil(10) as usize);
        let mut chunks = std::pin::pin!(chunks);
        while let Some(chunk) = chunks.try_next().await? {
            for piece in chunk.as_ref().chunks(piece_bytes) {
                if piece.len() as u64 > file.size - partial.length {
                    return Ok(Attempt::WrongBytes);
                }
                partial.append(piece).map_err(StoreError::at(partial.path))?;
                self.progress.advance(partial.length);
                if let Some(rate) = self.limit_rate {
                    tokio::time::sleep_until(began + time_for(partial.length - start, rate)).await;
                }
            }
        }
        if partial.length < file.size { Err(self.hub.cut_short().into()) } else { Ok(Attempt::Complete) }
    }
}

fn time_for(bytes: u64, rate: NonZeroU64) -> Duration {
    Duration::from_secs_f64(bytes as f64 / rate.get() as f64)
}

/// Returns the name for a partial download. It changes with the file's content, so that a newer upload is never
/// appended to an older one.
pub fn partial_name(repository: &str, file: &SourceFile) -> String {
    let identity = file.sha256.clone().unwrap_or_else(|| format!("{repository} {}", file.size));
    format!("{}.part", hex(&Sha256::digest(format!("{identity} {}", file.name()))[..12]))
}

/// A partly downloaded file, with the hash of its bytes so far.
struct Partial<'a> {
    path: &'a Path,
    file: File,
    length: u64,
    hasher: Sha256,
}

impl<'a> Partial<'a> {
    fn open(path: &'a Path) -> io::Result<Self> {
        let mut file = File::options().read(true).append(true).create(true).open(path)?;
        let (mut hasher, mut length, mut buffer) = (Sha256::new(), 0, vec![0; 1 << 20]);
        while let read @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..read]);
            length += read as u64;
        }
        Ok(Self { path, file, length, hasher })
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.hasher.update(bytes);
        self.length += bytes.len() as u64;
        Ok(())
    }

    fn clear(&mut self) -> io::Result<()> {
        (self.length, self.hasher) = (0, Sha256::new());
        self.file.set_len(0)
    }
}
