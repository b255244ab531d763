//! The context for tools that send their own prompts to the model.

use std::time::Instant;

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::preview::Preview;
use crate::{Action, Risk, Senses, ToolError, Workspace};
use claw_chat::{Message, Model};
use claw_prompts::{PlainModel, Prompts};

/// Maximum number of bytes of the user's request, and of its input, that a tool's prompt includes.
const MAX_REQUEST_BYTES: usize = 2000;

/// Gives a tool access to the model, the user's request, and a channel for progress and approval requests.
pub struct Context<'a> {
    pub model: PlainModel<'a>,
    /// The user's original request, since the tool call may have dropped a detail of it.
    pub request: &'a str,
    /// Piped or attached text that came with the request.
    pub input: Option<&'a str>,
    pub language: Option<&'a str>,
    pub scope: Scope,
    pub(super) reports: mpsc::UnboundedSender<Report>,
}

/// What the request needs of a file.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// The request needs a few lines, which a search can find.
    Lines,
    /// The request needs the whole file, and has a short answer.
    Whole,
    /// The request needs the whole file, and its answer goes to the user verbatim.
    Summary,
    /// The request needs the whole file, and its answer is a figure that has to be calculated.
    Sum,
    Translation,
    /// The request is for a new file.
    Creation,
}

/// A progress message or approval request that a tool sends before it has a result.
pub enum Report {
    Model(claw_chat::Event),
    Note(String),
    /// The next part of a long answer.
    Answer(String),
    /// A request to approve a command that the tool has to run. `reply` is sent only on approval; otherwise the tool
    /// call is dropped.
    Approval {
        preview: Preview,
        is_unconfined: bool,
        risk: Option<Risk>,
        reply: oneshot::Sender<()>,
    },
}

impl<'a> Context<'a> {
    pub fn new(
        model: &'a dyn Model,
        prompts: &'a Prompts,
        request: &'a str,
    ) -> (Self, mpsc::UnboundedReceiver<Report>) {
        let (reports, received) = mpsc::unbounded_channel();
        let events = reports.clone();
        let model = PlainModel::new(model, prompts, move |event| drop(events.send(Report::Model(event.clone()))));
        (Self { model, request, input: None, language: None, scope: Scope::Lines, reports }, received)
    }

    /// Reborrows the context for a shorter lifetime, so that the caller can substitute another request.
    pub(super) fn reborrow(&mut self) -> Context<'_> {
        Context { model: self.model.reborrow(), reports: self.reports.clone(), ..*self }
    }

    /// Renders the prompt template `name` as a user message. The template also gets the user's request, unless that
    /// equals `said`, the text from the tool call.
    pub(crate) fn prompt(&self, name: &str, said: &str, mut values: Value) -> Result<Message, ToolError> {
        values["request"] = json!(self.words_beside(said));
        values["language"] = json!(self.language);
        let text = self.model.prompts.fill(name, &values);
        text.map(Message::user).map_err(|fault| ToolError::Other(format!("Tell the user that {fault}.")))
    }

    pub(super) fn words_beside(&self, said: &str) -> String {
        let parts = [Some(self.request).filter(|request| request.trim() != said.trim()), self.input];
        let parts = parts.into_iter().flatten().map(|part| &part[..part.floor_char_boundary(MAX_REQUEST_BYTES)]);
        parts.collect::<Vec<_>>().join("\n")
    }

    /// Returns a search query made of the tool call's text, `said`, and the start of the user's request.
    pub(super) fn search_text(&self, said: &str) -> String {
        if self.request.trim() == said.trim() { said.to_owned() } else { format!("{said}\n{:.500}", self.request) }
    }

    pub(crate) fn note(&self, text: impl Into<String>) {
        drop(self.reports.send(Report::Note(text.into())));
    }

    /// Returns the senses for this conversation, which report their progress as notes.
    pub fn senses(&self, workspace: &Workspace) -> Senses<'a> {
        let reports = self.reports.clone();
        let senses = Senses::new(workspace, move |text| drop(reports.send(Report::Note(text))));
        senses.beside(self.model.model, self.model.prompts)
    }

    /// Shows the next part of a long answer.
    pub fn deliver(&self, text: String) {
        drop(self.reports.send(Report::Answer(text)));
    }

    /// Reports the progress of a job with several parts, and estimates the remaining time from the pace so far.
    pub fn note_progress(&self, what: &str, done: usize, total: usize, started: Instant) {
        let seconds = started.elapsed().as_secs() as usize * (total - done) / done.max(1);
        let left = match seconds {
            _ if done == 0 => String::new(),
            0..90 => format!(", about {} seconds left", seconds.max(1).next_multiple_of(5)),
            _ => format!(", about {} minutes left", (seconds + 30) / 60),
        };
        self.note(format!("{what} {} of {total}{left}.", done + 1));
    }

    /// Requests approval for the action and waits for it. Fails if it is not approved.
    pub(crate) async fn have_approved(&self, action: &Action) -> Result<(), ToolError> {
        let Some(preview) = action.preview.clone() else { return Ok(()) };
        let (reply, approved) = oneshot::channel();
        drop(self.reports.send(Report::Approval {
            preview,
            is_unconfined: action.is_unconfined,
            risk: action.risk,
            reply,
        }));
        approved.await.map_err(|_| ToolError::Other("Not approved.".to_owned()))
    }
}

/// Runs slow work on a blocking thread, so that the run can still be interrupted.
pub async fn unblocked<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.unwrap_or_else(|cause| Err(ToolError::Other(format!("The tool broke down: {cause}."))))
}

impl From<claw_chat::Error> for ToolError {
    fn from(error: claw_chat::Error) -> Self {
        Self::tell_user(format!("The file could not be worked on: {error}."))
    }
}
