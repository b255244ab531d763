//! The MCP client, which registers the tools of other programs as claw tools.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use rmcp::model;

use crate::session::Session;
use crate::supervisor::Supervisor;
use crate::tool::McpTool;
use crate::{Fault, McpError, ServerEntry, config};
use claw_chat::ToolSpec;
use claw_home::Home;
use claw_tools::{Effect, Group, Registry};

/// If all servers together have at most this many tools, the tools are offered without `tools_load`.
const FEW_TOOLS: usize = 5;
/// Maximum width of the summary of a server's tool group, which lists the names of its first tools.
const MAX_SUMMARY_COLUMNS: usize = 200;
const MAX_NAME_BYTES: usize = 64;
const MAX_DESCRIPTION_BYTES: usize = 500;

/// A connection to an MCP server. The server's process ends when the last of its tools is dropped.
#[derive(Clone)]
pub struct Connection {
    pub name: String,
    pub tools: Arc<[model::Tool]>,
    /// The protocol revision in use, such as `2026-07-28`.
    pub revision: String,
    server: Arc<Supervisor>,
    /// See [`ServerEntry::fingerprint`].
    program: String,
}

/// Like [`connect_in`], with the current folder as the workspace.
pub async fn connect(
    servers: &BTreeMap<String, ServerEntry>,
    home: &Home,
    registry: &mut Registry,
    result_bytes: usize,
) -> Vec<String> {
    connect_in(&std::env::current_dir().unwrap_or_default(), servers, home, registry, result_bytes).await
}

/// Registers the tools of the servers, whose `${workspaceFolder}` is `workspace`. A server or tool that cannot be used
/// is skipped, and reported in the returned warnings.
pub async fn connect_in(
    workspace: &Path,
    servers: &BTreeMap<String, ServerEntry>,
    home: &Home,
    registry: &mut Registry,
    result_bytes: usize,
) -> Vec<String> {
    let enabled = servers.iter().filter(|(_, entry)| !entry.disabled);
    let openings = enabled.map(|(name, entry)| Connection::open_in(workspace, name, entry, home));
    let outcomes = futures_util::future::join_all(openings).await;
    let are_few = outcomes.iter().flatten().map(|connection| connection.tools.len()).sum::<usize>() <= FEW_TOOLS;
    let warnings = outcomes.into_iter().flat_map(|outcome| match outcome {
        Ok(connection) => connection.register(registry, are_few, result_bytes),
        Err(error) => vec![error.to_string()],
    });
    warnings.collect()
}

impl Connection {
    /// Connects to a server and lists its tools, with the current folder as the workspace.
    pub async fn open(name: &str, entry: &ServerEntry, home: &Home) -> Result<Self, McpError> {
        Self::open_in(&std::env::current_dir().unwrap_or_default(), name, entry, home).await
    }

    async fn open_in(workspace: &Path, name: &str, entry: &ServerEntry, home: &Home) -> Result<Self, McpError> {
        let open = async {
            let resolve = |entry: &ServerEntry| config::resolve(entry, workspace, &|name| std::env::var(name).ok());
            let resolved = resolve(entry)?;
            let program = resolve(&entry.without_secret_inputs()).as_ref().unwrap_or(&resolved).fingerprint();
            let session = Session::open(name, &resolved, home).await?;
            let tools = session.list_tools().await?.into_iter().filter(|tool| entry.allows_tool(&tool.name));
            Ok(Self {
                name: name.to_owned(),
                tools: tools.collect(),
                revision: session.revision(),
                server: Arc::new(Supervisor::new(name, resolved, home, session)),
                program,
            })
        };
        open.await.map_err(|fault: Fault| McpError::Server { name: name.to_owned(), fault })
    }

    /// Registers the server's tools, and returns a warning for each that is left out. Every call needs approval,
    /// because a server's claims about its own tools' risk cannot be trusted.
    pub fn register(&self, registry: &mut Registry, is_always_offered: bool, max_bytes: usize) -> Vec<String> {
        let names: Vec<_> = self.tools.iter().map(|tool| tool.name.as_ref()).collect();
        let summary = console::truncate_str(&names.join(", "), MAX_SUMMARY_COLUMNS, "…").into_owned();
        let own_group = Group { name: self.name.clone().into(), summary: summary.into() };
        let group = if is_always_offered { Group::CORE } else { own_group };
        let mut warnings = Vec::new();
        for tool in self.tools.iter() {
            let name = format!("{}_{}", self.name, tool.name);
            let mut mcp_tool = self.mcp_tool(tool, &name, max_bytes);
            // Names are joined, shortened and reduced to ASCII, so two can collide. A hash, which is the same in every
            // run, tells them apart.
            if !tool.name.is_ascii() || registry.get(&mcp_tool.spec.name).is_some() {
                let hash = blake3::hash(name.as_bytes()).to_hex();
                mcp_tool.spec.name = format!("{:.55}_{}", mcp_tool.spec.name.trim_end_matches('_'), &hash[..8]);
                mcp_tool.spec.description = format!("{:.128}: {}", tool.name, mcp_tool.spec.description);
            }
            let is_taken = registry.get(&mcp_tool.spec.name).map(|_| "its name is taken".to_owned());
            match is_taken.or(claw_chat_format::check_tool(&mcp_tool.spec).err().map(|error| error.to_string())) {
                Some(fault) => warnings.push(format!("the tool {} is left out: {fault}", mcp_tool.spec.name)),
                None => registry.register_in(group.clone(), mcp_tool),
            }
        }
        warnings
    }

    /// Replaces the built-in tools in `registry` with the same tools served over this connection to `claw mcp`. They
    /// keep their effects and groups.
    pub fn take_over(&self, registry: &mut Registry) {
        for tool in self.tools.iter() {
            if let Some((own, group)) = registry.get(&tool.name).zip(registry.group_of(&tool.name)) {
                let mcp_tool =
                    McpTool { effect: own.effect(), is_claws: true, ..self.mcp_tool(tool, &tool.name, usize::MAX) };
                registry.register_in(group.clone(), mcp_tool);
            }
        }
    }

    fn mcp_tool(&self, tool: &model::Tool, name: &str, max_bytes: usize) -> McpTool {
        let plain = |sign: char| if sign.is_ascii_alphanumeric() || sign == '-' { sign } else { '_' };
        let description = tool.description.as_deref().unwrap_or_default().trim();
        let spec = ToolSpec {
            name: name.chars().map(plain).take(MAX_NAME_BYTES).collect(),
            description: description[..description.floor_char_boundary(MAX_DESCRIPTION_BYTES)].to_owned(),
            parameters: tool.schema_as_json_value(),
        };
        McpTool {
            server: self.server.clone(),
            program: self.program.clone(),
            their_name: tool.name.to_string(),
            spec,
            effect: Effect::Run,
            is_claws: false,
            max_bytes,
        }
    }
}
