//! What a client is told about the server and its model.

use std::time::Duration;

/// The key for a server that has none. Clients insist on one, and would otherwise send the user's real key.
pub const NO_KEY: &str = "claw";
/// The variable from which a started program reads the key.
pub const KEY_VARIABLE: &str = "CLAW_API_KEY";
/// How long a client waits for a reply. A CPU can take many minutes over the first prompt.
pub const TIMEOUT: Duration = Duration::from_secs(2 * 60 * 60);

pub struct Backend {
    /// The server's address, without `/v1`.
    pub url: String,
    pub key: String,
    pub model: String,
    /// The size in tokens to which the model's context window can grow.
    pub window: usize,
}

/// Settings for a person to paste into a program.
pub struct Paste {
    /// Says where the text goes.
    pub instruction: String,
    pub text: String,
}

impl Backend {
    pub fn openai_url(&self) -> String {
        format!("{}/v1", self.url)
    }

    /// Returns the token limit for one reply. Clients set that much of the window aside, and their own default is
    /// larger than a small window.
    pub fn reply_tokens(&self) -> usize {
        (self.window / 8).clamp(1, 8192)
    }
}

/// Quotes a string for JSON, TOML or YAML, all of which read JSON's escapes.
pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Quotes a string for a POSIX shell.
pub fn shell_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
