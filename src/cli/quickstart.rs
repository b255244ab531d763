//! `claw quickstart`: pulls a model that fits this machine, and checks it on a small task.

use std::process::ExitCode;

use anstream::eprintln;
use anyhow::bail;
use bytesize::ByteSize;

use super::escape_control_chars;
use super::pull::pull;
use super::run::{Flags, Session, exit_code};
use super::signals::termination;
use crate::background_model;
use claw_agent::StopReason;
use claw_assistant::Toolbox;
use claw_assistant::memory::MULTILINGUAL;
use claw_engine::machine;
use claw_engine::store::{Catalog, Entry};
use claw_home::Home;
use claw_providers::Provider;
use claw_tools::Effect;

const FILE: &str = "shop.toml";
const BEFORE: &str = "name = \"Corner Bakery\"\nopens = \"07:30\"\ncloses = \"17:00\"\n";
const GOAL: &str = "The shop now closes at 18:00. Update shop.toml.";

pub async fn run(home: &Home) -> anyhow::Result<ExitCode> {
    for (provider, models) in Provider::running(&home.config()?).await {
        let (name, model) = (provider.name, escape_control_chars(&models[0]));
        eprintln!(
            "{name} runs on this machine. To use it in place of a download, press Ctrl-C, and run: claw use {model}"
        );
    }
    background_model::release(home).await;
    let starters = starters(home)?;
    let memory = ByteSize(machine::memory().available).display().si();
    eprintln!("The best model that fits {memory} of available memory is {}.", starters[0].name);
    let model = pull_first(&starters, home).await?;
    eprintln!("A second, small model lets claw search your files by meaning, in any language.");
    if let Err(error) = pull(home, MULTILINGUAL).await {
        eprintln!("warning: files are searched by their words alone until `claw pull {MULTILINGUAL}` works: {error}");
    }
    let folder = tempfile::Builder::new().prefix("claw-quickstart-").tempdir()?;
    let file = folder.path().join(FILE);
    std::fs::write(&file, BEFORE)?;
    eprintln!("\nA first task, in a scratch folder: {GOAL}");

    let mut flags = Flags::default();
    flags.prompt.model = Some(model.clone());
    let mut plan = flags.plan(home)?;
    plan.options.tools = true;
    // Approve only writes: file tools cannot leave the scratch folder, but a command could.
    plan.approved = Effect::Write;
    let toolbox = Toolbox::ephemeral(home, folder.path(), plan.shell.clone())?;
    let mut session = Session::open(plan, toolbox, None, None).await?;
    session.agent.ask(GOAL, None);
    let stop_reason = session.work(termination()?).await;
    if !matches!(stop_reason, Some(StopReason::Answered { .. })) {
        return Ok(exit_code(stop_reason.as_ref()));
    }
    if std::fs::read_to_string(&file).unwrap_or_default() != BEFORE.replace("17:00", "18:00") {
        bail!("claw is set up, but {model} did not make that change properly; try again, or pull a larger model");
    }
    eprintln!("\nThe change is right, and claw is ready. In a folder of yours, try: claw run \"What is in here?\"");
    Ok(ExitCode::SUCCESS)
}

/// Returns the catalog's starters that fit in memory, best first. There is at least one.
pub fn starters(home: &Home) -> anyhow::Result<Vec<Entry>> {
    let available = machine::memory().available;
    let starters: Vec<_> = Catalog::load(home)?.starters(available).into_iter().cloned().collect();
    if starters.is_empty() {
        let memory = ByteSize(available).display().si();
        bail!("no model in the catalog fits the {memory} of memory that is available; close other programs");
    }
    Ok(starters)
}

/// Pulls the first of `starters` that the hub does not refuse, and returns its name.
pub async fn pull_first(starters: &[Entry], home: &Home) -> anyhow::Result<String> {
    for (rank, entry) in starters.iter().enumerate() {
        if rank > 0 {
            eprintln!("The next model that fits is {}.", entry.name);
        }
        match pull(home, &entry.name).await {
            Ok(pulled) => return Ok(pulled.model.manifest.name),
            Err(error) if error.is_refusal() => eprintln!("The hub refuses it: {error}"),
            Err(error) => return Err(error.into()),
        }
    }
    bail!("the hub refuses every model that fits; check HF_ENDPOINT and HF_TOKEN, or use `claw run --model FILE.gguf`")
}
