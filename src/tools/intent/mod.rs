//! The `file_ask` and `file_change` tools, which take a request in natural language.
//!
//! The model names the file and what it wants, and the file's kind determines the method. The tool selects the relevant
//! text, sends plain prompts to the same model, and checks the replies.

mod answer;
mod ask;
mod change;
pub(super) mod code;
mod context;
mod create;
mod each;
mod excerpt;
mod folder;
mod input;
mod long;
mod passages;
pub(super) mod rewrite;
mod rewriter;
mod table;
#[cfg(test)]
pub(super) mod tests;
mod unread;

pub use ask::FileAsk;
pub use change::FileChange;
pub(super) use context::unblocked;
pub use context::{Context, Report, Scope};
pub use each::answer_for_file;
pub use input::{Digest, InputJob, digest};

/// Returns the basic tools whose work `tool` does. An agent needs permission for all of them to use `tool`.
pub fn exact_tools_behind(tool: &str) -> &'static [&'static str] {
    match tool {
        "file_ask" | "file_query" | "file_search" | "file_outline" | "file_symbol" => &["file_read"],
        "file_update" | "file_replace" => &["file_read", "file_edit"],
        "file_export" => &["file_read", "file_write"],
        "file_change" => &["file_read", "file_edit", "file_write"],
        "file_repair" | "file_repair_command" => &["file_read", "file_edit", "shell_run"],
        "git_diff" | "git_show" | "git_blame" => &["file_read"],
        "git_restore" => &["file_write", "shell_run"],
        "git_stage" | "git_commit" | "git_branch" | "terminal_start" | "terminal_send" => &["shell_run"],
        "git_commit_changes" => &["git_commit", "file_read"],
        _ => &[],
    }
}
