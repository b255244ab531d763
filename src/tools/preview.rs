//! The preview of an action.

use super::approvals::Approvals;

/// What a person sees before approving an action.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preview {
    /// A plain unified diff.
    Diff {
        path: String,
        diff: String,
    },
    Command(String),
    /// A call to another program's tool, or a call that changes no file in the workspace.
    Call {
        name: String,
        arguments: String,
        /// Fingerprint of the MCP server's command or URL. An approval holds only for that fingerprint.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        program: Option<String>,
    },
    /// A call that sends text written by the model to the web.
    Web {
        name: String,
        arguments: String,
    },
    /// The path of a file with secrets, whose text would go to a model on another machine.
    Secret(String),
}

impl Preview {
    pub fn call(name: impl Into<String>, arguments: impl ToString) -> Self {
        Self::Call { name: name.into(), arguments: arguments.to_string(), program: None }
    }

    /// Returns the key under which an approval is remembered: the exact command, the tool's name, web access, or the
    /// secret file. Returns `None` for a diff, whose approval is never remembered.
    ///
    /// Allowing an MCP tool holds only for the program that serves it. Forbidding it holds for any program.
    pub fn subject(&self, is_allowed: bool) -> Option<String> {
        match self {
            Self::Diff { .. } => None,
            Self::Command(command) => Some(format!("$ {}", command.trim())),
            Self::Call { name, program: Some(program), .. } if is_allowed => {
                Some(format!("{name} (program {program})"))
            }
            Self::Call { name, .. } => Some(name.clone()),
            Self::Web { .. } => Some(Approvals::WEB.to_owned()),
            Self::Secret(path) => Some(format!("sending {path} to a model on another machine")),
        }
    }
}
