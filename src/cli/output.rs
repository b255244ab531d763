//! Writing to stdout.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use console::Style;

pub use claw_tools::escape_control_chars;

/// Writes a command's result to stdout. A broken pipe, as from `head`, is not an error.
pub fn print(text: &str) -> anyhow::Result<ExitCode> {
    match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// Writes untrusted text, such as model output or file contents, to stdout. On a terminal, control characters are
/// escaped. A file or a pipe gets the text unchanged.
pub fn print_text(text: &str) -> anyhow::Result<ExitCode> {
    print_styled(text, |_| Style::new())
}

/// Like [`print_text`], and on a terminal each line gets its `style`.
pub fn print_styled(text: &str, style: fn(&str) -> Style) -> anyhow::Result<ExitCode> {
    let styled = || {
        text.lines().map(|line| format!("{}\n", style(line).apply_to(escape_control_chars(line)))).collect::<String>()
    };
    if io::stdout().is_terminal() { print(&styled()) } else { print(text) }
}

pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().si().to_string()
}
