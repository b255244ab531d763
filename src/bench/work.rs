//! Builds the benchmark requests and times them.

use std::time::Instant;

use futures_util::StreamExt;
use serde_json::{Value, json};

use claw_chat::{Error, Event, FinishReason, Message, Model, Request, Sampling, ToolChoice, ToolSpec, Usage};

/// Filler words. Each is a single token in common vocabularies.
const WORDS: &str = "river stone market window garden letter winter engine forest number table summer island paper \
    bridge music doctor village silver morning kitchen station animal picture mountain coffee school light horse \
    north green small early open quiet heavy under near with from after";
const WORDS_IN_A_SENTENCE: usize = 12;
const STORY: &str = "Never mind those words. Tell a long story about the sea.";
const TOKENS_IN_A_LINE: usize = 12;

pub struct Timing {
    /// Seconds until the first token.
    pub first: f64,
    /// Seconds until the end of the reply.
    pub whole: f64,
    pub has_reasoned: bool,
    pub reason: FinishReason,
    pub usage: Usage,
}

impl Timing {
    pub async fn of(model: &dyn Model, request: Request) -> Result<Self, Error> {
        let (started, mut first, mut has_reasoned, mut timing) = (Instant::now(), None, false, None);
        let mut events = model.chat(request);
        while let Some(event) = events.next().await.transpose()? {
            let now = started.elapsed().as_secs_f64();
            has_reasoned |= matches!(&event, Event::Reasoning(text) if !text.trim().is_empty());
            match event {
                Event::Accepted { .. } | Event::PrefillProgress { .. } => {}
                Event::Finish { reason, usage } => {
                    timing = Some(Self { first: first.unwrap_or(now), whole: now, has_reasoned, reason, usage })
                }
                _ => first = first.or(Some(now)),
            }
        }
        timing.ok_or_else(|| Error::Failed("the reply had no end; try again".into()))
    }

    /// Returns the decode speed in tokens per second after the first token, or `None` if there was no second token.
    pub fn writing(&self) -> Option<f64> {
        (self.usage.reply_tokens > 1).then(|| (self.usage.reply_tokens - 1) as f64 / (self.whole - self.first))
    }
}

/// Returns random text of about `tokens` tokens, which no prompt cache contains.
pub fn unseen(tokens: usize) -> String {
    let words: Vec<_> = WORDS.split(' ').collect();
    let word = |place: usize| match place % (WORDS_IN_A_SENTENCE + 1) {
        WORDS_IN_A_SENTENCE => ".".to_owned(),
        _ => format!(" {}", words[fastrand::usize(..words.len())]),
    };
    (0..tokens).map(word).collect::<String>().trim_start().to_owned()
}

fn asking(system: &str, text: String, temperature: f32, max_tokens: usize) -> Request {
    let [temperature, top_p] = [temperature, 0.95].map(Some);
    let system = (!system.is_empty()).then(|| Message::System(system.to_owned()));
    Request {
        messages: system.into_iter().chain([Message::user(text)]).collect(),
        sampling: Sampling { temperature, top_p, ..Sampling::default() },
        max_tokens: Some(max_tokens),
        single_call: true,
        ..Request::default()
    }
}

/// Builds a request with `prefix` as its system prompt and about `read` new tokens, for `written` tokens of prose.
pub fn story(prefix: &str, read: usize, written: usize) -> Request {
    asking(prefix, format!("{}\n{STORY}", unseen(read)), 0.7, written)
}

/// Builds a request that requires a tool call with two arguments.
pub fn call() -> Request {
    let unit = json!({"type": "string", "enum": ["celsius", "fahrenheit"]});
    let tools = vec![tool("get_weather", "Get the weather.", json!({"city": {"type": "string"}, "unit": unit}))];
    let request = asking("", "What is the weather in Lisbon, in celsius?".to_owned(), 0.0, 64);
    Request { tools, tool_choice: ToolChoice::Required, ..request }
}

/// Builds a request to rewrite a file of `lines` lines with one line changed, as a tool call or as plain text.
pub fn rewrite(lines: usize, round: usize, as_call: bool) -> Request {
    let words: Vec<_> = WORDS.split(' ').collect();
    let name = |line: usize| format!("{}_{}", words[line % words.len()], words[(line * 7 + 3) % words.len()]);
    let line = |line: usize| match line % 3 {
        0 => format!("{} = {}\n", name(line), 100 + line * 37),
        1 => format!("{} = \"{} {}\"\n", name(line), words[line * 5 % words.len()], words[line * 11 % words.len()]),
        _ => format!("{} = {}  # checked at start\n", name(line), line.is_multiple_of(2)),
    };
    let (file, changed) = ((0..lines).map(line).collect::<String>(), name(lines / 6 * 3));
    let order = if as_call { "Write the whole file again" } else { "Reply with the whole file and nothing else" };
    let text = format!("This is settings.toml:\n\n{file}\n{order}, with {changed} set to {round}.");
    let text_of = json!({"path": {"type": "string"}, "content": {"type": "string"}});
    let tools = Vec::from_iter(as_call.then(|| tool("write_file", "Write a whole file.", text_of)));
    let tool_choice = if as_call { ToolChoice::Required } else { ToolChoice::Auto };
    Request { tools, tool_choice, ..asking("", text, 0.0, 48 + lines * TOKENS_IN_A_LINE) }
}

fn tool(name: &str, description: &str, properties: Value) -> ToolSpec {
    let required: Vec<_> = properties.as_object().into_iter().flat_map(|all| all.keys().cloned()).collect();
    let parameters = json!({"type": "object", "properties": properties, "required": required});
    ToolSpec { name: name.to_owned(), description: description.to_owned(), parameters }
}
