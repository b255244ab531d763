//! `claw approvals`: lists and edits the saved "always" and "never" approvals of this folder.

use std::path::Path;
use std::process::ExitCode;

use anstream::eprintln;
use anyhow::Context;

use super::list::table;
use super::{escape_control_chars, print};
use claw_home::Home;
use claw_tools::{Approvals, Workspace};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Forget the saved approval with this number
    #[arg(long, value_name = "N")]
    forget: Option<usize>,
    /// Forget all saved approvals
    #[arg(long, conflicts_with = "forget")]
    forget_all: bool,
    /// Always let the model search the web and open URLs of its choice, in this folder
    #[arg(long)]
    allow_web: bool,
}

pub fn run(Args { forget, forget_all, allow_web }: &Args, home: &Home) -> anyhow::Result<ExitCode> {
    let approvals = Approvals::new(home.database()?, &Workspace::open(Path::new("."))?);
    let all = approvals.all()?;
    let chosen = forget
        .map(|number| all.get(number.wrapping_sub(1)).context("there is no such number; `claw approvals` lists them"));
    chosen
        .transpose()?
        .into_iter()
        .chain(all.iter().filter(|_| *forget_all))
        .try_for_each(|(subject, _)| approvals.forget(subject))?;
    if *allow_web {
        approvals.remember(Approvals::WEB, true)?;
    }

    let row = |(number, (subject, is_allowed)): (usize, (String, bool))| {
        [number.to_string(), if is_allowed { "always" } else { "never" }.to_owned(), escape_control_chars(&subject)]
    };
    let rows: Vec<_> = (1..).zip(approvals.all()?).map(row).collect();
    if rows.is_empty() {
        eprintln!("Nothing is always or never approved in this folder.");
    }
    print(&table(&rows))
}
