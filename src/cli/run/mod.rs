//! `claw run` and `claw chat`: work on one goal, or start an interactive chat.

pub mod approval;
mod attachments;
mod chat;
mod commands;
mod each;
mod exit_code;
mod flags;
mod input;
mod mentions;
mod offer;
mod own_command;
mod plan;
mod session;
mod source;
mod terminal;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};

pub use flags::{Flags, PromptFlags, read_json};
pub use plan::Plan;
pub use session::Session;
pub use source::{Nearest, Source};
pub use terminal::Terminal;

use super::signals::{interruption, termination};
use attachments::Attachments;
use chat::Chat;
use claw_agent::{History, StopReason, Stored};
use claw_assistant::Toolbox;
use claw_chat::Image;
use claw_engine::store::Store;
use claw_home::Home;
use claw_tools::Workspace;
pub use exit_code::exit_code;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What to do; piped input is added as context. A model name may come first
    #[arg(value_name = "GOAL")]
    words: Vec<String>,
    /// Print only the answer
    #[arg(short, long)]
    quiet: bool,
    /// Run the goal on each file in a folder or quoted glob, and print one row per file
    #[arg(long, value_name = "GLOB", conflicts_with_all = ["continues", "resume", "files", "images"])]
    each: Option<String>,
    /// Output format for --each [default: csv]
    #[arg(long, requires = "each", ignore_case = true)]
    format: Option<each::Format>,
    #[command(flatten)]
    start: Start,
}

#[derive(Debug, clap::Args)]
pub struct ChatArgs {
    /// The same as --model
    #[arg(value_name = "MODEL", conflicts_with = "model")]
    name: Option<String>,
    #[command(flatten)]
    start: Start,
}

/// The flags that say how a conversation starts.
#[derive(Debug, clap::Args)]
struct Start {
    /// Continue this folder's latest conversation; without a goal, resume its unfinished one
    #[arg(short, long = "continue")]
    continues: bool,
    /// Like --continue, for a conversation from `claw history`, in its own folder
    #[arg(short, long, value_name = "ID", conflicts_with = "continues")]
    resume: Option<i64>,
    /// Attach a file in any format that claw reads, like piped input; may be repeated
    #[arg(short, long = "file", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// Attach a PNG, JPEG, WebP or GIF image; may be repeated
    #[arg(short, long = "image", value_name = "PATH")]
    images: Vec<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

pub async fn run(Args { mut words, quiet, each, format, mut start }: Args, home: &Home) -> anyhow::Result<ExitCode> {
    if start.flags.prompt.model.is_none() && words.first().is_some_and(|word| names_a_model(word, home)) {
        start.flags.prompt.model = Some(words.remove(0));
    }
    let has_files = !start.files.is_empty() || !start.images.is_empty();
    if words.is_empty() && !start.files.iter().all(|file| Image::has_extension(file)) {
        bail!("--file needs a goal, as in `claw run --file report.pdf \"Summarise it\"`");
    } else if words.is_empty() && !has_files && each.is_none() && io::stdin().is_terminal() {
        return chat(ChatArgs { name: None, start }, home).await;
    }
    let earlier = start.earlier(home)?;
    let mut attached = start.check_files()?;
    let plan = Plan { is_quiet: quiet, ..offer::plan_or_pull(&mut start.flags, home).await? };
    let toolbox = Toolbox::persistent(home, &plan.folder, plan.shell.clone())?;
    if let Some(pattern) = each {
        return each::run(&pattern, &words, format.unwrap_or_default(), plan, &toolbox.workspace, home).await;
    }
    let (goal, piped) = match (words.join(" "), input::piped().await?) {
        (goal, piped) if !goal.trim().is_empty() => (goal, piped),
        (_, piped) => (piped.unwrap_or_default(), None),
    };
    let has_goal = !goal.is_empty() || has_files;
    if !has_goal && earlier.as_ref().is_none_or(|it| it.conversation.unfinished().is_none()) {
        bail!("there is no goal; give one, as in `claw run \"What is in this folder?\"`");
    }
    let mut session = open(plan, toolbox, earlier).await?;
    let mut stop = std::pin::pin!(termination()?);
    if has_goal {
        tokio::select! {
            biased;
            files = session.attach(&start.files) => attached.extend(files?),
            () = interruption(&mut stop) => return Ok(exit_code(Some(&StopReason::Interrupted))),
        }
        piped.into_iter().for_each(|text| attached.add_text(text));
        session.ask(&goal, attached, None).await;
    } else {
        session.agent.resume();
    }
    Ok(exit_code(session.work(stop).await.as_ref()))
}

pub async fn chat(ChatArgs { name, mut start }: ChatArgs, home: &Home) -> anyhow::Result<ExitCode> {
    ensure!(io::stdin().is_terminal(), "the chat needs a terminal; `claw run` takes piped input");
    start.flags.prompt.model = name.or(start.flags.prompt.model);
    let earlier = start.earlier(home)?;
    let mut pending = start.check_files()?;
    let plan = offer::plan_or_pull(&mut start.flags, home).await?;
    let toolbox = Toolbox::persistent(home, &plan.folder, plan.shell.clone())?;
    let mut session = open(plan, toolbox, earlier).await?;
    pending.extend(session.attach(&start.files).await?);
    let chat = Chat { session, flags: start.flags, home: home.clone(), pending, is_over: false };
    tokio::select! {
        outcome = chat.run() => outcome,
        () = termination()? => Ok(exit_code(Some(&StopReason::Interrupted))),
    }
}

async fn open(plan: Plan, toolbox: Toolbox, earlier: Option<Stored>) -> anyhow::Result<Session> {
    let here = Workspace::open(Path::new(".")).map(|here| here.key()).ok();
    let is_elsewhere = earlier.is_some() && here != Some(toolbox.workspace.key());
    let home = plan.home.clone();
    let mut session = Session::open(plan, toolbox, Some(&home), earlier).await?;
    if is_elsewhere {
        session.announce_folder();
    }
    Ok(session)
}

impl Start {
    /// Loads the conversation to go on with, if there is one, and makes the flags follow its agent and its folder.
    fn earlier(&mut self, home: &Home) -> anyhow::Result<Option<Stored>> {
        if !self.continues && self.resume.is_none() {
            return Ok(None);
        }
        let history = History(home.database()?);
        let here = Workspace::open(&self.flags.permissions(&home.config()?)?.place())?.key();
        let id = (self.resume.or(history.own_ids(Some(&here))?.first().copied()))
            .context("there is no conversation in this folder; `claw history` lists all, and --resume takes one")?;
        let stored = crate::cli::history::stored(&history, id)?;
        self.flags.resume(&stored, home)?;
        Ok(Some(stored))
    }

    /// Fails for a file that is missing, before a model is loaded. Returns the images of `--image`.
    fn check_files(&self) -> anyhow::Result<Attachments> {
        self.files.iter().try_for_each(|file| attachments::real_file(file).map(drop))?;
        let mut attachments = Attachments::default();
        self.images.iter().try_for_each(|file| attachments.add_image(file))?;
        Ok(attachments)
    }
}

/// True if `word` names a model or looks like a model name. A mistyped name then gets a helpful error instead of being
/// treated as a goal.
fn names_a_model(word: &str, home: &Home) -> bool {
    let is_one_word = !word.contains(char::is_whitespace);
    is_one_word && regex!(r"(?i)^(?:[a-z][\w.-]*:[\w.-]+|\S+\.gguf)$").is_match(word)
        || Store::new(home).knows(word)
        || (word.ends_with(".gguf") && Path::new(word).is_file())
}
