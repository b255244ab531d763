//! Runs the agent for a project, on a model that can be paused, and writes the agent's events to the project's log.

use std::sync::{Arc, Mutex};

use anyhow::bail;
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Control, LogLevel, Project, Settings};
use claw_agent::{Agent, Approval, ApprovalPolicy, Event, Frontend, Need, Options, StopReason};
use claw_assistant::Toolbox;
use claw_chat::{Events, Model, Request, Sampling};
use claw_prompts::PlainModel;
use claw_tools::{Journal, Preview, Registry, Turn};
use claw_util::locked;

/// Number of trailing lines that the log shows of a failed tool result.
const RESULT_LINES: usize = 4;

/// The agent's frontend during a project. It logs events and decides approvals.
pub struct Watcher<'a>(pub &'a Driver<'a>);

/// Wraps the project's model so that each request waits while the project is paused.
pub struct PausableModel<'a>(&'a Driver<'a>);

/// Runs the agent and the project's own questions on the project's model.
pub struct Driver<'a> {
    settings: &'a Settings,
    pub model: &'a Arc<dyn Model>,
    options: &'a Options,
    approval_policy: &'a ApprovalPolicy,
    pub toolbox: &'a Toolbox,
    pub control: &'a Arc<Control>,
    /// The journal turn under which the current attempt is recorded, together with its checks and its commit.
    turn: Mutex<Turn>,
}

impl<'a> Driver<'a> {
    pub fn new(project: &'a Project) -> Self {
        let Project { settings, model, options, approval_policy, toolbox, control, .. } = project;
        Journal::recover(&toolbox.workspace);
        Self {
            settings,
            model,
            options,
            approval_policy,
            toolbox,
            control,
            turn: Mutex::new(Turn::new(&project.toolbox.workspace, "the project's check", None)),
        }
    }

    pub fn turn(&self) -> Turn {
        locked(&self.turn).clone()
    }

    /// Starts the journal turn for a new attempt.
    pub fn begin_turn(&self, label: &str) {
        *locked(&self.turn) = Turn::new(&self.toolbox.workspace, label, None);
    }

    pub async fn drive(&self, agent: &mut Agent) -> Result<StopReason, claw_chat::Error> {
        agent.run(&self.pausable(), &mut Watcher(self)).await
    }

    pub fn pausable(&self) -> PausableModel<'_> {
        PausableModel(self)
    }

    pub fn prompt(&self, name: &str, values: &Value) -> anyhow::Result<String> {
        self.options.prompts.fill(name, values).map_err(anyhow::Error::msg)
    }

    /// True if the model answers yes to `question`, which names one of the questions in `choices.toml`.
    pub async fn agrees(&self, question: &str, subject: &str) -> bool {
        let model = self.pausable();
        PlainModel::new(&model, &self.options.prompts, |_| {}).answers("yes", question, subject).await
    }

    /// Asks the model a single question, with no tools and no history, and returns its answer.
    pub async fn ask(&self, question: &str, schema: Option<Value>) -> anyhow::Result<String> {
        self.ask_of(&self.pausable(), question, schema).await
    }

    pub async fn ask_of(&self, model: &dyn Model, question: &str, schema: Option<Value>) -> anyhow::Result<String> {
        let sampling =
            Sampling { temperature: self.options.sampling.temperature.or(Some(0.2)), ..self.options.sampling };
        let options = Options { tools: false, system: None, schema, sampling, ..self.options.clone() };
        let mut agent = Agent::new(self.toolbox.workspace.clone(), Registry::default(), options, self.model.window());
        agent.ask(question, None);
        match agent.run(model, &mut Watcher(self)).await? {
            StopReason::Answered { answer } => Ok(answer),
            stop_reason => bail!("{}", stop_reason.error_message().unwrap_or_default()),
        }
    }

    /// Sends the prompt template `name`, filled with `values`, and parses the answer, which is constrained to `schema`.
    pub async fn form<T: DeserializeOwned>(&self, name: &str, values: &Value, schema: Value) -> anyhow::Result<T> {
        Ok(serde_json::from_str(&self.ask(&self.prompt(name, values)?, Some(schema)).await?)?)
    }

    /// Sets the activity that the project's status shows.
    pub fn doing(&self, activity: impl Into<String>) {
        self.control.update(|status| status.activity = activity.into());
    }
}

