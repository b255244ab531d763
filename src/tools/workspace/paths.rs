//! Resolves a path, as a model wrote it, to the file's canonical path in the workspace.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::{Access, Found, Workspace};
use crate::ToolError;
use claw_content::words::normalized;

const MAX_PATH_BYTES: usize = 1024;
const MAX_NAME_BYTES: usize = 255;
/// Maximum number of symlinks followed in one path. Linux has the same limit.
const MAX_LINKS: usize = 40;

/// Resolves the paths that a model gives, and checks them against the workspace's limits.
#[derive(Clone, Copy)]
pub struct Paths<'a> {
    pub(crate) workspace: &'a Workspace,
}

impl Paths<'_> {
    /// Resolves `.`, `..` and symlinks in a path. Never returns [`Found::SameNameElsewhere`].
    ///
    /// `Dir::canonicalize` is unsuitable: it rejects a path that does not exist yet, and a symlink with an absolute
    /// target inside the workspace.
    pub(crate) fn resolve(&self, given: &str) -> Result<Found, ToolError> {
        self.check_form(given)?;
        let outside = || ToolError::Outside(given.to_owned());
        let failed = |cause| ToolError::io(given, &cause);
        let mut pending: Vec<String> = given.rsplit('/').map(str::to_owned).collect();
        let mut names: Vec<String> = Vec::new();
        let mut links = 0;
        while let Some(name) = pending.pop() {
            match name.as_str() {
                "" | "." => continue,
                ".." => {
                    names.pop().ok_or_else(outside)?;
                    continue;
                }
                _ => names.push(self.spelled(&names.join("/"), name)),
            }
            self.check_allowed(&names.join("/"))?;
            let Some(mut target) = self.link_target(&names)? else { continue };
            links += 1;
            if links > MAX_LINKS {
                return Err(failed(io::Error::other("its symlinks form a loop")));
            }
            names.pop();
            if target.is_absolute() {
                target = self.relative(&target).ok_or_else(outside)?;
                names.clear();
            }
            let target = target.to_str().ok_or_else(|| failed(io::Error::other("its target's name is not UTF-8")))?;
            pending.extend(target.rsplit('/').map(str::to_owned));
        }
        let path = if names.is_empty() { ".".to_owned() } else { names.join("/") };
        self.check_allowed(&path)?;
        match self.workspace.dir.metadata(&path) {
            Ok(metadata) if metadata.is_dir() => Ok(Found::Folder(path)),
            Ok(_) => Ok(Found::File(path)),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Found::Missing(path)),
            Err(cause) => Err(failed(cause)),
        }
    }

    /// Resolves the parent folders of a path, but does not follow a symlink in its last component.
    pub(crate) fn resolve_name(&self, given: &str) -> Result<String, ToolError> {
        self.check_form(given)?;
        let (folder, name) = given.trim_end_matches('/').rsplit_once('/').unwrap_or((".", given.trim_end_matches('/')));
        let path = match self.resolve(folder)? {
            _ if matches!(name, "" | "." | "..") => {
                return Err(ToolError::Argument { name: "path", expected: "a file or folder inside the workspace" });
            }
            Found::File(file) => return Err(ToolError::NotFolder(file)),
            Found::Folder(folder) if folder == "." => self.spelled("", name.to_owned()),
            Found::Folder(folder) | Found::SameNameElsewhere(folder) | Found::Missing(folder) => {
                format!("{folder}/{}", self.spelled(&folder, name.to_owned()))
            }
        };
        self.check_allowed(&path).map(|()| path)
    }

    /// Fails if the path is in a git folder or `CLAW_HOME`, is private, or is hidden from the tools. A hook or setting
    /// in those folders would run code that nobody approved. Letter case is ignored, as it is on macOS.
    pub(crate) fn check_allowed(&self, path: &str) -> Result<(), ToolError> {
        let folded = |path: &Path| PathBuf::from(path.as_os_str().to_ascii_lowercase());
        if path.split('/').any(|name| name.eq_ignore_ascii_case(".git")) {
            Err(ToolError::Git(path.to_owned()))
        } else if self
            .workspace
            .boundary
            .claws_home
            .as_ref()
            .is_some_and(|home| folded(&self.workspace.root.join(path)).starts_with(folded(home)))
        {
            Err(ToolError::Claws(path.to_owned()))
        } else if self.workspace.boundary.access(&self.workspace.root.join(path)) == Access::Closed {
            Err(ToolError::Private(path.to_owned()))
        } else if self.workspace.hides(path) {
            Err(ToolError::Other(format!("claw keeps {path} itself. Work on the task alone.")))
        } else {
            Ok(())
        }
    }

    pub(crate) fn check_changeable(&self, path: &str) -> Result<(), ToolError> {
        let refusal = match self.workspace.boundary.access(&self.workspace.root.join(path)) {
            _ if self.workspace.fixed.contains(path) => {
                "is a test, and has to stay as it is. Change the code that it tests."
            }
            Access::Open => return Ok(()),
            _ => "runs outside the sandbox, so only the user may change it. Tell the user what to write.",
        };
        Err(ToolError::Other(format!("{path} {refusal}")))
    }

    /// Returns `name` as it is spelled in `folder` on disk. macOS stores accents as separate code points, and puts a
    /// narrow space in the names of screenshots.
    fn spelled(&self, folder: &str, name: String) -> String {
        let folder = Path::new(if folder.is_empty() { "." } else { folder });
        if name.is_ascii() && !name.contains(' ') || self.workspace.dir.symlink_metadata(folder.join(&name)).is_ok() {
            return name;
        }
        let names = self.workspace.dir.read_dir(folder).into_iter().flatten().map_while(Result::ok);
        let mut names = names.filter_map(|entry| entry.file_name().into_string().ok());
        names.find(|known| normalized(known) == normalized(&name)).unwrap_or(name)
    }

    fn check_form(&self, given: &str) -> Result<(), ToolError> {
        if given.len() > MAX_PATH_BYTES || given.split('/').any(|name| name.len() > MAX_NAME_BYTES) {
            return Err(ToolError::Argument { name: "path", expected: "a shorter path" });
        }
        if given.contains(char::is_control) {
            return Err(ToolError::Argument { name: "path", expected: "one line without control characters" });
        }
        // Windows treats `.git.`, `.git::$INDEX_ALLOCATION` and `GIT~1` all as `.git`.
        let is_alias = |name: &str| name.contains(['\\', ':', '~']) || name.ends_with(['.', ' ']);
        if cfg!(windows) && given.split('/').filter(|name| !matches!(*name, "." | "..")).any(is_alias) {
            return Err(ToolError::Argument { name: "path", expected: "names between /, without \\, : or ~" });
        }
        if given.starts_with('/') {
            let inside = self.relative(Path::new(given)).filter(|path| path.iter().all(|name| name != ".."));
            return Err(match inside.as_deref().and_then(Path::to_str) {
                Some("") => ToolError::Absolute { relative: "\".\"".to_owned() },
                Some(relative) => ToolError::Absolute { relative: relative.to_owned() },
                None => ToolError::Outside(given.to_owned()),
            });
        }
        // A leading `~` is meant as the home folder, not as a new folder named `~`.
        if given.split('/').next() == Some("~") {
            return Err(ToolError::Outside(given.to_owned()));
        }
        Ok(())
    }

    /// Returns the target of the path made of `names`, or `None` if that path is not a symlink.
    fn link_target(&self, names: &[String]) -> Result<Option<PathBuf>, ToolError> {
        let path = names.join("/");
        let failed = |cause| ToolError::io(&path, &cause);
        match self.workspace.dir.symlink_metadata(&path) {
            Ok(metadata) if metadata.is_symlink() => {
                self.workspace.dir.read_link_contents(&path).map(Some).map_err(failed)
            }
            Ok(_) => Ok(None),
            Err(cause) => match cause.kind() {
                ErrorKind::NotFound => Ok(None),
                ErrorKind::NotADirectory => Err(ToolError::NotFolder(names[..names.len() - 1].join("/"))),
                _ => Err(failed(cause)),
            },
        }
    }

    /// Makes an absolute path relative to the workspace root. The root may be spelled through a symlink, as `/tmp` is
    /// on macOS.
    fn relative(&self, absolute: &Path) -> Option<PathBuf> {
        let is_root = |folder: &&Path| folder.canonicalize().is_ok_and(|real| real == self.workspace.root());
        absolute.strip_prefix(absolute.ancestors().filter(is_root).last()?).ok().map(Path::to_owned)
    }
}

