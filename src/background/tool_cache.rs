//! Keeps a run's tools, with their browser and MCP servers, for the next run until a setting changes.

use std::collections::BTreeMap;
use std::path::Path;

use claw_assistant::memory::Embeddings;
use claw_assistant::{ToolSet, Toolbox};
use claw_home::{Config, Home};
use claw_mcp::{ServerEntry, Servers};

pub struct ToolCache {
    pub toolbox: Toolbox,
    pub tool_set: ToolSet,
    made_for: CacheKey,
    /// Id of the conversation that last used the tools.
    holder: i64,
}

#[derive(PartialEq)]
struct CacheKey {
    folder: String,
    window: usize,
    config: Config,
    servers: BTreeMap<String, ServerEntry>,
    embedder: Option<String>,
}

impl ToolCache {
    pub async fn renewed(
        old: Option<Self>,
        home: &Home,
        config: &Config,
        folder: &str,
        window: usize,
    ) -> anyhow::Result<Self> {
        let (servers, embedder) = (Servers::of(home)?.entries, Embeddings::of(home).model());
        let made_for = CacheKey { folder: folder.to_owned(), window, config: config.clone(), servers, embedder };
        if let Some(tool_cache) = old.filter(|tool_cache| tool_cache.made_for == made_for) {
            return Ok(tool_cache);
        }
        let toolbox = Toolbox::persistent(home, Path::new(folder), config.shell.clone())?;
        Ok(Self { tool_set: toolbox.tool_set(home, Some(window)).await?, toolbox, made_for, holder: 0 })
    }

    /// Hands the tools to the conversation `holder`. If another conversation had them, the browser is closed, so that
    /// its pages and logins are not shared.
    pub async fn handed_to(self, holder: i64) -> Self {
        let close = self.tool_set.registry.get("browser_close").filter(|_| holder != self.holder);
        if let Some(Ok(action)) = close.map(|tool| tool.plan(&serde_json::json!({}))) {
            drop(action.run().await);
        }
        Self { holder, ..self }
    }
}
