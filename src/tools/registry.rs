//! The tools that a model is offered.

use super::calc::Calc;
use super::edit::FileEdit;
use super::grep::FileGrep;
use super::list::FileList;
use super::read::FileRead;
use super::shell::ShellRun;
use super::write::{FileAppend, FileWrite};
use super::{Tool, Workspace};
use crate::chat::ToolSpec;

/// The part of a result that is set aside for its footer.
const FOOTER_BYTES: usize = 160;
/// Below this, a result has no room for one line and its path.
const MIN_RESULT_BYTES: usize = 1024;

/// Tools by name, in the order of their registration, which keeps the prompt the same from run to run.
#[derive(Default)]
pub struct Registry {
    tools: Vec<(ToolSpec, Box<dyn Tool>)>,
}

impl Registry {
    /// claw's own tools, whose results take at most `max_result_bytes` (1,024 or more).
    pub fn standard(workspace: &Workspace, max_result_bytes: usize) -> Self {
        let room = max_result_bytes.max(MIN_RESULT_BYTES) - FOOTER_BYTES;
        let mut registry = Self::default();
        registry.register(FileList { workspace: workspace.clone(), room });
        registry.register(FileRead { workspace: workspace.clone(), room });
        registry.register(FileWrite { workspace: workspace.clone() });
        registry.register(FileEdit { workspace: workspace.clone(), room });
        registry.register(FileAppend { workspace: workspace.clone() });
        registry.register(FileGrep { workspace: workspace.clone(), room });
        registry.register(Calc);
        registry.register(ShellRun { workspace: workspace.clone(), room });
        registry
    }

    /// Adds a tool, in place of any that has its name.
    pub fn register(&mut self, tool: impl Tool + 'static) {
        let spec = tool.spec();
        match self.tools.iter_mut().find(|(known, _)| known.name == spec.name) {
            Some(entry) => *entry = (spec, Box::new(tool)),
            None => self.tools.push((spec, Box::new(tool))),
        }
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        self.tools.iter().map(|(spec, _)| spec.clone()).collect()
    }

    pub fn get(&self, name: &str) -> Option<&dyn Tool> {
        self.tools.iter().find(|(spec, _)| spec.name == name).map(|(_, tool)| tool.as_ref())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::tools::Risk;
    use crate::tools::testing::Scratch;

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
        let scratch = Scratch::with(&[("a.txt", "one\n")]);
        let registry = Registry::standard(&scratch.workspace, 6000);
        let arguments = json!({
            "path": "a.txt", "content": "two", "find": "one", "replace": "two",
            "pattern": "one", "expression": "1", "command": "echo two > a.txt",
        });
        assert_eq!(registry.specs().len(), 8);
        for spec in registry.specs() {
            let tool = registry.get(&spec.name).unwrap();
            let arguments = if spec.name == "file_list" { &json!({}) } else { &arguments };
            assert_eq!(tool.plan(arguments).unwrap().preview.is_some(), tool.risk() != Risk::Read, "{}", spec.name);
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