#[cfg(test)]
mod tests {
    use crate::workspace::listing;
    use serde_json::json;

    use super::*;
    use crate::testing::Scratch;

    #[test]
    fn every_spelling_of_a_file_gives_one_path() {
        let scratch = Scratch::with(&[("docs/a.txt", "")]);
        scratch.link("relative", "docs/a.txt");
        scratch.link("absolute", scratch.path("docs/a.txt"));
        scratch.link("docs/up", "..");
        for path in ["docs/a.txt", "./docs//a.txt", "docs/../docs/a.txt", "relative", "absolute", "docs/up/relative"] {
            assert_eq!(scratch.workspace.find(path), Ok(Found::File("docs/a.txt".into())), "{path}");
        }
        for path in ["", ".", "./", "docs/.."] {
            assert_eq!(scratch.workspace.find(path), Ok(Found::Folder(".".into())), "{path}");
        }
    }

    #[test]
    fn a_name_that_looks_the_same_is_the_same_file() {
        let stored = "Bu\u{308}ro/Shot 9.41\u{202f}AM.txt";
        let scratch = Scratch::with(&[(stored, "a\n")]);
        scratch.call("file_append", json!({"path": "Büro/Shot 9.41 AM.txt", "content": "b"}));
        assert_eq!(
            (listing(&scratch.workspace, ".", 999).as_str(), scratch.bytes(stored)),
            (stored, b"a\nb\n".to_vec())
        );
    }

