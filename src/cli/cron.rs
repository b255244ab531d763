//! `claw cron`: manages scheduled goals.

use std::process::ExitCode;

use anstream::eprintln;

use super::list::table;
use super::task::{Assignment, note_idleness};
use super::{escape_control_chars, print};
use claw_background::{Kind, Queue, Schedule, Scheduler, now};
use claw_home::Home;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Schedule a goal to run regularly or once
    Add {
        /// When to run, such as "30 8 * * *", "every day at 08:30", "every 2h", "in 20 minutes" or "2031-05-04 09:00"
        when: String,
        #[command(flatten)]
        assignment: Assignment,
        /// Time zone, such as Europe/Lisbon [default: this machine's]
        #[arg(long, alias = "tz")]
        zone: Option<String>,
    },
    /// List the schedules, and the heartbeat; this is the default
    #[command(alias = "ls")]
    List,
    /// Pause a schedule without deleting it
    Pause { id: i64 },
    /// Resume a paused schedule from its next scheduled time
    Resume { id: i64 },
    /// Delete a schedule
    #[command(alias = "rm")]
    Remove { id: i64 },
    /// Run a schedule now, in addition to its scheduled times
    Run { id: i64 },
}

pub fn run(Args { command }: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let queue = Queue::of(home)?;
    Scheduler(&queue).declare(&home.config()?, now()).unwrap_or_else(|error| eprintln!("warning: {error}"));
    let set = |schedule: Schedule| format!("schedule {} next runs {}", schedule.id, schedule.next_run());
    let done = match command.unwrap_or(Command::List) {
        Command::List => return list(&queue.read(|tx| tx.schedules().all())?),
        Command::Add { when, assignment, zone } => {
            let (spec, folder) = assignment.spec(Kind::Schedule, home)?;
            let schedule = Schedule { folder: Some(folder), ..Schedule::new(&when, zone.as_deref(), spec, now())? };
            set(queue.change(|tx| tx.schedules().add(schedule))?)
        }
        Command::Resume { id } => set(queue.change(|tx| tx.schedules().set_paused(id, false))?),
        Command::Run { id } => {
            queue.change(|it| it.run_schedule(id)).map(|_| "it runs now; `claw task list` shows that".into())?
        }
        Command::Pause { id } => {
            return Ok(queue.change(|tx| tx.schedules().set_paused(id, true)).map(|_| told("paused", id))?);
        }
        Command::Remove { id } => {
            return Ok(queue.change(|tx| tx.schedules().remove(id)).map(|_| told("removed", id))?);
        }
    };
    eprintln!("{done}");
    note_idleness(&queue);
    Ok(ExitCode::SUCCESS)
}

fn told(done: &str, id: i64) -> ExitCode {
    eprintln!("{done} schedule {id}");
    ExitCode::SUCCESS
}

fn list(schedules: &[Schedule]) -> anyhow::Result<ExitCode> {
    if schedules.is_empty() {
        eprintln!("There is no schedule. `claw cron add WHEN GOAL` adds one.");
        return Ok(ExitCode::SUCCESS);
    }
    let row = |it: &Schedule| {
        [
            it.id.to_string(),
            it.recurrence().into(),
            it.next_run(),
            it.spec.chat.clone().unwrap_or_default(),
            escape_control_chars(&it.summary_line()),
        ]
    };
    let head = ["ID", "WHEN", "NEXT", "TO", "GOAL"].map(String::from);
    print(&table(&[head].into_iter().chain(schedules.iter().map(row)).collect::<Vec<_>>()))
}
