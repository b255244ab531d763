//! A session: a model, a conversation with it, and the terminal that shows it.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use futures_util::StreamExt;

use super::terminal::Terminal;
use super::{Nearest, Plan, Source};
use claw_agent::{Advisor, Agent, ApprovalPolicy, Event, Frontend, History, Options, StopReason, Stored};
use claw_assistant::{Assistant, ToolSet, Toolbox};
use claw_background::tools::Caller;
use claw_background::{Kind, Queue};
use claw_chat::Model;
use claw_home::Home;
use claw_tools::Workspace;

pub struct Session {
    model: Box<dyn Model>,
    pub agent: Agent,
    assistant: Option<Assistant>,
    advisor: Option<Advisor>,
    pub terminal: Terminal,
    toolbox: Toolbox,
    pub options: Options,
    /// True if the model runs in this process, so prefilling ahead of time cannot slow down other clients.
    pub is_local: bool,
}

/// Loads the conversation with this ID, or else the latest one in `folder`.
pub fn earlier(id: Option<i64>, home: &Home, folder: &Path) -> anyhow::Result<Stored> {
    let history = History(home.database()?);
    let latest = history.own_ids(Some(&Workspace::open(folder)?.key()))?.first().copied();
    let id = id
        .or(latest)
        .context("there is no conversation in this folder; `claw history` lists all, and --resume takes one")?;
    crate::cli::history::stored(&history, id)
}

/// Returns the IDs of the conversation's agent and its ancestors. An empty list means the main agent.
pub fn agents_of(stored: &Stored, home: &Home) -> anyhow::Result<Vec<String>> {
    let job = Queue::of(home)?.read(|tx| tx.current_in(stored.id))?;
    Ok(job.map(|job| job.spec.agents).filter(|it| !it.is_empty()).unwrap_or_else(|| stored.conversation.agents()))
}

/// Fails if the conversation belongs to another folder, because its paths would refer to different files here. If that
/// folder no longer exists, it may have been moved, so the check passes.
pub fn check_folder(stored: &Stored, workspace: &Workspace) -> anyhow::Result<()> {
    let is_elsewhere = stored.folder != workspace.key() && Path::new(&stored.folder).is_dir();
    anyhow::ensure!(!is_elsewhere, "conversation {} belongs to {}; run this there", stored.id, stored.folder);
    Ok(())
}

impl Session {
    /// Opens the model and builds the agent. With a `home`, the agent also gets memory, skills, web access and MCP
    /// servers.
    pub async fn open(
        plan: Plan,
        toolbox: Toolbox,
        home: Option<&Home>,
        earlier: Option<Stored>,
    ) -> anyhow::Result<Self> {
        let Plan { source, settings, options, json, approved, has_web, permissions, .. } = plan;
        let mut terminal = Terminal::new(json, ApprovalPolicy { approved, has_web, approvals: toolbox.approvals() });
        let is_local = matches!(source, Source::File(_));
        let model = source.open(&settings, Some(&mut terminal)).await?;
        let window = model.window();
        let (mut registry, mut assistant, warnings) = match home {
            Some(home) if options.tools => {
                let ToolSet { registry, assistant, mut warnings } = toolbox.tool_set(home, Some(window)).await?;
                warnings.extend(toolbox.warning().map(|it| format!("{it}; --yes covers only those on the allowlist")));
                (registry, Some(assistant), warnings)
            }
            _ => {
                let assistant = home.map(|home| Assistant::open(home, toolbox.database.clone())).transpose()?;
                (toolbox.registry(Some(window)), assistant, Vec::new())
            }
        };
        warnings.iter().for_each(|warning| terminal.show(Event::Note { text: format!("warning: {warning}") }));
        if let Some((home, database)) = home.zip(toolbox.database.clone()) {
            let (queue, folder) = (Queue::over(home, database), toolbox.workspace.key());
            let caller =
                Caller { queue, permissions: permissions.clone(), folder, above: Vec::new(), origin: None, chat: None };
            claw_background::tools::register(caller, Kind::Message, &Arc::default(), &mut registry);
        }
        assistant.iter_mut().for_each(|assistant| assistant.act_as(&permissions, &toolbox.workspace, &mut registry));
        let advisor = match home {
            Some(home) => {
                claw_assistant::advisor(&home.config()?, Arc::new(Nearest(home.clone())), toolbox.database.clone())
            }
            None => None,
        };
        let agent = toolbox.agent(registry, options.clone(), window, earlier).advised_by(advisor.clone());
        Ok(Self { model, agent, assistant, advisor, terminal, toolbox, options, is_local })
    }

    pub async fn ask(&mut self, words: &str, input: Option<&str>) {
        self.agent.ask_as_typed(words, input);
        if let Some(assistant) = &self.assistant {
            assistant.brief(&mut self.agent, &mut self.terminal).await;
        }
    }

    /// Runs the agent until its goal ends, or until Ctrl-C or `stop` interrupts it. Returns why it stopped, or `None`
    /// after an error, which has already been shown.
    pub async fn work(&mut self, stop: impl Future) -> Option<StopReason> {
        let outcome = tokio::select! {
            outcome = self.agent.run(self.model.as_ref(), &mut self.terminal) => outcome,
            _ = tokio::signal::ctrl_c() => Ok(StopReason::Interrupted),
            _ = stop => Ok(StopReason::Interrupted),
        };
        if outcome == Ok(StopReason::Interrupted) {
            self.agent.save(&mut self.terminal);
        }
        let could_change = self.options.tools && !self.options.read_only;
        let id = self.agent.id();
        self.terminal.end(&outcome, id, could_change.then_some(self.agent.goal()));
        outcome.ok()
    }

    /// Prefills the prefix of the next goal's prompt, so that it is in the prompt cache.
    pub async fn read_ahead(&mut self, shows_progress: bool) -> Result<(), claw_chat::Error> {
        for request in self.agent.warm_up_requests(self.model.as_ref()) {
            let mut events = self.model.chat(request);
            while let Some(event) = events.next().await.transpose()? {
                if let (claw_chat::Event::PrefillProgress { done, total }, true) = (event, shows_progress) {
                    self.terminal.show(Event::PrefillProgress { done, total });
                }
            }
        }
        self.terminal.clear_status();
        Ok(())
    }

    pub fn workspace(&self) -> &Workspace {
        &self.toolbox.workspace
    }

    /// Starts a new conversation with the same model and tools.
    pub fn forget(&mut self) {
        let agent = self.toolbox.agent(self.agent.registry().clone(), self.options.clone(), self.model.window(), None);
        self.agent = agent.advised_by(self.advisor.clone());
    }
}
