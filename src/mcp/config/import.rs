//! Reads the servers from another program's settings, for `claw mcp add --from`.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{ServerEntry, dialects, malformed};
use crate::McpError;

/// Claude Code and Gemini CLI count a timeout in milliseconds, so one above this is not taken for seconds.
const MAX_TIMEOUT_SECONDS: u32 = 3600;
/// Programs that fetch a package and run it. In a project's folder, they could run a file that an agent wrote instead.
const PACKAGE_RUNNERS: [&str; 4] = ["npx", "bunx", "uvx", "pipx"];

/// Returns the servers in `text`, which was read from `file`. Those of a project's file are bound to that project, so
/// that they never run the files of another folder.
pub fn import(text: &str, file: &Path) -> Result<Vec<(String, ServerEntry)>, McpError> {
    let mut document = dialects::document(text).map_err(|fault| malformed(file, fault))?;
    // This is the form that `code --add-mcp` takes.
    if dialects::is_entry(&document)
        && let Some(Value::String(name)) = document.as_object_mut().and_then(|members| members.shift_remove("name"))
    {
        document = json!({"servers": {name: document}});
    }
    let mut entries = dialects::entries(&document).map_err(|fault| malformed(file, fault))?;
    if entries.is_empty() {
        let fault = "it has no servers under `mcpServers`, `servers` or `mcp.servers`".to_owned();
        return Err(McpError::Config { file: file.to_owned(), fault });
    }
    let project = project_of(file);
    for entry in entries.values_mut() {
        entry.timeout = entry.timeout.map(|it| if it > MAX_TIMEOUT_SECONDS { it.div_ceil(1000) } else { it });
        if let Some(project) = &project {
            bind(entry, project);
        }
    }
    Ok(entries.into_iter().collect())
}

/// Returns the project that `file` belongs to, or `None` for a user's own settings or a loose file.
fn project_of(file: &Path) -> Option<PathBuf> {
    let file = std::path::absolute(file).ok()?;
    let folder = file.parent()?.canonicalize().ok()?;
    let is_settings = [".vscode", ".cursor", ".gemini", ".devcontainer"].iter().any(|name| folder.ends_with(name));
    let is_at_top = file.ends_with(".mcp.json") || file.extension().is_some_and(|it| it == "code-workspace");
    // Windows's canonical paths have a prefix that many programs do not understand.
    let folder = if cfg!(windows) { file.parent()? } else { folder.as_path() };
    let project = if is_settings { folder.parent()? } else { Some(folder).filter(|_| is_at_top)? };
    let user_home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    (project.canonicalize().ok() != user_home).then(|| project.to_owned())
}

fn bind(entry: &mut ServerEntry, project: &Path) {
    if entry.command.is_none() && entry.env_file.is_none() && !json!(entry).to_string().contains("${workspace") {
        return;
    }
    entry.workspace_folder = Some(project.to_owned());
    let is_project_file =
        |word: &String| !word.is_empty() && Path::new(word).is_relative() && project.join(word).exists();
    let needs_project = |command: &str| !PACKAGE_RUNNERS.contains(&command) || entry.args.iter().any(is_project_file);
    if entry.cwd.is_none() && entry.command.as_deref().is_some_and(needs_project) {
        entry.cwd = Some("${workspaceFolder}".into());
    }
}
