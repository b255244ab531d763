//! Puts a tool call and its result into few words.

use serde_json::Value;

use claw_terminal::{Line, style};

/// Formats a call without the arguments that its diff or command shows.
pub fn call_summary(name: &str, arguments: &Value) -> String {
    let previewed = ["content", "find", "replace", "command", "patch"];
    let shown = arguments.as_object().into_iter().flatten().filter(|(key, _)| !previewed.contains(&key.as_str()));
    let words = shown.map(|(key, value)| value.as_str().map_or_else(|| format!("{key}={value}"), str::to_owned));
    [name.to_owned()].into_iter().chain(words).collect::<Vec<_>>().join(" ")
}

/// Summarises a tool result by its footer, or else by its first line.
pub fn result_summary(result: &str) -> String {
    let footer = result.lines().next_back().filter(|line| line.starts_with('(') && line.ends_with(')'));
    match (footer, result.lines().next().unwrap_or_default(), result.lines().count()) {
        (Some(footer), ..) => footer.to_owned(),
        (_, first, count) if count < 2 || first.ends_with(':') => first.trim_end_matches(':').to_owned(),
        (_, first, count) => format!("{first} (+{} more)", count - 1),
    }
}

/// Returns the one line for a finished step. If both are long, the call and its result each get half of it.
pub fn folded(call: &str, is_ok: bool, result: &str, width: usize) -> Line {
    let mark = if is_ok { Line::new("• ", style::GREEN) } else { Line::new("✗ ", style::RED) };
    let result = Line::new(&format!(" · {}", result_summary(result)), if is_ok { style::DIM } else { style::RED });
    let call = mark.with(call, style::PLAIN).clipped(width.saturating_sub(result.width()).max(width / 2));
    call.then(&result).clipped(width)
}
