//! The `terminal_*` tools, for programs that keep running or ask questions.

mod screen;
mod session;
mod sessions;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::arguments::{self, Parameter::*};
use super::shell::{checked_command, describe};
use super::{Action, Effect, Output, Preview, Risk, Sandbox, Tool, ToolError, Workspace};
use claw_chat::ToolSpec;
use session::Session;
pub use sessions::{Sessions, Terminals};

/// How long a call waits for any output, and for a text that it names.
const OUTPUT_SECONDS: u64 = 5;
const TEXT_SECONDS: u64 = 20;
const MAX_SECONDS: u64 = 600;
/// A terminal drops what is beyond 4,095 bytes in a line.
const MAX_INPUT_BYTES: usize = 4000;

#[derive(Clone, Copy, PartialEq)]
pub enum TerminalVerb {
    Start,
    Send,
    Read,
    Stop,
}

#[derive(Clone)]
pub struct TerminalTool {
    pub workspace: Workspace,
    pub sandbox: Arc<Sandbox>,
    pub max_bytes: usize,
    pub verb: TerminalVerb,
}

/// What a call waits for before it reads.
struct Wait {
    until: Option<String>,
    limit: Duration,
}

impl Tool for TerminalTool {
    fn spec(&self) -> ToolSpec {
        let session = OptionalCount("session");
        match self.verb {
            TerminalVerb::Start => arguments::spec(
                "terminal_start",
                "Start a program that keeps running or asks questions. shell_run can reach a server that runs here.",
                "command='npm run dev'",
                &[Text("command")],
            ),
            TerminalVerb::Send => arguments::spec(
                "terminal_send",
                "Answer the program's question with one line, or send a key such as ^C.",
                "",
                &[Text("text"), session],
            ),
            TerminalVerb::Read => arguments::spec(
                "terminal_read",
                "Read the program's new output, or wait until it prints a text.",
                "",
                &[OptionalText("until"), OptionalCount("timeout"), session],
            ),
            TerminalVerb::Stop => arguments::spec("terminal_stop", "End the program.", "", &[session]),
        }
    }

    fn effect(&self) -> Effect {
        match self.verb {
            TerminalVerb::Start | TerminalVerb::Send => Effect::Run,
            TerminalVerb::Read | TerminalVerb::Stop => Effect::Read,
        }
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let (tool, wait) = (self.clone(), Wait::of(arguments)?);
        let chosen = || self.workspace.terminals().get(arguments::optional_count(arguments, "session")?);
        match self.verb {
            TerminalVerb::Start => tool.plan_start(checked_command(arguments)?, wait),
            TerminalVerb::Send => tool.plan_send(chosen()?, arguments::text(arguments, "text")?, wait),
            TerminalVerb::Read => {
                let (number, session) = chosen()?;
                Ok(Action::reporting(None, async move { Ok(tool.report(number, &session, wait).await) }))
            }
            TerminalVerb::Stop => {
                let (number, session) = chosen()?;
                Ok(Action::new(None, async move {
                    tool.workspace.terminals().remove(number);
                    Ok(format!("{}(session {number} is stopped)", tool.fitted(&session.read())))
                }))
            }
        }
    }
}

impl TerminalTool {
    fn plan_start(self, command: String, wait: Wait) -> Result<Action, ToolError> {
        self.workspace.terminals().make_room()?;
        let (program, is_unconfined) = (self.sandbox.program(), !self.sandbox.can_auto_approve(&command));
        let risk = Risk::of_command(&command);
        let action = Action::reporting(Some(Preview::Command(command.clone())), async move {
            self.workspace.terminals().make_room()?;
            let failed = |cause| ToolError::tell_user(format!("Cannot start a terminal: {cause}."));
            let session = Arc::new(Session::start(&command, &self.sandbox, &self.workspace).map_err(failed)?);
            let output = self.report(self.workspace.terminals().add(session.clone()), &session, wait).await;
            Ok(Output { succeeded: session.status().map(|status| status.success()), ..output })
        });
        Ok(Action { is_unconfined, risk, ..action.running(program) })
    }

    fn plan_send(self, (number, session): (u64, Arc<Session>), text: &str, wait: Wait) -> Result<Action, ToolError> {
        if let Some(status) = session.status() {
            return Err(ToolError::Other(format!("Session {number} has ended ({}).", describe(status))));
        }
        let text = text.trim_end_matches(['\r', '\n']);
        let keys = keys(text)?;
        let preview = Preview::Command(format!("{text}    # typed into: {}", session.command));
        let (program, is_unconfined) = (self.sandbox.program(), self.sandbox.unavailable_reason().is_some());
        let action = Action::reporting(Some(preview), async move {
            session.send(keys);
            Ok(self.report(number, &session, wait).await)
        });
        Ok(Action { is_unconfined, risk: Risk::of_command(text), ..action.running(program) })
    }

    /// Waits, and returns the session's new output with its state.
    async fn report(&self, number: u64, session: &Session, Wait { until, limit }: Wait) -> Output {
        let has_come = session.wait(until.as_deref(), limit).await;
        let state = match (session.status(), until) {
            (Some(status), _) => format!("has ended: {}", describe(status)),
            (None, Some(text)) if !has_come => format!("is running, and has not printed \"{text:.40}\" in {limit:?}"),
            (None, _) => match session.network.as_ref().and_then(|network| network.listening_port()) {
                Some(port) => format!("is running. To fetch a page, call shell_run with: curl -s localhost:{port}"),
                None => "is running".to_owned(),
            },
        };
        let text = format!("{}(session {number} {state})", self.fitted(&session.read()));
        Output::from(text).with_notices(&session.set_aside())
    }

    /// Returns the end of the output, since that shows where the program is now. It is empty or ends with a newline.
    fn fitted(&self, output: &str) -> String {
        match output.ceil_char_boundary(output.len().saturating_sub(self.max_bytes)) {
            _ if output.is_empty() => String::new(),
            0 => format!("{output}\n"),
            start => format!("(earlier output left out)\n{}\n", &output[start..]),
        }
    }
}

impl Wait {
    fn of(arguments: &Value) -> Result<Self, ToolError> {
        let until = arguments::optional_text(arguments, "until")?.map(str::trim).filter(|text| !text.is_empty());
        let usual = if until.is_some() { TEXT_SECONDS } else { OUTPUT_SECONDS };
        let seconds = arguments::optional_count(arguments, "timeout")?.unwrap_or(usual).min(MAX_SECONDS);
        Ok(Self { until: until.map(str::to_owned), limit: Duration::from_secs(seconds) })
    }
}

/// Returns the bytes for a control key in caret notation, or else for the text followed by Enter.
fn keys(text: &str) -> Result<Vec<u8>, ToolError> {
    // A raw control character would do something that the approval does not show.
    if text.len() > MAX_INPUT_BYTES || text.contains(|sign: char| sign.is_control() && !matches!(sign, '\n' | '\t')) {
        return Err(ToolError::Argument { name: "text", expected: "plain text under 4 KB, or one key such as ^C" });
    }
    Ok(match text.as_bytes() {
        [b'^', key @ b'@'..=b'_'] => vec![key - b'@'],
        _ => format!("{text}\n").replace('\n', "\r").into_bytes(),
    })
}
