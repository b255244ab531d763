//! The files that claw itself is made of.

use std::io;
use std::path::{Path, PathBuf};

/// Such a build picks its CPU kernels when it starts.
pub const IS_PORTABLE: bool = cfg!(feature = "portable");
/// The folder beside a portable claw that holds its libraries. `scripts/release` links it to look only there.
pub const LIBRARIES: &str = "claw-lib";

pub struct Program {
    /// Without symlinks.
    pub binary: PathBuf,
}

impl Program {
    pub fn current() -> io::Result<Self> {
        Ok(Self { binary: std::env::current_exe()?.canonicalize()? })
    }

    /// The binary's name in an archive.
    pub fn name() -> String {
        format!("claw{}", std::env::consts::EXE_SUFFIX)
    }

    pub fn folder(&self) -> &Path {
        self.binary.parent().unwrap_or(&self.binary)
    }

    /// Each with its path in an archive.
    pub fn files(&self) -> io::Result<Vec<(PathBuf, String)>> {
        let mut files = vec![(self.binary.clone(), Self::name())];
        for cache_dir in
            IS_PORTABLE.then(|| self.folder().join(LIBRARIES).read_dir()).transpose()?.into_iter().flatten()
        {
            let cache_dir = cache_dir?;
            files.push((cache_dir.path(), format!("{LIBRARIES}/{}", cache_dir.file_name().display())));
        }
        Ok(files)
    }
}
