//! `file_ask` and `file_change`, which take an intent in words.
//!
//! The model names the file and what it wants, and the file's kind picks the method. Code picks the text that matters,
//! puts plain prompts to the same model, and checks what comes back.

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

pub use ask::FileAsk;
pub use change::FileChange;
pub use context::{Context, Report, Scope};
pub(super) use context::{unblocked, without_model};
pub use input::{Digest, InputJob};

/// The tools whose work this one does. An agent needs the rights to all of them.
pub fn exact_tools_behind(tool: &str) -> &'static [&'static str] {
    match tool {
        "file_ask" | "file_query" | "file_search" | "file_outline" | "file_symbol" => &["file_read"],
        "file_update" | "file_replace" => &["file_read", "file_edit"],
        "file_export" => &["file_read", "file_write"],
        "file_change" => &["file_read", "file_edit", "file_write"],
        "file_repair" | "file_repair_command" => &["file_read", "file_edit", "shell_run"],
        _ => &[],
    }
}
