//! What the tests of several modules share.

pub mod matcher;
pub mod scripted;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::home::Home;
use crate::store::{Progress, PullOptions, Store};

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

/// `smollm2:135m`.
pub fn small_model() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| pulled("smollm2:135m"));
    &PATH
}

/// A model that is pulled on first use, into a home that is kept between runs.
pub fn pulled(name: &'static str) -> PathBuf {
    struct Quiet;
    impl Progress for Quiet {
        fn begin(&self, _: &str, _: u64, _: u64) {}
        fn advance(&self, _: u64) {}
        fn note(&self, _: &str) {}
    }
    let store = Store::new(&Home::at(cache()));
    let pull = async move { store.pull(name, &PullOptions::default(), &Quiet).await.unwrap().model.path() };
    // The caller may be on a runtime of its own already.
    std::thread::spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(pull)).join().unwrap()
}

pub fn cache() -> PathBuf {
    std::env::home_dir().unwrap().join(".cache/claw-tests")
}

/// Few cases and a fixed seed, so that property tests are quick and fail the same way each time.
pub fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases: 128,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
