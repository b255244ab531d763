//! The paths that complete an `@`.

use std::path::{MAIN_SEPARATOR, Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use ignore::WalkBuilder;

use crate::fuzzy;
use claw_util::escape_control_chars;

const MOST_PATHS: usize = 200_000;
/// A key waits this long for a folder to be listed. The listing goes on, so later keys find more.
const PATIENCE: Duration = Duration::from_millis(150);

#[derive(Default)]
pub struct Files {
    folder: PathBuf,
    /// The paths found so far, shortest first. That of a folder ends with `/`.
    paths: Vec<String>,
    /// The paths that are still coming. The listing starts at the first completion, and ends when this is dropped.
    listing: Option<Receiver<String>>,
}

impl Files {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), ..Self::default() }
    }

    /// Has the folder listed again, since its files may have changed.
    pub fn forget(&mut self) {
        *self = Self::new(&self.folder);
    }

    /// Returns up to `count` paths that match `typed`, best first.
    pub fn matching(&mut self, typed: &str, count: usize) -> Vec<String> {
        let best =
            |paths: &[String]| fuzzy::rank(typed, paths).into_iter().take(count).map(|it| paths[it].clone()).collect();
        if typed.starts_with(['/', '.', '~']) || Path::new(typed).is_absolute() {
            return best(&self.siblings(typed));
        }
        let is_first = self.listing.is_none();
        let listing = self.listing.get_or_insert_with(|| list(self.folder.clone()));
        let deadline = Instant::now() + if is_first { PATIENCE } else { Duration::ZERO };
        while let Ok(path) = listing.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            self.paths.push(path);
        }
        self.paths.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        best(&self.paths)
    }

    /// Lists the one folder that `typed` is in. This reaches hidden files, and those outside the workspace.
    fn siblings(&self, typed: &str) -> Vec<String> {
        let parent = &typed[..typed.rfind(['/', MAIN_SEPARATOR]).map_or(0, |index| index + 1)];
        let in_home = parent.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        let entries = in_home.unwrap_or_else(|| self.folder.join(parent)).read_dir().into_iter().flatten().flatten();
        let name = |entry: std::fs::DirEntry| spelled(Path::new(&entry.file_name()), entry.path().is_dir());
        let mut paths: Vec<_> =
            entries.take(MOST_PATHS).filter_map(name).map(|name| format!("{parent}{name}")).collect();
        paths.sort();
        paths
    }
}

/// Lists the files that are neither hidden nor ignored. The top levels come first, so that one huge folder cannot
/// crowd them out.
fn list(folder: PathBuf) -> Receiver<String> {
    const TOP_LEVELS: usize = 2;
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let walk = |depth| WalkBuilder::new(&folder).require_git(false).max_depth(depth).build().flatten();
        let top = (1..=TOP_LEVELS).flat_map(|depth| walk(Some(depth)).filter(move |entry| entry.depth() == depth));
        let entries = top.chain(walk(None).filter(|entry| entry.depth() > TOP_LEVELS)).take(MOST_PATHS);
        let mut paths =
            entries.filter_map(|it| spelled(it.path().strip_prefix(&folder).ok()?, it.file_type()?.is_dir()));
        paths.try_for_each(|path| sender.send(path))
    });
    receiver
}

/// Returns a path as it is typed, or `None` if it cannot be.
fn spelled(path: &Path, is_folder: bool) -> Option<String> {
    let path = path.to_str().filter(|path| !path.contains(['\n', '\t', '"']) && escape_control_chars(path) == *path)?;
    Some(path.replace(MAIN_SEPARATOR, "/") + if is_folder { "/" } else { "" })
}
