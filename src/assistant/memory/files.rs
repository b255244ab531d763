//! Reads and writes `MEMORY.md` and `memory/*.md`. Each line that is not a heading or a comment is a note.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::path::Path;

use jiff::ToSpan;
use jiff::civil::Date;

use super::note::Note;
use crate::profile;
use crate::profile::FACTS;
use crate::text::{start_of, uncommented};
use claw_content::words::normalized;
use claw_home::{Home, HomeError, write_atomically};
use claw_util::FileLock;
const FOLDER: &str = "memory";
/// File of the facts that have been replaced, oldest first. It is not Markdown, so it is neither searched nor shown.
const REPLACED: &str = "memory/replaced.txt";
/// Maximum size of the facts in a prompt. `DAY_BYTES` is the limit for today's notes.
const FACT_BYTES: usize = 1200;
const DAY_BYTES: usize = 600;

pub struct Files(pub Home);

impl Files {
    /// Returns each memory file's path relative to the home, with a fingerprint that changes when the file does.
    pub fn versions(&self) -> BTreeMap<String, String> {
        let names = self.0.join(FOLDER).read_dir().into_iter().flatten().flatten();
        let names = names.filter_map(|entry| entry.file_name().into_string().ok());
        let names = names.filter(|name| name.to_lowercase().ends_with(".md") && !name.starts_with('.'));
        let stamped = |path: String| {
            let facts = self.0.find(&path).metadata().ok().filter(std::fs::Metadata::is_file)?;
            Some((path, claw_util::os::fingerprint(&facts)))
        };
        names.map(|name| format!("{FOLDER}/{name}")).chain([FACTS.to_owned()]).filter_map(stamped).collect()
    }

    pub fn notes(&self, path: &str) -> Result<Vec<String>, HomeError> {
        Ok(uncommented(&profile::read(&self.0, path)?).lines().filter_map(note).map(str::to_owned).collect())
    }

