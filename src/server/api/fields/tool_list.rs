//! Collects the tools of a request whose conversation can add further ones.

use std::collections::HashMap;

use serde_json::json;

use claw_chat::{Request, ToolSpec};

/// A request's tools. One that arrives in the course of the conversation is described at that place and not in the
/// template's list, so that the prompt before it stays cached.
#[derive(Default)]
pub struct ToolList {
    tools: Vec<ToolSpec>,
    /// The index of each name in `tools`.
    places: HashMap<String, usize>,
    /// Number of tools, at the start of `tools`, that belong in the template's list.
    listed: usize,
}

impl ToolList {
    /// Adds a tool to the template's list. A name that is declared twice stays twice, for the chat format to refuse.
    pub fn declare(&mut self, tool: ToolSpec) {
        self.push(tool);
        self.list_all();
    }

    /// Moves the tools that have been loaded so far into the template's list.
    pub fn list_all(&mut self) {
        self.listed = self.tools.len();
    }

    /// Adds or redefines a tool in the course of the conversation, and returns the text that tells the model of it.
    pub fn load(&mut self, tool: ToolSpec) -> String {
        let place = self.places.get(&tool.name).copied();
        if place.is_some_and(|place| self.tools[place] == tool) {
            return Self::reminder(&tool.name);
        }
        let ToolSpec { name, description, parameters } = &tool;
        let definition = json!({"name": name, "description": description, "parameters": parameters});
        match place {
            Some(place) => self.tools[place] = tool,
            None => self.push(tool),
        }
        format!("You can now call this tool: {definition}")
    }

    /// Returns the text for a tool that the model has been told of before.
    pub fn reminder(name: &str) -> String {
        format!("You can call the tool {name}.")
    }

    pub fn contains(&self, name: &str) -> bool {
        self.places.contains_key(name)
    }

    /// Returns a request that has only these tools, less those for which `is_kept` returns false.
    pub fn into_request(mut self, is_kept: impl Fn(&str) -> bool) -> Request {
        let late_tools = self.tools[self.listed..].iter().filter(|tool| is_kept(&tool.name)).count();
        self.tools.retain(|tool| is_kept(&tool.name));
        Request { tools: self.tools, late_tools, ..Request::default() }
    }

    fn push(&mut self, tool: ToolSpec) {
        self.places.insert(tool.name.clone(), self.tools.len());
        self.tools.push(tool);
    }
}
