//! The agent's loop. Every turn is one call, each call is checked before it runs, and the answer is a call too.

mod conversation;
mod event;
mod guards;
mod listen;
mod prompt;
#[cfg(test)]
mod tests;

use jiff::civil::DateTime;
use serde_json::Value;

use conversation::Conversation;
pub use event::{Ending, Event, Frontend};
use guards::{Correction, Guards, Verdict};
use listen::{Call, Heard, listen};

use crate::chat::{Error, Message, Model, Request, Sampling, ToolChoice};
use crate::tools::{Registry, Risk, ToolError, Workspace};

const FILE_LIST_BYTES: usize = 1200;
const HITS: usize = 3;
/// On a CPU, a result of this size already takes half a minute to read.
const MAX_RESULT_BYTES: usize = 6000;
/// A path or an edit has one right form, so calls are drawn more narrowly than prose.
const CALL_TEMPERATURE: f32 = 0.2;

#[derive(Debug, Clone)]
pub struct Options {
    /// Added to the agent's own instructions.
    pub system: Option<String>,
    pub tools: bool,
    pub think: bool,
    /// A JSON Schema for the answer.
    pub schema: Option<Value>,
    pub max_steps: usize,
    pub max_tokens: usize,
    pub sampling: Sampling,
}

/// One conversation, in one workspace.
pub struct Agent {
    options: Options,
    workspace: Workspace,
    registry: Registry,
    conversation: Conversation,
    guards: Guards,
    started: DateTime,
}

impl Agent {
    /// An agent for a model whose window holds this many tokens.
    pub fn new(workspace: Workspace, options: Options, window: usize) -> Self {
        Self {
            registry: Registry::standard(&workspace, MAX_RESULT_BYTES.min(window * 3 / 4)),
            conversation: Conversation::new(options.system.as_deref(), options.tools),
            guards: Guards::default(),
            started: jiff::ZonedDateTime::now().datetime(),
            workspace,
            options,
        }
    }

    /// Gives the agent its next goal, with any `input` that came along.
    pub fn ask(&mut self, goal: &str, input: Option<&str>) {
        self.conversation.abandon();
        self.guards.begin_goal();
        let files = self.options.tools.then(|| self.workspace.overview(FILE_LIST_BYTES));
        let hits = if self.options.tools { self.workspace.best_hits(goal, HITS) } else { Vec::new() };
        self.conversation.begin(prompt::goal(files.as_deref(), &[], None, ""), prompt::goal(None, &hits, input, goal));
    }

    /// Works on the goal until there is an answer, or a reason to stop.
    pub async fn run(&mut self, model: &dyn Model, frontend: &mut impl Frontend) -> Result<Ending, Error> {
        let mut steps_left = self.options.max_steps;
        let mut must_answer = false;
        loop {
            let heard = self.hear(model, frontend, |agent| agent.request(must_answer)).await?;
            let call = match heard.call {
                Some(call) if !heard.is_cut => call,
                _ => return self.conclude(heard, model, frontend).await,
            };
            match self.guards.check(call, &self.workspace) {
                Verdict::Answer if !must_answer => must_answer = true,
                Verdict::Make(call, correction) if steps_left > 0 => {
                    steps_left -= 1;
                    if !self.make(call, correction, heard.reasoning, frontend).await {
                        return Ok(Ending::Refused);
                    }
                }
                _ => return Ok(Ending::OutOfSteps),
            }
        }
    }

    /// What the model is asked next.
    pub fn request(&self, must_answer: bool) -> Request {
        let Options { think, max_tokens, mut sampling, .. } = self.options;
        let mut request = Request::default();
        if self.options.tools {
            request.tools = [self.registry.specs(), vec![prompt::finish_spec()]].concat();
            request.tool_choice =
                if must_answer { ToolChoice::Named(prompt::FINISH.into()) } else { ToolChoice::Required };
            // Reasoning at a low temperature goes round in circles.
            sampling.temperature = sampling.temperature.or((!think).then_some(CALL_TEMPERATURE));
        } else {
            request.schema = self.options.schema.clone();
        }
        let (messages, max_tokens, now) = (self.conversation.messages(), Some(max_tokens), Some(self.started));
        Request { messages, single_call: true, think, max_tokens, sampling, now, ..request }
    }

