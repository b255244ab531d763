//! `claw run`: one goal, or a chat.

mod approval;
mod chat;
mod flags;
mod input;
mod screen;
mod source;
mod terminal;

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;
use std::sync::LazyLock;

use anyhow::bail;
use regex::Regex;
use tokio::signal::unix::{SignalKind, signal};

pub use flags::{Flags, Plan, PromptFlags, read_json};
pub use source::Source;
use terminal::Terminal;

use crate::agent::{Agent, Ending, Options};
use crate::chat::Model;
use crate::home::Home;
use crate::store::Store;
use crate::tools::Workspace;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What to do; piped input comes along as context. A model's name may come first
    #[arg(value_name = "GOAL")]
    words: Vec<String>,
    #[command(flatten)]
    flags: Flags,
}

pub async fn run(Args { mut words, mut flags }: Args, home: &Home) -> anyhow::Result<ExitCode> {
    if flags.prompt.model.is_none() && words.first().is_some_and(|word| names_a_model(word, home)) {
        flags.prompt.model = Some(words.remove(0));
    }
    let plan = flags.plan(home)?;
    let (goal, input) = match (words.join(" "), input::piped().await?) {
        _ if words.is_empty() && io::stdin().is_terminal() => {
            let session = Session::open(plan, Path::new(".")).await?;
            return tokio::select! {
                outcome = chat::run(session, home) => outcome,
                () = termination()? => Ok(exit_code(Some(&Ending::Interrupted))),
            };
        }
        (goal, input) if !goal.trim().is_empty() => (goal, input),
        (_, Some(input)) => (input, None),
        (_, None) => bail!("there is no goal; give one, as in `claw run \"What is in this folder?\"`"),
    };
    let mut session = Session::open(plan, Path::new(".")).await?;
    let ending = session.turn(&goal, input.as_deref(), termination()?).await;
    Ok(exit_code(ending.as_ref()))
}

/// A command of the agent's must not outlive claw, so these signals are caught as Ctrl-C is.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    // Under nohup, which takes the terminal away, a hang-up has to stay ignored.
    let other = if io::stderr().is_terminal() { SignalKind::hangup() } else { SignalKind::terminate() };
    let (mut terminate, mut hang_up) = (signal(SignalKind::terminate())?, signal(other)?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = hang_up.recv() => {}
        }
    })
}

/// A word that only looks like a model's name counts too, so that a typing error gets advice and is not a goal.
fn names_a_model(word: &str, home: &Home) -> bool {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)^(?:[a-z][\w.-]*:[\w.-]+|\S+\.gguf)$").expect("it is valid"));
    NAME.is_match(word) || Store::new(home).knows(word) || (word.ends_with(".gguf") && Path::new(word).is_file())
}

pub fn exit_code(ending: Option<&Ending>) -> ExitCode {
    ExitCode::from(match ending {
        Some(Ending::Answered { .. }) => 0,
        None | Some(Ending::Silent) => 1,
        Some(Ending::OutOfSteps) => 3,
        Some(Ending::OutOfTokens) => 4,
        Some(Ending::Refused) => 5,
        Some(Ending::Interrupted) => 130,
    })
}

/// A model, a conversation with it, and the terminal that shows it.
pub struct Session {
    model: Box<dyn Model>,
    agent: Agent,
    terminal: Terminal,
    workspace: Workspace,
    options: Options,
}

impl Session {
    pub async fn open(Plan { source, settings, options, json, approved }: Plan, folder: &Path) -> anyhow::Result<Self> {
        let workspace = Workspace::open(folder)?;
        let mut terminal = Terminal::new(json, approved);
        let model = source.open(settings, &mut terminal).await?;
        let agent = Agent::new(workspace.clone(), options.clone(), model.window());
        Ok(Self { model, agent, terminal, workspace, options })
    }

    /// Works on a goal until it ends, or Ctrl-C or `stop` ends it. `None` after an error, which has been shown.
    pub async fn turn(&mut self, goal: &str, input: Option<&str>, stop: impl Future) -> Option<Ending> {
        self.agent.ask(goal, input);
        let outcome = tokio::select! {
            outcome = self.agent.run(self.model.as_ref(), &mut self.terminal) => outcome,
            _ = tokio::signal::ctrl_c() => Ok(Ending::Interrupted),
            _ = stop => Ok(Ending::Interrupted),
        };
        self.terminal.end(&outcome);
        outcome.ok()
    }

    fn forget(&mut self) {
        self.agent = Agent::new(self.workspace.clone(), self.options.clone(), self.model.window());
    }
}
