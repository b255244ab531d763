//! A breadth-first walk over the workspace's files that skips those that git would ignore.
//!
//! The `ignore` crate's own walker goes depth first, so cutting it short would lose the files that matter most.

use std::collections::VecDeque;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytes;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{Workspace, base_name};
use crate::budget::Budget;

const MAX_GITIGNORE_BYTES: u64 = 1 << 20;

/// Yields the paths of regular files, and of symlinks to such files. Hidden folders come after all others.
pub struct Walk<'a> {
    workspace: &'a Workspace,
    budget: Budget,
    files: std::vec::IntoIter<String>,
    folders: VecDeque<(String, Rules)>,
    hidden_folders: VecDeque<(String, Rules)>,
    cut: bool,
    takes_ignored: bool,
}

/// The `.gitignore` files that apply in a folder, outermost first.
#[derive(Clone, Default)]
struct Rules(Vec<Arc<Gitignore>>);

impl<'a> Walk<'a> {
    /// Walks a folder, given by its resolved path. The folder itself is walked even if git ignores it.
    pub(crate) fn new(workspace: &'a Workspace, folder: &str, budget: Budget) -> Self {
        let mut rules = Rules::above(workspace.root());
        if folder != "." {
            rules = rules.entering(workspace, ".");
            for (end, _) in folder.match_indices('/') {
                rules = rules.entering(workspace, &folder[..end]);
            }
        }
        if rules.ignore(&workspace.root.join(folder).components().collect::<PathBuf>(), true) {
            rules = Rules::default();
        }
        Walk {
            workspace,
            budget,
            files: Vec::new().into_iter(),
            folders: VecDeque::from([(folder.to_owned(), rules)]),
            hidden_folders: VecDeque::new(),
            cut: false,
            takes_ignored: false,
        }
    }

    /// Walks the whole workspace, including files that git would ignore but excluding caches.
    pub(crate) fn unfiltered(workspace: &'a Workspace, budget: Budget) -> Self {
        Walk { takes_ignored: true, ..Walk::new(workspace, ".", budget) }
    }

    /// True if the walk has not run out of budget so far.
    pub fn is_complete(&self) -> bool {
        !self.cut
    }

    fn enter(&mut self, folder: &str, rules: Rules) {
        let (Ok(entries), Ok(())) = (self.workspace.dir.read_dir(folder), self.workspace.paths().check_allowed(folder))
        else {
            return;
        };
        let rules = rules.entering(self.workspace, folder);
        let (mut files, mut folders) = (Vec::new(), Vec::new());
        for entry in entries.map_while(Result::ok) {
            if self.budget.entries == 0 || self.budget.is_over() {
                self.cut = true;
                break;
            }
            self.budget.entries -= 1;
            let (Ok(name), Ok(kind)) = (entry.file_name().into_string(), entry.file_type()) else { continue };
            // A name with a line break would look like two files in a listing.
            if name.contains(char::is_control) {
                continue;
            }
            let path = join(folder, &name);
            let is_closed = (kind.is_dir() || name.starts_with('.') || self.workspace.hides(&path))
                && self.workspace.paths().check_allowed(&path).is_err();
            let is_ignored = || match self.takes_ignored {
                true => super::snapshot::is_cache(&format!("{name}/")) || name == "site-packages",
                false => rules.ignore(&self.workspace.root.join(&path), kind.is_dir()),
            };
            if is_closed || is_ignored() {
                continue;
            }
            if kind.is_dir() {
                folders.push(path);
            } else if kind.is_file() || kind.is_symlink() && self.workspace.file_behind(&path).is_some() {
                files.push(path);
            }
        }
        files.sort_by(|a, b| (base_name(a).starts_with('.'), a).cmp(&(base_name(b).starts_with('.'), b)));
        self.files = files.into_iter();
        folders.sort();
        for path in folders {
            let queue = if is_hidden(&path) { &mut self.hidden_folders } else { &mut self.folders };
            queue.push_back((path, rules.clone()));
        }
    }
}

impl Iterator for Walk<'_> {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        loop {
            if let Some(file) = self.files.next() {
                return Some(file);
            }
            if self.cut {
                return None;
            }
            let (folder, rules) = self.folders.pop_front().or_else(|| self.hidden_folders.pop_front())?;
            self.enter(&folder, rules);
        }
    }
}

