//! Keeps a run's tools, with their browser and MCP servers, for the next run until a setting changes.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use claw_assistant::memory::Embeddings;
use claw_assistant::{ToolSet, Toolbox};
use claw_home::{Config, Home};
use claw_mcp::{ServerEntry, Servers};

/// How long tools are kept although a part of them, such as an MCP server, failed to start.
const RETRY_AFTER: Duration = Duration::from_secs(60);

pub struct ToolCache {
    pub toolbox: Toolbox,
    pub tool_set: ToolSet,
    made_for: CacheKey,
    made: Instant,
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
        let is_sound = |old: &Self| old.tool_set.warnings.is_empty() || old.made.elapsed() < RETRY_AFTER;
        if let Some(tool_cache) = old.filter(|old| old.made_for == made_for && is_sound(old)) {
            return Ok(tool_cache);
        }
        let toolbox = Toolbox::persistent(home, Path::new(folder), config.shell.clone())?;
        let tool_set = toolbox.tool_set(home, Some(window)).await?;
        Ok(Self { tool_set, toolbox, made_for, made: Instant::now(), holder: 0 })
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
