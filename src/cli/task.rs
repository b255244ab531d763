//! `claw task`: starts and manages background tasks.

use std::process::ExitCode;

use anstream::eprintln;
use anyhow::Context;

use super::list::table;
use super::signals::unless_interrupted;
use super::{escape_control_chars, print, print_text};
use claw_agent::History;
use claw_assistant::AgentPermissions;
use claw_background::{Job, JobSpec, Kind, Queue, State};
use claw_home::Home;

const FINISHED: usize = 20;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

/// Arguments shared by `claw task start` and `claw cron add`.
#[derive(Debug, clap::Args)]
pub struct Assignment {
    /// What to do, in this folder
    #[arg(required = true)]
    goal: Vec<String>,
    /// An agent from `claw agents`; its `approve` setting decides what runs without asking
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// Send the result and any question to telegram, discord or whatsapp, or to one chat, such as telegram:1234
    #[arg(long, value_name = "CHAT")]
    to: Option<String>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Have `claw serve` work on a goal
    Start(Assignment),
    /// List unfinished tasks and the latest finished ones; this is the default
    #[command(alias = "ls")]
    List {
        /// Print the tasks as JSON, one per line
        #[arg(long)]
        json: bool,
    },
    /// Show a task's journal and any open question
    Show { id: i64 },
    /// Answer a task's question with yes, always, no, or free text
    Reply {
        id: i64,
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// Wait until a task ends or asks a question, and print the result or the question
    Wait { id: i64 },
    /// Pause a task after its current tool call
    Pause { id: i64 },
    /// Resume a paused task
    Resume { id: i64 },
    /// Cancel a task immediately
    Cancel { id: i64 },
    /// Start a failed or cancelled task anew, or end a task's wait for its next try
    Retry { id: i64 },
}

impl Assignment {
    /// Returns the job's specification and the folder that it runs in.
    pub fn spec(self, kind: Kind, home: &Home) -> anyhow::Result<(JobSpec, String)> {
        let permissions = AgentPermissions::of(&home.config()?, self.agent.as_slice())?;
        Ok((
            JobSpec {
                kind,
                words: self.goal.join(" "),
                agents: permissions.ids(),
                chat: self.to,
                ..JobSpec::default()
            },
            permissions.folder(".".as_ref())?,
        ))
    }
}

pub async fn run(Args { command }: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let queue = Queue::of(home)?;
    let job = match command.unwrap_or(Command::List { json: false }) {
        Command::List { json } => {
            drop(home.config().inspect_err(|error| eprintln!("warning: no task runs until this is mended: {error}")));
            return list(&queue.read(|tx| tx.recent(FINISHED))?, json);
        }
        Command::Show { id } => return show(&queue.read(|tx| tx.job(id))?, &queue),
        Command::Wait { id } => return unless_interrupted(wait(id, &queue)).await?,
        Command::Start(assignment) => {
            let (spec, folder) = assignment.spec(Kind::Task, home)?;
            let job = queue.change(|tx| tx.start(&folder, spec))?;
            print(&format!("{}\n", job.id))?;
            job
        }
        Command::Reply { id, words } => {
            let job = queue.read(|tx| tx.job(id))?;
            let question = job
                .open_question()
                .with_context(|| format!("task {id} is not waiting for an answer; it is {}", job.state))?;
            queue.change(|tx| claw_background::answer_question(tx, question.id, question.read(&words.join(" "))))?
        }
        Command::Pause { id } => queue.change(|tx| tx.pause(id))?,
        Command::Resume { id } => queue.change(|tx| tx.resume(id))?,
        Command::Cancel { id } => queue.change(|tx| tx.cancel(id))?,
        Command::Retry { id } => queue.change(|tx| tx.retry(id))?,
    };
    eprintln!("task {} is {}", job.id, job.state);
    if job.state == State::Queued {
        note_idleness(&queue);
    }
    Ok(ExitCode::SUCCESS)
}

/// Warns if no server is running to process the queue.
pub fn note_idleness(queue: &Queue) {
    if !queue.is_served() {
        eprintln!("No server is running, so nothing happens until `claw serve` does.");
    }
}

fn list(jobs: &[Job], json: bool) -> anyhow::Result<ExitCode> {
    if json {
        return print(&jobs.iter().map(|job| format!("{}\n", serde_json::json!(job))).collect::<String>());
    } else if jobs.is_empty() {
        eprintln!("There is no task. `claw task start GOAL` starts one.");
        return Ok(ExitCode::SUCCESS);
    }
    let row = |job: &Job| {
        let time = jiff::Timestamp::from_millisecond(job.updated)
            .unwrap_or_default()
            .to_zoned_datetime(jiff::tz::TimeZone::system());
        [
            job.id.to_string(),
            job.spec.kind.to_string(),
            job.status(),
            time.strftime("%F %R").to_string(),
            escape_control_chars(&job.summary_line()),
        ]
    };
    let head = ["ID", "KIND", "STATE", "SINCE", "GOAL"].map(String::from);
    print(&table(&[head].into_iter().chain(jobs.iter().map(row)).collect::<Vec<_>>()))
}

fn show(job: &Job, queue: &Queue) -> anyhow::Result<ExitCode> {
    let stored = History(queue.database.clone()).get(job.conversation)?.context("its conversation has been deleted")?;
    let goal = job.goal.and_then(|number| stored.conversation.goals.get(number));
    let journal = goal.map_or_else(|| format!("> {}\n\n", job.spec.words), claw_agent::Goal::journal);
    print_text(&format!("Task {} is {}, in {}\n\n{journal}{}", job.id, job.status(), stored.folder, outcome(job)))
}

async fn wait(id: i64, queue: &Queue) -> anyhow::Result<ExitCode> {
    let mut has_warned = false;
    let mut told_delays = 0;
    loop {
        let (news, job) = (queue.news(), queue.read(|tx| tx.job(id))?);
        if !matches!(job.state, State::Queued | State::Running) {
            print_text(&outcome(&job))?;
            return Ok(ExitCode::from(if job.is_over() { u8::from(job.state != State::Done) } else { 5 }));
        } else if !std::mem::replace(&mut has_warned, true) {
            note_idleness(queue);
        }
        if let Some(error) = job.last_error.as_ref().filter(|_| job.delays > told_delays) {
            told_delays = job.delays;
            anstream::eprint!("{}", escape_control_chars(&retry_notice(&job, error)));
        }
        news.await;
    }
}

/// Returns the job's result or open question as text. Its file changes are printed to stderr, as in `claw run`.
fn outcome(job: &Job) -> String {
    job.changes.iter().for_each(|changes| anstream::eprintln!("{}", escape_control_chars(changes)));
    match (job.open_question(), &job.result) {
        (Some(question), _) => {
            let words = if question.preview.is_some() { "yes|no" } else { "WORDS" };
            format!("{}\nAnswer with `claw task reply {} {words}`.\n", question.in_full(), job.id)
        }
        (_, Some(result)) if job.state == State::Done => format!("{result}\n"),
        (_, Some(reason)) => format!("There is no answer: {reason}\n"),
        _ if job.state == State::Done => "There was nothing to say.\n".into(),
        _ => job.last_error.as_ref().map(|error| retry_notice(job, error)).unwrap_or_default(),
    }
}

fn retry_notice(job: &Job, error: &str) -> String {
    let next = claw_background::local_time(job.not_before, &jiff::tz::TimeZone::system());
    format!("The last try failed: {error}\nThe next is on {next}; `claw task retry {}` tries now.\n", job.id)
}
