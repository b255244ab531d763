//! What every write has in common: its checks, its diff, and replacing the file in one step.

use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::fs::{Access, AtFlags};
use similar::TextDiff;

use super::text::Document;
use super::{Action, Found, Preview, ToolError, Workspace};

/// A file is held in memory to be changed.
const MAX_FILE_MIB: u64 = 64;
/// After this, the diff is still right but may be longer than it need be.
const DIFF_TIME: Duration = Duration::from_secs(1);

/// A file that may be written, as it is now.
pub struct Target {
    workspace: Workspace,
    pub path: String,
    /// Empty where there is no file yet.
    pub document: Document,
    saved: Option<Vec<u8>>,
}

impl Target {
    pub fn open(workspace: &Workspace, given: &str) -> Result<Self, ToolError> {
        let (path, exists) = match workspace.resolve(given)? {
            Found::Folder(path) => return Err(ToolError::Folder(path)),
            _ if given.ends_with('/') => return Err(ToolError::Argument { name: "path", expected: "a file's path" }),
            Found::File(path) => (path, true),
            Found::Elsewhere(path) | Found::Missing(path) => (path, false),
        };
        // A hook or a setting in there would run code that nobody approved. macOS finds `.git` as `.GIT` too.
        if given.split('/').chain(path.split('/')).any(|name| name.eq_ignore_ascii_case(".git")) {
            return Err(ToolError::Git(path));
        }
        let saved = exists.then(|| load(workspace, &path)).transpose()?;
        let document = Document::decode(&path, saved.as_deref().unwrap_or_default())?;
        check_writable(workspace.dir(), &path)?;
        Ok(Self { workspace: workspace.clone(), path, document, saved })
    }

    pub fn exists(&self) -> bool {
        self.saved.is_some()
    }

    /// The action that gives the file this body, and then tells the model `report`.
    pub fn change(self, body: &[u8], report: String) -> Result<Action, ToolError> {
        if self.exists() && body == self.document.body {
            return Err(ToolError::Unchanged(self.path));
        }
        let preview = Preview::Diff { path: self.path.clone(), diff: self.diff(body) };
        let bytes = self.document.encode(body);
        Ok(Action::blocking(Some(preview), move |_| {
            self.check_unchanged()?;
            replace(self.workspace.dir(), &self.path, &bytes).map_err(|cause| ToolError::io(&self.path, &cause))?;
            Ok(report)
        }))
    }

    fn diff(&self, body: &[u8]) -> String {
        let (old, new) = (String::from_utf8_lossy(&self.document.body), String::from_utf8_lossy(body));
        let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(old.as_ref(), new.as_ref());
        let origin = if self.exists() { &self.path } else { "/dev/null" };
        format!("--- {origin}\n+++ {}\n{}", self.path, diff.unified_diff())
    }

    /// The user approved a diff against what was there, which may have been minutes ago.
    fn check_unchanged(&self) -> Result<(), ToolError> {
        let is_unchanged = match (self.workspace.resolve(&self.path)?, &self.saved) {
            (Found::File(path), Some(saved)) => path == self.path && load(&self.workspace, &path)? == *saved,
            (Found::Missing(path), None) => path == self.path,
            _ => false,
        };
        if is_unchanged {
            check_writable(self.workspace.dir(), &self.path)
        } else {
            Err(ToolError::Stale(self.path.clone()))
        }
    }
}

fn load(workspace: &Workspace, path: &str) -> Result<Vec<u8>, ToolError> {
    let failed = |cause| ToolError::io(path, &cause);
    let file = workspace.open_file(path)?;
    if file.metadata().map_err(failed)?.len() > MAX_FILE_MIB << 20 {
        return Err(ToolError::TooLarge { path: path.to_owned(), limit_mib: MAX_FILE_MIB });
    }
    let mut bytes = Vec::new();
    (&file).read_to_end(&mut bytes).map_err(failed)?;
    Ok(bytes)
}

/// A rename would replace even a read-only file, so the file is asked as well as the folder that will hold it.
fn check_writable(dir: &Dir, path: &str) -> Result<(), ToolError> {
    let may_write = |path: &Path| rustix::fs::accessat(dir, path, Access::WRITE_OK, AtFlags::empty()).is_ok();
    if dir.metadata(path).is_ok_and(|file| file.permissions().readonly() || !may_write(Path::new(path))) {
        return Err(ToolError::ReadOnly(path.to_owned()));
    }
    let folder =
        Path::new(path).ancestors().skip(1).find(|folder| !folder.as_os_str().is_empty() && dir.exists(folder));
    if may_write(folder.unwrap_or(Path::new("."))) {
        Ok(())
    } else {
        Err(ToolError::ReadOnly(format!("The folder of {path}")))
    }
}

