//! Sets up a workspace's tools, in the same way for every command that offers them.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use anstream::eprintln;

use super::memory::Embeddings;
use super::{Assistant, profile, skills};
use claw_agent::{Agent, Conversation, History, Options, Stored};
use claw_home::{Database, Home, ShellConfig};
use claw_mcp::McpServer;
use claw_providers::ASSUMED_WINDOW;
use claw_tools::{Approvals, Group, Registry, Sandbox, SenseModels, Workspace};

/// The folder in the home for indexes and large tables.
pub const CONTENT_CACHE: &str = "cache/content";

static SENSE_MODELS: OnceLock<SenseFinder> = OnceLock::new();

type SenseFinder = fn(&Home) -> Arc<dyn SenseModels>;

/// Sets how this process finds vision and speech models. Until it is called, only a chat model that sees reads images.
pub fn find_sense_models_with(finder: SenseFinder) {
    SENSE_MODELS.get_or_init(|| finder);
}

/// A workspace with its database and shell settings, from which tools and agents are built.
pub struct Toolbox {
    pub workspace: Workspace,
    /// The home's database. Without one, nothing is stored.
    pub database: Option<Database>,
    shell: ShellConfig,
}

/// Everything that an agent works with: the workspace, memory, web and MCP tools, and the assistant.
pub struct ToolSet {
    pub registry: Registry,
    pub assistant: Assistant,
    /// Warnings about what was left out, such as an MCP server that failed or a truncated profile file.
    pub warnings: Vec<String>,
}

impl Toolbox {
    /// Creates a toolbox that writes nothing to the home.
    pub fn ephemeral(home: &Home, folder: &Path, mut shell: ShellConfig) -> anyhow::Result<Self> {
        shell.read.push(home.join(skills::FOLDER));
        let workspace = Workspace::open(folder)?.excluding_home(home).indexed(None, Embeddings::for_index(home));
        let workspace = workspace.with_sense_models(SENSE_MODELS.get().map(|find| find(home)));
        Ok(Self { workspace, database: None, shell })
    }

    /// Creates a toolbox that records changes for `claw undo`. If the home is not writable, files can still be read.
    pub fn persistent(home: &Home, folder: &Path, shell: ShellConfig) -> anyhow::Result<Self> {
        let mut toolbox = Self::ephemeral(home, folder, shell)?;
        toolbox.workspace = toolbox.workspace.indexed(Some(home.join(CONTENT_CACHE)), Embeddings::for_index(home));
        let database = home.database();
        toolbox.workspace = toolbox.workspace.journaled(home, database.as_ref());
        let warn =
            |error: &_| eprintln!("warning: nothing is stored, so no file is changed and no command runs: {error}");
        toolbox.database = database.inspect_err(warn).ok();
        Ok(toolbox)
    }

    pub fn registry(&self, window: Option<usize>) -> Registry {
        Registry::standard(&self.workspace, self.sandbox(), Registry::result_bytes(window.unwrap_or(ASSUMED_WINDOW)))
    }

    /// Builds a tool set from the tools of the workspace, the assistant and the MCP servers.
    pub async fn tool_set(&self, home: &Home, window: Option<usize>) -> anyhow::Result<ToolSet> {
        let (assistant, mut registry) = (Assistant::open(home, self.database.clone())?, self.registry(window));
        let result_bytes = Registry::result_bytes(window.unwrap_or(ASSUMED_WINDOW));
        assistant.equip(&mut registry, &self.workspace, result_bytes);
        let (folder, servers) = (self.workspace.root(), claw_mcp::Servers::of(home)?.entries);
        let mut warnings = claw_mcp::connect_in(folder, &servers, home, &mut registry, result_bytes).await;
        for part in profile::parts(home).unwrap_or_default().into_iter().filter(|part| part.is_cut) {
            warnings.push(format!(
                "the model gets only the first {} bytes of {}; shorten it",
                profile::MAX_BYTES,
                part.file
            ));
        }
        Ok(ToolSet { registry, assistant, warnings })
    }

    /// Creates an agent that continues the `earlier` conversation, or else starts a new one.
    pub fn agent(&self, registry: Registry, options: Options, window: usize, earlier: Option<Stored>) -> Agent {
        let log = self.database.clone().map(|database| History(database).log(self.workspace.key(), earlier.as_ref()));
        let conversation = earlier.map_or_else(Conversation::default, |stored| stored.conversation);
        Agent::new(self.workspace.clone(), registry, options, window).continuing(conversation, log)
    }

    pub fn approvals(&self) -> Option<Approvals> {
        self.database.clone().map(|database| Approvals::new(database, &self.workspace))
    }

    /// Returns a warning for the user if commands cannot be sandboxed.
    pub fn warning(&self) -> Option<String> {
        self.sandbox().unavailable_reason()
    }

    /// Returns an MCP server that offers the workspace's tools to another program.
    pub fn offer(self) -> McpServer {
        self.warning().inspect(|warning| eprintln!("warning: {warning}; only those on the allowlist are run"));
        let mut registry = self.registry(None);
        // A terminal session belongs to a conversation, and an MCP server has none.
        registry.retain_groups(|group| !group.needs_agent() && *group != Group::TERMINAL);
        McpServer { registry, approvals: self.approvals(), workspace: self.workspace }
    }

    pub fn sandbox(&self) -> Sandbox {
        Sandbox::new(&self.workspace, self.shell.clone())
    }
}
