//! Writes a completion in llama-server's format.

use std::time::Instant;

use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::cutoff::Cutoff;
use crate::ApiError;
use crate::error::Api;
use crate::exchange::{Writer, data};
use claw_chat::{Error, Event, Field, FinishReason, Transcript, Usage};

const MAX_RESPONSE_FIELDS: usize = 64;

pub struct Completion {
    model: String,
    only_prefills: bool,
    /// The paths, such as `timings/prompt_n`, that the last object is reduced to. If there are none, it stays whole.
    response_fields: Vec<String>,
    cutoff: Cutoff,
    /// Receives the whole response as soon as the cutoff is reached, and is `None` afterwards.
    on_cutoff: Option<oneshot::Sender<Value>>,
    content: String,
}

impl Completion {
    pub fn new(
        body: &Field,
        model: &str,
        only_prefills: bool,
        on_cutoff: oneshot::Sender<Value>,
    ) -> Result<Self, Error> {
        let response_fields = body.get("response_fields").texts()?;
        if response_fields.len() > MAX_RESPONSE_FIELDS {
            return Err(body.get("response_fields").fault(format!("may have up to {MAX_RESPONSE_FIELDS} paths")));
        }
        Ok(Self {
            model: model.to_owned(),
            only_prefills,
            response_fields,
            cutoff: Cutoff::read(body)?,
            on_cutoff: Some(on_cutoff),
            content: String::new(),
        })
    }

    /// Builds the object that ends a stream, or that is the whole response.
    fn last(&self, content: &str, Transcript { usage, stop, reason, .. }: &Transcript) -> Value {
        let (stop_type, stopping_word) = match stop {
            _ if self.only_prefills || self.cutoff.is_reached || *reason == Some(FinishReason::Length) => ("limit", ""),
            Some(word) => ("word", word.as_str()),
            None => ("eos", ""),
        };
        let mut last = json!({
            "index": 0, "content": content, "stop": true, "model": self.model, "stop_type": stop_type,
            "stopping_word": stopping_word, "truncated": false, "tokens_evaluated": usage.prompt_tokens,
        });
        // The engine reports these only for a reply that it has ended itself.
        if reason.is_some() {
            last["tokens_predicted"] = usage.reply_tokens.into();
            last["tokens_cached"] = usage.cached_tokens.into();
            last["timings"] = timings(usage);
        }
        if self.response_fields.is_empty() {
            return last;
        }
        let field = |path: &String| Some((path.clone(), last.pointer(&format!("/{path}"))?.clone()));
        self.response_fields.iter().filter_map(field).collect()
    }
}

fn timings(usage: &Usage) -> Value {
    let mut timings = json!({"cache_n": usage.cached_tokens});
    let prefilled = usage.prompt_tokens.saturating_sub(usage.cached_tokens);
    let phases = [("prompt", prefilled, usage.prompt_seconds), ("predicted", usage.reply_tokens, usage.reply_seconds)];
    for (phase, tokens, seconds) in phases {
        timings[format!("{phase}_n")] = tokens.into();
        timings[format!("{phase}_ms")] = (seconds * 1e3).into();
        timings[format!("{phase}_per_token_ms")] = (seconds * 1e3 / tokens.max(1) as f64).into();
        timings[format!("{phase}_per_second")] = if seconds > 0.0 { tokens as f64 / seconds } else { 0.0 }.into();
    }
    timings
}

impl Writer for Completion {
    fn begin(&mut self, _: &[Transcript]) -> String {
        String::new()
    }

    fn event(&mut self, _: usize, event: &Event, so_far: &Transcript) -> String {
        let text = match event {
            Event::Text(text) if !self.only_prefills => self.cutoff.keep(text, Instant::now()),
            _ => return String::new(),
        };
        self.content += text;
        let mut sent = String::new();
        if !text.is_empty() {
            sent += &data(&json!({"index": 0, "content": text, "stop": false}));
        }
        if let Some(on_cutoff) = self.on_cutoff.take_if(|_| self.cutoff.is_reached) {
            sent += &data(&self.last("", so_far));
            drop(on_cutoff.send(self.last(&self.content, so_far)));
        }
        sent
    }

    fn end(&mut self, replies: &[Transcript]) -> String {
        data(&self.last("", &replies[0]))
    }

    fn fail(&mut self, failure: &ApiError) -> String {
        data(&failure.json(Api::OpenAi))
    }

    fn whole(&self, replies: &[Transcript]) -> Value {
        self.last(&self.content, &replies[0])
    }
}
