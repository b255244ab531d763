//! `claw index`: builds the search index of the current folder.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anstream::eprintln;

use super::escape_control_chars;
use claw_assistant::Toolbox;
use claw_assistant::memory::MULTILINGUAL;
use claw_content::Kind;
use claw_home::Home;
use claw_tools::{Senses, ToolError, Workspace};

/// Interval between progress messages. Indexing saves as it goes, so an interruption loses no work.
const STEP: Duration = Duration::from_secs(5);

pub async fn run(home: &Home) -> anyhow::Result<ExitCode> {
    let workspace = Toolbox::persistent(home, Path::new("."), home.config()?.shell)?.workspace;
    catch_up(&workspace)?;
    read_unread(&workspace).await?;
    catch_up(&workspace)?;
    for (path, fault) in workspace.index().unreadable(".").map_err(for_user)? {
        eprintln!("warning: {}", escape_control_chars(&format!("{path} {fault}")));
    }
    match workspace.index().searches_by_meaning() {
        true => eprintln!("The folder is indexed by its words and their meaning."),
        false => eprintln!("The folder is indexed by its words. `claw pull {MULTILINGUAL}` adds their meaning."),
    }
    Ok(ExitCode::SUCCESS)
}

fn catch_up(workspace: &Workspace) -> anyhow::Result<()> {
    let mut before = None;
    loop {
        let backlog = workspace.index().catch_up(".", STEP).map_err(for_user)?;
        match (backlog.files, backlog.passages) {
            (0, 0) => return Ok(()),
            (0, _) if before.replace(backlog) == Some(backlog) => {
                anyhow::bail!("the embedding model fails; `claw -v index` shows why, and `claw verify` checks its file")
            }
            (0, passages) => eprintln!("{passages} passages are left to embed"),
            (files, _) => eprintln!("{files} files are left to read"),
        }
    }
}

/// Has the pulled vision and speech models read the scans, images and recordings.
async fn read_unread(workspace: &Workspace) -> anyhow::Result<()> {
    let mut senses = Senses::new(workspace, |note| eprintln!("{}", escape_control_chars(&note)));
    let unread = workspace.index().unread(".").map_err(for_user)?;
    let (readable, skipped): (Vec<_>, Vec<_>) = unread.into_iter().partition(|path| senses.can_read(path));
    for path in readable {
        if let Err(error) = senses.read_file(&path).await {
            eprintln!("warning: {}", escape_control_chars(&error.for_user()));
        }
    }
    if let Some(path) = skipped.iter().find(|path| Kind::of(path).needs_model())
        && let Err(error) = senses.read_file(path).await
    {
        eprintln!("Files that were not read: {}. {}.", skipped.len(), escape_control_chars(&error.for_user()));
    }
    Ok(())
}

fn for_user(error: ToolError) -> anyhow::Error {
    anyhow::anyhow!(error.for_user())
}
