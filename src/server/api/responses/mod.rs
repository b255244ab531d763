//! OpenAI's `/v1/responses`.

mod read;
mod tools;

use std::ops::Range;

use axum::extract::State;
use axum::response::Response;
use serde_json::{Value, json};

use super::blocks::{Block, Blocks, Kind, Step};
use super::fields::{self, with};
use super::ids::{new_id, unix_time};
use super::response_store::Kept;
use crate::ApiError;
use crate::body::Body;
use crate::exchange::{Exchange, Writer, typed};
use crate::pool::Purpose;
use crate::state::App;
use claw_chat::{Event, Field, FinishReason, Logprobs, Message, Transcript};
use read::Input;
use tools::{INPUT, Origins, ToolKind};

pub async fn create(State(app): State<App>, body: Body) -> Result<Response, ApiError> {
    let root = body.root();
    let mut input = Input::read(&root, &app.responses)?;
    let (request, origins) = input.request(&root)?;
    let streams = root.get("stream").flag()?;
    let is_kept = root.get("store").optional()?.unwrap_or(true);
    let lease = app.lease(&root, Purpose::Chat).await?;
    let writer = Responder {
        head: head(&root, lease.name()),
        origins,
        blocks: Blocks::default(),
        items: Vec::new(),
        events_sent: 0,
        keeping: is_kept.then(|| (app.clone(), input.history, input.earlier_bytes + body.bytes)),
    };
    Exchange::start(app, lease, body.place, [request]).await?.respond(writer, streams).await
}

/// Returns the initial response object, which echoes the request's settings.
fn head(body: &Field, model: &str) -> Value {
    let mut settings = json!({
        "instructions": null, "max_output_tokens": null, "metadata": {}, "parallel_tool_calls": true,
        "previous_response_id": null, "reasoning": {"effort": null, "summary": null}, "store": true,
        "temperature": null, "text": {"format": {"type": "text"}}, "tool_choice": "auto", "tools": [], "top_p": null,
        "truncation": "disabled",
    });
    for (key, value) in settings.as_object_mut().into_iter().flatten().filter(|(key, _)| body.get(key).is_given()) {
        *value = body.get(key).value.clone();
    }
    let head = json!({
        "id": new_id("resp_"), "object": "response", "created_at": unix_time(), "model": model,
        "status": "in_progress", "error": null, "incomplete_details": null, "output": [], "usage": null,
    });
    with(head, settings)
}

struct Responder {
    head: Value,
    origins: Origins,
    blocks: Blocks,
    /// For each block, its item id and its range within the reply's logprobs.
    items: Vec<(String, Range<usize>)>,
    events_sent: usize,
    /// What is needed to store the response: the app, the preceding conversation and its size in bytes. `None` if the
    /// response is not to be stored.
    keeping: Option<(App, Vec<Message>, usize)>,
}

impl Responder {
    fn send(&mut self, kind: &str, event: Value) -> String {
        self.events_sent += 1;
        typed(&with(json!({"type": kind, "sequence_number": self.events_sent - 1}), event))
    }

    fn item(&self, index: usize, is_done: bool, reply: &Transcript) -> Value {
        let (Block { kind, text, is_cut }, (id, logprobs)) = (&self.blocks.all[index], &self.items[index]);
        let ran_out = index + 1 == self.items.len() && reply.reason == Some(FinishReason::Length);
        let status = match kind {
            _ if !is_done => "in_progress",
            Kind::Text if ran_out => "incomplete",
            _ if *is_cut => "incomplete",
            _ => "completed",
        };
        let text = if is_done { text.as_str() } else { "" };
        let content = Vec::from_iter(is_done.then(|| part(kind, text, &reply.logprobs[logprobs.clone()])));
        let item = match kind {
            Kind::Reasoning => json!({"type": "reasoning", "summary": [], "content": content}),
            Kind::Text => json!({"type": "message", "role": "assistant", "content": content}),
            Kind::Call { id, name } => with(json!({"call_id": id}), self.call(name, text)),
        };
        with(json!({"id": id, "status": status}), item)
    }

    /// Returns the fields of a call in the form of the tool that the client declared.
    fn call(&self, name: &str, arguments: &str) -> Value {
        let origin = self.origins.get(name);
        let name = origin.map_or(name, |origin| &origin.name);
        let parsed = || fields::arguments(arguments);
        let call = match origin.map_or(ToolKind::Function, |origin| origin.kind) {
            ToolKind::Function => json!({"type": "function_call", "name": name, "arguments": arguments}),
            ToolKind::Custom => json!({"type": "custom_tool_call", "name": name, "input": custom_input(arguments)}),
            ToolKind::Search => json!({"type": "tool_search_call", "execution": "client", "arguments": parsed()}),
        };
        match origin.and_then(|origin| origin.namespace.as_ref()) {
            Some(namespace) => with(call, json!({"namespace": namespace})),
            None => call,
        }
    }

