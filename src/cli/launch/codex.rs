//! The settings for Codex, which uses the Responses API.

use std::process::Command;

use super::backend::{Backend, KEY_VARIABLE, Paste, TIMEOUT, quoted};
use super::program::Program;

pub const PROGRAM: Program = Program { name: "codex", npm_package: "@openai/codex", connect };

/// Variables that hold the user's credentials for OpenAI.
const CREDENTIALS: [&str; 3] = ["OPENAI_API_KEY", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN"];

fn connect(command: &mut Command, backend: &Backend) -> anyhow::Result<()> {
    for (key, value) in settings(backend, ("model_providers.claw.env_key", quoted(KEY_VARIABLE))) {
        command.arg("-c").arg(format!("{key}={value}"));
    }
    for name in CREDENTIALS {
        command.env_remove(name);
    }
    command.env(KEY_VARIABLE, &backend.key);
    Ok(())
}

pub fn paste(backend: &Backend) -> Paste {
    let key = ("model_providers.claw.experimental_bearer_token", quoted(&backend.key));
    Paste {
        instruction: "Save this as ~/.codex/claw.config.toml, and run `codex --profile claw`:".into(),
        text: settings(backend, key).map(|(key, value)| format!("{key} = {value}\n")).concat(),
    }
}

/// Returns the keys of Codex's `config.toml` with their values in TOML. `key` is the setting that gives the API key.
fn settings(backend: &Backend, key: (&'static str, String)) -> [(&'static str, String); 9] {
    [
        ("model", quoted(&backend.model)),
        ("model_provider", quoted("claw")),
        ("model_context_window", backend.window.to_string()),
        ("web_search", quoted("disabled")),
        ("model_providers.claw.name", quoted("claw")),
        ("model_providers.claw.base_url", quoted(&backend.openai_url())),
        ("model_providers.claw.wire_api", quoted("responses")),
        ("model_providers.claw.stream_idle_timeout_ms", TIMEOUT.as_millis().to_string()),
        key,
    ]
}
