//! Locates claw's own binary and libraries.

use std::io;
use std::path::{Path, PathBuf};

/// True for a portable build, which picks its CPU kernels when it starts.
pub const IS_PORTABLE: bool = cfg!(feature = "portable");
/// The folder beside a portable claw that holds its libraries. `scripts/release` links it to look only there.
pub const LIBRARIES: &str = "claw-lib";

/// The running claw executable.
pub struct Program {
    /// Path of the binary, with symlinks resolved.
    pub binary: PathBuf,
}

impl Program {
    pub fn current() -> io::Result<Self> {
        Ok(Self { binary: std::env::current_exe()?.canonicalize()? })
    }

    /// Returns the binary's file name in an archive.
    pub fn name() -> String {
        format!("claw{}", std::env::consts::EXE_SUFFIX)
    }

    pub fn folder(&self) -> &Path {
        self.binary.parent().unwrap_or(&self.binary)
    }

    /// Returns the binary and its libraries, each with its path in an archive.
    pub fn files(&self) -> io::Result<Vec<(PathBuf, String)>> {
        let mut files = vec![(self.binary.clone(), Self::name())];
        for library in IS_PORTABLE.then(|| self.folder().join(LIBRARIES).read_dir()).transpose()?.into_iter().flatten()
        {
            let library = library?;
            files.push((library.path(), format!("{LIBRARIES}/{}", library.file_name().display())));
        }
        Ok(files)
    }
}
