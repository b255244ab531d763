//! `claw memory`: manages the assistant's notes and facts.

use std::process::ExitCode;

use anstream::eprintln;
use anyhow::{Context, bail};
use serde_json::json;

use super::list::table;
use super::{escape_control_chars, print};
use claw_assistant::memory::{Found, Note};
use claw_assistant::{Memory, purge};
use claw_home::Home;

const LISTED: usize = 50;
const FOUND: usize = 10;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print notes as JSON, one per line
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the facts and the latest notes; this is the default
    #[command(alias = "ls")]
    List {
        /// List all notes
        #[arg(short, long)]
        all: bool,
    },
    /// List the notes that best match these words
    Search {
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// Add a note, or a fact if --key is given
    Add {
        /// Key of the fact; it replaces any fact with the same key
        #[arg(long)]
        key: Option<String>,
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// Delete notes by ID, or the one note that has this key or text
    #[command(alias = "rm")]
    Forget {
        #[arg(required = true, value_name = "ID|TEXT")]
        words: Vec<String>,
    },
    /// Restore the previous value of the fact with this key
    Restore {
        #[arg(required = true)]
        key: Vec<String>,
    },
    /// Merge old daily notes into one file per month, dropping duplicates
    Compact {
        /// Number of recent days to leave unchanged
        #[arg(long, default_value_t = 30)]
        days: u16,
    },
    /// Embed all notes now, instead of a few with each search
    Index,
}

pub async fn run(Args { command, json }: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let database = home.database()?;
    let memory = Memory::new(home, database.clone());
    match command.unwrap_or(Command::List { all: false }) {
        Command::List { all } => {
            let mut found = memory.list(if all { usize::MAX } else { LISTED + 1 })?;
            if !all && found.notes.len() > LISTED {
                found.notes.pop();
                eprintln!("These are the first {LISTED}; `claw memory list --all` shows the rest.");
            }
            return list(found, json, "Nothing is remembered yet.");
        }
        Command::Search { words } => {
            return list(memory.search(&words.join(" "), FOUND).await?, json, "No note matches.");
        }
        Command::Add { key, text } => match memory.write(key.as_deref(), &text.join(" "))? {
            Some(old) => eprintln!("remembered, in place of: {}", escape_control_chars(&old)),
            None => eprintln!("remembered"),
        },
        Command::Forget { words } => {
            let ids = words.iter().map(|word| word.parse().ok()).collect::<Option<Vec<_>>>();
            let ids = ids.map_or_else(|| only(&memory, &words.join(" ")).map(|id| vec![id]), Ok)?;
            purge::forget_notes(home, &database, &ids)?
                .iter()
                .for_each(|note| eprintln!("forgot: {}", escape_control_chars(&note.text)));
        }
        Command::Restore { key } => eprintln!("restored: {}", escape_control_chars(&memory.restore(&key.join(" "))?)),
        Command::Compact { days } => eprintln!("joined {} days", memory.compact(days)?),
        Command::Index => {
            let done = memory
                .embed_all()
                .await?
                .context("no embedding model is installed; `claw pull all-minilm` fetches one")?;
            eprintln!("indexed {done} notes");
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn only(memory: &Memory, text: &str) -> anyhow::Result<i64> {
    let (mut notes, wanted) = (memory.list(usize::MAX)?.notes, text.to_lowercase());
    notes.retain(|note| note.text.to_lowercase().contains(&wanted));
    let keyed = notes.iter().find(|note| note.text.to_lowercase().starts_with(&format!("{wanted}:")));
    match (keyed, &notes[..]) {
        (Some(note), _) | (None, [note]) => Ok(note.id),
        (None, []) => bail!("no note has that text; `claw memory search` finds similar ones"),
        _ => bail!(
            "{} notes have that text; give the ids of those to forget:\n{}",
            notes.len(),
            rows(&notes[..notes.len().min(FOUND)]).trim_end()
        ),
    }
}

fn list(Found { notes, faults }: Found, as_json: bool, nothing: &str) -> anyhow::Result<ExitCode> {
    faults.iter().for_each(|fault| eprintln!("warning: {}", escape_control_chars(fault)));
    if notes.is_empty() {
        eprintln!("{nothing}");
        return Ok(ExitCode::SUCCESS);
    }
    let line = |note: &Note| format!("{}\n", json!({"id": note.id, "file": note.path, "text": note.text}));
    print(&if as_json { notes.iter().map(line).collect() } else { rows(&notes) })
}

fn rows(notes: &[Note]) -> String {
    let rows = notes
        .iter()
        .map(|note| [note.id.to_string(), escape_control_chars(&note.path), escape_control_chars(&note.text)]);
    table(&[["ID", "FILE", "NOTE"].map(String::from)].into_iter().chain(rows).collect::<Vec<_>>())
}
