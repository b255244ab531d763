//! `claw tools`.

use std::path::Path;
use std::process::ExitCode;

use crate::chat::ToolSpec;
use crate::tools::{Registry, Risk, Workspace};

pub fn run() -> anyhow::Result<ExitCode> {
    // No tool is called, so the cap on results does not matter.
    let registry = Registry::standard(&Workspace::open(Path::new("."))?, 0);
    super::print(&describe(&registry))
}

fn describe(registry: &Registry) -> String {
    let mut text = String::new();
    for spec in registry.specs() {
        let approval = match registry.get(&spec.name).map(|tool| tool.risk()) {
            Some(Risk::Write) => "shows its diff and asks first",
            Some(Risk::Execute) => "shows the command and asks first",
            Some(Risk::Read) | None => "runs without asking",
        };
        text += &format!("{}: {approval}\n    {}\n", console::style(signature(&spec)).bold(), spec.description);
    }
    text + "\nArguments in [brackets] are optional. `claw run --yes` approves without asking.\n"
}

/// `file_grep(pattern, [path])`.
fn signature(spec: &ToolSpec) -> String {
    let is_required =
        |name: &str| spec.parameters["required"].as_array().is_some_and(|names| names.iter().any(|each| each == name));
    let names = spec.parameters["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
    let names: Vec<_> = names.map(|name| if is_required(name) { name.clone() } else { format!("[{name}]") }).collect();
    format!("{}({})", spec.name, names.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tool_shows_its_arguments_and_whether_it_asks() {
        let folder = tempfile::tempdir().unwrap();
        let text = describe(&Registry::standard(&Workspace::open(folder.path()).unwrap(), 0));
        let text = console::strip_ansi_codes(&text);
        assert!(text.contains("file_grep(pattern, [path]): runs without asking\n    Search in files."));
        assert!(text.contains("file_edit(path, find, replace): shows its diff and asks first\n"));
        assert!(text.contains("shell_run(command, [timeout]): shows the command and asks first\n"));
    }
}
