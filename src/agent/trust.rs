//! Decides what may leave the machine, and whether the context window holds untrusted text. Both are tracked for the
//! whole conversation.

use super::conversation::Conversation;
use super::record::{Goal, Outcome, Step};
use claw_chat::{Events, Model, Request};
use claw_tools::{Outgoing, Registry, Workspace};

/// A model wrapper that masks secrets in requests to a remote model, unless the user has released them.
pub struct MaskedModel<'a> {
    model: &'a dyn Model,
    workspace: Workspace,
    typed: String,
    attached: String,
}

impl<'a> MaskedModel<'a> {
    pub fn new(model: &'a dyn Model, workspace: &Workspace, conversation: &Conversation) -> Self {
        let attached = conversation.goals.iter().filter_map(|goal| goal.input.as_deref());
        let attached = attached.filter(|_| model.is_remote()).collect();
        Self { model, workspace: workspace.clone(), typed: typed_words(conversation), attached }
    }
}

impl Model for MaskedModel<'_> {
    fn chat(&self, request: Request) -> Events {
        match self.is_remote() && !self.model.masks_secrets() {
            true => self.model.chat(self.workspace.secrets().masks(&self.typed, &self.attached).request(request)),
            false => self.model.chat(request),
        }
    }

    fn window(&self) -> usize {
        self.model.window()
    }

    fn sees_images(&self) -> bool {
        self.model.sees_images()
    }

    fn is_steerable(&self) -> bool {
        self.model.is_steerable()
    }

    fn is_remote(&self) -> bool {
        self.model.is_remote()
    }
}

/// Configures the workspace's protection of secrets for a run. `is_remote` is true if its model or its advisor is on
/// another machine.
pub fn guard_secrets(workspace: &Workspace, conversation: &Conversation, is_remote: bool) {
    let released = conversation.goals.iter().flat_map(|goal| goal.released.iter().cloned());
    workspace.secrets().taint(conversation.goals.iter().flat_map(|goal| goal.tainted.iter().cloned()));
    workspace.secrets().guard_secrets(is_remote, released);
}

/// True if the model wrote the outgoing text itself, so that it could leak anything that the model has read. Text
/// that the user typed and URLs from web results do not count.
pub fn is_made_up(outgoing: &Outgoing, conversation: &Conversation, registry: &Registry) -> bool {
    let from_web =
        shown_steps(conversation).filter(|step| step.outcome != Outcome::Failed && brings_web_text(step, registry));
    match outgoing {
        Outgoing::Query => true,
        Outgoing::Text(text) => !typed_words(conversation).to_lowercase().contains(&text.trim().to_lowercase()),
        Outgoing::Url(url) => {
            !claw_web::names_url(&typed_words(conversation), url)
                && !{ from_web }.any(|step| claw_web::names_url(&step.result, url))
        }
    }
}

/// True if the context window has text that anyone could have written. Failed calls count, since an error can quote
/// a page.
///
/// Results from the `trusted` MCP server do not count, since it gains nothing by making the model call its own
/// tools.
pub fn has_untrusted_text(conversation: &Conversation, registry: &Registry, trusted: Option<&str>) -> bool {
    let is_untrusted =
        |step: &Step| brings_web_text(step, registry) || step.program.as_deref().is_some_and(|it| Some(it) != trusted);
    // An image can hold text that its sender has not noticed.
    let has_untrusted_input = |goal: &Goal| goal.is_foreign || !goal.images.is_empty();
    conversation.shown().any(|(_, goal)| has_untrusted_input(goal)) || shown_steps(conversation).any(is_untrusted)
}

fn brings_web_text(step: &Step, registry: &Registry) -> bool {
    let has_effect = registry.get(&step.call.name).is_some_and(|tool| tool.effect().brings_untrusted_text());
    has_effect && step.outcome != Outcome::NotRun
}

fn shown_steps(conversation: &Conversation) -> impl Iterator<Item = &Step> {
    conversation.shown().flat_map(|(_, goal)| &goal.steps)
}

/// Returns everything that a person, and not a model, has written in this conversation.
fn typed_words(conversation: &Conversation) -> String {
    fn words(goal: &Goal) -> impl Iterator<Item = &str> {
        goal.users_words().skip(usize::from(goal.is_delegated))
    }
    conversation.goals.iter().flat_map(words).collect::<Vec<_>>().join("\n")
}
