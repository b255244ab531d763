//! `claw run`: works on one goal, or starts an interactive chat.

pub mod approval;
mod chat;
mod each;
mod exit_code;
mod flags;
mod input;
mod screen;
mod session;
mod source;
mod terminal;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::LazyLock;

use anyhow::bail;
use regex::Regex;

pub use flags::{Flags, Plan, PromptFlags, read_json};
pub use session::Session;
pub use source::{Nearest, Source};
pub use terminal::Terminal;

use super::signals::termination;
use claw_agent::StopReason;
use claw_assistant::Toolbox;
use claw_engine::store::Store;
use claw_home::Home;
pub use exit_code::exit_code;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What to do; piped input is added as context. A model name may come first
    #[arg(value_name = "GOAL")]
    words: Vec<String>,
    /// Continue this folder's latest conversation; without a goal, resume its unfinished one
    #[arg(short, long = "continue")]
    continues: bool,
    /// Like --continue, for a conversation from `claw history`
    #[arg(short, long, value_name = "ID", conflicts_with = "continues")]
    resume: Option<i64>,
    /// Attach a file in any format that claw reads, like piped input; may be repeated
    #[arg(short, long = "file", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// Run the goal on each file in a folder or quoted glob, and print one row per file
    #[arg(long, value_name = "GLOB", conflicts_with_all = ["continues", "resume", "files"])]
    each: Option<String>,
    /// Output format for --each [default: csv]
    #[arg(long, requires = "each", ignore_case = true)]
    format: Option<each::Format>,
    #[command(flatten)]
    flags: Flags,
}

pub async fn run(
    Args { mut words, continues, resume, files, each, format, mut flags }: Args,
    home: &Home,
) -> anyhow::Result<ExitCode> {
    if flags.prompt.model.is_none() && words.first().is_some_and(|word| names_a_model(word, home)) {
        flags.prompt.model = Some(words.remove(0));
    }
    let place = flags.permissions(&home.config()?)?.place();
    let earlier = (continues || resume.is_some()).then(|| session::earlier(resume, home, &place)).transpose()?;
    flags.inherited_agents = earlier.iter().map(|stored| session::agents_of(stored, home)).next().transpose()?;
    let plan = flags.plan(home)?;
    let toolbox = Toolbox::persistent(home, &plan.permissions.place(), plan.shell.clone())?;
    earlier.iter().try_for_each(|stored| session::check_folder(stored, &toolbox.workspace))?;
    if let Some(pattern) = each {
        return each::run(&pattern, &words, format.unwrap_or_default(), plan, &toolbox.workspace, home).await;
    }
    if words.is_empty() && !files.is_empty() {
        bail!("--file needs a goal, as in `claw run --file report.pdf \"Summarise it\"`");
    }
    let is_chat = words.is_empty() && io::stdin().is_terminal();
    let attached = input::attached(&files, &toolbox.workspace, plan.options.tools)?;
    let goal = match (words.join(" "), input::piped().await?) {
        (goal, piped) if !goal.trim().is_empty() => {
            let input = attached.texts.into_iter().chain(piped).reduce(|all, next| format!("{all}\n\n{next}"));
            Some((attached.names.into_iter().fold(goal, |goal, name| format!("{goal} ({name})")), input))
        }
        (_, input) => input.map(|input| (input, None)),
    };
    if goal.is_none() && !is_chat && earlier.as_ref().is_none_or(|it| it.conversation.unfinished().is_none()) {
        bail!("there is no goal; give one, as in `claw run \"What is in this folder?\"`");
    }
    let mut session = Session::open(plan, toolbox, Some(home), earlier).await?;
    match goal {
        Some((goal, input)) => session.ask(&goal, input.as_deref()).await,
        None if !is_chat => _ = session.agent.resume(),
        None => {
            return tokio::select! {
                outcome = chat::run(session, home) => outcome,
                () = termination()? => Ok(exit_code(Some(&StopReason::Interrupted))),
            };
        }
    }
    Ok(exit_code(session.work(termination()?).await.as_ref()))
}

/// True if `word` names a model or looks like a model name. A mistyped name then gets a helpful error instead of being
/// treated as a goal.
fn names_a_model(word: &str, home: &Home) -> bool {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)^(?:[a-z][\w.-]*:[\w.-]+|\S+\.gguf)$").expect("it is valid"));
    NAME.is_match(word) || Store::new(home).knows(word) || (word.ends_with(".gguf") && Path::new(word).is_file())
}
