//! `claw repair`: proposes repairs, lists them, and carries out the user's decision on one.

use std::process::ExitCode;

use anstream::eprintln;

use super::list::table;
use super::run::Nearest;
use super::{escape_control_chars, print, print_text};
use claw_background::{Decision, Queue};
use claw_home::Home;
use claw_repair::{Findings, Proposals};

#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    /// A task from `claw task list` that has failed; without one, claw looks at every failure
    task: Option<i64>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the proposals
    #[command(alias = "ls")]
    List,
    /// Show a proposal with its change
    Show { id: i64 },
    /// Apply a proposal
    Approve { id: i64 },
    /// Drop a proposal
    Reject { id: i64 },
    /// Take an applied proposal back
    Rollback { id: i64 },
}

pub async fn run(Args { task, command }: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let queue = Queue::of(home)?;
    let proposals = Proposals(&queue);
    let decide = |id, decision| print(&format!("{}\n", proposals.decide(id, decision)?));
    match command {
        None => propose(&queue, task).await,
        Some(Command::List) => {
            let rows = proposals
                .all()?
                .into_iter()
                .map(|it| [it.id.to_string(), it.state.to_string(), escape_control_chars(&it.subject)]);
            print(&table(&Vec::from_iter([["ID", "STATE", "REPAIRS"].map(String::from)].into_iter().chain(rows))))
        }
        Some(Command::Show { id }) => print_text(&format!("{}\n", proposals.get(id)?.text())),
        Some(Command::Approve { id }) => decide(id, Decision::Approve),
        Some(Command::Reject { id }) => decide(id, Decision::Reject),
        Some(Command::Rollback { id }) => decide(id, Decision::Rollback),
    }
}

async fn propose(queue: &Queue, task: Option<i64>) -> anyhow::Result<ExitCode> {
    crate::background_model::release(&queue.home).await;
    let progress = |line: &str| eprintln!("{}", escape_control_chars(line));
    let Findings { proposals, notes } =
        claw_repair::propose(queue, &Nearest(queue.home.clone()), task, progress).await?;
    let proposals = proposals.iter().map(|it| format!("{}\n`claw repair approve {}` applies it.\n", it.text(), it.id));
    print_text(&Vec::from_iter(proposals.chain(notes.into_iter().map(|note| note + "\n"))).join("\n"))
}
