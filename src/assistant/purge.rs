//! Deletes a conversation or forgets a note, along with every copy that claw has made of it.

use std::path::Path;

use anyhow::Context;
use rusqlite::params;

use super::CONTENT_CACHE;
use super::memory::{Memory, Note};
use claw_agent::{Goal, History};
use claw_home::{Database, Home, PROMPT_CACHE, clear_folder, read_text, write_atomically};
use claw_tools::Purge;

/// Name of the file in the home that holds the chat's input history.
pub const TYPED_LINES: &str = "history";
/// A fact's value is scrubbed from all conversations only if it is at least this long and is more than a word or a
/// name.
const MIN_VALUE_BYTES: usize = 8;

/// Deletes conversations, after which their file changes cannot be undone. `is_everything` also deletes the undo
/// journal's turns that belong to no conversation.
pub fn delete_conversations(home: &Home, database: &Database, ids: &[i64], is_everything: bool) -> anyhow::Result<()> {
    let history = History(database.clone());
    let mut purge = Purge { is_everything, ..Purge::default() };
    for stored in ids.iter().map(|&id| history.get(id)).collect::<Result<Vec<_>, _>>()?.into_iter().flatten() {
        for goal in stored.conversation.goals.into_iter().chain(stored.replaced) {
            purge.turns.extend(goal.turns);
            purge.labels.push((stored.folder.clone(), goal.words));
        }
    }
    let lines: Vec<_> =
        purge.labels.iter().flat_map(|(_, words)| words.lines().chain([words.as_str()])).map(as_typed).collect();
    drop_typed_lines(home, |line| {
        purge.is_everything || lines.iter().any(|it| it.trim() == line.trim_matches(['"', ' ']) || it == line)
    })?;
    // The conversations are deleted last, so that this can be run again after a failure.
    claw_tools::purge(home, database, &purge)?;
    clear_caches(home)?;
    history.delete(ids)?;
    Ok(database.flush_log()?)
}

/// Removes notes from the memory, and their text from everything that has quoted them. Returns the removed notes.
pub fn forget_notes(home: &Home, database: &Database, ids: &[i64]) -> anyhow::Result<Vec<Note>> {
    let notes = Memory::new(home, database.clone()).forget(ids)?;
    let value = |note: &Note| Some(note.text.split_once(": ")?.1.to_owned());
    let is_distinct = |value: &String| value.len() >= MIN_VALUE_BYTES && regex!(r"[\d@]|\s\S+\s").is_match(value);
    let (distinct, common): (Vec<_>, Vec<_>) = notes.iter().filter_map(value).partition(is_distinct);
    let texts: Vec<_> = notes.iter().map(|note| note.text.clone()).chain(distinct).collect();
    let history = History(database.clone());
    history.scrub(&texts, |_, _| true)?;
    // A value such as `JavaScript` or `blue` means other things elsewhere, so it is removed only from the goal that
    // saved it.
    let has_saved = |goal: &Goal, value: &str| {
        let saves = goal.steps.iter().filter(|step| step.call.name.starts_with("memory_"));
        saves.filter_map(|step| step.call.arguments.as_object()).flat_map(|it| it.values()).any(|it| it == value)
    };
    history.scrub(&common, has_saved)?;
    database.write(|database| {
        for text in &texts {
            for field in ["$.words", "$.input", "$.result"] {
                let update = "UPDATE jobs SET job = json_replace(job, ?1, replace(job ->> ?1, ?2, '(forgotten)'))
                    WHERE state IN ('done', 'failed', 'cancelled') AND iif(json_valid(job), instr(job ->> ?1, ?2), 0)";
                database.execute(update, params![field, text])?;
            }
            database
                .execute("UPDATE turns SET label = replace(label, ?1, '(forgotten)') WHERE instr(label, ?1)", [text])?;
        }
        Ok(())
    })?;
    drop_typed_lines(home, |line| texts.iter().any(|text| line.contains(&as_typed(text))))?;
    clear(&home.join(PROMPT_CACHE))?;
    database.flush_log()?;
    Ok(notes)
}

/// Deletes the prompt cache, which holds the tokens of conversations, and the cached indexes and tables, which hold the
/// text of files.
pub fn clear_caches(home: &Home) -> anyhow::Result<()> {
    clear(&home.join(PROMPT_CACHE))?;
    clear(&home.join(CONTENT_CACHE))
}

fn clear(folder: &Path) -> anyhow::Result<()> {
    clear_folder(folder).with_context(|| format!("cannot clear {}; check the folder", folder.display()))
}

fn drop_typed_lines(home: &Home, goes: impl Fn(&str) -> bool) -> anyhow::Result<()> {
    let file = home.join(TYPED_LINES);
    if file.exists() {
        let text = read_text(&file)?;
        let kept = text.lines().filter(|line| *line == "#V2" || !goes(line)).flat_map(|line| [line, "\n"]);
        write_atomically(&file, kept.collect::<String>().as_bytes())?;
    }
    Ok(())
}

/// Escapes a text as the line editor does in its history file.
fn as_typed(text: &str) -> String {
    text.replace('\\', r"\\").replace('\n', r"\n")
}