    /// Returns the newest facts and today's notes as a list. An unreadable file is skipped, since the search reports
    /// it.
    pub fn latest(&self) -> Option<String> {
        let last = |path: &str, mut bytes_left: usize| {
            let notes = self.notes(path).unwrap_or_default();
            let lines = notes.iter().rev().map(|note| format!("- {}", start_of(note, DAY_BYTES / 2)));
            let mut lines: Vec<_> = lines
                .take_while(|line| bytes_left.checked_sub(line.len() + 1).map(|left| bytes_left = left).is_some())
                .collect();
            lines.reverse();
            lines
        };
        let lines = [last(FACTS, FACT_BYTES), last(&day_file(today()), DAY_BYTES)].concat();
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    pub fn add_note(&self, text: &str) -> Result<(), HomeError> {
        let _turn = self.lock()?;
        self.edit(&day_file(today()), |lines| {
            if !lines.iter().any(|line| note(line) == Some(text)) {
                lines.push(format!("- {text}"));
            }
        })
    }

    /// Stores a fact under `key`, and returns the fact that it replaces, if any.
    pub fn set_fact(&self, key: &str, text: &str) -> Result<Option<String>, HomeError> {
        let _turn = self.lock()?;
        let fact = format!("{key}: {text}");
        let mut holders: Vec<_> = self.notes(FACTS)?.into_iter().filter(|note| has_key(note, key)).collect();
        // If the user has written the key twice, neither fact is replaced, since it is unclear which is meant.
        let old = holders.pop().filter(|_| holders.is_empty());
        if let Some(old) = old.as_ref().filter(|&old| *old != fact) {
            self.edit(REPLACED, |lines| lines.push(old.clone()))?;
        }
        self.edit(FACTS, |lines| {
            lines.retain(|line| old.is_none() || note(&uncommented(line)) != old.as_deref());
            lines.push(format!("- {fact}"));
        })?;
        Ok(old)
    }

    /// Returns the most recently replaced fact with this key.
    pub fn replaced(&self, key: &str) -> Result<Option<String>, HomeError> {
        Ok(self.notes(REPLACED)?.into_iter().rfind(|note| has_key(note, key)))
    }

    /// Removes a note from its file. For a fact, its earlier values are removed too.
    pub fn remove(&self, gone: &Note) -> Result<(), HomeError> {
        let _turn = self.lock()?;
        if let Some((key, _)) =
            gone.text.split_once(':').filter(|_| gone.path == FACTS && self.0.join(REPLACED).exists())
        {
            self.edit(REPLACED, |lines| lines.retain(|line| !has_key(line, key)))?;
        }
        self.edit(&gone.path, |lines| lines.retain(|line| note(&uncommented(line)) != Some(&gone.text)))
    }

    /// Merges old daily files into monthly files, dropping duplicate notes, and returns how many were merged. A daily
    /// file is deleted only after the monthly file has been written.
    pub fn compact(&self, days: u16) -> Result<usize, HomeError> {
        let (_turn, limit) = (self.lock()?, today().saturating_sub(i32::from(days).days()));
        let day_of = |path: &String| Path::new(path).file_stem()?.to_str()?.parse::<Date>().ok();
        let old: Vec<_> = self.versions().into_keys().filter_map(|path| Some((day_of(&path)?, path))).collect();
        let old: Vec<_> = old.into_iter().filter(|&(day, _)| day < limit).collect();
        for (day, path) in &old {
            let text = profile::read(&self.0, path)?;
            self.edit(&format!("{FOLDER}/{}.md", day.strftime("%Y-%m")), |lines| {
                let mut known: HashSet<_> = lines.iter().filter_map(|line| note(line)).map(str::to_lowercase).collect();
                let is_new = |line: &&str| note(line).is_none_or(|note| known.insert(note.to_lowercase()));
                lines.push(format!("## {day}"));
                lines.extend(text.lines().filter(is_new).map(str::to_owned));
            })?;
            let path = self.0.join(path);
            std::fs::remove_file(&path).map_err(|cause| HomeError::Write { path, cause })?;
        }
        Ok(old.len())
    }

    fn edit<T>(&self, path: &str, change: impl FnOnce(&mut Vec<String>) -> T) -> Result<T, HomeError> {
        let mut lines = profile::read(&self.0, path)?.lines().map(str::to_owned).collect();
        let outcome = change(&mut lines);
        let text: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
        write_atomically(&self.0.find(path), text.as_bytes()).map(|()| outcome)
    }

    /// Locks the memory files, since two processes that edit one file at once would lose a note.
    fn lock(&self) -> Result<FileLock, HomeError> {
        let path = self.0.join(FOLDER).join(".lock");
        let lock = std::fs::create_dir_all(self.0.join(FOLDER)).and_then(|()| File::create(&path));
        lock.and_then(FileLock::wait).map_err(|cause| HomeError::Write { path, cause })
    }
}

fn note(line: &str) -> Option<&str> {
    let line = line.trim();
    let text = ["- ", "* ", "+ "].iter().find_map(|bullet| line.strip_prefix(bullet)).unwrap_or(line).trim();
    (!line.starts_with('#') && text.contains(char::is_alphanumeric)).then_some(text)
}

/// True if the note has this key, ignoring case and word separators. Words are not stemmed: `https` is not `http`.
fn has_key(note: &str, key: &str) -> bool {
    let folded = |key: &str| {
        let key = normalized(key).to_lowercase();
        key.split(|sign: char| sign.is_whitespace() || "-_*`'’".contains(sign))
            .filter(|it| !it.is_empty())
            .collect::<Vec<_>>()
            .join(" ")
    };
    note.split_once(':').is_some_and(|(own, _)| folded(own) == folded(key))
}

fn today() -> Date {
    jiff::ZonedDateTime::now().date()
}

fn day_file(day: Date) -> String {
    format!("{FOLDER}/{day}.md")
}
