//! `claw index`: builds the search index of the current folder.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anstream::eprintln;

use super::escape_control_chars;
use claw_assistant::Toolbox;
use claw_assistant::memory::MULTILINGUAL;
use claw_home::Home;
use claw_tools::ToolError;

/// Interval between progress messages. Indexing saves as it goes, so an interruption loses no work.
const STEP: Duration = Duration::from_secs(5);

pub async fn run(home: &Home) -> anyhow::Result<ExitCode> {
    let workspace = Toolbox::persistent(home, Path::new("."), home.config()?.shell)?.workspace;
    let for_user = |error: ToolError| anyhow::anyhow!(error.for_user());
    let mut before = None;
    loop {
        let backlog = workspace.index().catch_up(".", STEP).map_err(for_user)?;
        match (backlog.files, backlog.passages) {
            (0, 0) => break,
            (0, _) if before.replace(backlog) == Some(backlog) => {
                anyhow::bail!("the embedding model fails; `claw -v index` shows why, and `claw verify` checks its file")
            }
            (0, passages) => eprintln!("{passages} passages are left to embed"),
            (files, _) => eprintln!("{files} files are left to read"),
        }
    }
    for (path, fault) in workspace.index().unreadable(".").map_err(for_user)? {
        eprintln!("warning: {}", escape_control_chars(&format!("{path} {fault}")));
    }
    match workspace.index().searches_by_meaning() {
        true => eprintln!("The folder is indexed by its words and their meaning."),
        false => eprintln!("The folder is indexed by its words. `claw pull {MULTILINGUAL}` adds their meaning."),
    }
    Ok(ExitCode::SUCCESS)
}
