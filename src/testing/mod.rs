//! What the tests of several modules share.

pub mod matcher;

use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// A file in the folder of outside data that lies beside the repository.
pub fn shared(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared").join(name)
}

pub fn folder_with(files: impl IntoIterator<Item = (impl AsRef<Path>, impl AsRef<[u8]>)>) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (path, content) in files {
        crate::home::write_atomically(&folder.path().join(path), content.as_ref()).unwrap();
    }
    folder
}
