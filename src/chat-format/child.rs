//! Runs one of claw's hidden subcommands, for work that may hang or crash and must not take this process with it.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

const POLL: Duration = Duration::from_millis(2);

static PROGRAM: OnceLock<PathBuf> = OnceLock::new();

/// Tells whether nobody waits for the result any more.
pub type Abandoned<'a> = &'a dyn Fn() -> bool;

#[derive(Clone, Copy)]
pub struct Limits {
    pub time: Duration,
    /// True if the child runs at a low priority.
    pub gives_way: bool,
}

pub enum Failure {
    /// claw is used as a library, so there is no binary to run.
    NoProgram,
    Start(io::Error),
    /// The child crashed or was ended before it answered.
    Ended,
}

/// Sets the claw binary that is run.
pub fn use_program(binary: PathBuf) {
    PROGRAM.get_or_init(|| binary);
}

pub fn can_start() -> bool {
    PROGRAM.get().is_some()
}

/// Runs claw with `arguments`, hands it `question`, and returns its answer.
pub fn run<T: DeserializeOwned>(
    arguments: &[&OsStr],
    question: &impl Serialize,
    limits: Limits,
    is_abandoned: Abandoned,
) -> Result<T, Failure> {
    let mut command = Command::new(PROGRAM.get().ok_or(Failure::NoProgram)?);
    let question = serde_json::to_vec(question).map_err(|error| Failure::Start(error.into()))?;
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().map_err(Failure::Start)?;
    if limits.gives_way {
        lower_priority(child.id());
    }
    let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
    std::thread::scope(|threads| {
        threads.spawn(move || stdin.write_all(&question));
        let answer = threads.spawn(move || io::read_to_string(stdout));
        supervise(&mut child, limits.time, is_abandoned);
        answer.join().ok().and_then(|answer| serde_json::from_str(&answer.ok()?).ok()).ok_or(Failure::Ended)
    })
}

/// In the child, returns the parent's question, and its size in bytes.
pub fn question<T: DeserializeOwned>() -> io::Result<(T, usize)> {
    let json = io::read_to_string(io::stdin())?;
    Ok((serde_json::from_str(&json)?, json.len()))
}

/// In the child, hands the answer to the parent.
pub fn answer(answer: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(io::stdout(), answer)?;
    io::stdout().flush()
}

/// Returns once the child has ended, and ends it if its time is up or its work is abandoned.
fn supervise(child: &mut Child, time: Duration, is_abandoned: Abandoned) {
    let started = Instant::now();
    while matches!(child.try_wait(), Ok(None)) && started.elapsed() < time && !is_abandoned() {
        // A child that has run for long is unlikely to end in the next moment.
        std::thread::sleep((started.elapsed() / 16).clamp(POLL, POLL * 25));
    }
    drop(child.kill());
    drop(child.wait());
}

#[cfg(unix)]
fn lower_priority(process: u32) {
    /// A process this nice still gets a tenth of a busy core.
    const NICENESS: i32 = 10;
    let _ = rustix::process::setpriority_process(rustix::process::Pid::from_raw(process as i32), NICENESS);
}

#[cfg(not(unix))]
fn lower_priority(_: u32) {}
