//! `claw runner`: the agent inside a jsclaw container. The container is the sandbox, so nothing asks for approval.

mod folders;
mod input;
mod ipc;
mod prompt;

use std::io::Write;

use anstream::eprintln;
use anyhow::Context;
use serde_json::{Value, json};

use claw_agent::{Agent, Approval, Event, Frontend, History, Intent, Need, Options, StopReason};
use claw_assistant::Toolbox;
use claw_chat::{Model, Usage};
use claw_home::{Home, ModelCapabilities};
use claw_tools::{Preview, Registry, escape_control_chars, exact_tools_behind};
use claw_util::variable;
pub use input::Input;
use ipc::Ipc;

const MAX_STEPS: usize = 25;
const SESSION: &str = "claw-";
/// Maps each of jsclaw's tool names to the claw tools that it stands for.
const ALIASES: [(&str, &[&str]); 6] = [
    ("bash", &["shell_run"]),
    ("read_file", &["file_read", "file_stat"]),
    ("write_file", &["file_write", "file_append", "file_mkdir"]),
    ("edit_file", &["file_edit", "file_patch", "file_replace_lines", "file_insert_lines", "file_delete_lines"]),
    ("glob", &["file_glob", "file_list"]),
    ("grep", &["file_grep"]),
];

/// Frontend that logs to stderr and totals a turn's token usage.
struct Log(Usage);

/// Answers the input's prompt and each follow-up, until the host closes the conversation.
pub async fn run(
    home: &Home,
    mut input: Input,
    model: &dyn Model,
    capabilities: ModelCapabilities,
) -> anyhow::Result<()> {
    let ipc = Ipc::of_container();
    let mut agent = agent(home, &input, &ipc, model.window(), capabilities).await?;
    let mut note = input.is_scheduled_task.then_some("This is a scheduled task. Nobody is there to answer questions.");
    let mut transcript = std::mem::take(&mut input.messages);
    if transcript.is_empty() {
        transcript = input::transcript(agent.conversation());
    }
    let mut words = Some(std::mem::take(&mut input.prompt));
    while let Some(goal) = words {
        agent.ask(&goal, note);
        // Set a default intent for a scheduled task: the note is not input to work on, and the task may well find
        // nothing to change.
        agent.goal().intent = note.take().map(|_| Intent::default());
        let mut log = Log(Usage::default());
        let mut output = match agent.run(model, &mut log).await {
            Ok(StopReason::Answered { answer }) => json!({"status": "success", "result": answer}),
            Ok(StopReason::OutOfTokens) if agent.goal().answer.is_some() => {
                json!({"status": "success", "result": agent.goal().answer})
            }
            Ok(ending) => failure(ending.error_message().unwrap_or_default()),
            Err(error) => failure(&error.to_string()),
        };
        let Usage { prompt_tokens, cached_tokens, reply_tokens, .. } = log.0;
        output["usage"] = json!({
            "input_tokens": prompt_tokens.saturating_sub(cached_tokens), "cache_read_input_tokens": cached_tokens, "output_tokens": reply_tokens,
        });
        transcript.extend(input::exchange(agent.goal()));
        output["messages"] = transcript.clone().into();
        agent.id().into_iter().for_each(|id| output["newSessionId"] = format!("{SESSION}{id}").into());
        report(&output)?;
        words = ipc.follow_up().await;
    }
    Ok(())
}

async fn agent(
    home: &Home,
    input: &Input,
    ipc: &Ipc,
    window: usize,
    capabilities: ModelCapabilities,
) -> anyhow::Result<Agent> {
    let config = home.config()?;
    let toolbox = Toolbox::persistent(home, &ipc.workspace, config.shell)?;
    let mut registry = toolbox.registry(Some(window));
    ipc.register(&mut registry);
    if let Some(list) = variable("JSCLAW_ALLOWED_TOOLS") {
        let allowed: Vec<String> =
            serde_json::from_str(&list).context("JSCLAW_ALLOWED_TOOLS must be a JSON list of names")?;
        let means = |given: &str, tool: &str| {
            ALIASES.iter().any(|(alias, tools)| alias.eq_ignore_ascii_case(given) && tools.contains(&tool))
        };
        let is_allowed = |tool: &str| {
            allowed.iter().any(|given| given.trim_start_matches("mcp__jsclaw__") == tool || means(given, tool))
        };
        registry.retain(|tool| match exact_tools_behind(tool) {
            [] => is_allowed(tool),
            exact => exact.iter().all(|tool| is_allowed(tool)),
        });
    }
    let warnings = claw_mcp::connect(&input.mcp_servers, home, &mut registry, Registry::result_bytes(window)).await;
    warnings.iter().for_each(|warning| eprintln!("warning: {}", escape_control_chars(warning)));

    let system = prompt::system(&ipc.workspace, input.skills_index.as_deref());
    let options = Options { system, chosen_profile: config.profile, ..Options::default() }.suited_to(capabilities);
    let max_steps = config.max_steps.map_or(options.step_limit().max(MAX_STEPS), usize::from);
    let options = Options { max_steps: Some(max_steps), ..options };
    let id = input.session_id.as_deref().and_then(|id| id.strip_prefix(SESSION)?.parse().ok());
    let stored =
        toolbox.database.clone().zip(id).map(|(database, id)| History(database).get(id)).transpose()?.flatten();
    // The stored conversation also has the tool calls, but the host's transcript wins if the two differ.
    let told = input.conversation();
    let mut stored =
        stored.filter(|it| told.goals.is_empty() || input::transcript(&it.conversation) == input::transcript(&told));
    stored.take_if(|stored| stored.folder != toolbox.workspace.key());
    let log = toolbox.database.clone().map(|database| History(database).log(toolbox.workspace.key(), stored.as_ref()));
    let conversation = stored.map_or(told, |stored| stored.conversation);
    Ok(Agent::new(toolbox.workspace, registry, options, window).without_folder_notes().continuing(conversation, log))
}

pub fn failure(reason: &str) -> Value {
    json!({"status": "error", "result": null, "error": reason})
}

/// Prints an output between the markers that the host expects. The host finds markers anywhere in the text, so any
/// marker inside the output is JSON-escaped.
pub fn report(output: &Value) -> std::io::Result<()> {
    let line = output.to_string().replace("JSCLAW_OUTPUT_", r"JSCLAW\u005fOUTPUT_");
    let mut stdout = std::io::stdout().lock();
    writeln!(stdout, "---JSCLAW_OUTPUT_START---\n{line}\n---JSCLAW_OUTPUT_END---").and_then(|()| stdout.flush())
}

impl Frontend for Log {
    fn show(&mut self, event: Event) {
        match event {
            Event::Usage(usage) => self.0 = self.0 + usage,
            Event::Note { text } => eprintln!("{}", escape_control_chars(&text)),
            Event::Call { name, arguments } => {
                eprintln!("> {name} {:.200}", escape_control_chars(&arguments.to_string()))
            }
            _ => {}
        }
    }

    /// Approves everything. That includes a call that may already have run, since it comes up only after a new prompt
    /// has asked for it again.
    async fn approve(&mut self, _: &Preview, _: Need) -> Approval {
        Approval::Yes
    }
}
