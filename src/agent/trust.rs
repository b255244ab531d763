//! Decides what may leave the machine, and whether the context window holds untrusted text. Both are tracked for the
//! whole conversation.

use super::record::{Goal, Outcome, Step};
use super::{Agent, Approval, Frontend, Need};
use claw_chat::{Events, Model, Request};
use claw_tools::{Effect, Outgoing, Output, Preview, Workspace};

/// A model wrapper that masks secrets in requests to a remote model, unless the user has released them.
pub struct Guarded<'a> {
    model: &'a dyn Model,
    workspace: Workspace,
    typed: String,
    attached: String,
}

impl Model for Guarded<'_> {
    fn chat(&self, request: Request) -> Events {
        match self.is_remote() {
            true => self.model.chat(self.workspace.secrets().masks(&self.typed, &self.attached).request(request)),
            false => self.model.chat(request),
        }
    }

    fn window(&self) -> usize {
        self.model.window()
    }

    fn is_steerable(&self) -> bool {
        self.model.is_steerable()
    }

    fn is_remote(&self) -> bool {
        self.model.is_remote()
    }
}

impl Agent {
    /// Configures the workspace's protection of secrets for this conversation and this model.
    pub(super) fn guard_secrets(&self, model: &dyn Model) {
        let is_remote = model.is_remote() || self.advisor.as_ref().is_some_and(|advisor| advisor.model.is_remote());
        let released = self.conversation.goals.iter().flat_map(|goal| goal.released.iter().cloned());
        self.workspace.secrets().taint(self.conversation.goals.iter().flat_map(|goal| goal.tainted.iter().cloned()));
        self.workspace.secrets().guard_secrets(is_remote, released);
    }

    pub(super) fn guarded<'a>(&self, model: &'a dyn Model) -> Guarded<'a> {
        let attached = self.conversation.goals.iter().filter_map(|goal| goal.input.as_deref());
        let attached = attached.filter(|_| model.is_remote()).collect();
        Guarded { model, workspace: self.workspace.clone(), typed: self.typed_words(), attached }
    }

    /// Asks the user whether a secret file may be sent to the model. An approval holds for the rest of the
    /// conversation.
    pub(super) async fn seek_release(&mut self, path: String, frontend: &mut impl Frontend) -> Approval {
        let preview = Preview::Secret(path.clone());
        self.save(frontend);
        frontend.show(preview.clone().into());
        let approval = frontend.approve(&preview, Need::Secret).await;
        if approval == Approval::Yes {
            self.workspace.secrets().release_secret(&path);
            self.goal().released.push(path);
        }
        approval
    }

    /// Restores the withheld output of a command that read secret files, if the user releases all of them. Otherwise,
    /// the files that the command changed are treated as secret too.
    pub(super) async fn settle_withheld(&mut self, output: &mut Output, frontend: &mut impl Frontend) {
        let changes = [self.conversation.last_step().changes.as_slice(), &output.changes].concat();
        self.taint(self.workspace.secrets().moved_secrets(&changes));
        let Some(withheld) = output.withheld.take() else { return };
        // The result is recorded before the user is asked, so that after a restart the command is known to have
        // finished.
        self.conversation.last_step().settle(Some(Effect::Run), output.clone());
        // A command that printed nothing leaves nothing to ask about.
        let mut is_released = withheld.text != output.text;
        for path in withheld.paths {
            is_released = is_released && self.seek_release(path, frontend).await == Approval::Yes;
        }
        if is_released {
            output.text = withheld.text;
        } else {
            self.taint(changes.into_iter().map(|change| change.path).collect());
        }
    }

    fn taint(&mut self, paths: Vec<String>) {
        self.workspace.secrets().taint(paths.clone());
        self.goal().tainted.extend(paths);
    }

    /// True if the model wrote the outgoing text itself, so that it could leak anything that the model has read. Text
    /// that the user typed and URLs from web results do not count.
    pub(super) fn is_made_up(&self, outgoing: &Outgoing) -> bool {
        let from_web = self.shown_steps().filter(|step| step.outcome != Outcome::Failed && self.brings_web_text(step));
        match outgoing {
            Outgoing::Query => true,
            Outgoing::Text(text) => !self.typed_words().to_lowercase().contains(&text.trim().to_lowercase()),
            Outgoing::Url(url) => {
                !claw_web::names_url(&self.typed_words(), url)
                    && !{ from_web }.any(|step| claw_web::names_url(&step.result, url))
            }
        }
    }

    /// True if the context window has text that anyone could have written. Failed calls count, since an error can quote
    /// a page.
    ///
    /// Results from the `trusted` MCP server do not count, since it gains nothing by making the model call its own
    /// tools.
    pub fn has_untrusted_text(&self, trusted: Option<&str>) -> bool {
        let is_untrusted =
            |step: &Step| self.brings_web_text(step) || step.program.as_deref().is_some_and(|it| Some(it) != trusted);
        self.conversation.shown().any(|(_, goal)| goal.is_foreign) || self.shown_steps().any(is_untrusted)
    }

    fn brings_web_text(&self, step: &Step) -> bool {
        let has_effect = self.registry.get(&step.call.name).is_some_and(|tool| tool.effect().brings_untrusted_text());
        has_effect && step.outcome != Outcome::NotRun
    }

    fn shown_steps(&self) -> impl Iterator<Item = &Step> {
        self.conversation.shown().flat_map(|(_, goal)| &goal.steps)
    }

    /// Returns everything that a person, and not a model, has written in this conversation.
    fn typed_words(&self) -> String {
        fn words(goal: &Goal) -> impl Iterator<Item = &str> {
            goal.users_words().skip(usize::from(goal.is_delegated))
        }
        self.conversation.goals.iter().flat_map(words).collect::<Vec<_>>().join("\n")
    }
}
