//! A session: a model, a conversation with it, and the terminal that shows it.

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::StreamExt;

use super::attachments::{Attachments, Reader};
use super::terminal::Terminal;
use super::{Nearest, Plan, Source};
use claw_agent::{Advisor, Agent, ApprovalPolicy, Event, Frontend, Options, StopReason, Stored};
use claw_assistant::skills::Skill;
use claw_assistant::{Assistant, ToolSet, Toolbox};
use claw_background::tools::Caller;
use claw_background::{Kind, Queue};
use claw_chat::Model;
use claw_home::Home;
use claw_tools::{Sessions, Workspace};

pub struct Session {
    pub plan: Plan,
    /// `None` after a change of model that failed. The plan's model is then loaded again when it is next needed.
    model: Option<Arc<dyn Model>>,
    pub agent: Agent,
    assistant: Option<Assistant>,
    advisor: Option<Advisor>,
    pub terminal: Terminal,
    toolbox: Toolbox,
}

/// An agent, with the parts that a later conversation uses again.
struct Equipped {
    agent: Agent,
    assistant: Option<Assistant>,
    advisor: Option<Advisor>,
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
        let mut terminal = Terminal::new(plan.json, approval_policy(&plan, &toolbox));
        terminal.set_quiet(plan.is_quiet);
        terminal.set_verbatim(plan.options.schema.is_some());
        terminal.set_folder(toolbox.workspace.root());
        let model = plan.open_model(&mut terminal).await?;
        let Equipped { agent, assistant, advisor } =
            equip(&plan, &toolbox, home, model.window(), earlier, &mut terminal).await?;
        Ok(Self { plan, model: Some(model.into()), agent, assistant, advisor, terminal, toolbox })
    }

    /// Goes on with the same conversation under another plan.
    pub async fn change(&mut self, plan: Plan) -> anyhow::Result<()> {
        let workspace = self.workspace().clone();
        let previous = self.replace_agent(plan, None).await?;
        self.workspace().terminals().replace(workspace.terminals().replace(Sessions::default()));
        self.agent.take_over(previous);
        Ok(())
    }

    /// Goes on with a stored conversation, in the folder of `plan`.
    pub async fn resume(&mut self, plan: Plan, stored: Stored) -> anyhow::Result<()> {
        let is_elsewhere = stored.folder != self.workspace().key();
        self.replace_agent(plan, Some(stored)).await?;
        if is_elsewhere {
            self.announce_folder();
        }
        Ok(())
    }

    /// Builds the agent of `plan`, and returns the previous one. If this fails, the session goes on as it was.
    async fn replace_agent(&mut self, plan: Plan, earlier: Option<Stored>) -> anyhow::Result<Agent> {
        let toolbox = Toolbox::persistent(&plan.home, &plan.folder, plan.shell.clone())?;
        let model = if plan.source.key() == self.plan.source.key() {
            self.model().await?
        } else {
            // A small machine cannot hold both models.
            self.model = None;
            plan.open_model(&mut self.terminal).await?.into()
        };
        let equipped = equip(&plan, &toolbox, Some(&plan.home), model.window(), earlier, &mut self.terminal).await?;
        self.terminal.set_policy(approval_policy(&plan, &toolbox));
        self.terminal.set_folder(toolbox.workspace.root());
        self.plan = plan;
        self.model = Some(model);
        self.toolbox = toolbox;
        self.assistant = equipped.assistant;
        self.advisor = equipped.advisor;
        Ok(std::mem::replace(&mut self.agent, equipped.agent))
    }

    /// Changes options that leave the model and the tools as they are.
    pub fn set_options(&mut self, change: impl FnOnce(&mut Options)) {
        change(&mut self.plan.options);
        self.agent.set_options(self.plan.options.clone());
    }

    pub fn announce_folder(&mut self) {
        let folder = self.toolbox.workspace.root().display();
        self.terminal.note(&format!("This conversation works in {folder}."));
    }

    pub async fn attach(&mut self, files: &[PathBuf]) -> anyhow::Result<Attachments> {
        let model = self.model().await?;
        let reader = Reader {
            workspace: &self.toolbox.workspace,
            has_tools: self.plan.options.tools,
            model: model.as_ref(),
            prompts: &self.plan.options.prompts,
            terminal: &mut self.terminal,
        };
        reader.read(files).await
    }

    /// Gives the agent its next goal. Without a `skill`, the one that matches the goal is used, if any does.
    pub async fn ask(&mut self, words: &str, attachments: Attachments, skill: Option<&Skill>) {
        self.agent.ask_as_typed(&attachments.words(words), attachments.input().as_deref());
        self.agent.attach(attachments.images);
        if let Some(assistant) = &self.assistant {
            assistant.brief_with(skill, &mut self.agent, &mut self.terminal).await;
        }
    }

    /// Runs the agent until its goal ends, or until a key or `stop` interrupts it. Returns why it stopped, or `None`
    /// after an error, which has already been shown.
    pub async fn work(&mut self, stop: impl Future) -> Option<StopReason> {
        let stop_key = self.terminal.begin_turn();
        let run = async {
            let model = self.model().await.map_err(|error| claw_chat::Error::Failed(format!("{error:#}")))?;
            self.agent.run(model.as_ref(), &mut self.terminal).await
        };
        let outcome = tokio::select! {
            outcome = run => outcome,
            _ = stop_key => Ok(StopReason::Interrupted),
            _ = tokio::signal::ctrl_c() => Ok(StopReason::Interrupted),
            _ = stop => Ok(StopReason::Interrupted),
        };
        if outcome == Ok(StopReason::Interrupted) {
            self.agent.save(&mut self.terminal);
        }
        let could_change = self.plan.options.tools && !self.plan.options.read_only;
        let id = self.agent.id();
        self.terminal.end(&outcome, id, could_change.then_some(self.agent.goal()));
        outcome.ok()
    }

    /// Prefills the prefix of the next goal's prompt, so that it is in the prompt cache.
    pub async fn read_ahead(&mut self, shows_progress: bool) -> Result<(), claw_chat::Error> {
        let Some(model) = self.model.clone() else { return Ok(()) };
        for request in self.agent.warm_up_requests(model.as_ref()) {
            let mut events = model.chat(request);
            while let Some(event) = events.next().await.transpose()? {
                if let (claw_chat::Event::PrefillProgress { done, total }, true) = (event, shows_progress) {
                    self.terminal.show(Event::PrefillProgress { done, total });
                }
            }
        }
        self.terminal.clear_status();
        Ok(())
    }

    /// True if no server runs the model, so that prefilling ahead of time cannot slow down its other clients.
    pub fn is_local(&self) -> bool {
        matches!(self.plan.source, Source::File(_))
    }

    pub fn workspace(&self) -> &Workspace {
        &self.toolbox.workspace
    }

    /// Starts a new conversation with the same model and tools.
    pub fn forget(&mut self) {
        self.workspace().terminals().replace(Sessions::default());
        let (registry, options) = (self.agent.registry().clone(), self.plan.options.clone());
        self.agent = self.toolbox.agent(registry, options, self.agent.window(), None).advised_by(self.advisor.clone());
    }

    async fn model(&mut self) -> anyhow::Result<Arc<dyn Model>> {
        let model = match self.model.take() {
            Some(model) => model,
            None => self.plan.open_model(&mut self.terminal).await?.into(),
        };
        Ok(Arc::clone(self.model.insert(model)))
    }
}

fn approval_policy(plan: &Plan, toolbox: &Toolbox) -> ApprovalPolicy {
    ApprovalPolicy { approved: plan.approved, has_web: plan.has_web, approvals: toolbox.approvals() }
}

async fn equip(
    Plan { options, permissions, .. }: &Plan,
    toolbox: &Toolbox,
    home: Option<&Home>,
    window: usize,
    earlier: Option<Stored>,
    terminal: &mut Terminal,
) -> anyhow::Result<Equipped> {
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
        let caller = Caller::direct(Queue::over(home, database), permissions.clone(), toolbox.workspace.key());
        claw_background::tools::register(caller, Kind::Message, &Arc::default(), &mut registry);
    }
    assistant.iter_mut().for_each(|assistant| assistant.act_as(permissions, &toolbox.workspace, &mut registry));
    let advisor = match home {
        Some(home) => {
            claw_assistant::advisor(&home.config()?, Arc::new(Nearest(home.clone())), toolbox.database.clone())
        }
        None => None,
    };
    let agent = toolbox.agent(registry, options.clone(), window, earlier).advised_by(advisor.clone());
    Ok(Equipped { agent, assistant, advisor })
}
