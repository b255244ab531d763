//! Reads the tools of a Messages request, and follows the blocks that load, add and remove tools.

use std::collections::{BTreeSet, HashMap};

use crate::api::fields::{ToolList, is_version_of};
use claw_chat::{Error, Field, Request, ToolSpec};

/// The types of the tools that only Anthropic's servers can run, without their dates.
const SERVER_TOOLS: [&str; 8] = [
    "web_search",
    "web_fetch",
    "code_execution",
    "tool_search_tool_regex",
    "tool_search_tool_bm25",
    "mcp_toolset",
    "advisor",
    "wait",
];

#[derive(Default)]
pub struct Tools {
    list: ToolList,
    /// The tools with `defer_loading` that no block has referred to yet. The model does not see them.
    deferred: HashMap<String, ToolSpec>,
    removed: BTreeSet<String>,
}

impl Tools {
    pub fn read(field: &Field) -> Result<Self, Error> {
        // claw does not run the server's tool search, so the tools that it would find are all listed.
        let kinds = field.each(|tool| tool.get("type").text())?;
        let may_defer = !kinds.iter().any(|kind| kind.starts_with("tool_search_tool_"));
        let mut tools = Self::default();
        field.each(|tool| {
            match spec(&tool)? {
                Some(spec) if may_defer && tool.get("defer_loading").flag()? => {
                    tools.deferred.insert(spec.name.clone(), spec);
                }
                Some(spec) => tools.list.declare(spec),
                None => {}
            }
            Ok(())
        })?;
        Ok(tools)
    }

    /// Makes a declared tool callable, and returns the text that tells the model of it.
    pub fn refer(&mut self, name: &str) -> String {
        self.removed.remove(name);
        match self.deferred.remove(name) {
            Some(tool) => self.list.load(tool),
            None if self.list.contains(name) => ToolList::reminder(name),
            None => unavailable(name),
        }
    }

    /// Applies the `tool` of a `tool_addition` block, and returns the text that tells the model of it.
    pub fn add(&mut self, tool: &Field) -> Result<String, Error> {
        if tool.value["type"] != "tool_definition" {
            return Ok(self.refer(tool.get("name").required()?));
        }
        let Some(tool) = spec(&tool.get("definition"))? else { return Ok(String::new()) };
        self.removed.remove(&tool.name);
        self.deferred.remove(&tool.name);
        Ok(self.list.load(tool))
    }

    /// Applies the `tool` of a `tool_removal` block, and returns the text that tells the model of it.
    pub fn remove(&mut self, tool: &Field) -> Result<String, Error> {
        let name = tool.get("name").required()?;
        self.removed.insert(String::from(name));
        Ok(unavailable(name))
    }

    /// Returns a request that has only these tools.
    pub fn into_request(self) -> Request {
        let barred_tools = self.removed.into_iter().filter(|name| self.list.contains(name)).collect();
        Request { barred_tools, ..self.list.into_request(|_| true) }
    }
}

/// Converts one tool, or returns `None` for a server tool, which only Anthropic's servers can run.
fn spec(tool: &Field) -> Result<Option<ToolSpec>, Error> {
    match tool.get("type").optional()?.unwrap_or("custom") {
        "custom" => {
            let (name, description) = (tool.get("name").required()?, tool.get("description").text()?);
            Ok(Some(ToolSpec { name, description, parameters: tool.get("input_schema").required()? }))
        }
        kind if is_version_of(kind, &SERVER_TOOLS) => Ok(None),
        kind => {
            Err(tool.get("type").fault(format!("is {kind:?}, which claw lacks; declare a tool with an input_schema")))
        }
    }
}

fn unavailable(name: &str) -> String {
    format!("The tool {name} is not available.")
}
