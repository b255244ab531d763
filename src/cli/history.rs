//! `claw history`: lists, shows, searches, exports and deletes stored conversations.

use std::process::ExitCode;

use anstream::eprintln;
use anyhow::Context;
use console::truncate_str;
use jiff::tz::TimeZone;

use super::list::table;
use super::{escape_control_chars, print, print_text};
use claw_agent::{History, Stored};
use claw_assistant::purge;
use claw_background::Queue;
use claw_home::Home;

const TITLE_COLUMNS: usize = 60;
const LISTED: usize = 20;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the latest conversations; this is the default
    #[command(alias = "ls")]
    List {
        /// List all conversations
        #[arg(short, long)]
        all: bool,
    },
    /// Print a conversation, with its tool calls and their results
    Show { id: i64 },
    /// List the conversations that contain all these words, ignoring case
    Search {
        #[arg(required = true, allow_hyphen_values = true)]
        words: Vec<String>,
    },
    /// Print the given conversations, or all, as JSON, one per line
    Export {
        ids: Vec<i64>,
        /// Print Markdown instead
        #[arg(long)]
        markdown: bool,
    },
    /// Permanently delete conversations and their undo history
    #[command(alias = "rm")]
    Delete {
        #[arg(required_unless_present = "all")]
        ids: Vec<i64>,
        /// Delete all conversations
        #[arg(long, conflicts_with = "ids")]
        all: bool,
    },
}

pub fn run(Args { command }: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let history = History(home.database()?);
    let or_all = |ids: Vec<i64>| if ids.is_empty() { history.ids(None) } else { Ok(ids) };
    match command.unwrap_or(Command::List { all: false }) {
        Command::List { all } => list(&history, if all { usize::MAX } else { LISTED }, &[]),
        Command::Search { words } => list(&history, usize::MAX, &words),
        Command::Show { id } => print_text(&stored(&history, id)?.markdown()),
        Command::Export { ids, markdown: as_markdown } => {
            for id in or_all(ids)? {
                let it = history.with_images(stored(&history, id)?)?;
                print_text(&if as_markdown { it.markdown() } else { format!("{}\n", it.json()) })?;
            }
            Ok(ExitCode::SUCCESS)
        }
        Command::Delete { ids, all } => {
            let known = history.ids(None)?;
            ids.iter().try_for_each(|id| known.contains(id).then_some(()).with_context(|| unknown(*id)))?;
            let (ids, open) = (or_all(ids)?, Queue::over(home, history.0.clone()).read(|tx| tx.open())?);
            if let Some(job) = open.iter().find(|job| ids.contains(&job.conversation)) {
                anyhow::bail!(
                    "conversation {} is still running; wait, or run `claw task cancel {}`",
                    job.conversation,
                    job.id
                );
            }
            purge::delete_conversations(home, &history.0, &ids, all)?;
            eprintln!("deleted {}", ids.len());
            Ok(ExitCode::SUCCESS)
        }
    }
}

pub fn stored(history: &History, id: i64) -> anyhow::Result<Stored> {
    history.get(id)?.with_context(|| unknown(id))
}

fn unknown(id: i64) -> String {
    format!("there is no conversation {id}; `claw history` lists them")
}

fn list(history: &History, most: usize, words: &[String]) -> anyhow::Result<ExitCode> {
    let (ids, mut rows) =
        (history.ids(None)?, vec![["ID", "LAST USED", "TURNS", "FIRST GOAL", "FOLDER"].map(String::from)]);
    for &id in ids.iter().take(most) {
        let Some(stored) = history.get(id)? else { continue };
        if stored.has_all(words.iter().map(String::as_str)) {
            let (title, Stored { updated, folder, conversation, .. }) = (escape_control_chars(stored.name()), stored);
            let when = updated.to_zoned_datetime(TimeZone::system()).strftime("%F %R").to_string();
            rows.push([
                id.to_string(),
                when,
                conversation.goals.len().to_string(),
                truncate_str(&title, TITLE_COLUMNS, "…").into(),
                escape_control_chars(&folder),
            ]);
        }
    }
    if rows.len() == 1 {
        eprintln!(
            "{}",
            if words.is_empty() { "No conversation is stored." } else { "No conversation has those words." }
        );
        return Ok(ExitCode::SUCCESS);
    }
    let more =
        (ids.len() > most).then(|| format!("and {} more; `claw history list --all` shows them\n", ids.len() - most));
    print(&(table(&rows) + &more.unwrap_or_default()))
}
