//! Reads files that users edit, and replaces files atomically.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize};

use super::error::HomeError;
use claw_content::encoding;

/// Size limit for a text file. It is far above any settings file, template or schema, and far below a model file that
/// was named by mistake.
const MAX_TEXT_BYTES: u64 = 16 << 20;

/// A file's format version. Only version 1 exists.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "i64", into = "i64")]
pub struct Format;

impl TryFrom<i64> for Format {
    type Error = String;

    fn try_from(number: i64) -> Result<Self, String> {
        (number == 1).then_some(Self).ok_or(format!("this claw reads format 1, not {number}; update claw"))
    }
}

impl From<Format> for i64 {
    fn from(_: Format) -> Self {
        1
    }
}

/// Replaces a leading `~` with the user's home folder.
pub fn expanded(path: &Path) -> PathBuf {
    let parts = path.strip_prefix("~").ok().zip(std::env::home_dir());
    parts.map_or_else(|| path.to_owned(), |(rest, home)| home.join(rest))
}

pub fn read_text(path: &Path) -> Result<String, HomeError> {
    std::fs::File::open(path).and_then(decode_text).map_err(|cause| HomeError::Read { path: path.to_owned(), cause })
}

/// Reads text in whatever encoding an editor saved it in.
pub fn decode_text(source: impl io::Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    io::copy(&mut source.take(MAX_TEXT_BYTES + 1), &mut bytes)?;
    if bytes.len() as u64 > MAX_TEXT_BYTES {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", MAX_TEXT_BYTES >> 20)));
    }
    encoding::decode_text(&bytes).map_err(|error| io::Error::other(format!("it {error}")))
}

/// Parses a TOML file, or returns `None` if the file does not exist. An error includes the line number.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, HomeError> {
    path.exists().then(|| parse_toml(path, &read_text(path)?)).transpose()
}

pub fn parse_toml<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, HomeError> {
    toml::from_str(text).map_err(|error| HomeError::Toml {
        path: path.to_owned(),
        line: 1 + text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|&byte| byte == b'\n').count(),
        fault: error.message().to_owned(),
    })
}

/// Deserializes a size such as `"2.5 GB"` into a number of bytes.
pub fn size<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u64>, D::Error> {
    let size = toml::Value::deserialize(input)?;
    let size =
        size.as_str().or((size.as_integer() == Some(0)).then_some("0")).and_then(|it| it.parse::<ByteSize>().ok());
    size.map(|size| Some(size.0)).ok_or_else(|| de::Error::custom("a size is written like \"2.5 GB\""))
}

/// Writes a temporary file next to `path` and renames it, so that a crash leaves either the old file or the new one.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), HomeError> {
    let write = || {
        // Dotfile managers keep settings behind symlinks, which must stay symlinks.
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let folder = target.parent().unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
        temporary.write_all(bytes)?;
        temporary.as_file().sync_all()?;
        temporary.persist(&target).map(drop).map_err(io::Error::from)
    };
    write().map_err(|cause| HomeError::Write { path: path.to_owned(), cause })
}

/// Deletes a folder with everything in it. A folder that does not exist is not an error.
pub fn clear_folder(folder: &Path) -> io::Result<()> {
    std::fs::remove_dir_all(folder)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
