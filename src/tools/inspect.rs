//! The `file_stat`, `file_glob` and `time_now` tools.

use globset::GlobBuilder;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::arguments::{self, Parameter::Text};
use super::budget::Budget;
use super::{Action, Effect, Found, Tool, ToolError, Workspace};
use crate::workspace::Walk;
use claw_chat::ToolSpec;
use claw_content::words::normalized;

const MAX_PATTERN_BYTES: usize = 1024;

pub struct FileStat {
    pub workspace: Workspace,
}

impl Tool for FileStat {
    fn spec(&self) -> ToolSpec {
        arguments::spec("file_stat", "Give a file's size, date and mode.", "path='a.txt'", &[Text("path")])
    }

    fn effect(&self) -> Effect {
        Effect::Read
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let path = match self.workspace.paths().resolve(arguments::text(arguments, "path")?)? {
            Found::File(path) | Found::Folder(path) => path,
            Found::SameNameElsewhere(path) | Found::Missing(path) => return Err(self.workspace.missing(path)),
        };
        let facts = self.workspace.dir().metadata(&path).map_err(|cause| ToolError::io(&path, &cause))?;
        let size = if facts.is_dir() { "a folder".to_owned() } else { format!("{} bytes", facts.len()) };
        let modified = facts.modified().ok().and_then(|time| Timestamp::try_from(time.into_std()).ok());
        let modified = modified.unwrap_or_default().to_zoned_datetime(TimeZone::system());
        let report =
            format!("{path}: {size}, modified {}, mode {:o}", modified.strftime("%F %R"), claw_util::os::mode(&facts));
        Ok(Action::new(None, async { Ok(report) }))
    }
}

pub struct FileGlob {
    pub workspace: Workspace,
    pub max_bytes: usize,
}

impl Tool for FileGlob {
    fn spec(&self) -> ToolSpec {
        arguments::spec("file_glob", "Find and count files by name, with sizes.", "pattern='*.md'", &[Text("pattern")])
    }

    fn effect(&self) -> Effect {
        Effect::Read
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let pattern = &*normalized(arguments::text(arguments, "pattern")?.trim_start_matches("./"));
        // As in a .gitignore, a pattern without a slash matches in every folder.
        let pattern = if pattern.contains('/') { pattern.to_owned() } else { format!("**/{pattern}") };
        let is_modest = pattern.len() <= MAX_PATTERN_BYTES && pattern.matches('{').count() <= 16;
        let glob =
            is_modest.then(|| GlobBuilder::new(&pattern).case_insensitive(true).literal_separator(true).build().ok());
        let glob = glob.flatten().ok_or(ToolError::Argument { name: "pattern", expected: "a glob such as *.md" })?;
        let (workspace, mut max_bytes, matcher) = (self.workspace.clone(), self.max_bytes, glob.compile_matcher());
        // Web frameworks name folders like `[shop]`, so brackets also match literally.
        let literal = regex!(r"[\[\]]").replace_all(&pattern, "[$0]");
        let literal = GlobBuilder::new(&literal)
            .case_insensitive(true)
            .literal_separator(true)
            .build()
            .map(|it| it.compile_matcher());
        Ok(Action::blocking(None, move |token| {
            let mut walk = Walk::new(&workspace, ".", Budget::search(token));
            let paths: Vec<_> = walk
                .by_ref()
                .filter(|path| {
                    [Ok(&matcher), literal.as_ref()].iter().flatten().any(|it| it.is_match(&*normalized(path)))
                })
                .collect();
            let line =
                |path: &String| format!("{path} ({} bytes)\n", workspace.dir().metadata(path).map_or(0, |it| it.len()));
            let fits = |line: &String| max_bytes.checked_sub(line.len()).map(|left| max_bytes = left).is_some();
            let lines: Vec<_> = paths.iter().map(line).take_while(fits).collect();
            let over = if walk.is_complete() { "" } else { "over " };
            Ok(format!("{}({} of {over}{} matching files)", lines.concat(), lines.len(), paths.len()))
        }))
    }
}

pub struct TimeNow;

impl Tool for TimeNow {
    fn spec(&self) -> ToolSpec {
        arguments::spec("time_now", "Give today's date and the time.", "", &[])
    }

    fn effect(&self) -> Effect {
        Effect::Read
    }

    fn plan(&self, _: &Value) -> Result<Action, ToolError> {
        Ok(Action::new(None, async { Ok(jiff::ZonedDateTime::now().strftime("%A, %F %R %Z").to_string()) }))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::Scratch;

    #[test]
    fn brackets_in_a_pattern_also_match_themselves() {
        let found =
            Scratch::with(&[("routes/[shop]/a.ts", "")]).call("file_glob", json!({"pattern": "routes/[shop]/*.ts"}));
        assert!(found.starts_with("routes/[shop]/a.ts"), "{found}");
    }

    #[test]
    fn files_are_found_by_name_and_described() {
        let scratch = Scratch::with(&[("a.md", "12"), ("docs/B.MD", "123"), ("docs/deep/c.md", ""), ("d.txt", "")]);
        let glob = |pattern: &str| scratch.call("file_glob", json!({"pattern": pattern}));
        assert_eq!(glob("docs/*.md"), "docs/B.MD (3 bytes)\n(1 of 1 matching files)");
        assert!(glob("*.md").ends_with("(3 of 3 matching files)") && glob("[").starts_with("error"));
        assert!(scratch.call("file_stat", json!({"path": "a.md"})).starts_with("a.md: 2 bytes, modified 2"));
        assert!(scratch.call("time_now", json!({})).contains("day, 2"));
    }
}
