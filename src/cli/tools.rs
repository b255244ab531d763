//! `claw tools`: lists the agent's tools and whether each needs approval.

use std::path::Path;
use std::process::ExitCode;

use anstream::eprintln;

use super::{escape_control_chars, print};
use claw_assistant::{AgentPermissions, ToolSet, Toolbox};
use claw_background::tools::Caller;
use claw_background::{Kind, Queue};
use claw_chat::ToolSpec;
use claw_home::Home;
use claw_tools::{Effect, Group, Registry};

pub const LEGEND: &str = "\nArguments in [brackets] are optional. A tool with a {group} may have to be loaded first, which the model does itself.\n";

pub async fn run(home: &Home) -> anyhow::Result<ExitCode> {
    let toolbox = Toolbox::ephemeral(home, Path::new("."), home.config()?.shell)?;
    let ToolSet { mut registry, warnings, .. } = toolbox.tool_set(home, None).await?;
    let (permissions, folder) = (AgentPermissions::of(&home.config()?, &[])?, toolbox.workspace.key());
    if let Ok(queue) = Queue::of(home) {
        let caller = Caller {
            queue,
            permissions: permissions.clone(),
            folder,
            above: Vec::new(),
            origin: None,
            chat: None,
            zone: None,
        };
        claw_background::tools::register(caller, Kind::Message, &Default::default(), &mut registry);
    }
    permissions.confine(&mut registry);
    warnings
        .iter()
        .chain(&toolbox.warning())
        .for_each(|warning| eprintln!("warning: {}", escape_control_chars(warning)));
    print(&(describe(&registry) + LEGEND))
}

pub fn describe(registry: &Registry) -> String {
    let entries = registry.specs().into_iter().filter_map(|spec| {
        let tool = registry.get(&spec.name)?;
        let approval = match tool.effect() {
            Effect::Write => "shows its diff and asks first",
            Effect::Run => "shows itself and asks first",
            Effect::Store => "asks only after text from the web",
            Effect::Read | Effect::Fetch | Effect::Send => "runs without asking",
        };
        let signature = console::style(escape_control_chars(&signature(&spec))).bold();
        let group = registry.group_of(&spec.name).filter(|&group| *group != Group::CORE);
        let mark = group.map(|group| format!(" {{{}}}", escape_control_chars(&group.name))).unwrap_or_default();
        Some(format!(
            "{signature}{mark}: {approval}\n    {}\n",
            escape_control_chars(spec.description.lines().next().unwrap_or_default())
        ))
    });
    entries.collect()
}

/// Formats a tool's name and parameters, such as `file_grep(pattern, [path])`.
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
        let text = describe(
            &Toolbox::ephemeral(&Home::at("/nowhere"), folder.path(), Default::default()).unwrap().registry(None),
        );
        let text = console::strip_ansi_codes(&text);
        assert!(text.contains("file_grep(pattern, [path]) {search}: runs without asking\n    Search in files."));
        assert!(text.contains("file_edit(path, find, replace) {lines}: shows its diff and asks first\n"));
        assert!(text.contains("shell_run(command, [timeout]): shows itself and asks first\n"));
        assert!(text.contains("file_move(path, to): "));
    }
}
