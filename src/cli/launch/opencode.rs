//! The settings for opencode, which uses chat completions.

use std::process::Command;

use anyhow::Context;
use serde_json::{Map, Value, json};

use super::backend::{Backend, KEY_VARIABLE, Paste, TIMEOUT};
use super::program::Program;

pub const PROGRAM: Program = Program { name: "opencode", npm_package: "opencode-ai", connect };

/// The variable whose JSON opencode lays over its configuration files.
const CONFIG_VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";

fn connect(command: &mut Command, backend: &Backend) -> anyhow::Result<()> {
    let given = std::env::var(CONFIG_VARIABLE).ok().filter(|text| !text.trim().is_empty());
    let mut config: Map<String, Value> = serde_json::from_str(given.as_deref().unwrap_or("{}"))
        .ok()
        .with_context(|| format!("{CONFIG_VARIABLE} is set, but not to a JSON object; mend it, or unset it"))?;
    config.extend(settings(backend, &format!("{{env:{KEY_VARIABLE}}}")));
    // An agent that names another provider's model then fails, and does not send the conversation there.
    config.insert("enabled_providers".into(), json!(["claw"]));
    command.env(CONFIG_VARIABLE, Value::from(config).to_string()).env(KEY_VARIABLE, &backend.key);
    Ok(())
}

pub fn paste(backend: &Backend) -> Paste {
    Paste {
        instruction: "Add this to opencode.json, in your project or in ~/.config/opencode:".into(),
        text: format!("{:#}\n", Value::from(settings(backend, &backend.key))),
    }
}

fn settings(backend: &Backend, key: &str) -> Map<String, Value> {
    let timeout = TIMEOUT.as_millis();
    let provider = json!({
        "npm": "@ai-sdk/openai-compatible",
        "name": "claw",
        "options": {"baseURL": backend.openai_url(), "apiKey": key, "headerTimeout": timeout, "chunkTimeout": timeout},
        "models": {&backend.model: {"limit": {"context": backend.window, "output": backend.reply_tokens()}}},
    });
    let model = json!(format!("claw/{}", backend.model));
    let settings = [("model", model.clone()), ("small_model", model), ("provider", json!({"claw": provider}))];
    settings.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}