    /// Returns the stream events for a step: each event's name, and its fields other than the item's index and id.
    fn events(&mut self, index: usize, step: Step, reply: &Transcript) -> Vec<(String, Value)> {
        let Block { kind, text, .. } = &self.blocks.all[index];
        let origin = if let Kind::Call { name, .. } = kind { self.origins.get(name) } else { None };
        let tool = origin.map(|origin| origin.kind);
        let (id_prefix, subject) = match (kind, tool) {
            (Kind::Reasoning, _) => ("rs_", "reasoning_text"),
            (Kind::Text, _) => ("msg_", "output_text"),
            (_, Some(ToolKind::Custom)) => ("ctc_", "custom_tool_call_input"),
            (_, Some(ToolKind::Search)) => ("tsc_", "tool_search"),
            (Kind::Call { .. }, _) => ("fc_", "function_call_arguments"),
        };
        let is_call = matches!(kind, Kind::Call { .. });
        let about_text = |event: Value, logprobs: &[Logprobs]| match kind {
            Kind::Reasoning => with(event, json!({"content_index": 0})),
            Kind::Text => with(event, json!({"content_index": 0, "logprobs": fields::logprobs(logprobs)})),
            Kind::Call { name, .. } => with(event, json!({"name": origin.map_or(name, |origin| &origin.name)})),
        };
        let about_part =
            |text: &str, logprobs: &[Logprobs]| json!({"content_index": 0, "part": part(kind, text, logprobs)});
        let events = match step {
            Step::Open => {
                let start = self.items.last().map_or(0, |(_, logprobs)| logprobs.end);
                self.items.push((new_id(id_prefix), start..start));
                vec![
                    Some(("output_item.added".into(), json!({"item": self.item(index, false, reply)}))),
                    (!is_call).then(|| ("content_part.added".into(), about_part("", &[]))),
                ]
            }
            // A custom tool's text is sent once the JSON around it is whole. A search has no events for its arguments.
            Step::Grow(_) if matches!(tool, Some(ToolKind::Custom | ToolKind::Search)) => Vec::new(),
            Step::Close if matches!(tool, Some(ToolKind::Custom | ToolKind::Search)) => {
                let input = (tool == Some(ToolKind::Custom)).then(|| custom_input(text));
                vec![
                    input.as_ref().map(|input| (format!("{subject}.delta"), json!({"delta": input}))),
                    input.map(|input| (format!("{subject}.done"), json!({"input": input}))),
                    Some(("output_item.done".into(), json!({"item": self.item(index, true, reply)}))),
                ]
            }
            Step::Grow(delta) => {
                let sent = std::mem::replace(&mut self.items[index].1.end, reply.logprobs.len());
                vec![Some((format!("{subject}.delta"), about_text(json!({"delta": delta}), &reply.logprobs[sent..])))]
            }
            Step::Close => {
                let logprobs = &reply.logprobs[self.items[index].1.clone()];
                let whole = if is_call { json!({"arguments": text}) } else { json!({"text": text}) };
                vec![
                    Some((format!("{subject}.done"), about_text(whole, logprobs))),
                    (!is_call).then(|| ("content_part.done".into(), about_part(text, logprobs))),
                    Some(("output_item.done".into(), json!({"item": self.item(index, true, reply)}))),
                ]
            }
        };
        events.into_iter().flatten().collect()
    }
}

/// Returns the text for a custom tool from the arguments of the function that stands for it.
fn custom_input(arguments: &str) -> String {
    fields::arguments(arguments)[INPUT].as_str().unwrap_or_default().to_owned()
}

fn part(kind: &Kind, text: &str, logprobs: &[Logprobs]) -> Value {
    match kind {
        Kind::Reasoning => json!({"type": "reasoning_text", "text": text}),
        _ => json!({"type": "output_text", "text": text, "annotations": [], "logprobs": fields::logprobs(logprobs)}),
    }
}

impl Writer for Responder {
    fn begin(&mut self, _: &[Transcript]) -> String {
        ["response.created", "response.in_progress"]
            .map(|kind| self.send(kind, json!({"response": self.head})))
            .concat()
    }

    /// Repeats that the response is in progress, since Codex does not count a comment as a sign of life. The
    /// instructions and the tools are left out, since they can be long.
    fn keep_alive(&mut self) -> String {
        let head = with(self.head.clone(), json!({"instructions": null, "tools": []}));
        self.send("response.in_progress", json!({"response": head}))
    }

    fn event(&mut self, _: usize, event: &Event, reply: &Transcript) -> String {
        let mut text = String::new();
        for (index, step) in self.blocks.add(event) {
            for (name, event) in self.events(index, step, reply) {
                let place = json!({"output_index": index, "item_id": self.items[index].0});
                text += &self.send(&format!("response.{name}"), with(place, event));
            }
        }
        text
    }

    fn end(&mut self, replies: &[Transcript]) -> String {
        let response = self.whole(replies);
        let kind = format!("response.{}", response["status"].as_str().unwrap_or_default());
        let text = self.send(&kind, json!({"response": response}));
        if let Some((app, mut history, bytes)) = self.keeping.take() {
            history.push(Message::Assistant(replies[0].reply.clone()));
            app.responses.keep(Kept { response, history, bytes: bytes + text.len() });
        }
        text
    }

    fn fail(&mut self, failure: &ApiError) -> String {
        let error = json!({"status": "failed", "error": {"code": "server_error", "message": failure.message}});
        self.send("response.failed", json!({"response": with(self.head.clone(), error)}))
    }

    fn whole(&self, replies: &[Transcript]) -> Value {
        let reply @ Transcript { usage, reason, .. } = &replies[0];
        let ran_out = *reason == Some(FinishReason::Length);
        let outcome = json!({
            "status": if ran_out { "incomplete" } else { "completed" },
            "incomplete_details": ran_out.then(|| json!({"reason": "max_output_tokens"})),
            "output": Value::from_iter(self.blocks.whole().map(|(index, _)| self.item(index, true, reply))),
            "usage": {
                "input_tokens": usage.prompt_tokens,
                "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
                "output_tokens": usage.reply_tokens,
                "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
                "total_tokens": usage.prompt_tokens + usage.reply_tokens,
            },
        });
        with(self.head.clone(), outcome)
    }
}
