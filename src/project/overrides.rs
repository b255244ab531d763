//! Loads a workspace's own prompts and plugins from `.claw`. The agent can write there, so a file is used only while
//! its content matches what the user has trusted.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;

use anyhow::Context;
use tempfile::TempDir;

use super::ProjectState;
use claw_home::decode_text;
use claw_prompts::Prompts;
use claw_tools::Workspace;

pub const PROMPTS: &str = ".claw/prompts";
pub const PLUGINS: &str = ".claw/plugins";
const TRUSTED: &str = "trusted.json";
const MAX_BYTES: u64 = 64 << 20;

/// A prompt or plugin file as it was when it was read. Only these bytes are ever used, whatever happens to the file
/// later.
pub struct OwnFile {
    pub path: String,
    pub bytes: Vec<u8>,
    pub is_trusted: bool,
}

/// A trusted plugin, copied to a temporary folder that the agent cannot reach.
pub struct Plugin {
    pub name: String,
    pub program: PathBuf,
    _folder: TempDir,
}

impl OwnFile {
    pub fn name(&self) -> &str {
        claw_tools::base_name(&self.path)
    }
}

/// Reads the files in `folder`, the prompts or the plugins folder, sorted by name. It skips hidden files and editor
/// backups.
pub fn files(folder: &str, workspace: &Workspace, state: &ProjectState) -> anyhow::Result<Vec<OwnFile>> {
    let entries = workspace.root().join(folder).read_dir().into_iter().flatten().flatten();
    let names = entries.filter(|entry| !entry.path().is_dir()).filter_map(|entry| entry.file_name().into_string().ok());
    let mut names: Vec<_> = names.filter(|name| !regex!(r"^\.|~$").is_match(name)).collect();
    names.sort();
    let trusted: BTreeMap<String, String> = if names.is_empty() { BTreeMap::new() } else { state.read(TRUSTED)? };
    let read = |name: String| {
        let (path, mut bytes) = (format!("{folder}/{name}"), Vec::new());
        // A file that cannot be read is never trusted.
        let is_whole =
            workspace.open_as_named(&path).is_ok_and(|it| it.take(MAX_BYTES).read_to_end(&mut bytes).is_ok());
        OwnFile { is_trusted: is_whole && trusted.get(&path) == Some(&hash(&bytes)), path, bytes }
    };
    Ok(names.into_iter().map(read).collect())
}

pub fn trust(state: &ProjectState, path: &str, bytes: &[u8]) -> anyhow::Result<()> {
    let mut trusted: BTreeMap<String, String> = state.read(TRUSTED)?;
    trusted.insert(path.to_owned(), hash(bytes));
    state.write(TRUSTED, trusted)
}

/// Returns the default prompts with the workspace's trusted overrides applied. Adds a warning for each file it skips.
pub fn prompts(workspace: &Workspace, state: &ProjectState, warnings: &mut Vec<String>) -> anyhow::Result<Prompts> {
    let mut prompts = Prompts::default();
    for file in trusted(PROMPTS, workspace, state, warnings)? {
        let text = decode_text(&file.bytes[..]).map_err(|error| error.to_string());
        match text.and_then(|text| prompts.clone().with(file.name(), &text)).and_then(claw_agent::checked) {
            Ok(changed) => prompts = changed,
            Err(fault) => warnings.push(format!("{} is not used: {fault}", file.path)),
        }
    }
    Ok(prompts)
}

pub fn plugins(workspace: &Workspace, state: &ProjectState, warnings: &mut Vec<String>) -> anyhow::Result<Vec<Plugin>> {
    let copy = |file: OwnFile| {
        let folder = tempfile::Builder::new().prefix("plugin-").tempdir_in(state.join(""))?;
        let program = folder.path().join(file.name());
        std::fs::write(&program, &file.bytes).and_then(|()| claw_util::os::make_executable(&program))?;
        std::io::Result::Ok(Plugin { name: file.name().to_owned(), program, _folder: folder })
    };
    trusted(PLUGINS, workspace, state, warnings)?
        .into_iter()
        .map(|file| copy(file).context("cannot copy a plugin to CLAW_HOME"))
        .collect()
}

fn trusted(
    folder: &str,
    workspace: &Workspace,
    state: &ProjectState,
    warnings: &mut Vec<String>,
) -> anyhow::Result<Vec<OwnFile>> {
    let (trusted, others): (Vec<_>, Vec<_>) =
        files(folder, workspace, state)?.into_iter().partition(|file| file.is_trusted);
    warnings.extend(
        others
            .iter()
            .map(|file| format!("{} is new or changed, and not used until `claw trust` has shown it", file.path)),
    );
    Ok(trusted)
}

fn hash(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex().to_string()
}
