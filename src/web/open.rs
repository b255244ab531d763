//! The `open` tool, which shows a file or URL in the user's own application.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use tokio::process::Command;

use super::address;
use super::browser::find_program;
use claw_chat::ToolSpec;
use claw_home::network;
use claw_tools::arguments::{Parameter, spec, text};
use claw_tools::{Action, Effect, Found, Preview, Tool, ToolError, Workspace};

/// How long to wait for a launcher to fail. Some run as long as the application does, but a failing one exits at once.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Open {
    pub workspace: Workspace,
}

/// Opens a file or URL, trying each of the system's launchers until one succeeds.
pub async fn show(target: impl AsRef<OsStr>) -> io::Result<()> {
    for launcher in open::commands(target) {
        if starts(launcher.into()).await {
            return Ok(());
        }
    }
    Err(io::Error::other("no application has opened it"))
}

/// Opens a URL in a window of its own, without tabs or an address bar. Only browsers that are built on Chromium can.
pub async fn show_as_app(url: &str, browser: Option<&Path>) -> io::Result<()> {
    let mut command = Command::new(find_program(browser)?);
    command.arg(format!("--app={url}"));
    if starts(command).await { Ok(()) } else { Err(io::Error::other("it has failed to start")) }
}

async fn starts(mut launcher: Command) -> bool {
    claw_util::os::new_process_group(launcher.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()));
    let Ok(mut child) = launcher.spawn() else { return false };
    let ending = tokio::time::timeout(PATIENCE, child.wait()).await.ok();
    ending.is_none_or(|status| status.is_ok_and(|status| status.success()))
}

impl Tool for Open {
    fn spec(&self) -> ToolSpec {
        let summary = "Show a file or URL to the user, in their own application. You do not see it.";
        spec("open", summary, r#"target="plan.pdf""#, &[Parameter::Text("target")])
    }

    fn effect(&self) -> Effect {
        Effect::Run
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let given = text(arguments, "target")?;
        let target = if given.contains("://") {
            let url = address::parse(given)?;
            network::check(&url).map_err(|error| ToolError::Other(format!("{error}. Tell the user.")))?;
            url.to_string()
        } else {
            match self.workspace.find(given)? {
                Found::File(path) | Found::Folder(path) => self.workspace.root().join(path).display().to_string(),
                Found::SameNameElsewhere(near) => {
                    return Err(ToolError::Missing { path: given.to_owned(), near: vec![near] });
                }
                Found::Missing(path) => return Err(ToolError::Missing { path, near: Vec::new() }),
            }
        };
        let preview = Preview::Command(format!("open {target}"));
        let mut action = Action::new(Some(preview), async move {
            show(&target)
                .await
                .map(|()| "It is open.".to_owned())
                .map_err(|error| ToolError::Other(format!("Tell the user that {error}.")))
        });
        // The application runs with all the user's rights, and the file may be a program.
        action.is_unconfined = true;
        Ok(action)
    }
}
