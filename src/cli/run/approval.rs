//! Asks the user for approval on the terminal, even when stdin is a pipe.

use std::io::{self, IsTerminal};

#[derive(Clone, PartialEq)]
pub enum Answer {
    Once,
    Always,
    No,
    Never,
    /// The user declined, and typed this message for the model.
    Reason(String),
}

/// Asks `question` and returns the user's answer, or `None` if there is no terminal to ask on. `can_remember` adds the
/// choices "always" and "never" to the prompt.
pub async fn ask(question: &str, can_remember: bool) -> Option<Answer> {
    // The action to approve was shown on stderr, so stderr must be a terminal too.
    if !io::stderr().is_terminal() {
        return None;
    }
    let prompt = format!("{question} [{}, or say what to do] ", if can_remember { "y/N/always/never" } else { "y/N" });
    let line = claw_util::os::typed_line(&prompt).await.ok()?;
    let line = String::from_utf8_lossy(&line).trim().to_owned();
    Some(match line.to_lowercase().as_str() {
        "y" | "yes" => Answer::Once,
        "a" | "always" => Answer::Always,
        "never" => Answer::Never,
        "" | "n" | "no" => Answer::No,
        _ => Answer::Reason(line),
    })
}
