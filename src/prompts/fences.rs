//! Puts text into Markdown code blocks, and takes it out of them.

/// Returns a code fence that nothing in `text` can close.
pub fn fence_for(text: &str) -> String {
    let longest = text.split(|sign| sign != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(longest.max(2) + 1)
}

/// Wraps `text` in a fenced code block.
pub fn fenced(text: &str) -> String {
    let fence = fence_for(text);
    format!("{fence}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// Returns the content of the first code block, which need not be closed.
pub fn first_block(reply: &str) -> Option<String> {
    let mut lines = reply.lines().skip_while(|line| !line.trim_start().starts_with("```"));
    let opening = lines.next()?.trim_start();
    let fence = &opening[..opening.len() - opening.trim_start_matches('`').len()];
    Some(lines.take_while(|line| !line.starts_with(fence)).collect::<Vec<_>>().join("\n"))
}
