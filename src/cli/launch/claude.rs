//! The settings for Claude Code, which uses the Messages API.

use std::process::Command;

use super::backend::{Backend, Paste, TIMEOUT, shell_quoted};
use super::program::Program;

pub const PROGRAM: Program = Program { name: "claude", npm_package: "@anthropic-ai/claude-code", connect };

const FLAGS: [&str; 2] = [
    // Only Anthropic's servers can run this tool's search. A local model would make the results up.
    "--disallowedTools=WebSearch",
    // In auto mode the model judges which of its own calls are safe to run unasked, which a small one cannot.
    r#"--settings={"permissions":{"disableAutoMode":"disable"}}"#,
];

/// Variables that hold the user's credentials, or that would send the requests elsewhere.
const REMOVED: [&str; 10] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_UNIX_SOCKET",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_GATEWAY",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_VERTEX",
];

/// The variables that name a model for one of Claude Code's jobs.
const MODELS: [&str; 7] = [
    "ANTHROPIC_MODEL",
    "ANTHROPIC_DEFAULT_FABLE_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_SMALL_FAST_MODEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
];

fn connect(command: &mut Command, backend: &Backend) -> anyhow::Result<()> {
    for name in REMOVED {
        command.env_remove(name);
    }
    let unset = defaults(backend).into_iter().filter(|(name, _)| std::env::var_os(name).is_none());
    command.envs(connection(backend)).envs(unset).args(FLAGS);
    Ok(())
}

pub fn paste(backend: &Backend) -> Paste {
    let variables = connection(backend).into_iter().chain(defaults(backend));
    let exports: String = variables.map(|(name, value)| format!("export {name}={}\n", shell_quoted(&value))).collect();
    Paste {
        instruction: format!("Paste this into a shell, and run `claude {}` there:", FLAGS.map(shell_quoted).join(" ")),
        text: REMOVED.map(|name| format!("unset {name}\n")).concat() + &exports,
    }
}

fn connection(backend: &Backend) -> Vec<(&'static str, String)> {
    let mut variables = vec![
        ("ANTHROPIC_BASE_URL", backend.url.clone()),
        ("ANTHROPIC_AUTH_TOKEN", backend.key.clone()),
        // Without this, the keys and addresses in the user's `settings.json` would win over these variables.
        ("CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST", "1".into()),
        ("CLAUDE_CODE_MAX_CONTEXT_TOKENS", backend.window.to_string()),
    ];
    variables.extend(MODELS.map(|name| (name, backend.model.clone())));
    variables
}

/// Returns the variables that suit a small model on a CPU, and that the user may override.
fn defaults(backend: &Backend) -> Vec<(&'static str, String)> {
    vec![
        ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", backend.reply_tokens().to_string()),
        ("API_TIMEOUT_MS", TIMEOUT.as_millis().to_string()),
        ("CLAUDE_ENABLE_STREAM_WATCHDOG", "0".into()),
        // Claude Code asks for thinking without a limit.
        ("MAX_THINKING_TOKENS", "0".into()),
        // The user's other sessions would take what a small model writes into that memory for their own.
        ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1".into()),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".into()),
    ]
}
