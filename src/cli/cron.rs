//! `claw cron`: manages scheduled goals.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anstream::{eprint, eprintln};
use anyhow::{Context, bail};
use jiff::tz::TimeZone;

use super::list::table;
use super::run::Nearest;
use super::task::{Assignment, note_idleness};
use super::{escape_control_chars, print};
use claw_assistant::Models;
use claw_background::{Kind, Queue, Schedule, Scheduler, TimeReading, Timing, local_time, now, zone_named};
use claw_home::Home;
use claw_prompts::{PlainModel, Prompts};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Schedule a goal to run regularly or once
    Add {
        /// When to run, such as "30 8 * * *", "every day at 08:30", "every 2h", "in 20 minutes" or "2031-05-04 09:00".
        /// The default model reads any other words, in any language
        when: String,
        #[command(flatten)]
        assignment: Assignment,
        /// Time zone, such as Europe/Lisbon [default: this machine's]
        #[arg(long, alias = "tz")]
        zone: Option<String>,
        /// Save a time that the model has read without asking first
        #[arg(long, short)]
        yes: bool,
    },
    /// Change a schedule's time, goal or addressee
    Edit(Edit),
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

#[derive(Debug, clap::Args)]
struct Edit {
    id: i64,
    /// When to run, as for `claw cron add`
    #[arg(long)]
    when: Option<String>,
    /// What to do
    #[arg(long)]
    goal: Option<String>,
    /// Time zone, such as Europe/Lisbon
    #[arg(long, alias = "tz")]
    zone: Option<String>,
    /// Where the results go, as for `claw cron add`; "" for no chat
    #[arg(long, value_name = "CHAT")]
    to: Option<String>,
    /// Save a time that the model has read without asking first
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(Args { command }: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let queue = Queue::of(home)?;
    Scheduler(&queue).declare(&home.config()?, now()).unwrap_or_else(|error| eprintln!("warning: {error}"));
    let set = |schedule: Schedule| format!("schedule {} next runs {}", schedule.id, schedule.next_run());
    let done = match command.unwrap_or(Command::List) {
        Command::List => return list(&queue),
        Command::Add { when, assignment, zone, yes } => {
            let ((spec, folder), zone) = (assignment.spec(Kind::Schedule, home)?, zone_named(zone.as_deref())?);
            let timing = agree_on(&when, &zone, yes, home).await?;
            let schedule = Schedule { folder: Some(folder), ..Schedule::phrased(&timing, &when, &zone, spec, now())? };
            set(queue.change(|tx| tx.schedules().add(schedule))?)
        }
        Command::Edit(changes) => set(edit(changes, &queue).await?),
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

async fn edit(Edit { id, when, goal, zone, to, yes }: Edit, queue: &Queue) -> anyhow::Result<Schedule> {
    let old = queue.read(|tx| tx.schedules().get(id))?;
    let zone = zone_named(zone.as_deref().or(old.zone.as_deref()))?;
    let timing = match &when {
        Some(when) => agree_on(when, &zone, yes, &queue.home).await?,
        None => old.timing()?,
    };
    Ok(queue.change(|tx| {
        // The schedule is read again, since it may have changed while the user was being asked.
        let Schedule { mut spec, folder, phrase, when: stored, .. } = tx.schedules().get(id)?;
        spec.words = goal.unwrap_or(spec.words);
        spec.chat = to.or(spec.chat).filter(|chat| !chat.is_empty());
        let new = Schedule::phrased(&timing, &when.or(phrase).unwrap_or(stored), &zone, spec, tx.now)?;
        tx.schedules().replace(id, Schedule { folder, ..new })
    })?)
}

/// Reads a time and shows its next runs. The user confirms what a model has read, and chooses among several meanings.
async fn agree_on(words: &str, zone: &TimeZone, is_agreed: bool, home: &Home) -> anyhow::Result<Timing> {
    let (reading, is_certain) = match TimeReading::without_model(words, zone, now())? {
        Some(reading) => (reading, true),
        None => {
            let models = Nearest(home.clone());
            let (model, _) =
                models.open(None).await.map_err(|error| TimeReading::unread(words, format!("{error:#}")))?;
            let prompts = Prompts::default();
            (
                TimeReading::by_model(words, zone, now(), &mut PlainModel::new(model.as_ref(), &prompts, |_| {}))
                    .await?,
                false,
            )
        }
    };
    match reading {
        TimeReading::Clear(timing) => {
            show("", &timing, zone);
            if !is_certain && !is_agreed {
                let answer = ask("Save it? [y/N] ")
                    .context("nothing is saved, since there is no terminal to ask on; --yes saves it")?;
                anyhow::ensure!(["y", "yes"].contains(&answer.to_lowercase().as_str()), "nothing is saved");
            }
            Ok(timing)
        }
        TimeReading::Unclear { question, options } if options.is_empty() => bail!("nothing is saved. {question}"),
        TimeReading::Unclear { question, options } => {
            eprintln!("{question}");
            (1..).zip(&options).for_each(|(number, timing)| show(&format!("{number}. "), timing, zone));
            let chosen = ask("Its number: ").and_then(|number| number.parse::<usize>().ok()?.checked_sub(1));
            let chosen = chosen.and_then(|index| options.into_iter().nth(index));
            chosen.context("nothing is saved; write the hour like 03:00 or 15:00, and the month by its name")
        }
    }
}

fn show(label: &str, timing: &Timing, zone: &TimeZone) {
    eprintln!("{label}{}", timing.describe());
    timing.upcoming(zone, now()).into_iter().for_each(|time| eprintln!("   {}", local_time(time, zone)));
}

/// Returns the user's answer, or `None` if there is no terminal to ask on.
fn ask(question: &str) -> Option<String> {
    io::stdin().is_terminal().then(|| eprint!("{question}"))?;
    Some(io::stdin().lines().next().and_then(Result::ok).unwrap_or_default().trim().to_owned())
}

fn told(done: &str, id: i64) -> ExitCode {
    eprintln!("{done} schedule {id}");
    ExitCode::SUCCESS
}

fn list(queue: &Queue) -> anyhow::Result<ExitCode> {
    let (config, (schedules, last_runs)) =
        (queue.home.config()?, queue.read(|tx| Ok((tx.schedules().all()?, tx.last_runs()?)))?);
    for schedule in &schedules {
        let last_run = last_runs.iter().find(|job| job.spec.schedule == Some(schedule.id));
        let failure = last_run.and_then(|job| Some(format!("its last run, task {}, failed: {}", job.id, job.error()?)));
        if let Some(fault) = schedule.fault(&config).or(failure) {
            eprintln!("warning: schedule {}: {}", schedule.id, escape_control_chars(&fault));
        }
    }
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
