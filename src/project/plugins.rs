//! Sends events to the project's plugins. They are called like the assistant's hooks, except that their output is used.

use std::time::Duration;

use anyhow::{Context, bail};
use serde_json::{Value, json};

use super::agent_driver::Driver;
use super::overrides::Plugin;
use super::{Control, LogLevel, Project};
use claw_assistant::hooks;
use claw_tools::Workspace;

const PATIENCE: Duration = Duration::from_secs(60);
/// Maximum number of questions that a plugin may ask the model for one event.
const MAX_QUESTIONS: usize = 3;

/// Sends events to the project's plugins.
pub struct Plugins<'a> {
    workspace: &'a Workspace,
    plugins: &'a [Plugin],
    control: &'a Control,
    driver: &'a Driver<'a>,
}

impl<'a> Plugins<'a> {
    pub fn new(project: &'a Project, driver: &'a Driver) -> Self {
        let Project { workspace, plugins, control, .. } = project;
        Self { workspace, plugins, control, driver }
    }

    /// Sends `event` to each plugin in turn, and returns the context with their changes. A plugin that fails or times
    /// out is reported, and changes nothing.
    pub async fn tell(&self, event: &str, mut context: Value) -> Value {
        for plugin in self.plugins {
            match self.converse(plugin, event, context.clone()).await {
                Ok(changed) => context = changed,
                Err(fault) => self
                    .control
                    .log(LogLevel::Bad, &format!("The plugin {} is skipped at {event}: {fault:#}", plugin.name)),
            }
        }
        context
    }

    async fn converse(&self, plugin: &Plugin, event: &str, context: Value) -> anyhow::Result<Value> {
        let mut message = json!({"version": 1, "event": event, "context": context});
        for _ in 0..=MAX_QUESTIONS {
            let printed = hooks::call(&plugin.program, self.workspace.root(), &message, PATIENCE).await?;
            let reply =
                Some(printed.trim()).filter(|text| !text.is_empty()).map(serde_json::from_str::<Value>).transpose();
            let reply = reply.context("what it printed is not JSON")?.unwrap_or_default();
            for (key, value) in reply["context"].as_object().into_iter().flatten() {
                let same_type = |old: &&mut Value| std::mem::discriminant(&**old) == std::mem::discriminant(value);
                *message["context"]
                    .get_mut(key)
                    .filter(same_type)
                    .with_context(|| format!("the context has no {key} of that type"))? = value.clone();
            }
            reply["log"]
                .as_str()
                .into_iter()
                .for_each(|text| self.control.log(LogLevel::Plain, &format!("{}: {text}", plugin.name)));
            let Some(question) = reply["ask"].as_str() else { return Ok(message["context"].take()) };
            (message["question"], message["answer"]) = (question.into(), self.driver.ask(question, None).await?.into());
        }
        bail!("it asks more than {MAX_QUESTIONS} questions")
    }
}

/// Returns the string at `key` in a plugin context, or an empty string if there is none.
pub fn text(context: &Value, key: &str) -> String {
    context[key].as_str().unwrap_or_default().to_owned()
}
