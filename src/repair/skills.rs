//! The repair of a skill whose front matter never closes.

use std::path::Path;

use anyhow::ensure;

use super::Fix;
use super::edit::Edit;
use claw_assistant::skills::Document;
use claw_home::read_text;

pub fn fix(file: &Path) -> anyhow::Result<Fix> {
    const UNKNOWN: &str = "only you know what it should say";
    ensure!(file.is_file(), UNKNOWN);
    let text = read_text(file)?;
    let new = regex!(r"\A\s*---[ \t]*(\r?\n)(?:(?:[\w-]+:|[ \t]+\S).*\n)+").replace(&text, "${0}---${1}");
    ensure!(Document::parse(&new).is_ok(), UNKNOWN);
    Ok(Fix {
        edit: Edit::between(file, &text, &new),
        reason: "The front matter has to end with a line of ---, after its last field.".to_owned(),
        check: "the skill can be read with this change".to_owned(),
    })
}
