//! The commands that change how the chat works: its model, its tools and its switches.

use anyhow::bail;

use crate::cli::run::chat::Chat;
use crate::cli::run::offer::plan_or_pull;
use crate::cli::{candidates, print, tools};
use claw_terminal::{Item, pick};

pub async fn model(chat: &mut Chat, argument: &str) -> anyhow::Result<()> {
    let name = if argument.is_empty() { pick_model(chat).await? } else { Some(argument.to_owned()) };
    let Some(name) = name else { return Ok(()) };
    let mut flags = chat.flags.clone().for_model(name);
    let plan = plan_or_pull(&mut flags, &chat.home).await?;
    chat.session.change(plan).await?;
    chat.flags = flags;
    let name = chat.session.plan.source.name();
    chat.session.terminal.note(&format!("The model is now {name}."));
    Ok(())
}

async fn pick_model(chat: &Chat) -> anyhow::Result<Option<String>> {
    if chat.flags.has_url() {
        bail!("give the server's name for the model, as in `/model NAME`");
    }
    let current = chat.session.plan.source.name();
    let mut models = candidates::models(&chat.home);
    models.sort_by_key(|model| model.value != current);
    let item = |model: &candidates::Candidate| Item {
        label: model.value.clone(),
        detail: if model.value == current { "in use".to_owned() } else { model.about.clone() },
    };
    let items: Vec<_> = models.iter().map(item).collect();
    Ok(pick("Model", &items).await.map(|index| models.swap_remove(index).value))
}

pub async fn tools(chat: &mut Chat, argument: &str) -> anyhow::Result<()> {
    let were_on = chat.session.plan.options.tools;
    if argument.is_empty() && were_on {
        return print(&(tools::describe(chat.session.agent.registry()) + tools::LEGEND)).map(drop);
    }
    let are_on = switch(argument)?.unwrap_or(were_on);
    if are_on != were_on {
        let mut flags = chat.flags.clone();
        flags.prompt.no_tools = Some(!are_on);
        chat.session.change(flags.clone().plan(&chat.home)?).await?;
        chat.flags = flags;
    }
    chat.session.terminal.note(if are_on { "Tools are on." } else { "Tools are off, so the model only talks." });
    Ok(())
}

pub fn think(chat: &mut Chat, argument: &str) -> anyhow::Result<()> {
    let is_on = switch(argument)?.unwrap_or(!chat.session.plan.options.think);
    chat.flags.prompt.think = Some(is_on);
    chat.session.set_options(|options| options.think = is_on);
    chat.session.terminal.note(if is_on { "Thinking is on, for a model that can think." } else { "Thinking is off." });
    Ok(())
}

pub fn read_only(chat: &mut Chat, argument: &str) -> anyhow::Result<()> {
    let is_on = switch(argument)?.unwrap_or(!chat.session.plan.options.read_only);
    chat.flags.read_only = Some(is_on);
    chat.session.set_options(|options| options.read_only = is_on);
    let state = if is_on { "Read-only is on, so the agent changes and runs nothing." } else { "Read-only is off." };
    chat.session.terminal.note(state);
    Ok(())
}

/// Reads `on` or `off`. Returns `None` if the argument is empty.
fn switch(argument: &str) -> anyhow::Result<Option<bool>> {
    match argument.to_lowercase().as_str() {
        "" => Ok(None),
        "on" | "true" | "yes" => Ok(Some(true)),
        "off" | "false" | "no" => Ok(Some(false)),
        _ => bail!("say on or off"),
    }
}
