//! The tools that a model is offered.

use std::sync::Arc;

use super::calc::Calc;
use super::edit::FileEdit;
use super::file_ops::{FileOps, Verb};
use super::git::{self, Git};
use super::grep::FileGrep;
use super::group::ToolsLoad;
use super::inspect::{FileGlob, FileStat, TimeNow};
use super::intent::{FileAsk, FileChange};
use super::line_edit::{LineEdit, LineOp};
use super::list::FileList;
use super::patch::FilePatch;
use super::read::FileRead;
use super::repair::FileRepair;
use super::replace::FileReplace;
use super::search::{FileOutline, FileSearch, FileSymbol};
use super::shell::ShellRun;
use super::sql::{FileExport, FileQuery, FileUpdate};
use super::terminal::{TerminalTool, TerminalVerb};
use super::write::{FileAppend, FileWrite};
use super::{Group, Sandbox, Tool, Workspace};
use claw_chat::ToolSpec;

/// Number of bytes of a result that are reserved for its footer.
const FOOTER_BYTES: usize = 160;
/// Lower bound on the result size limit. A smaller result has no room for one line and its path.
const MIN_RESULT_BYTES: usize = 1024;
/// Upper bound on the result size limit. On a CPU, a result of this size already takes half a minute to prefill.
const MAX_RESULT_BYTES: usize = 6000;

/// A set of tools, looked up by name. They stay in registration order, so that the prompt is the same in every run.
#[derive(Default, Clone)]
pub struct Registry {
    entries: Vec<Entry>,
}

#[derive(Clone)]
struct Entry {
    spec: ToolSpec,
    group: Group,
    tool: Arc<dyn Tool>,
}

impl Registry {
    /// Returns the maximum size of a tool result, in bytes, for a context window of `window` tokens.
    pub fn result_bytes(window: usize) -> usize {
        (window / 4 * 3).clamp(MIN_RESULT_BYTES, MAX_RESULT_BYTES)
    }

    /// Creates a registry of claw's built-in tools, whose results take at most `max_result_bytes` (1,024 or more).
    pub fn standard(workspace: &Workspace, sandbox: Sandbox, max_result_bytes: usize) -> Self {
        let max_bytes = max_result_bytes.max(MIN_RESULT_BYTES) - FOOTER_BYTES;
        let mut registry = Self::default();
        let workspace = || workspace.clone();
        let sandbox = Arc::new(sandbox);
        registry.register_in(Group::INTENT, FileAsk { workspace: workspace(), max_bytes });
        registry.register_in(Group::INTENT, FileChange { workspace: workspace(), max_bytes });
        registry.register_in(Group::SEARCH, FileList { workspace: workspace(), max_bytes });
        registry.register_in(Group::LINES, FileRead { workspace: workspace(), max_bytes });
        registry.register(FileWrite { workspace: workspace() });
        registry.register_in(Group::LINES, FileEdit { workspace: workspace(), max_bytes });
        registry.register_in(Group::LINES, FileAppend { workspace: workspace() });
        registry.register_in(Group::SEARCH, FileGrep { workspace: workspace(), max_bytes });
        registry.register_in(Group::CALC, Calc);
        registry.register(ShellRun { workspace: workspace(), sandbox: sandbox.clone(), max_bytes });
        for way in [LineOp::Replace, LineOp::Insert, LineOp::Delete] {
            registry.register_in(Group::LINES, LineEdit { workspace: workspace(), max_bytes, way });
        }
        for verb in [Verb::Move, Verb::Copy, Verb::Delete] {
            registry.register(FileOps { workspace: workspace(), verb });
        }
        registry.register_in(Group::FOLDERS, FileOps { workspace: workspace(), verb: Verb::Mkdir });
        registry.register_in(Group::LINES, FilePatch { workspace: workspace() });
        registry.register_in(Group::FOLDERS, FileStat { workspace: workspace() });
        registry.register_in(Group::FOLDERS, FileGlob { workspace: workspace(), max_bytes });
        registry.register_in(Group::CLOCK, TimeNow);
        registry.register_in(Group::SEARCH, FileSearch { workspace: workspace(), max_bytes });
        registry.register_in(Group::TABLES, FileQuery { workspace: workspace(), max_bytes });
        registry.register_in(Group::TABLES, FileUpdate { workspace: workspace() });
        registry.register_in(Group::TABLES, FileExport { workspace: workspace() });
        registry.register_in(Group::CODE, FileOutline { workspace: workspace(), max_bytes });
        registry.register_in(Group::CODE, FileSymbol { workspace: workspace(), max_bytes });
        registry.register_in(Group::REPLACE, FileReplace { workspace: workspace(), max_bytes });
        for takes_command in [false, true] {
            registry.register_in(
                Group::REPAIR,
                FileRepair { workspace: workspace(), sandbox: sandbox.clone(), takes_command },
            );
        }
        for verb in [TerminalVerb::Start, TerminalVerb::Send, TerminalVerb::Read, TerminalVerb::Stop] {
            let tool = TerminalTool { workspace: workspace(), sandbox: sandbox.clone(), max_bytes, verb };
            registry.register_in(Group::TERMINAL, tool);
        }
        git::register(&Git { workspace: workspace(), sandbox }, max_bytes, &mut registry);
        registry
    }

