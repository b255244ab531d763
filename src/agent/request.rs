//! Builds the requests that the agent sends to the model.

use serde_json::json;

use super::conversation::PromptContext;
use super::intent::Wants;
use super::{Agent, Aid, Goal, prompt};
use claw_chat::{Message, Request, ToolChoice, ToolSpec};
use claw_tools::description;

/// Default temperature for tool calls. It is lower than for prose, since a path or an edit has only one correct form.
const CALL_TEMPERATURE: f32 = 0.2;

impl Agent {
    /// Returns the first request for the current goal.
    pub fn first_request(&self) -> Request {
        if self.options.tools { self.request() } else { self.talk() }
    }

    /// Returns the parts of the current goal's prompt, each with a label.
    pub fn goal_parts(&self) -> [(&'static str, String); 8] {
        let Goal { words, files, hits, brief, .. } = self.conversation.current();
        let text = |text: &Option<String>| text.clone().unwrap_or_default();
        let with_tools = |text: String| if self.options.tools { text } else { String::new() };
        [
            ("AGENTS.md", with_tools(text(&self.instructions))),
            ("tools for this goal", with_tools(self.loaded_tools().iter().map(description).collect())),
            ("list of files", text(files)),
            ("search hits", hits.join("\n")),
            ("MEMORY.md and today's notes", text(&brief.notes)),
            ("recalled notes", brief.recalled.join("\n")),
            ("skill", text(&brief.skill)),
            ("goal", words.clone()),
        ]
    }

    /// Returns requests that warm the prompt cache. They share a prefix with the next goal's requests, and decode only
    /// one token.
    pub fn openings(&mut self, model: &dyn claw_chat::Model) -> Vec<Request> {
        let files = self.options.has(Aid::Orientation).then(|| self.workspace.context().context_for("").files);
        self.conversation.goals.push(Goal { words: ".".into(), files, ..Goal::default() });
        let question = claw_prompts::Question::named(&self.options.prompts, "wants").ok();
        let question = question.filter(|_| self.options.asks_first()).map(|it| it.request(".", model.is_steerable()));
        let requests = question.into_iter().chain([self.first_request()]);
        let requests = requests.map(|request| Request { max_tokens: Some(1), ..request }).collect();
        self.conversation.goals.pop();
        requests
    }

    /// Builds the request with tools. Its tools and examples are the same for every goal, so they are prefilled only
    /// once.
    pub(super) fn request(&self) -> Request {
        let options = &self.options;
        let finishes = options.forces_calls();
        let mut tools = self.listed_tools();
        let loaded = self.loaded_tools();
        let stage = PromptContext {
            instructions: self.instructions.as_deref(),
            examples: if options.has_examples() {
                prompt::examples(&options.prompts, &self.registry, finishes)
            } else {
                Vec::new()
            },
            finishes,
            has_headings: options.asks_first(),
            loaded_tools: &loaded,
            summary_bytes: self.summary_bytes(),
        };
        let own = options.prompts.text(if finishes { "system.md" } else { "free.md" });
        let mut request = self.asking(Some(own), self.conversation.with_tools(&stage));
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
        narrowed(request)
    }

    /// Builds a plain chat request without tools, since the tool examples would make the model's answer curt.
    pub(super) fn talk(&self) -> Request {
        let goal = self.conversation.current();
        let mut request = self.asking(None, self.conversation.as_talk(self.summary_bytes()));
        if goal.wants() == Wants::Text {
            if let (Some(Message::User(words)), None) = (request.messages.last_mut(), &self.options.schema) {
                let rule = self.options.prompts.fill("input.md", &json!({"language": goal.language()}));
                *words += &format!("\n\n{}", rule.unwrap_or_default());
            }
            request = narrowed(request);
        }
        Request { schema: self.options.schema.clone(), ..request }
    }

    /// Builds the request to repeat a prose answer as JSON.
    ///
    /// The model sees what it has read, but not the file list or the search hits, which it would mix into the answer.
    pub(super) fn restatement(&self, answer: &str) -> Request {
        let mut request = self.talk();
        request.messages.extend(prompt::answer(answer, false));
        request.messages.push(Message::User("Give the same answer again.".into()));
        narrowed(Request { think: false, ..request })
    }

    fn asking(&self, own_instructions: Option<&str>, mut messages: Vec<Message>) -> Request {
        let system: Vec<_> = own_instructions.into_iter().chain(self.options.system.as_deref()).collect();
        messages.splice(..0, (!system.is_empty()).then(|| Message::System(system.join("\n\n"))));
        let super::Options { think, max_tokens, sampling, .. } = self.options;
        Request {
            messages,
            think,
            max_tokens: Some(max_tokens),
            sampling,
            now: Some(self.started),
            ..Request::default()
        }
    }

    fn listed_tools(&self) -> Vec<ToolSpec> {
        self.options.listed_groups().map_or_else(|| self.registry.specs(), |groups| self.registry.specs_in(groups))
    }

    /// Returns the tools that were loaded on demand and are described by messages in the context window.
    fn loaded_tools(&self) -> Vec<ToolSpec> {
        let (names, listed) = (self.conversation.loaded_tools(), self.listed_tools());
        self.registry.specs().into_iter().filter(|tool| names.contains(&&tool.name) && !listed.contains(tool)).collect()
    }

    /// Returns the size limit of the summary, which is about an eighth of the context window at four bytes a token.
    fn summary_bytes(&self) -> usize {
        self.window / 2
    }
}

/// Lowers the temperature unless one is set. A request with reasoning keeps the model's default, since reasoning loops
/// at a low temperature.
fn narrowed(mut request: Request) -> Request {
    request.sampling.temperature = request.sampling.temperature.or((!request.think).then_some(CALL_TEMPERATURE));
    request
}