    #[test]
    fn no_file_tool_leaves_the_workspace() {
        let scratch = Scratch::with(&[("../secret.txt", "secret")]);
        scratch.link("out", "../secret.txt");
        scratch.link("up", scratch.workspace.root().parent().unwrap());
        scratch.link("dangling", "../new.txt");
        let absolute = scratch.path("../secret.txt");
        for path in
            ["../secret.txt", "a/../../x", "out", "up/secret.txt", "dangling", "~/x", absolute.to_str().unwrap()]
        {
            for tool in ["file_list", "file_read", "file_grep", "file_write", "file_edit", "file_append"] {
                let arguments = json!({ "path": path, "pattern": "s", "content": "x", "find": "s", "replace": "x" });
                let refusal = format!("error: {path} is outside the workspace. Use a relative path from file_list.");
                assert_eq!(scratch.call(tool, arguments), refusal, "{tool}");
            }
        }
        assert_eq!(scratch.call("file_grep", json!({ "pattern": "secret" })), "No matches.");
    }

    #[test]
    fn an_absolute_path_inside_is_answered_with_the_relative_one() {
        let scratch = Scratch::with(&[("docs/a.txt", "")]);
        let error = scratch.workspace.find(scratch.path("docs/a.txt").to_str().unwrap()).unwrap_err();
        assert_eq!(error.to_string(), "Paths must be relative. Use docs/a.txt");
    }

    #[test]
    fn impossible_paths_name_their_fault() {
        let scratch = Scratch::with(&[("a.txt", "")]);
        scratch.link("loop", "loop");
        let error = |path| scratch.workspace.find(path).unwrap_err().to_string();
        assert!(error("loop").contains("form a loop"));
        assert!(error("a\0b").contains("control characters"));
        assert_eq!(error("a.txt/b"), "a.txt is a file, not a folder. Use another path.");
        assert_eq!(error(&"n".repeat(300)), "Call again with path as a shorter path.");
    }
}
