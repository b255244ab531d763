//! The `file_search`, `file_outline` and `file_symbol` tools, which return passages and definitions directly, without
//! prompting the model.

use std::time::Duration;

use serde_json::Value;

use super::arguments::{self, Parameter::*};
use super::text::{hit, numbered};
use super::{Action, Effect, Found, Tool, ToolError, Workspace};
use claw_chat::ToolSpec;
use claw_content::code::Source;
use claw_content::index::Hit;

/// Maximum time spent indexing before a search. Remaining files wait for the next search, or for `claw index`.
const INDEXING_TIME: Duration = Duration::from_secs(20);
const MAX_PASSAGES: usize = 6;
const MAX_USERS: usize = 50;

pub struct FileSearch {
    pub workspace: Workspace,
    pub max_bytes: usize,
}

impl Tool for FileSearch {
    fn spec(&self) -> ToolSpec {
        let summary = "Find passages by words and meaning, in documents too.";
        arguments::spec("file_search", summary, "query='notice period'", &[Text("query"), OptionalText("path")])
    }

    fn effect(&self) -> Effect {
        Effect::Read
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let query = arguments::text(arguments, "query")?.to_owned();
        let (workspace, max_bytes) = (self.workspace.clone(), self.max_bytes);
        let scope = match workspace.paths().resolve(arguments::optional_text(arguments, "path")?.unwrap_or("."))? {
            Found::File(path) | Found::Folder(path) => path,
            Found::SameNameElsewhere(path) | Found::Missing(path) => return Err(workspace.missing(path)),
        };
        Ok(Action::blocking(None, move |_| {
            let backlog = workspace.index().catch_up(&scope, INDEXING_TIME)?;
            let hits = workspace.index().search(&query, &scope, true)?;
            let passages =
                hits.iter().take(MAX_PASSAGES).map(|hit| format!("{}:\n{}\n", place(hit, hit.line), hit.text.trim()));
            let text = fitting(passages, max_bytes).unwrap_or_else(|| "No passage matches.".to_owned());
            Ok(if backlog.files > 0 { format!("{text}\n({} files are not indexed yet)", backlog.files) } else { text })
        }))
    }
}

pub struct FileOutline {
    pub workspace: Workspace,
    pub max_bytes: usize,
}

impl Tool for FileOutline {
    fn spec(&self) -> ToolSpec {
        arguments::spec("file_outline", "List a source file's definitions.", "path='a.py'", &[Text("path")])
    }

    fn effect(&self) -> Effect {
        Effect::Read
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let path = self.workspace.existing_file(arguments::text(arguments, "path")?)?;
        let (workspace, max_bytes) = (self.workspace.clone(), self.max_bytes);
        Ok(Action::blocking(None, move |_| {
            let text = workspace.reader().read_text(&path)?.body;
            let source = Source::parse(&path, &text)
                .ok_or_else(|| ToolError::Other(format!("{path} has no outline. Use file_read.")))?;
            let definitions = source.definitions();
            let lines =
                definitions.iter().map(|it| format!("{}-{}| {}", it.lines.start + 1, it.lines.end, it.signature));
            Ok(fitting(lines, max_bytes).unwrap_or_else(|| "(no definitions)".to_owned()))
        }))
    }
}

pub struct FileSymbol {
    pub workspace: Workspace,
    pub max_bytes: usize,
}

impl Tool for FileSymbol {
    fn spec(&self) -> ToolSpec {
        arguments::spec(
            "file_symbol",
            "Show a name's definition in code, and its uses.",
            "name='parse'",
            &[Text("name")],
        )
    }

    fn effect(&self) -> Effect {
        Effect::Read
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let name = arguments::text(arguments, "name")?.trim().trim_end_matches("()");
        let name = name.rsplit(['.', ':']).next().unwrap_or(name).to_owned();
        let (workspace, max_bytes) = (self.workspace.clone(), self.max_bytes);
        Ok(Action::blocking(None, move |_| symbol_report(&workspace, &name, max_bytes)))
    }
}

/// Returns the full text of each definition of `name`, followed by the lines that use it.
pub(super) fn symbol_report(workspace: &Workspace, name: &str, max_bytes: usize) -> Result<String, ToolError> {
    workspace.index().catch_up_words(".", INDEXING_TIME)?;
    let (mut definitions, mut uses) = (Vec::new(), Vec::new());
    for path in workspace.index().with_index(|index| index.users(name))?.into_iter().take(MAX_USERS) {
        let Ok(text) = workspace.reader().read_text(&path).map(|text| text.body) else { continue };
        let Some(source) = Source::parse(&path, &text) else { continue };
        let lines: Vec<_> = text.lines().collect();
        let own: Vec<_> = source.definitions().into_iter().filter(|it| it.name == name).collect();
        for definition in &own {
            definitions.push(format!("{path}:"));
            definitions
                .extend(definition.lines.clone().filter_map(|line| Some(numbered(line as u64 + 1, lines.get(line)?))));
        }
        let is_use = |&(used, line): &(&str, usize)| used == name && own.iter().all(|it| it.name_line != line);
        uses.extend(source.names().filter(is_use).map(|(_, line)| hit(&path, line as u64 + 1, lines[line].trim(), 0)));
    }
    uses.dedup();
    let definitions =
        fitting(definitions.into_iter(), max_bytes * 2 / 3).unwrap_or_else(|| format!("{name} is not defined here."));
    let uses = fitting(uses.into_iter(), max_bytes.saturating_sub(definitions.len() + 40));
    Ok(format!("{definitions}\nUses:\n{}", uses.as_deref().unwrap_or("(none)")))
}

/// Formats a hit's location as `a.pdf, page 3` or `a.txt, line 12`. `line` is counted from 0.
pub fn place(hit: &Hit, line: usize) -> String {
    hit.page.map_or_else(|| format!("{}, line {}", hit.path, line + 1), |page| format!("{}, page {page}", hit.path))
}

/// Joins the first items that fit in `max_bytes`, one per line, with a footer if some are left out. Returns `None` if
/// there are no items.
pub fn fitting(items: impl Iterator<Item = String>, max_bytes: usize) -> Option<String> {
    let items: Vec<_> = items.collect();
    let mut bytes = 0;
    let fits = |item: &&String| {
        bytes += item.len() + 1;
        bytes <= max_bytes
    };
    let shown = items.iter().take_while(fits).count();
    let footer = if shown < items.len() { format!("\n({} more)", items.len() - shown) } else { String::new() };
    (!items.is_empty()).then(|| format!("{}{footer}", items[..shown].join("\n").trim_end()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::Scratch;

    #[test]
    fn a_search_gives_passages_with_their_places_and_follows_changes() {
        let scratch = Scratch::with(&[("a.md", "The notice period is a month."), (".env", "NOTICE=1")]);
        let search = || scratch.call("file_search", json!({"query": "notice periods"}));
        assert_eq!(search(), "a.md, line 1:\nThe notice period is a month.");
        scratch.put("a.md", "Nothing.");
        assert_eq!(search(), "No passage matches.");
    }

    #[test]
    fn a_name_gives_its_whole_definition_and_its_uses() {
        let scratch =
            Scratch::with(&[("a.py", "# area\nprint(area(2))\n"), ("b.py", "def area(side):\n    return side\n")]);
        let expected = "b.py:\n1| def area(side):\n2|     return side\nUses:\na.py:2| print(area(2))";
        assert_eq!(scratch.call("file_symbol", json!({"name": "b.area()"})), expected);
        assert_eq!(scratch.call("file_outline", json!({"path": "b.py"})), "1-2| def area(side):");
    }
}
