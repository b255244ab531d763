//! `claw diff`, `claw undo` and `claw redo`.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;

use anstream::eprintln;
use console::truncate_str;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::list::table;
use super::{escape_control_chars, print, print_text};
use claw_home::Home;
use claw_terminal::{Screen, Stream, highlight_diff};
use claw_tools::{Direction, Journal, OnConflict, TurnSummary, UndoError, UndoOutcome, Workspace};

const LISTED_TURNS: usize = 50;
const LISTED_PATHS: usize = 50;
const COLUMNS: usize = 50;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A turn ID from --list
    id: Option<i64>,
    /// Skip files that have changed since, and restore the rest
    #[arg(long)]
    partial: bool,
    /// List this folder's latest turns instead
    #[arg(short, long, conflicts_with_all = ["id", "partial"])]
    list: bool,
}

pub fn run(args: &Args, direction: Direction, home: &Home) -> anyhow::Result<ExitCode> {
    let on_conflict = if args.partial { OnConflict::SkipFile } else { OnConflict::Refuse };
    if args.list { list(&here(home)?) } else { restore(args.id, direction, on_conflict, &here(home)?) }
}

/// Opens the current folder as a workspace, with its undo journal.
pub fn here(home: &Home) -> anyhow::Result<Workspace> {
    Ok(Workspace::open(Path::new("."))?.excluding_home(home).journaled(home, Ok(&home.database()?)))
}

pub fn diff(id: Option<i64>, workspace: &Workspace) -> anyhow::Result<ExitCode> {
    let journal = Journal::of(workspace)?;
    let turn = match journal.choose(id, Direction::Undo) {
        Err(UndoError::NothingToUndo) => {
            eprintln!("There is no diff: no change to this folder is on record.");
            return Ok(ExitCode::SUCCESS);
        }
        turn => journal.load(turn?)?,
    };
    eprintln!("The changes of turn {}, for: {}", turn.summary.id, escape_control_chars(&turn.summary.label));
    if !io::stdout().is_terminal() {
        return print(&journal.diff(&turn));
    }
    Screen::default().print(Stream::Out, &highlight_diff(&journal.diff(&turn)));
    Ok(ExitCode::SUCCESS)
}

pub fn restore(
    id: Option<i64>,
    direction: Direction,
    on_conflict: OnConflict,
    workspace: &Workspace,
) -> anyhow::Result<ExitCode> {
    let UndoOutcome { turn, restored, left } = Journal::of(workspace)?.restore(id, direction, on_conflict)?;
    let verb = if direction == Direction::Undo { "Took back" } else { "Made again" };
    let part = if left.is_empty() { "" } else { "a part of " };
    let paths = restored.iter().map(|path| format!("  {path}\n"));
    if !restored.is_empty() || left.is_empty() {
        let report = format!("{verb} {part}turn {}, the changes for: {}\n{}", turn.id, turn.label, first_lines(paths));
        print_text(&report)?;
    }
    let faults = first_lines(left.iter().map(|(path, reason)| format!("  {path}: {reason}\n")));
    anyhow::ensure!(left.is_empty(), "this is not restored:\n{}", faults.trim_end());
    Ok(ExitCode::SUCCESS)
}

fn list(workspace: &Workspace) -> anyhow::Result<ExitCode> {
    let journal = Journal::of(workspace)?;
    let row = |turn: TurnSummary| {
        let time = turn.time.and_then(|time| Timestamp::from_millisecond(time).ok());
        let time = time.map(|time| time.to_zoned_datetime(TimeZone::system()).strftime("%F %R").to_string());
        let paths = journal.load(turn.clone()).map_or("(damaged)".to_owned(), |turn| journal.paths(&turn).join(", "));
        let clip = |text: &str| {
            truncate_str(&escape_control_chars(text.lines().next().unwrap_or_default()), COLUMNS, "…").into_owned()
        };
        let state = if turn.undone.is_some() { "undone" } else { "" };
        [turn.id.to_string(), time.unwrap_or_default(), clip(&turn.label), clip(&paths), state.to_owned()]
    };
    let rows: Vec<_> = journal.turns()?.into_iter().take(LISTED_TURNS).map(row).collect();
    if rows.is_empty() {
        eprintln!("No change to this folder is on record.");
        return Ok(ExitCode::SUCCESS);
    }
    print(&table(&[vec![["ID", "TIME", "FOR", "PATHS", ""].map(String::from)], rows].concat()))
}

fn first_lines(lines: impl ExactSizeIterator<Item = String>) -> String {
    let more = lines.len().checked_sub(LISTED_PATHS + 1).map(|count| format!("  and {} more\n", count + 1));
    lines.take(LISTED_PATHS).chain(more).collect()
}
