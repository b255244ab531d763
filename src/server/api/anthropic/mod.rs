//! Anthropic's `/v1/messages`.

mod read;
mod tools;
mod turns;

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use serde_json::{Value, json};

use super::blocks::{Block, Blocks, Kind, Step};
use super::fields::{self, with};
use super::ids::new_id;
use crate::ApiError;
use crate::body::Body;
use crate::error::Api;
use crate::exchange::{Exchange, Writer, typed};
use crate::pool::Purpose;
use crate::state::App;
use claw_chat::{Event, FinishReason, Transcript, Usage};

/// Placeholder signature for thinking blocks. Clients send it back with the reasoning, and some drop reasoning that has
/// none. claw does not check it.
const SIGNATURE: &str = "claw";
/// Of this many keep-alives, one is an event that changes nothing and the others are pings. Claude Code gives up after
/// ten minutes of pings alone.
const KEEP_ALIVES_PER_EVENT: usize = 30;

pub async fn create(State(app): State<App>, body: Body) -> Result<Response, ApiError> {
    let root = body.root();
    root.get("max_tokens").required::<usize>()?;
    let (request, streams) = (read::request(&root)?, root.get("stream").flag()?);
    let counts_cache = read::asks_for_caching(root.value);
    let lease = app.lease(&root, Purpose::Chat).await?;
    let head = json!({"id": new_id("msg_"), "type": "message", "role": "assistant", "model": lease.name()});
    let writer = Message { head, blocks: Blocks::default(), counts_cache, keep_alives: 0 };
    Exchange::start(app, lease, body.place, [request]).await?.respond(writer, streams).await
}

pub async fn count_tokens(State(app): State<App>, body: Body) -> Result<Json<Value>, ApiError> {
    let request = read::request(&body.root())?;
    let lease = app.lease(&body.root(), Purpose::Chat).await?;
    let request = fields::content::fit_images(request, lease.model()?.sees_images())?;
    Ok(Json(json!({"input_tokens": lease.engine()?.count(request).await?})))
}

struct Message {
    head: Value,
    blocks: Blocks,
    /// True if the client asked for prompt caching. Cached tokens are then left out of `input_tokens`, which only such
    /// a client expects.
    counts_cache: bool,
    keep_alives: usize,
}

impl Message {
    fn usage(&self, usage: Usage) -> Value {
        let cached = if self.counts_cache { usage.cached_tokens } else { 0 };
        json!({
            "input_tokens": usage.prompt_tokens - cached,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": cached,
            "output_tokens": usage.reply_tokens,
        })
    }

    fn step(&self, index: usize, step: Step) -> String {
        let kind = &self.blocks.all[index].kind;
        let grow = |delta: Value| typed(&json!({"type": "content_block_delta", "index": index, "delta": delta}));
        let close = || typed(&json!({"type": "content_block_stop", "index": index}));
        match (step, kind) {
            (Step::Open, _) => {
                typed(&json!({"type": "content_block_start", "index": index, "content_block": content(kind, "", "")}))
            }
            (Step::Grow(text), Kind::Reasoning) => grow(json!({"type": "thinking_delta", "thinking": text})),
            (Step::Grow(text), Kind::Text) => grow(json!({"type": "text_delta", "text": text})),
            (Step::Grow(text), Kind::Call { .. }) => grow(json!({"type": "input_json_delta", "partial_json": text})),
            (Step::Close, Kind::Reasoning) => {
                grow(json!({"type": "signature_delta", "signature": SIGNATURE})) + &close()
            }
            (Step::Close, _) => close(),
        }
    }
}

fn content(kind: &Kind, text: &str, signature: &str) -> Value {
    match kind {
        Kind::Reasoning => json!({"type": "thinking", "thinking": text, "signature": signature}),
        Kind::Text => json!({"type": "text", "text": text}),
        Kind::Call { id, name } => {
            json!({"type": "tool_use", "id": id, "name": name, "input": fields::arguments(text)})
        }
    }
}

fn ending(Transcript { reason, stop, .. }: &Transcript) -> Value {
    let reason = reason.map(|reason| match reason {
        FinishReason::Stop if stop.is_some() => "stop_sequence",
        FinishReason::Stop => "end_turn",
        FinishReason::ToolCalls => "tool_use",
        FinishReason::Length => "max_tokens",
    });
    json!({"stop_reason": reason, "stop_sequence": stop})
}

impl Writer for Message {
    const KEEP_ALIVE: &str = "event: ping\ndata: {\"type\":\"ping\"}\n\n";

    fn begin(&mut self, replies: &[Transcript]) -> String {
        typed(&json!({"type": "message_start", "message": self.whole(replies)}))
    }

    fn keep_alive(&mut self) -> String {
        self.keep_alives += 1;
        match self.blocks.open() {
            _ if !self.keep_alives.is_multiple_of(KEEP_ALIVES_PER_EVENT) => Self::KEEP_ALIVE.to_owned(),
            Some(index) => self.step(index, Step::Grow("")),
            None => {
                let delta = ending(&Transcript::default());
                typed(&json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": 0}}))
            }
        }
    }

    fn event(&mut self, _: usize, event: &Event, _: &Transcript) -> String {
        self.blocks.add(event).into_iter().map(|(index, step)| self.step(index, step)).collect()
    }

    fn end(&mut self, replies: &[Transcript]) -> String {
        let delta =
            json!({"type": "message_delta", "delta": ending(&replies[0]), "usage": self.usage(replies[0].usage)});
        typed(&delta) + &typed(&json!({"type": "message_stop"}))
    }

    fn fail(&mut self, failure: &ApiError) -> String {
        typed(&failure.json(Api::Anthropic))
    }

    fn whole(&self, replies: &[Transcript]) -> Value {
        let blocks = self.blocks.whole().map(|(_, Block { kind, text, .. })| content(kind, text, SIGNATURE));
        let body = json!({"content": Value::from_iter(blocks), "usage": self.usage(replies[0].usage)});
        with(with(self.head.clone(), body), ending(&replies[0]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_silence_is_broken_by_an_event_that_adds_nothing() {
        let mut message = Message { head: json!({}), blocks: Blocks::default(), counts_cache: false, keep_alives: 0 };
        let other_than_pings = |message: &mut Message| {
            let texts = (0..KEEP_ALIVES_PER_EVENT).map(|_| message.keep_alive());
            let text: String = texts.filter(|text| text != Message::KEEP_ALIVE).collect();
            serde_json::from_str::<Value>(text.split_once("data: ").unwrap().1).unwrap()
        };
        assert_eq!(other_than_pings(&mut message)["delta"], json!({"stop_reason": null, "stop_sequence": null}));
        message.event(0, &Event::Text("So".into()), &Transcript::default());
        assert_eq!(other_than_pings(&mut message)["delta"], json!({"type": "text_delta", "text": ""}));
    }
}