impl Rules {
    /// Loads the `.gitignore` files above the workspace, up to the root of the repository that contains it.
    fn above(root: &Path) -> Self {
        let depth = root.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
        let folders: Vec<&Path> = root.ancestors().skip(1).take(depth).collect();
        folders.into_iter().rev().fold(Self::default(), |rules, folder| {
            let path = folder.join(".gitignore");
            match path.is_file().then(|| std::fs::File::open(path)) {
                Some(Ok(file)) => rules.with(folder, file),
                _ => rules,
            }
        })
    }

    fn entering(self, workspace: &Workspace, folder: &str) -> Self {
        let path = join(folder, ".gitignore");
        match (workspace.open_file(&path), workspace.root.join(&path).parent()) {
            (Ok(file), Some(folder)) => self.with(folder, file),
            _ => self,
        }
    }

    fn with(mut self, folder: &Path, gitignore: impl Read) -> Self {
        // As in git, whatever cannot be read or parsed is skipped.
        let mut bytes = Vec::new();
        let _ = DecodeReaderBytes::new(gitignore).take(MAX_GITIGNORE_BYTES).read_to_end(&mut bytes);
        let mut builder = GitignoreBuilder::new(folder);
        for line in String::from_utf8_lossy(&bytes).lines() {
            let _ = builder.add_line(None, line);
        }
        self.0.extend(builder.build().map(Arc::new));
        self
    }

    fn ignore(&self, absolute: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.0.iter().rev().map(|rules| rules.matched(absolute, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

pub fn is_hidden(path: &str) -> bool {
    path.split('/').any(|name| name.starts_with('.'))
}

fn join(folder: &str, name: &str) -> String {
    if folder == "." { name.to_owned() } else { format!("{folder}/{name}") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Scratch, utf16};

    fn files(scratch: &Scratch, folder: &str) -> Vec<String> {
        Walk::new(&scratch.workspace, folder, Budget::short()).collect()
    }

    #[test]
    fn shallow_files_come_first_and_hidden_folders_last() {
        let paths = ["z", ".env", "a/x", "b/y", "a/deep/w", ".github/ci"];
        let scratch = Scratch::with(&paths.map(|path| (path, "")));
        scratch.put(".git/HEAD", "");
        assert_eq!(files(&scratch, "."), paths);
    }

    #[test]
    fn gitignore_counts_without_a_repository_and_however_it_was_saved() {
        let rules = "*.log\r\n/build/\r\n";
        for saved in [rules.into(), format!("\u{feff}{rules}").into_bytes(), utf16(rules, u16::to_le_bytes)] {
            let scratch = Scratch::with(&["a.log", "build/x.log", "src/b.log", "src/keep.log"].map(|path| (path, "")));
            scratch.put(".gitignore", saved);
            scratch.put("src/.gitignore", "!keep.log");
            assert_eq!(files(&scratch, "."), [".gitignore", "src/keep.log", "src/.gitignore"]);
            assert_eq!(files(&scratch, "src"), ["src/keep.log", "src/.gitignore"]);
            assert_eq!(files(&scratch, "build"), ["build/x.log"]);
        }
    }

    #[test]
    fn a_surrounding_repository_counts_unless_it_ignores_the_whole_workspace() {
        let scratch = Scratch::with(&[("a.log", ""), ("a.txt", ""), ("../.git/HEAD", ""), ("../.gitignore", "*.log")]);
        assert_eq!(files(&scratch, "."), ["a.txt"]);
        scratch.put("../.gitignore", "*");
        assert_eq!(files(&scratch, "."), ["a.log", "a.txt"]);
    }

    #[test]
    fn pipes_and_linked_folders_are_passed_over() {
        let scratch = Scratch::with(&[("a.txt", "")]);
        scratch.pipe(".gitignore");
        scratch.link("again", ".");
        scratch.link("b.txt", "a.txt");
        assert_eq!(files(&scratch, "."), ["a.txt", "b.txt"]);
    }

    #[test]
    fn a_walk_ends_with_its_budget_and_says_so() {
        let scratch = Scratch::with(&[("a", ""), ("deep/b", "")]);
        let mut budget = Budget::short();
        budget.entries = 2;
        let mut walk = Walk::new(&scratch.workspace, ".", budget);
        assert_eq!(walk.by_ref().collect::<Vec<_>>(), ["a"]);
        assert!(!walk.is_complete());
    }
}
