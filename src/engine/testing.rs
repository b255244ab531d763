//! Real models for tests.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::store::{PullOptions, Quiet, Store, pull};
use claw_home::Home;

/// Returns the path of `smollm2:135m`, which is pulled on first use.
pub fn small_model() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| pulled("smollm2:135m"));
    &PATH
}

/// Returns the path of the named model. It is pulled on first use, into a home that is kept between test runs.
pub fn pulled(name: &'static str) -> PathBuf {
    let store = Store::new(&Home::at(cache()));
    let pull = async move { pull(&store, name, &PullOptions::default(), &Quiet).await.unwrap().model.path() };
    // The pull gets its own thread, since the caller may already be inside a Tokio runtime.
    std::thread::spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(pull)).join().unwrap()
}

pub fn cache() -> PathBuf {
    std::env::home_dir().unwrap().join(".cache/claw-tests")
}
