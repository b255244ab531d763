//! Real models for tests.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::store::{Installed, PullOptions, Quiet, Store, pull};
use claw_home::Home;

/// Returns the path of `smollm2:135m`, which is pulled on first use.
pub fn small_model() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| pulled("smollm2:135m"));
    &PATH
}

/// Returns the paths of `smolvlm:256m` and its projector, which are pulled on first use.
pub fn vision_model() -> (PathBuf, PathBuf) {
    let model = installed("smolvlm:256m");
    (model.path(), model.projector_path().unwrap())
}

/// Returns the path of the named model. It is pulled on first use, into a home that is kept between test runs.
pub fn pulled(name: &'static str) -> PathBuf {
    installed(name).path()
}

fn installed(name: &'static str) -> Installed {
    let store = Store::new(&Home::at(cache()));
    let pull = async move { pull(&store, name, &PullOptions::default(), &Quiet).await.unwrap().model };
    // The pull gets its own thread, since the caller may already be inside a Tokio runtime.
    std::thread::spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(pull)).join().unwrap()
}

pub fn cache() -> PathBuf {
    std::env::home_dir().unwrap().join(".cache/claw-tests")
}