impl Frontend for Watcher<'_> {
    fn show(&mut self, event: Event) {
        let (driver, control) = (self.0, self.0.control);
        match event {
            Event::PrefillProgress { done, total } if done < total => {
                driver.doing(format!("reading, {done} of {total} tokens"))
            }
            Event::PrefillProgress { .. } => driver.doing("writing"),
            Event::Drafting { name } => driver.doing(format!("preparing {name}")),
            Event::Usage(usage) => {
                let speed =
                    Some(usage.reply_tokens.saturating_sub(1) as f64 / usage.reply_seconds).filter(|it| it.is_normal());
                control.update(|status| status.tokens_a_second = speed.or(status.tokens_a_second));
            }
            Event::Note { text } => control.log(LogLevel::Detail, &text),
            Event::Call { name, arguments } => {
                let first = arguments.as_object().and_then(|it| it.values().next()?.as_str()).unwrap_or_default();
                control.log(LogLevel::Plain, &format!("> {name} {:.100}", first.lines().next().unwrap_or_default()));
                driver.doing(format!("running {name}"));
            }
            Event::Diff { diff, .. } => control.log(LogLevel::Detail, &diff),
            Event::Command { command } => control.log(LogLevel::Detail, &format!("$ {command}")),
            Event::Outside { name, arguments } => control.log(LogLevel::Detail, &format!("{name} {arguments}")),
            Event::Result { ok, content, .. } => {
                let lines: Vec<_> = content.lines().collect();
                let shown = lines[lines.len().saturating_sub(if ok { 1 } else { RESULT_LINES })..].join("\n");
                control.log(if ok { LogLevel::Detail } else { LogLevel::Bad }, &shown);
            }
            Event::Reasoning { .. } | Event::Sources { .. } | Event::Answer { .. } => {}
        }
    }

    async fn approve(&mut self, preview: &Preview, need: Need) -> Approval {
        match self.0.approval_policy.given(preview, need) {
            Some(is_allowed) => is_allowed.into(),
            // The user supplied this command as the check, and the project runs it after every attempt anyway.
            None if matches!(preview, Preview::Command(it) if Some(it) == self.0.settings.check.as_ref())
                && need != Need::AfterUntrustedText =>
            {
                Approval::Yes
            }
            // The check and undo protect a project's rewrites, so a loss of text needs no separate approval.
            None if need == Need::LosesText && self.0.approval_policy.given(preview, Need::Usual) == Some(true) => {
                Approval::Yes
            }
            None if self.0.control.has_view => self.0.control.ask(ApprovalPolicy::question(preview, need)).await.into(),
            None => Approval::No,
        }
    }
}

impl Model for PausableModel<'_> {
    fn sees_images(&self) -> bool {
        self.0.model.sees_images()
    }

    fn is_steerable(&self) -> bool {
        self.0.model.is_steerable()
    }

    fn is_remote(&self) -> bool {
        self.0.model.is_remote()
    }

    fn masks_secrets(&self) -> bool {
        true
    }

    /// Masks secrets for a remote model, because a project's own prompts quote files and output outside any agent.
    fn chat(&self, mut request: Request) -> Events {
        let Driver { model, control, toolbox, settings, .. } = *self.0;
        if model.is_remote() {
            request =
                toolbox.workspace.secrets().masks(settings.goal.as_deref().unwrap_or_default(), "").request(request);
        }
        let (model, control) = (model.clone(), control.clone());
        futures_util::stream::once(async move { (control.unpaused().await, model.chat(request)).1 }).flatten().boxed()
    }

    fn window(&self) -> usize {
        self.0.model.window()
    }
}
