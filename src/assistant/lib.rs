//! Personalises the agent with a profile, a memory, skills, hooks and permissions.

#[macro_use]
extern crate claw_util;

mod hook_failure;
pub mod hooks;
pub mod memory;
mod models;
mod permissions;
pub mod profile;
pub mod purge;
pub mod skills;
#[cfg(test)]
mod tests;
mod text;
mod toolbox;

use std::sync::Arc;

use serde_json::json;

pub use hook_failure::HookFailure;
pub use hooks::Hooks;
pub use memory::Memory;
pub use models::{Models, advisor};
pub use permissions::{AgentError, AgentPermissions};
pub use skills::Skills;
pub use toolbox::{CONTENT_CACHE, ToolSet, Toolbox, find_sense_models_with};

use claw_agent::{Agent, Brief, Event, Frontend};
use claw_home::{Database, Home, HomeError, WebConfig};
use claw_tools::{Registry, Workspace};
pub use text::uncommented;

/// Adds a home's memory, skills, web tools and hooks to an agent.
#[derive(Clone)]
pub struct Assistant {
    home: Home,
    /// The memory, or `None` if there is no database.
    memory: Option<Arc<Memory>>,
    web: WebConfig,
    has_desktop: bool,
    permissions: AgentPermissions,
    /// The hooks, which are set only for work that is done for a user.
    hooks: Option<Hooks>,
}

impl Assistant {
    pub fn open(home: &Home, database: Option<Database>) -> Result<Self, HomeError> {
        let memory = database.map(|database| Arc::new(Memory::new(home, database)));
        let config = home.config()?;
        Ok(Self {
            home: home.clone(),
            memory,
            web: config.web,
            has_desktop: config.desktop.on,
            permissions: AgentPermissions::default(),
            hooks: None,
        })
    }

    /// Removes the tools that `permissions` does not permit from `registry`, and reports calls of the others to the hooks.
    pub fn act_as(&mut self, permissions: &AgentPermissions, workspace: &Workspace, registry: &mut Registry) {
        let hooks = Hooks::of(&self.home, json!({"agent": permissions.agent().id, "folder": workspace.key()}));
        permissions.confine(registry);
        hooks.watch(registry);
        (self.permissions, self.hooks) = (permissions.clone(), Some(hooks));
    }

    /// Turns the hooks off, for a goal that is only inspected and not run.
    #[must_use]
    pub fn without_hooks(self) -> Self {
        Self { hooks: None, ..self }
    }

    /// Registers the memory, web and desktop tools. Each is offered only for a goal that needs it.
    pub fn equip(&self, registry: &mut Registry, workspace: &Workspace, result_bytes: usize) {
        self.memory.iter().for_each(|memory| memory::register(memory, registry));
        claw_web::register(&self.web, workspace, registry, result_bytes);
        if self.has_desktop {
            claw_desktop::register(workspace, registry, result_bytes);
        }
    }

    /// Adds recalled notes and a matching skill to the agent's current goal. Anything that cannot be read is skipped
    /// with a warning.
    pub async fn brief(&self, agent: &mut Agent, frontend: &mut impl Frontend) {
        self.brief_with(None, agent, frontend).await;
    }

    /// Like [`Self::brief`], but a `chosen` skill takes the place of the one that matches.
    pub async fn brief_with(&self, chosen: Option<&skills::Skill>, agent: &mut Agent, frontend: &mut impl Frontend) {
        let Some(words) = agent.conversation().goals.last().map(|goal| goal.words.clone()) else { return };
        agent.goal().agents =
            Some(self.permissions.ids()).filter(|ids| *ids != AgentPermissions::default().ids()).unwrap_or_default();
        if let (Some(hooks), [_]) = (&self.hooks, &agent.conversation().goals[..]) {
            hooks.tell("new_conversation", json!({"message": words})).await;
        }
        if self.permissions.agent().minimal_prompt {
            agent.goal().brief.skill = chosen.map(skills::Skill::instructions);
            return;
        }
        let (mut brief, mut faults) = (Brief::default(), Vec::new());
        if let Some(memory) = self.memory.as_ref().filter(|_| self.permissions.admits("memory_search")) {
            match memory.recall(&words).await {
                Ok(found) => {
                    brief.recalled = found.notes.iter().map(|note| format!("- {note}")).collect();
                    faults.extend(found.faults);
                }
                Err(error) => faults.push(error.to_string()),
            }
            brief.notes = memory.latest();
        }
        match Skills::of(&self.home) {
            Ok(skills) => {
                if let Some(skill) = chosen.or_else(|| skills.relevant_to(&words)) {
                    frontend.show(Event::Note { text: format!("The skill {} is used.", skill.name) });
                    let limit = skills::MAX_BODY_BYTES;
                    faults.extend(
                        skill.is_cut().then(|| format!("the model gets only the first {limit} bytes of that skill")),
                    );
                    brief.skill = Some(skill.instructions());
                }
                faults.extend(skills.faults);
            }
            Err(error) => faults.push(error.to_string()),
        }
        faults.iter().for_each(|fault| frontend.show(Event::Note { text: format!("warning: {fault}") }));
        agent.goal().brief = brief;
    }
}
