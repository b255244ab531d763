//! Asks the person at the terminal, also while stdin is a pipe.

use std::io::{self, IsTerminal};

#[derive(Clone, PartialEq)]
pub enum Answer {
    Once,
    Always,
    No,
    Never,
    /// No, and these words are for the model.
    Reason(String),
}

/// `None` where there is nobody to ask.
pub async fn ask(question: &str, can_remember: bool) -> Option<Answer> {
    // What is to be approved was shown on stderr, so that must be the terminal too.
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
