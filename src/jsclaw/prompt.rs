//! The system prompt of a jsclaw agent.

use std::path::Path;

use claw_home::{Home, read_text};
use claw_util::variable;

const FILES: [&str; 5] = ["SOUL.md", "IDENTITY.md", "AGENTS.md", "TOOLS.md", "USER.md"];
const MEMORY_CHARACTERS: usize = 8000;

pub fn system(workspace: &Path, skills: Option<&str>) -> Option<String> {
    let read = |path: &Path| {
        let text = path.exists().then(|| read_text(path))?.inspect_err(|error| anstream::eprintln!("warning: {error}"));
        text.ok().map(|text| text.replace("\r\n", "\n").trim().to_owned())
    };
    let paths = workspace.join("memory").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut notes: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("md"))).collect();
    notes.sort();
    let max_characters =
        variable("JSCLAW_MEMORY_MAX_CHARS").and_then(|it| it.parse().ok()).unwrap_or(MEMORY_CHARACTERS);
    let notes =
        notes.iter().filter_map(|path| read(path)).flat_map(|text| format!("{text}\n").chars().collect::<Vec<_>>());
    let memory = notes.take(max_characters).collect::<String>();

    let identity = FILES.iter().filter_map(|name| read(&Home::at(workspace).find(name)));
    let parts = identity.chain([memory]).chain(variable("JSCLAW_SYSTEM_PROMPT")).chain(skills.map(String::from));
    parts
        .map(|part| part.trim().to_owned())
        .filter(|part| !part.is_empty())
        .reduce(|all, part| format!("{all}\n\n{part}"))
}
