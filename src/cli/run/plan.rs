//! The full configuration of a run, and the opening of its model.

use std::path::PathBuf;
use std::time::Duration;

use super::{Source, Terminal};
use crate::background_model;
use claw_agent::Options;
use claw_assistant::AgentPermissions;
use claw_chat::Model;
use claw_engine::Settings;
use claw_home::{Home, ShellConfig};
use claw_tools::Effect;

/// The full configuration of a run, validated before the model is loaded.
pub struct Plan {
    pub home: Home,
    /// The folder that the agent works in.
    pub folder: PathBuf,
    pub source: Source,
    pub settings: Settings,
    /// How long a model file stays loaded in the background after the run. With zero, this process loads it.
    pub keep: Duration,
    pub options: Options,
    pub json: bool,
    pub is_quiet: bool,
    /// The most powerful effect that a tool may have without approval.
    pub approved: Effect,
    pub has_web: bool,
    pub shell: ShellConfig,
    pub permissions: AgentPermissions,
}

impl Plan {
    /// Opens the model, and tells `terminal` which it is. A file goes to the background model if that can take it.
    pub async fn open_model(&self, terminal: &mut Terminal) -> anyhow::Result<Box<dyn Model>> {
        if let Source::File(file) = &self.source {
            terminal.loading(&file.name);
            if self.keep.is_zero() {
                background_model::release(&self.home).await;
            } else if let Some((model, loaded)) =
                background_model::open(&self.home, file, &self.settings, self.keep).await?
            {
                terminal.loaded(&file.name, &loaded.description, loaded.window, loaded.threads);
                return Ok(model);
            }
        }
        self.source.open(&self.settings, Some(terminal)).await
    }
}
