//! Reads piped input and attached files.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anstream::eprintln;
use anyhow::Context;

use claw_content::{ContentError, Kind, MAX_FILE_BYTES, tables};
use claw_home::decode_text;
use claw_tools::Workspace;

/// Time after which claw tells the user that it is still waiting for the piped input to end.
const PATIENCE: Duration = Duration::from_secs(3);

/// Reads all of stdin. Returns `None` if stdin is a terminal or the text is blank.
pub async fn piped() -> anyhow::Result<Option<String>> {
    if io::stdin().is_terminal() {
        return Ok(None);
    }
    let mut reading = tokio::task::spawn_blocking(|| decode_text(io::stdin()));
    let text = match tokio::time::timeout(PATIENCE, &mut reading).await {
        Ok(text) => text?,
        Err(_) => {
            eprintln!("waiting for the end of the piped input; if there is none, add </dev/null");
            reading.await?
        }
    };
    let text = text.context("cannot use the piped input")?.replace("\r\n", "\n");
    Ok((!text.trim().is_empty()).then(|| text.trim_matches('\n').to_owned()))
}

#[derive(Default)]
pub struct Attached {
    /// Paths of attached files inside the workspace. They are named in the goal, so the tools can also edit them.
    pub names: Vec<String>,
    /// Contents of the other attached files.
    pub texts: Vec<String>,
}

pub fn attached(files: &[PathBuf], workspace: &Workspace, has_tools: bool) -> anyhow::Result<Attached> {
    let mut attached = Attached::default();
    for file in files {
        let real = file.canonicalize().with_context(|| format!("cannot attach {}", file.display()))?;
        anyhow::ensure!(real.is_file(), "cannot attach {}: it is not a file; --each takes a folder", file.display());
        let inside =
            real.strip_prefix(workspace.root()).ok().and_then(Path::to_str).map(|path| path.replace('\\', "/"));
        match inside.filter(|path| has_tools && workspace.open_as_named(path).is_ok()) {
            Some(path) => attached.names.push(path),
            None => attached
                .texts
                .push(text_of(&real, files.len() > 1).map_err(|cause| anyhow::anyhow!("{} {cause}", file.display()))?),
        }
    }
    Ok(attached)
}

/// Returns a file's text under its name. A table is converted to CSV and, unless `needs_title` is set, has no name
/// line, so that it is still recognised as a table.
fn text_of(file: &Path, needs_title: bool) -> Result<String, ContentError> {
    let unreadable = |error: io::Error| ContentError::Other(format!("cannot be read: {error}"));
    if file.metadata().map_err(unreadable)?.len() > MAX_FILE_BYTES {
        return Err(ContentError::TooLarge(MAX_FILE_BYTES));
    }
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let bytes = std::fs::read(file).map_err(unreadable)?;
    let text = match tables::as_csv(&name, &bytes)? {
        Some(csv) => csv.into(),
        None => claw_content::read_file(&name, &bytes)?,
    };
    text.caveat().inspect(|caveat| eprintln!("warning: {}: {caveat}", claw_tools::escape_control_chars(&name)));
    let is_bare = !needs_title && matches!(Kind::of(&name), Kind::Table(_));
    Ok(if is_bare { text.body } else { format!("{name}:\n{}", text.body.trim_end()) })
}