    /// One reply. Where the window is too full for it, the conversation is cut down and the model asked again.
    async fn hear(
        &mut self,
        model: &dyn Model,
        frontend: &mut impl Frontend,
        request: impl Fn(&Self) -> Request,
    ) -> Result<Heard, Error> {
        let mut uncut = None;
        loop {
            let request = request(self);
            let shows_answer = request.schema == self.options.schema;
            let heard = listen(model.chat(request), shows_answer, frontend).await;
            let is_full = match &heard {
                Ok(Heard { is_cut, answer, usage, .. }) => {
                    *is_cut && answer.is_empty() && usage.prompt_tokens + usage.reply_tokens >= model.window()
                }
                Err(error) => matches!(error, Error::WindowExceeded { .. }),
            };
            if !is_full {
                return heard;
            }
            let before = uncut.get_or_insert_with(|| self.conversation.clone());
            let Some(part) = self.conversation.make_room() else {
                // The fault is the latest message's alone, and the next goal may need what was left out.
                self.conversation = before.clone();
                return heard;
            };
            self.guards.forget_reads();
            frontend.show(Event::Note { text: format!("The window is full, so {part} are left out.") });
        }
    }

    /// Makes a call, unless the user refuses it.
    async fn make(
        &mut self,
        call: Call,
        correction: Option<Correction>,
        reasoning: String,
        frontend: &mut impl Frontend,
    ) -> bool {
        correction.iter().for_each(|correction| frontend.show(Event::Note { text: correction.describe() }));
        frontend.show(Event::Call { name: call.name.clone(), arguments: call.arguments.clone() });
        self.conversation.current.extend(prompt::exchange(reasoning, &call.name, &call.arguments, "Not approved."));

        let tool = self.registry.get(&call.name).ok_or_else(|| ToolError::Other("Use a declared tool.".into()));
        let risk = tool.as_ref().map_or(Risk::Read, |tool| tool.risk());
        let outcome = match tool.and_then(|tool| tool.plan(&call.arguments)) {
            Ok(action) => {
                if let Some(preview) = &action.preview {
                    frontend.show(preview.clone().into());
                    if !frontend.approve(preview).await {
                        return false;
                    }
                }
                self.set_result("Interrupted; it may have run.".into());
                action.run().await
            }
            Err(error) => Err(error),
        };
        let (ok, content) = (outcome.is_ok(), outcome.unwrap_or_else(|error| error.to_string()));
        self.set_result(match correction {
            Some(correction @ Correction::Elsewhere { .. }) => format!("{}\n{content}", correction.describe()),
            _ => content.clone(),
        });
        let name = call.name.clone();
        self.guards.record(call, risk, ok.then_some(&content), &self.workspace);
        frontend.show(Event::Result { name, ok, content });
        true
    }

    fn set_result(&mut self, result: String) {
        if let Some(Message::Tool { content, .. }) = self.conversation.current.last_mut() {
            *content = result;
        }
    }

    /// Ends the run with a reply that holds no call to make.
    async fn conclude(
        &mut self,
        mut heard: Heard,
        model: &dyn Model,
        frontend: &mut impl Frontend,
    ) -> Result<Ending, Error> {
        if self.options.tools && self.options.schema.is_some() && !heard.is_cut {
            let prose = heard.answer;
            let as_json = |agent: &Self| {
                let mut request = agent.request(false);
                request.messages.extend(prompt::finished(&prose));
                request.messages.push(Message::User("Give the same answer again.".into()));
                Request { tool_choice: ToolChoice::None, schema: agent.options.schema.clone(), think: false, ..request }
            };
            heard = self.hear(model, frontend, as_json).await?;
        }
        if heard.answer.trim().is_empty() {
            return Ok(if heard.is_cut { Ending::OutOfTokens } else { Ending::Silent });
        }
        self.conversation.answer(&heard.answer);
        Ok(if heard.is_cut { Ending::OutOfTokens } else { Ending::Answered { answer: heard.answer } })
    }
}
