//! `claw diff` and `claw undo`.

use std::path::Path;
use std::process::ExitCode;

use anstream::eprintln;
use anyhow::Context;
use console::Style;

use super::{harmless, print_text};
use crate::home::Home;
use crate::tools::{Change, Journal, Workspace};

const NOTHING: &str = "the file tools have changed nothing in this folder that is still on record";

pub fn diff(home: &Home) -> anyhow::Result<ExitCode> {
    let Some(turn) = open(home)?.1.last_turn()? else {
        eprintln!("There is no diff: {NOTHING}.");
        return Ok(ExitCode::SUCCESS);
    };
    eprintln!("The changes for: {}", harmless(&turn.label));
    print_text(&turn.net_changes().iter().map(Change::diff).collect::<String>(), diff_style)
}

pub fn undo(home: &Home) -> anyhow::Result<ExitCode> {
    let (workspace, journal) = open(home)?;
    let turn = journal.last_turn()?.with_context(|| format!("there is nothing to undo: {NOTHING}"))?;
    let paths: Vec<_> = turn.net_changes().into_iter().map(|change| format!("  {}\n", change.path)).collect();
    let report = format!("Took back the changes for: {}\n{}", turn.label, paths.concat());
    journal.undo(turn, &workspace)?;
    print_text(&report, |_| Style::new())
}

fn open(home: &Home) -> anyhow::Result<(Workspace, Journal)> {
    let workspace = Workspace::open(Path::new("."))?.beside(home);
    let journal = Journal::new(home.database()?, &workspace);
    Ok((workspace, journal))
}

pub fn diff_style(line: &str) -> Style {
    match line.bytes().next() {
        Some(b'+') => Style::new().green(),
        Some(b'-') => Style::new().red(),
        _ => Style::new(),
    }
}
