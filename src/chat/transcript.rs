//! Assembles a reply from its events.

use super::{Event, FinishReason, Logprobs, Reply, ToolCall, Usage};

#[derive(Debug, Clone, Default)]
pub struct Transcript {
    /// The reply so far. It includes only tool calls that are complete.
    pub reply: Reply,
    pub logprobs: Vec<Logprobs>,
    /// The stop sequence that ended the reply, if any.
    pub stop: Option<String>,
    /// Why the reply ended, or `None` until it has.
    pub reason: Option<FinishReason>,
    pub usage: Usage,
    open_call: Option<ToolCall>,
}

impl Transcript {
    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Accepted { prompt_tokens } => self.usage.prompt_tokens = *prompt_tokens,
            Event::PrefillProgress { .. } => {}
            Event::Reasoning(text) => self.reply.reasoning += text,
            Event::Logprobs(logprobs) => self.logprobs.push(logprobs.clone()),
            Event::Text(text) => self.reply.text += text,
            Event::CallStart { id, name } => {
                self.open_call = Some(ToolCall { id: id.clone(), name: name.clone(), arguments: String::new() });
            }
            Event::CallArguments(json) => self.open_call.iter_mut().for_each(|call| call.arguments += json),
            Event::CallEnd => self.reply.calls.extend(self.open_call.take()),
            Event::Stopped(text) => self.stop = Some(text.clone()),
            Event::Finish { reason, usage } => (self.reason, self.usage) = (Some(*reason), *usage),
        }
    }
}
