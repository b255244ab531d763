//! `claw agents` and `claw providers`: list the configured agents and the models of remote providers.

use std::process::ExitCode;

use anstream::eprintln;

use super::list::table;
use super::{escape_control_chars, print};
use claw_assistant::AgentPermissions;
use claw_home::{AgentConfig, Home};
use claw_providers::Provider;

pub fn run(home: &Home) -> anyhow::Result<ExitCode> {
    let row = |agent: AgentConfig| {
        let word = |word: &dyn std::fmt::Debug| format!("{word:?}").to_lowercase();
        let tools = agent.deny.iter().fold(word(&agent.tools), |tools, denied| format!("{tools} -{denied}"));
        let (model, about) =
            (agent.model.unwrap_or("default".into()), agent.description.or(agent.name).unwrap_or_default());
        [agent.id, model, tools, word(&agent.approve), agent.spawn.join(","), about]
            .map(|cell| escape_control_chars(&cell))
    };
    super::config::warn_of_faults(home, Some("agents"));
    let head = ["ID", "MODEL", "TOOLS", "APPROVES", "STARTS", "DESCRIPTION"].map(String::from);
    print(&table(
        &[head].into_iter().chain(AgentPermissions::all(&home.config()?).into_iter().map(row)).collect::<Vec<_>>(),
    ))
}

/// Lists the models of the configured providers and of other model servers running on this machine.
pub async fn providers(home: &Home) -> anyhow::Result<ExitCode> {
    let config = home.config()?;
    let mut models: Vec<_> = Provider::running(&config).await.into_iter().flat_map(|(_, models)| models).collect();
    for (name, settings) in &config.providers {
        match Provider::new(name, settings.clone()).models().await {
            Ok(listed) => models.extend(listed),
            Err(error) => eprintln!("warning: {name}: {}", escape_control_chars(&error.to_string())),
        }
    }
    models.sort();
    models.dedup();
    if models.is_empty() {
        eprintln!("No other server has a model. `claw config set providers.NAME.url URL` adds one.");
    }
    print(&models.iter().map(|model| format!("{}\n", escape_control_chars(model))).collect::<String>())
}