/// Writes beside `path` and renames, so that a crash or a full disk leaves the old file whole.
fn replace(dir: &Dir, path: &str, bytes: &[u8]) -> io::Result<()> {
    if let Some((folder, _)) = path.rsplit_once('/') {
        dir.create_dir_all(folder)?;
    }
    let old = dir.metadata(path).ok();
    let draft_path = Path::new(path).with_file_name(format!(".claw-{:016x}", fastrand::u64(..)));
    // The draft of a private file must not be open to others even for a moment.
    let mode = if old.is_some() { 0o600 } else { 0o666 };
    let mut draft = dir.open_with(&draft_path, OpenOptions::new().write(true).create_new(true).mode(mode))?;
    let finish = || {
        draft.write_all(bytes)?;
        if let Some(old) = old {
            // Only root may give a file away, so the group and the owner are tried apart.
            let _ = std::os::unix::fs::fchown(&draft, None, Some(old.gid()));
            let _ = std::os::unix::fs::fchown(&draft, Some(old.uid()), None);
            draft.set_permissions(old.permissions())?;
        }
        draft.sync_all()?;
        dir.rename(&draft_path, dir, path)
    };
    finish().inspect_err(|_| drop(dir.remove_file(&draft_path)))
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    use serde_json::json;

    use super::*;
    use crate::tools::testing::{Scratch, run};

    fn write(scratch: &Scratch, path: &str) -> Result<Action, ToolError> {
        scratch.plan("file_write", json!({ "path": path, "content": "one\n2\n" }))
    }

    #[test]
    fn the_preview_is_a_unified_diff() {
        let scratch = Scratch::with(&[("a", "one\ntwo\n")]);
        let diff = "--- a\n+++ a\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n".to_owned();
        assert_eq!(write(&scratch, "./a").unwrap().preview, Some(Preview::Diff { path: "a".into(), diff }));
        let diff = "--- /dev/null\n+++ new/b\n@@ -0,0 +1,2 @@\n+one\n+2\n".to_owned();
        assert_eq!(write(&scratch, "new/b").unwrap().preview, Some(Preview::Diff { path: "new/b".into(), diff }));
        assert!(!scratch.path("new").exists());
    }

    #[test]
    fn a_file_that_changed_after_its_diff_is_left_alone() {
        let scratch = Scratch::with(&[("old", "one\n")]);
        for path in ["old", "new"] {
            let action = write(&scratch, path).unwrap();
            scratch.put(path, "ONE\n");
            assert_eq!(run(action), Err(ToolError::Stale(path.into())));
            assert_eq!(scratch.bytes(path), b"ONE\n");
        }
    }

    #[test]
    fn permissions_and_symlinks_survive_and_no_draft_is_left() {
        let scratch = Scratch::with(&[("run.sh", "x")]);
        fs::set_permissions(scratch.path("run.sh"), Permissions::from_mode(0o750)).unwrap();
        scratch.link("link", "run.sh");
        run(write(&scratch, "link").unwrap()).unwrap();
        assert_eq!(scratch.bytes("run.sh"), b"one\n2\n");
        assert_eq!(fs::metadata(scratch.path("run.sh")).unwrap().permissions().mode() & 0o777, 0o750);
        assert!(scratch.path("link").is_symlink());
        assert_eq!(scratch.workspace.overview(1000), "link\nrun.sh");
    }

    #[test]
    fn what_must_not_be_written_is_refused_before_anyone_is_asked() {
        let scratch = Scratch::with(&[("locked", "x"), (".git/config", "x"), ("image", "\0"), ("docs/a", "")]);
        fs::set_permissions(scratch.path("locked"), Permissions::from_mode(0o444)).unwrap();
        fs::File::create(scratch.path("huge")).unwrap().set_len(1 << 30).unwrap();
        scratch.link("settings", ".git/config");
        for (path, cause) in [
            ("locked", "is read-only"),
            (".git/hooks/pre-commit", "belongs to git"),
            ("sub/.GIT/config", "belongs to git"),
            ("settings", "belongs to git"),
            ("image", "is a binary file"),
            ("docs", "is a folder"),
            ("new/", "a file's path"),
            ("docs/a/b", "not a folder"),
            ("huge", "is over 64 MiB"),
        ] {
            let error = write(&scratch, path).unwrap_err().to_string();
            assert!(error.contains(cause), "{path}: {error}");
        }
    }
}
