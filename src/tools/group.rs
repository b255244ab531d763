//! Tool groups and the `tools_load` tool. A group takes only one line of the prompt until the model loads it.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::arguments::{self, Parameter::Text};
use super::{Action, Effect, Output, Tool, ToolError};
use claw_chat::ToolSpec;

/// Maximum number of tools that one call loads, since a small model chooses worse among more tools.
const MAX_LOADED: usize = 10;
/// Maximum number of tool names listed when a group is too large to load at once.
const MAX_NAMED: usize = 150;

/// A named set of tools that are offered or loaded together.
#[derive(Debug, Clone, PartialEq)]
pub struct Group {
    pub name: Cow<'static, str>,
    /// What the group's tools are for, in a few words.
    pub summary: Cow<'static, str>,
}

impl Group {
    /// The tools that every model is offered.
    pub const CORE: Self = Self::new("core", "write, move and delete files; run commands");
    /// The tools that take a request in natural language and send their own prompts to the model.
    pub const INTENT: Self = Self::new("intent", "ask about a file, or have it changed, in words");
    pub const SEARCH: Self = Self::new("search", "list files, grep, and find passages");
    pub const TABLES: Self = Self::new("tables", "SQL on spreadsheets");
    pub const CODE: Self = Self::new("code", "outlines, definitions and uses");
    pub const REPLACE: Self = Self::new("replace", "rename or replace in every file");
    pub const REPAIR: Self = Self::new("repair", "make failing tests pass");
    pub const CALC: Self = Self::new("calc", "arithmetic");
    pub const LINES: Self = Self::new("lines", "read or edit exact lines; patch");
    pub const FOLDERS: Self = Self::new("folders", "make folders; sizes and dates of files");
    pub const CLOCK: Self = Self::new("clock", "today's date and the time");
    pub const MEMORY: Self = Self::new("memory", "notes on the user");
    pub const SCHEDULE: Self = Self::new("schedule", "reminders, schedules and background tasks");
    pub const WEB: Self = Self::new("web", "search the web, and read pages");
    pub const BROWSER: Self = Self::new("browser", "fill in forms and click on web pages");
    pub const TERMINAL: Self = Self::new("terminal", "servers, and programs that ask");
    pub const HISTORY: Self = Self::new("history", "git status, diff, log and blame");
    pub const GIT: Self = Self::new("git", "stage, commit, branch, restore");
    pub const COMMIT: Self = Self::new("commit", "commit, with a message from the diff");
    pub const WINDOWS: Self = Self::new("windows", "see and operate open applications");
    pub const DESKTOP: Self = Self::new("desktop", "open a file in its application");

    /// True if the group's tools send their own prompts to the agent's model.
    pub fn needs_model(&self) -> bool {
        [Self::INTENT, Self::REPAIR, Self::COMMIT].contains(self)
    }

    /// True if the group's tools work only inside claw's agent, and so cannot be offered to another program.
    pub fn needs_agent(&self) -> bool {
        self.needs_model() || *self == Self::GIT
    }

    pub const fn new(name: &'static str, summary: &'static str) -> Self {
        Self { name: Cow::Borrowed(name), summary: Cow::Borrowed(summary) }
    }
}

/// The `tools_load` tool. It holds the specs of the tools that are not offered to the model from the start.
pub struct ToolsLoad(pub Vec<(Group, ToolSpec)>);

impl Tool for ToolsLoad {
    fn spec(&self) -> ToolSpec {
        let mut groups: Vec<&Group> = Vec::new();
        for (group, _) in &self.0 {
            if !groups.contains(&group) {
                groups.push(group);
            }
        }
        let lines: String = groups.iter().map(|group| format!("\n{}: {}", group.name, group.summary)).collect();
        arguments::spec(
            "tools_load",
            &format!("Get more tools, by the name of their group.{lines}"),
            "",
            &[Text("name")],
        )
    }

    fn effect(&self) -> Effect {
        Effect::Read
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let name = arguments::text(arguments, "name")?.trim().to_lowercase();
        let matching = |matches: &dyn Fn(&Group, &ToolSpec) -> bool| {
            let found: Vec<_> = self.0.iter().filter(|(group, spec)| matches(group, spec)).map(|it| &it.1).collect();
            (!found.is_empty()).then_some(found)
        };
        let specs = matching(&|group, spec| group.name.to_lowercase() == name || spec.name.to_lowercase() == name)
            .or_else(|| matching(&|_, spec| spec.name.to_lowercase().contains(&name)))
            .ok_or(ToolError::Argument { name: "name", expected: "one of the listed groups" })?;
        let names: Vec<_> = specs.iter().map(|spec| spec.name.clone()).collect();
        let output = if specs.len() > MAX_LOADED {
            let named = names[..names.len().min(MAX_NAMED)].join(", ");
            Output::from(format!("There are {} tools. Call again with a name, or a part of one: {named}", names.len()))
        } else {
            let lines: Vec<_> = specs.into_iter().map(description).collect();
            Output { loaded: names, ..Output::from(format!("You can now call:\n{}", lines.join("\n"))) }
        };
        Ok(Action::reporting(None, async { Ok(output) }))
    }
}

/// Returns a tool's spec as JSON for use in a message. Describing a tool there leaves the chat template's tool list
/// unchanged, which keeps the prompt cache valid.
pub fn description(tool: &ToolSpec) -> String {
    json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters}).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::run;

    fn load(tools: usize, name: &str) -> Result<Output, ToolError> {
        let tool = |number| (Group::new("desk", "a desk"), arguments::spec(&format!("desk_{number}"), "", "", &[]));
        ToolsLoad((0..tools).map(tool).collect()).plan(&json!({ "name": name })).and_then(run)
    }

    #[test]
    fn a_small_group_is_loaded_whole() {
        assert_eq!(load(2, "Desk").unwrap().loaded, ["desk_0", "desk_1"]);
    }

    #[test]
    fn a_large_group_names_its_tools_and_each_can_be_loaded() {
        let listing = load(1000, "desk").unwrap();
        assert!(listing.loaded.is_empty() && listing.text.contains("desk_149"));
        assert_eq!(load(1000, "desk_9").unwrap().loaded, ["desk_9"]);
        assert_eq!(load(1000, "999").unwrap().loaded, ["desk_999"]);
    }
}
