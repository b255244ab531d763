//! Finds the git repository that contains a workspace.

use std::path::{Path, PathBuf};

use super::Workspace;

/// Entries of a git folder that can name programs to run, or another folder to read settings from.
const CONTROL_FILES: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];

pub struct Repository {
    /// Root of the working tree.
    pub top: PathBuf,
    /// The git folder that holds the objects and refs, which linked worktrees share.
    pub common_folder: PathBuf,
    /// The git folder that holds this working tree's `HEAD` and index.
    pub own_folder: PathBuf,
}

impl Repository {
    /// Returns the repository that contains the workspace, if any. One whose working tree contains the user's home
    /// folder is ignored, because it would give commands access to that whole folder.
    pub fn of(workspace: &Workspace) -> Option<Repository> {
        let top = workspace.root().ancestors().find(|folder| folder.join(".git").exists())?;
        let holds_home = workspace.boundary().home.as_ref().is_some_and(|home| home.starts_with(top));
        let common_folder = common_folder(top).filter(|it| !holds_home && it.join("objects").is_dir())?;
        let own_folder = pointed_at(&top.join(".git"), "gitdir: ").unwrap_or_else(|| common_folder.clone());
        Some(Repository { top: top.to_owned(), common_folder, own_folder })
    }

    /// Returns the hooks, settings and pointer files that control what git runs, for the repository, its linked
    /// worktrees and its submodules.
    pub fn control_files(&self) -> Vec<PathBuf> {
        let inner = ["worktrees", "modules"].into_iter().flat_map(|name| self.common_folder.join(name).read_dir());
        let folders = inner.flatten().flatten().map(|entry| entry.path()).chain([self.common_folder.clone()]);
        let pointer = Some(self.top.join(".git")).filter(|path| path.is_file());
        let files = folders.flat_map(|folder| CONTROL_FILES.map(|name| folder.join(name))).chain(pointer);
        let hooks = self.common_folder.join("hooks").read_dir().into_iter().flatten().flatten().map(|it| it.path());
        let files = files.chain(hooks.filter(|hook| hook.is_symlink())).chain(self.paths_in_settings());
        files.filter_map(|path| path.canonicalize().ok()).filter(|path| !self.top.starts_with(path)).collect()
    }

    /// Returns the hooks folder and the included settings files that the repository's `config` names.
    fn paths_in_settings(&self) -> Vec<PathBuf> {
        let settings = claw_home::read_text(&self.common_folder.join("config")).unwrap_or_default();
        let named = regex!(r#"(?im)^\s*(hooks)?path\s*=\s*"?([^"\r\n]+)"#).captures_iter(&settings);
        named.map(|it| if it.get(1).is_some() { &self.top } else { &self.common_folder }.join(it[2].trim())).collect()
    }
}

/// Returns the git folder with the objects and refs of the working tree at `top`. Anyone can write a `.git` file, so
/// the folder that it names has to confirm that it belongs to this working tree.
fn common_folder(top: &Path) -> Option<PathBuf> {
    let dot_git = top.join(".git");
    if dot_git.symlink_metadata().ok()?.is_dir() {
        return Some(dot_git);
    }
    let own = pointed_at(&dot_git, "gitdir: ")?;
    match pointed_at(&own.join("commondir"), "") {
        Some(common) => {
            Some(common).filter(|it| own.starts_with(it) && pointed_at(&own.join("gitdir"), "") == Some(dot_git))
        }
        None => top.ancestors().skip(1).any(|above| own.starts_with(above.join(".git/modules"))).then_some(own),
    }
}

fn pointed_at(file: &Path, lead: &str) -> Option<PathBuf> {
    let text = file.is_file().then(|| claw_home::read_text(file).ok())??;
    file.parent()?.join(text.strip_prefix(lead)?.trim_end()).canonicalize().ok()
}
