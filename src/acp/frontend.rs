//! Shows a run in the editor, and asks there for approvals.

use agent_client_protocol::v1::schema::{
    Diff, PermissionOption, PermissionOptionKind, SessionUpdate, ToolCall, ToolCallContent, ToolCallLocation,
    ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields, ToolKind,
};
use serde_json::Value;

use super::editor::{Editor, chunk};
use claw_agent::{Approval, ApprovalPolicy, Call, Event, Frontend, Need};
use claw_prompts::fenced;
use claw_tools::{Effect, Found, Preview, Proposal, Registry, Workspace};

pub struct EditorFrontend {
    pub editor: Editor,
    pub workspace: Workspace,
    pub registry: Registry,
    pub policy: ApprovalPolicy,
    /// The number of calls so far, which is the id of the latest.
    pub calls: usize,
    /// What the open call has shown, or `None` if no call is open.
    pub shown: Option<Vec<ToolCallContent>>,
}

impl Frontend for EditorFrontend {
    fn show(&mut self, event: Event) {
        match event {
            Event::Answer { text } => self.editor.say(text),
            Event::Reasoning { text } => self.editor.update(SessionUpdate::AgentThoughtChunk(chunk(text))),
            Event::Note { text } => self.editor.update(SessionUpdate::AgentThoughtChunk(chunk(text + "\n"))),
            Event::Call { name, arguments } => self.begin_call(Call { name, arguments }),
            Event::Result { ok, content, .. } => self.end_call(ok, &content),
            _ => {}
        }
    }

    async fn approve(&mut self, preview: &Preview, need: Need) -> Approval {
        let text = match preview {
            Preview::Diff { diff: text, .. } | Preview::Command(text) | Preview::Secret(text) => text.clone(),
            Preview::Call { name, arguments, .. } | Preview::Web { name, arguments } => format!("{name}: {arguments}"),
        };
        self.decide(fenced(&text).into(), preview, need).await
    }

    async fn approve_proposal(&mut self, preview: &Preview, need: Need, proposal: &Proposal) -> Approval {
        let Some((path, new)) = proposal.text() else { return self.approve(preview, need).await };
        let old = self.workspace.editor().text(&path).ok().flatten();
        self.decide(Diff::new(self.workspace.root().join(path), new).old_text(old).into(), preview, need).await
    }
}

impl EditorFrontend {
    /// Ends the open call, if there is one.
    pub fn end_call(&mut self, is_done: bool, result: &str) {
        let Some(mut content) = self.shown.take() else { return };
        content.push(fenced(result).into());
        let status = if is_done { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
        self.editor.update(SessionUpdate::ToolCallUpdate(self.call_with(content, status)));
    }

    fn begin_call(&mut self, call: Call) {
        self.calls += 1;
        self.shown = Some(Vec::new());
        let kind = match self.registry.get(&call.name).map(|tool| tool.effect()) {
            Some(Effect::Read) => ToolKind::Read,
            Some(Effect::Fetch | Effect::Send) => ToolKind::Fetch,
            Some(Effect::Write) => ToolKind::Edit,
            Some(Effect::Run) => ToolKind::Execute,
            Some(Effect::Store) | None => ToolKind::Other,
        };
        let title = format!("{} {:.120}", call.name, call.summary_line());
        let shown = ToolCall::new(self.calls.to_string(), title).kind(kind).locations(self.locations(&call.arguments));
        self.editor.update(SessionUpdate::ToolCall(shown.status(ToolCallStatus::InProgress).raw_input(call.arguments)));
    }

    fn locations(&self, arguments: &Value) -> Vec<ToolCallLocation> {
        match arguments["path"].as_str().map(|path| self.workspace.find(path)) {
            Some(Ok(Found::File(path))) => vec![ToolCallLocation::new(self.workspace.root().join(path))],
            _ => Vec::new(),
        }
    }

    fn call_with(&self, content: Vec<ToolCallContent>, status: ToolCallStatus) -> ToolCallUpdate {
        ToolCallUpdate::new(self.calls.to_string(), ToolCallUpdateFields::new().content(content).status(status))
    }

    async fn decide(&mut self, content: ToolCallContent, preview: &Preview, need: Need) -> Approval {
        self.shown = Some(vec![content.clone()]);
        let is_allowed = match self.policy.given(preview, need) {
            Some(is_allowed) => is_allowed,
            None => self.ask(content.clone(), preview, need).await,
        };
        if is_allowed {
            self.editor
                .update(SessionUpdate::ToolCallUpdate(self.call_with(vec![content], ToolCallStatus::InProgress)));
        }
        is_allowed.into()
    }

    async fn ask(&mut self, content: ToolCallContent, preview: &Preview, need: Need) -> bool {
        let mut options = vec![
            PermissionOption::new("yes", "Allow", PermissionOptionKind::AllowOnce),
            PermissionOption::new("no", "Reject", PermissionOptionKind::RejectOnce),
        ];
        let can_remember = self.policy.can_remember(preview, need);
        if can_remember {
            options.push(PermissionOption::new("always", "Always in this folder", PermissionOptionKind::AllowAlways));
            options.push(PermissionOption::new("never", "Never in this folder", PermissionOptionKind::RejectAlways));
        }
        let content = vec![content, ApprovalPolicy::question(preview, need).to_owned().into()];
        let choice =
            self.editor.ask(self.call_with(content, ToolCallStatus::Pending), options).await.unwrap_or_default();
        let is_allowed = matches!(choice.as_str(), "yes" | "always");
        if can_remember
            && matches!(choice.as_str(), "always" | "never")
            && let Err(error) = self.policy.remember(preview, is_allowed)
        {
            self.show(Event::Note { text: format!("warning: that is not remembered: {error}") });
        }
        is_allowed
    }
}
