//! `claw context`: shows how many tokens each part of the first prompt takes.

use std::process::ExitCode;

use serde_json::json;

use super::list::table;
use super::print;
use super::run::{Flags, Plan, PromptFlags, Terminal};
use claw_agent::{Agent, ApprovalPolicy};
use claw_assistant::{Assistant, Toolbox, profile};
use claw_chat::{Message, Request, ToolChoice};
use claw_chat_format::ChatFormat;
use claw_engine::store::ModelFile;
use claw_engine::{AutoConfig, Settings, TokenCounter};
use claw_gguf::Header;
use claw_home::Home;
use claw_tools::Registry;

/// Placeholder context window size. The size decides only what is dropped from a long conversation.
const ANY_WINDOW: usize = 0;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The goal, which decides the recalled notes, the skill and the tools in the prompt
    #[arg(default_value = "Hello")]
    goal: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: PromptFlags,
}

/// Counts tokens as a model file does, without loading its weights.
pub struct PromptCounter {
    counter: TokenCounter,
    chat_format: ChatFormat,
}

impl PromptCounter {
    pub fn new(model: &ModelFile, settings: &Settings) -> anyhow::Result<Self> {
        let chat_format = ChatFormat::new(&Header::read(&model.path)?, settings.template.as_deref())?;
        let chat_format = chat_format.with_generic_calls(settings.generic_calls);
        Ok(Self { counter: TokenCounter::load(&model.path)?, chat_format })
    }

    pub fn text(&self, text: &str) -> anyhow::Result<usize> {
        Ok(self.counter.count(text)?)
    }

    /// Returns the tokens of the request's prompt, without its images.
    pub fn request(&self, mut request: Request) -> anyhow::Result<usize> {
        for content in request.messages.iter_mut().filter_map(Message::content_mut) {
            *content = content.to_string().into();
        }
        self.text(&self.chat_format.prepare(request)?.prompt.to_string())
    }
}

/// Builds the agent that `claw run` would use in this folder, and gives it `goal`. MCP servers are left out, because
/// they would have to be started.
pub async fn asked(goal: &str, plan: Plan, home: &Home) -> anyhow::Result<Agent> {
    let toolbox = Toolbox::ephemeral(home, &plan.folder, plan.shell)?;
    let (mut assistant, mut registry) = (Assistant::open(home, home.database().ok())?, toolbox.registry(None));
    assistant.equip(&mut registry, &toolbox.workspace, Registry::result_bytes(ANY_WINDOW));
    assistant.act_as(&plan.permissions, &toolbox.workspace, &mut registry);
    let mut agent = toolbox.agent(registry, plan.options, ANY_WINDOW, None);
    agent.ask(goal, None);
    assistant.without_hooks().brief(&mut agent, &mut Terminal::new(false, ApprovalPolicy::NONE)).await;
    Ok(agent)
}

pub async fn run(args: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let mut flags = Flags::local(None);
    flags.prompt = args.flags;
    let (model, plan) = flags.local_plan(home)?;
    let (header, counter) = (Header::read(&model.path)?, PromptCounter::new(&model, &plan.settings)?);
    let window = AutoConfig::new(&model.path, &header, &plan.settings).ok().map(|fit| fit.window);
    let agent = asked(&args.goal.join(" "), plan, home).await?;

    let request = agent.first_request();
    let (tools, late_tools, barred_tools) = Default::default();
    let toolless = Request { tools, late_tools, barred_tools, tool_choice: ToolChoice::Auto, ..request.clone() };
    let system = request.messages.first().filter(|first| matches!(first, Message::System(_)));
    let bare =
        Request { messages: system.into_iter().chain(request.messages.last()).cloned().collect(), ..request.clone() };
    let total = counter.request(request)?;

    let mut parts = Vec::new();
    for part in profile::parts(home)? {
        let cut = if part.is_cut { format!(", cut at {} bytes", profile::MAX_BYTES) } else { String::new() };
        parts.push((format!("{}{cut}", part.file), counter.text(&part.text)?));
    }
    parts.push(("the usual tools".into(), total.saturating_sub(counter.request(toolless)?)));
    parts.push(("worked examples".into(), total.saturating_sub(counter.request(bare)?)));
    for (name, text) in agent.goal_parts() {
        parts.push((name.into(), counter.text(&text)?));
    }
    let rest = total.saturating_sub(parts.iter().map(|(_, tokens)| tokens).sum());
    parts.insert(0, ("instructions and template".into(), rest));
    parts.retain(|&(_, tokens)| tokens > 0);
    if args.json {
        let parts: Vec<_> = parts.iter().map(|(name, tokens)| json!({"name": name, "tokens": tokens})).collect();
        return print(&format!("{}\n", json!({"model": model.name, "parts": parts, "total": total, "window": window})));
    }
    let all = (window.map_or("all".into(), |window| format!("all, of a window of {window}")), total);
    let rows = parts.into_iter().chain([all]).map(|(name, tokens)| [format!("{tokens:>6}"), name]);
    print(&table(&[["TOKENS".to_owned(), "PART".to_owned()]].into_iter().chain(rows).collect::<Vec<_>>()))
}
