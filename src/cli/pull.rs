//! `claw pull`: fetches or imports a model.

use std::io::IsTerminal;
use std::num::NonZeroU64;
use std::process::ExitCode;

use anstream::eprintln;
use bytesize::ByteSize;
use clap::builder::NonEmptyStringValueParser;

use super::meter::Meter;
use super::output::size;
use super::run::approval::{self, Answer};
use claw_engine::store::{Kind, PullOptions, Pulled, Store, StoreError};
use claw_home::Home;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A name from `claw list --all`, hf.co/OWNER/REPO[:QUANT], or a folder of safetensors
    model: String,
    /// Quantisation, such as Q8_0; replaces a different installed one [default: Q4_K_M, Q8_0 below 1B]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    quant: Option<String>,
    /// Install the model under this name
    #[arg(long)]
    name: Option<String>,
    /// Limit the download to this many bytes per second, such as 500K or 2M
    #[arg(long, value_name = "RATE", value_parser = rate)]
    limit_rate: Option<NonZeroU64>,
    /// Pull the model even if it is too large for this machine's memory
    #[arg(long)]
    force: bool,
    /// Leave out the projector (mmproj) with which the model sees images; a later pull adds it
    #[arg(long)]
    no_mmproj: bool,
    /// Warm the prompt cache after the pull without asking; =false skips the offer
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    warm: Option<bool>,
}

pub async fn run(args: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let Args { model, quant, name, limit_rate, force, no_mmproj, warm } = args;
    let options = PullOptions { quant, name, limit_rate, force, no_projector: no_mmproj };
    let pulled = pull_with(home, &model, &options).await?;
    let model = pulled.model.manifest;
    if model.kind == Kind::Chat
        && (warm == Some(true) || warm.is_none() && !pulled.was_installed && is_offer_taken(&model.name).await)
    {
        super::cache::warm(Some(model.name), home).await?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn is_offer_taken(model: &str) -> bool {
    let question = "Have it read the agent's instructions now, so that your first goal starts at once?";
    let answer = if std::io::stdin().is_terminal() { approval::ask(question, false).await } else { None };
    if answer.is_none() {
        eprintln!("`claw cache warm {model}` makes its first goal start at once.");
    }
    answer == Some(Answer::Once)
}

/// Pulls a model as `claw pull NAME` does. All messages go to stderr.
pub async fn pull(home: &Home, name: &str) -> Result<Pulled, StoreError> {
    pull_with(home, name, &PullOptions::default()).await
}

async fn pull_with(home: &Home, name: &str, options: &PullOptions) -> Result<Pulled, StoreError> {
    let pulled = claw_engine::store::pull(&Store::new(home), name, options, &Meter::new()).await?;
    announce(&pulled);
    Ok(pulled)
}

pub fn announce(pulled: &Pulled) {
    let model = &pulled.model.manifest;
    let state = if pulled.was_installed { "is already installed" } else { "is installed" };
    let quant = model.quant.as_ref().map(|quant| format!("{quant}, ")).unwrap_or_default();
    let default = if pulled.became_default { ", and is now the default model" } else { "" };
    let projector = if model.projector.is_some() { " with its projector" } else { "" };
    eprintln!("{} {state} ({quant}{}{projector}){default}", model.name, size(model.bytes));
}

fn rate(text: &str) -> Result<NonZeroU64, &'static str> {
    let bytes = text.trim_end_matches("/s").parse::<ByteSize>().ok();
    bytes.and_then(|bytes| NonZeroU64::new(bytes.0)).ok_or("give a number of bytes above 0, such as 500K or 2M")
}
