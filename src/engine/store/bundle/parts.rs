//! Writes and reads a bundle's bytes on disk: in `FILE`, or split into `FILE.001`, `FILE.002` and so on.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use super::BundleError;

/// Limit on the number of parts. With more, `cat FILE.*` would join them out of order.
pub const MAX_PARTS: u64 = 999;

fn part(whole: &Path, number: usize) -> PathBuf {
    whole.with_added_extension(format!("{number:03}"))
}

fn parts_from(whole: &Path, first: usize) -> impl Iterator<Item = PathBuf> {
    (first..).map(|number| part(whole, number)).take_while(|path| path.is_file())
}

/// Writes a bundle's files under temporary names, and renames them once all are written. Dropping it before then
/// deletes them.
pub struct Writer {
    whole: PathBuf,
    part_bytes: Option<u64>,
    names: Vec<PathBuf>,
    /// The open file, and the number of bytes that it still has room for.
    current: Option<(File, u64)>,
}

impl Writer {
    pub fn new(whole: &Path, part_bytes: Option<u64>) -> Self {
        // Files left by an interrupted export are deleted, since they would take up space.
        let earlier = (1..).map(|number| part(whole, number)).take_while(|name| draft(name).exists());
        earlier.chain([whole.to_owned()]).for_each(|name| drop(fs::remove_file(draft(&name))));
        Self { whole: whole.to_owned(), part_bytes, names: Vec::new(), current: None }
    }

    pub fn finish(mut self) -> io::Result<Vec<PathBuf>> {
        self.close()?;
        self.names.iter().try_for_each(|name| fs::rename(draft(name), name))?;
        if self.part_bytes.is_some() {
            // This removes the extra parts of a longer bundle that this one replaces.
            parts_from(&self.whole, self.names.len() + 1).try_for_each(fs::remove_file)?;
        }
        Ok(std::mem::take(&mut self.names))
    }

    /// Syncs and closes the open file, since a USB stick may be unplugged as soon as claw exits.
    fn close(&mut self) -> io::Result<()> {
        self.current.take().map_or(Ok(()), |(file, _)| file.sync_all())
    }
}

fn draft(name: &Path) -> PathBuf {
    name.with_file_name(format!(".{}.unfinished", name.file_name().unwrap_or_default().display()))
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (file, room) = match &mut self.current {
            Some(current @ (_, 1..)) => current,
            _ => {
                self.close()?;
                let name = self.part_bytes.map_or(self.whole.clone(), |_| part(&self.whole, self.names.len() + 1));
                let file = File::create(draft(&name))?;
                self.names.push(name);
                self.current.insert((file, self.part_bytes.unwrap_or(u64::MAX)))
            }
        };
        let count = file.write(&bytes[..(*room).min(bytes.len() as u64) as usize])?;
        *room -= count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.current = None;
        self.names.iter().for_each(|name| drop(fs::remove_file(draft(name))));
    }
}

/// The existing files of a bundle, with their lengths.
pub struct Parts {
    files: Vec<(PathBuf, u64)>,
    /// For a split bundle, the name of the part that would follow the last existing one.
    next: Option<PathBuf>,
}

impl Parts {
    /// Finds a bundle's files. `given` may be a whole bundle, any part, or the parts' common name.
    pub fn find(given: &Path) -> Self {
        let ending = given.extension().unwrap_or_default().as_encoded_bytes();
        let is_part = ending.len() == 3 && ending.iter().all(u8::is_ascii_digit);
        let measured = |path: PathBuf| (path.clone(), path.metadata().map_or(0, |facts| facts.len()));
        if given.exists() && !is_part {
            return Self { files: vec![measured(given.to_owned())], next: None };
        }
        let whole = if is_part { given.with_extension("") } else { given.to_owned() };
        let files: Vec<_> = parts_from(&whole, 1).map(measured).collect();
        Self { next: Some(part(&whole, files.len() + 1)), files }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Returns a reader over all parts in order. Each part is opened only when it is reached.
    pub fn reader(&self) -> impl Read + use<> {
        Reader { rest: self.files.iter().rev().map(|(path, _)| path.clone()).collect(), current: None }
    }

    /// Returns the number of bytes up to the end of the first part that is shorter than a full part.
    pub fn bytes(&self, part_bytes: Option<u64>) -> u64 {
        let last = self.first_short(part_bytes).unwrap_or(self.files.len());
        self.files.iter().take(last + 1).map(|(_, bytes)| bytes).sum()
    }

    /// Returns the error for a bundle that ends early, which names the missing or truncated file.
    pub fn shortfall(&self, part_bytes: Option<u64>) -> BundleError {
        match (self.first_short(part_bytes), &self.next) {
            (None, Some(next)) => BundleError::MissingPart(next.clone()),
            (short, _) => BundleError::Truncated(self.files[short.unwrap_or(0)].0.clone()),
        }
    }

    fn first_short(&self, part_bytes: Option<u64>) -> Option<usize> {
        let full = part_bytes.or(self.files.iter().map(|&(_, bytes)| bytes).max())?;
        self.files.iter().position(|&(_, bytes)| bytes < full)
    }
}

struct Reader {
    /// The files still to be read, in reverse order.
    rest: Vec<PathBuf>,
    current: Option<File>,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.current.as_mut().map_or(Ok(0), |file| file.read(buffer))? {
                0 if !buffer.is_empty()
                    && let Some(path) = self.rest.pop() =>
                {
                    self.current = Some(File::open(path)?)
                }
                count => return Ok(count),
            }
        }
    }
}