    /// Adds a tool that every model is offered.
    pub fn register(&mut self, tool: impl Tool + 'static) {
        self.register_in(Group::CORE, tool);
    }

    /// Adds a tool to a group, replacing any tool with the same name.
    pub fn register_in(&mut self, group: Group, tool: impl Tool + 'static) {
        let entry = Entry { spec: tool.spec(), group, tool: Arc::new(tool) };
        match self.entries.iter_mut().find(|known| known.spec.name == entry.spec.name) {
            Some(known) => *known = entry,
            None => self.entries.push(entry),
        }
    }

    /// Adds `tools_load`, through which the model can load the tools outside the `listed` groups. Does nothing if there
    /// are no such tools.
    pub fn register_loader(&mut self, listed: &[Group]) {
        let others = self.entries.iter().filter(|entry| !listed.contains(&entry.group));
        let others: Vec<_> = others.map(|entry| (entry.group.clone(), entry.spec.clone())).collect();
        if !others.is_empty() {
            self.register(ToolsLoad(others));
        }
    }

    pub fn retain(&mut self, stays: impl Fn(&str) -> bool) {
        self.entries.retain(|entry| stays(&entry.spec.name));
    }

    pub fn retain_groups(&mut self, stays: impl Fn(&Group) -> bool) {
        self.entries.retain(|entry| stays(&entry.group));
    }

    /// Replaces each tool with the wrapper that `around` builds for it. Specs and groups stay the same.
    pub fn wrap<T: Tool + 'static>(&mut self, around: impl Fn(Arc<dyn Tool>) -> T) {
        for entry in &mut self.entries {
            entry.tool = Arc::new(around(Arc::clone(&entry.tool)));
        }
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        self.entries.iter().map(|entry| entry.spec.clone()).collect()
    }

    pub fn specs_in(&self, groups: &[Group]) -> Vec<ToolSpec> {
        self.entries.iter().filter(|entry| groups.contains(&entry.group)).map(|entry| entry.spec.clone()).collect()
    }

    pub fn get(&self, name: &str) -> Option<&dyn Tool> {
        self.entry(name).map(|entry| entry.tool.as_ref())
    }

    pub fn group_of(&self, name: &str) -> Option<&Group> {
        self.entry(name).map(|entry| &entry.group)
    }

    fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.spec.name == name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Effect;
    use crate::testing::Scratch;

    #[test]
    fn a_name_is_registered_once() {
        let mut registry = Registry::default();
        registry.register(Calc);
        registry.register(Calc);
        assert_eq!(registry.specs().len(), 1);
        assert!(registry.get("calc").is_some() && registry.get("file_read").is_none());
    }

    #[test]
    fn exactly_the_tools_that_change_things_have_a_preview() {
        let scratch = Scratch::with(&[("a.txt", "one\n"), ("t.csv", "a,b\nx,1\n")]);
        let mut registry = scratch.registry();
        registry.retain_groups(|group| !group.needs_agent() && ![Group::TERMINAL, Group::HISTORY].contains(group));
        let arguments = json!({
            "path": "a.txt", "content": "two", "find": "one", "replace": "two",
            "pattern": "one", "query": "one", "name": "one", "expression": "1", "command": "echo two > a.txt", "to": "b.txt", "start_line": 1, "after_line": 1,
            "patch": "--- a.txt\n+++ a.txt\n@@\n-one\n+two",
        });
        assert_eq!(registry.specs().len(), 26);
        for spec in registry.specs() {
            let tool = registry.get(&spec.name).unwrap();
            let arguments = match spec.name.as_str() {
                "file_list" => &json!({}),
                "file_mkdir" => &json!({"path": "d"}),
                "file_query" | "file_update" | "file_export" => {
                    &json!({"path": "t.csv", "sql": "SELECT * FROM t LIMIT 0", "to": "u.csv"})
                }
                _ => &arguments,
            };
            assert_eq!(tool.plan(arguments).unwrap().preview.is_some(), tool.effect() != Effect::Read, "{}", spec.name);
        }
        assert_eq!(scratch.bytes("a.txt"), b"one\n", "planning changes nothing");
    }

    #[test]
    fn arguments_of_the_wrong_shape_are_named() {
        let scratch = Scratch::with(&[]);
        for arguments in [json!(null), json!([1]), json!("a.txt"), json!({ "path": 1 })] {
            let error = scratch.plan("file_read", arguments).unwrap_err();
            assert_eq!(error.to_string(), "Call again with path as a string.");
        }
    }
}
