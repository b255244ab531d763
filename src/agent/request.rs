//! Builds the requests that the agent sends to the model.

use serde_json::json;

use super::conversation::{Conversation, PromptContext};
use super::intent::Wants;
use super::options::Options;
use super::setup::Setup;
use super::{Goal, prompt};
use claw_chat::{Message, Request, ToolChoice, ToolSpec};
use claw_tools::description;

/// Default temperature for tool calls. It is lower than for prose, since a path or an edit has only one correct form.
const CALL_TEMPERATURE: f32 = 0.2;

/// Builds the requests for the current goal of a conversation.
pub struct RequestBuilder<'a> {
    pub setup: &'a Setup,
    pub conversation: &'a Conversation,
}

impl RequestBuilder<'_> {
    /// Returns the first request for the current goal.
    pub fn first_request(&self) -> Request {
        if self.setup.options.tools { self.with_tools() } else { self.without_tools() }
    }

    /// Returns the parts of the current goal's prompt, each with a label.
    pub fn goal_parts(&self) -> [(&'static str, String); 8] {
        let Goal { words, files, hits, brief, .. } = self.conversation.current();
        let text = |text: &Option<String>| text.clone().unwrap_or_default();
        let with_tools = |text: String| if self.setup.options.tools { text } else { String::new() };
        [
            ("AGENTS.md", with_tools(text(&self.setup.instructions))),
            ("tools for this goal", with_tools(self.loaded_tools().iter().map(description).collect())),
            ("list of files", text(files)),
            ("search hits", hits.join("\n")),
            ("MEMORY.md and today's notes", text(&brief.notes)),
            ("recalled notes", brief.recalled.join("\n")),
            ("skill", text(&brief.skill)),
            ("goal", words.clone()),
        ]
    }

    /// Builds the request with tools. Its tools and examples are the same for every goal, so they are prefilled only
    /// once.
    pub fn with_tools(&self) -> Request {
        let options = &self.setup.options;
        let finishes = options.forces_calls();
        let mut tools = self.listed_tools();
        let loaded = self.loaded_tools();
        let context = PromptContext {
            instructions: self.setup.instructions.as_deref(),
            examples: if options.has_examples() {
                prompt::examples(&options.prompts, &self.setup.registry, finishes)
            } else {
                Vec::new()
            },
            finishes,
            has_headings: options.asks_first(),
            loaded_tools: &loaded,
            summary_bytes: self.summary_bytes(),
        };
        let own = options.prompts.text(if finishes { "system.md" } else { "free.md" });
        let mut request = self.base_request(Some(own), self.conversation.with_tools(&context));
        if options.has_examples() || !options.profile().has_examples {
            tools.iter_mut().for_each(prompt::drop_example);
        }
        if finishes {
            tools.extend(prompt::endings());
            request.tool_choice = ToolChoice::Required;
        }
        request.single_call = options.profile().forces_calls;
        request.late_tools = loaded.len();
        request.tools = [tools, loaded].concat();
        with_low_temperature(request)
    }

    /// Builds a plain chat request without tools, since the tool examples would make the model's answer curt.
    pub fn without_tools(&self) -> Request {
        let goal = self.conversation.current();
        let mut request = self.base_request(None, self.conversation.without_tools(self.summary_bytes()));
        if goal.wants() == Wants::Text {
            if let (Some(Message::User(words)), None) = (request.messages.last_mut(), &self.setup.options.schema) {
                let rule = self.setup.options.prompts.fill("input.md", &json!({"language": goal.language()}));
                words.push_str(&format!("\n\n{}", rule.unwrap_or_default()));
            }
            request = with_low_temperature(request);
        }
        Request { schema: self.setup.options.schema.clone(), ..request }
    }

    /// Builds the request to repeat a prose answer as JSON.
    ///
    /// The model sees what it has read, but not the file list or the search hits, which it would mix into the answer.
    pub fn restatement(&self, answer: &str) -> Request {
        let mut request = self.without_tools();
        request.messages.extend(prompt::answer(answer, false));
        request.messages.push(Message::User("Give the same answer again.".into()));
        with_low_temperature(Request { think: false, ..request })
    }

    fn base_request(&self, own_instructions: Option<&str>, mut messages: Vec<Message>) -> Request {
        let system: Vec<_> = own_instructions.into_iter().chain(self.setup.options.system.as_deref()).collect();
        messages.splice(..0, (!system.is_empty()).then(|| Message::System(system.join("\n\n"))));
        let Options { think, max_tokens, sampling, .. } = self.setup.options;
        Request {
            messages,
            think,
            max_tokens: Some(max_tokens),
            sampling,
            now: Some(self.setup.started),
            ..Request::default()
        }
    }

    fn listed_tools(&self) -> Vec<ToolSpec> {
        self.setup
            .options
            .listed_groups()
            .map_or_else(|| self.setup.registry.specs(), |groups| self.setup.registry.specs_in(groups))
    }

    /// Returns the tools that were loaded on demand and are described by messages in the context window.
    fn loaded_tools(&self) -> Vec<ToolSpec> {
        let (names, listed) = (self.conversation.loaded_tools(), self.listed_tools());
        self.setup
            .registry
            .specs()
            .into_iter()
            .filter(|tool| names.contains(&&tool.name) && !listed.contains(tool))
            .collect()
    }

    /// Returns the size limit of the summary, which is about an eighth of the context window at four bytes a token.
    fn summary_bytes(&self) -> usize {
        self.setup.window / 2
    }
}

/// Lowers the temperature unless one is set. A request with reasoning keeps the model's default, since reasoning loops
/// at a low temperature.
fn with_low_temperature(mut request: Request) -> Request {
    request.sampling.temperature = request.sampling.temperature.or((!request.think).then_some(CALL_TEMPERATURE));
    request
}
