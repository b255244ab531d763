//! The errors that a model receives when a tool call fails.

use std::io;

use claw_content::ContentError;

/// An error message for the model, which tells it what to do next. None of these errors ends a run.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ToolError {
    #[error("Call again with {name} as {expected}.")]
    Argument { name: &'static str, expected: &'static str },

    #[error("{0} is outside the workspace. Use a relative path from file_list.")]
    Outside(String),
    #[error("Paths must be relative. Use {relative}")]
    Absolute { relative: String },
    #[error("{path} does not exist. {}", suggest(near))]
    Missing { path: String, near: Vec<String> },
    #[error("{0} is a folder. Name a file; file_list shows them.")]
    Folder(String),
    #[error("{0} is a file, not a folder. Use another path.")]
    NotFolder(String),
    #[error("{0} is a pipe, socket or device. Use another file.")]
    Special(String),
    #[error("{0} is a binary file, not text. Use another file.")]
    Binary(String),
    #[error("{path} {cause}. Tell the user.")]
    Content { path: String, cause: ContentError },
    #[error("Cannot use {path}: {cause}. Use another path, or tell the user.")]
    Io { path: String, cause: String },
    #[error("{path} ends at line {lines}. Use a lower start_line.")]
    PastLastLine { path: String, lines: u64 },
    #[error("Line {line} ends at column {columns}. Use a lower start_column.")]
    PastLastColumn { line: u64, columns: u64 },

    #[error("{0} is read-only. Tell the user.")]
    ReadOnly(String),
    #[error("{0} belongs to git. Use a git command in shell_run.")]
    Git(String),
    #[error("{0} belongs to claw itself. Use another path.")]
    Claws(String),
    #[error("{0} is private, or holds other programs' settings. Tell the user.")]
    Private(String),
    #[error("{0} holds secrets, and the user has not agreed to send it. Work without it, or tell the user.")]
    Secret(String),
    #[error("{path} is over {limit_mib} MiB, too large to change. Use shell_run.")]
    TooLarge { path: String, limit_mib: u64 },
    #[error("{0} has bytes that are not UTF-8. Use file_edit or file_append, with ASCII text only.")]
    NotUtf8(String),
    #[error("{path} is saved as {encoding}, which lacks one of those characters. Use others, or tell the user.")]
    Encoding { path: String, encoding: &'static str },
    #[error("{0} is damaged UTF-16 and cannot be changed safely. Tell the user.")]
    DamagedUtf16(String),
    #[error("That changes nothing: {0} already has this text.")]
    Unchanged(String),
    #[error("{0} changed in the meantime, so nothing was written. Read it again.")]
    Stale(String),
    #[error("find is not in {path}. {}", point_to(closest.as_deref()))]
    NoMatch { path: String, closest: Option<String> },
    #[error("find matches more than once in {path}, at {lines}. Copy the whole line, with its number.")]
    Ambiguous { path: String, lines: String },

    #[error(
        "{output}Timed out after {seconds} s. A server never ends. Only slow work needs a larger timeout (at most {limit})."
    )]
    TimedOut { output: String, seconds: u64, limit: u64 },
    /// A problem that the model cannot solve. The user is shown `problem` without the `advice` to the model.
    #[error("{problem} {advice}")]
    Unsolvable { problem: String, advice: &'static str },
    /// An error that is specific to one tool, with that tool's own message.
    #[error("{0}")]
    Other(String),
}

impl ToolError {
    /// Returns the error that has the model pass `problem`, a whole sentence, on to the user.
    pub(super) fn tell_user(problem: String) -> Self {
        Self::Unsolvable { problem, advice: "Tell the user." }
    }

    pub(super) fn content(path: &str, cause: ContentError) -> Self {
        match cause {
            ContentError::Binary => Self::Binary(path.to_owned()),
            cause => Self::Content { path: path.to_owned(), cause },
        }
    }

    /// Returns the message for showing to the user, without the advice meant for the model.
    pub fn for_user(&self) -> String {
        match self {
            Self::Content { path, cause } => format!("{path} {cause}"),
            Self::Binary(path) => format!("{path} {}", ContentError::Binary),
            Self::Unsolvable { problem, .. } => problem.trim_end_matches([' ', '.']).to_owned(),
            Self::Missing { path, near } if near.is_empty() => format!("{path} does not exist"),
            Self::ReadOnly(path) => format!("{path} is read-only"),
            Self::Private(path) => format!("{path} is private, or holds other programs' settings"),
            Self::DamagedUtf16(path) => format!("{path} is damaged UTF-16 and cannot be changed safely"),
            other => other.to_string().trim_end_matches('.').to_owned(),
        }
    }

    pub(super) fn io(path: &str, cause: &io::Error) -> Self {
        // The OS error number is dropped, because it means nothing to a model.
        let cause = cause.to_string().split(" (os error").next().unwrap_or_default().to_owned();
        Self::Io { path: path.to_owned(), cause }
    }
}

fn suggest(near: &[String]) -> String {
    match near {
        [] => "Tell the user, unless another file is meant.".to_owned(),
        _ => format!("Similar: {}", near.join(", ")),
    }
}

fn point_to(closest: Option<&str>) -> String {
    match closest {
        Some(line) => format!("Copy the text exactly. Closest line:\n{line}"),
        None => "file_grep finds text, and file_append adds it.".to_owned(),
    }
}
