//! Opens a text in the user's own editor.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use tokio::process::Command;

use claw_util::variable;

const DEFAULT_EDITOR: &str = if cfg!(windows) { "notepad" } else { "vi" };
const TERMINAL: &str = if cfg!(windows) { "CONIN$" } else { "/dev/tty" };

/// Returns the text as it was saved. The editor gets a temporary file with the extension of `name`.
pub async fn edit(name: &str, text: &str) -> io::Result<String> {
    let extension =
        Path::new(name).extension().and_then(|it| it.to_str()).filter(|it| it.chars().all(char::is_alphanumeric));
    let suffix = format!(".{}", extension.unwrap_or("txt"));
    let mut file = tempfile::Builder::new().prefix("claw-").suffix(&suffix).tempfile()?;
    file.write_all(text.as_bytes())?;
    let path = file.into_temp_path();

    let editor = variable("VISUAL").or_else(|| variable("EDITOR")).unwrap_or_else(|| DEFAULT_EDITOR.to_owned());
    let words = shlex::split(&if cfg!(windows) { editor.replace('\\', "/") } else { editor.clone() });
    let cannot_start =
        |cause: String| io::Error::other(format!("cannot start `{editor}`: {cause}; set EDITOR to your editor"));
    let Some([program, arguments @ ..]) = words.as_deref() else {
        return Err(cannot_start("it is not a command".to_owned()));
    };
    let mut command = Command::new(program);
    command.args(arguments).arg(&path).stdout(io::stderr()).kill_on_drop(true);
    if !io::stdin().is_terminal() {
        command.stdin(File::open(TERMINAL)?);
    }
    let status = command.status().await.map_err(|error| cannot_start(error.to_string()))?;
    if !status.success() {
        return Err(io::Error::other(format!("`{editor}` ended with {status}, so the text stays as it was")));
    }
    fs::read_to_string(&path)
}
