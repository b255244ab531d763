//! OpenAI's `/v1/chat/completions`.

use axum::extract::State;
use axum::response::Response;
use serde_json::{Value, json};

use super::fields::{self, with};
use super::openai::{self, Envelope};
use crate::ApiError;
use crate::body::Body;
use crate::exchange::{Exchange, Writer, data};
use crate::pool::Purpose;
use crate::state::App;
use claw_chat::{Error, Event, Field, Logprobs, Request, ToolCall, Transcript};

const CHUNK: &str = "chat.completion.chunk";

pub async fn create(State(app): State<App>, body: Body) -> Result<Response, ApiError> {
    let root = body.root();
    let (request, mut envelope) = (request(&root)?, Envelope::new("chatcmpl-", &root)?);
    let shows_progress = root.get("return_progress").flag()?;
    let lease = app.lease(&root, Purpose::Chat).await?;
    envelope.set_model(lease.name());
    let (count, streams) = (envelope.count, envelope.streams);
    let writer =
        Chat { envelope, shows_logprobs: request.logprobs.is_some(), shows_progress, logprobs_sent: vec![0; count] };
    Exchange::start(app, lease, body.place, openai::choices(request, count)).await?.respond(writer, streams).await
}

fn request(body: &Field) -> Result<Request, Error> {
    body.without(&["audio", "functions", "function_call", "web_search_options", "moderation"])?;
    if body.get("modalities").texts()?.iter().any(|modality| modality != "text") {
        return Err(body.get("modalities").fault("can only be text"));
    }
    let (think, budget) = fields::effort(&body.get("reasoning_effort").or(body.object("reasoning")?.get("effort")))?;
    // llama-server's clients say "no limit" with -1.
    let given_budget = body.get("reasoning_budget").within(-1..=i64::MAX)?;
    let conversation = fields::content::conversation(body, fields::content::message)?;
    Ok(fields::stable_first(Request {
        think: body.object("chat_template_kwargs")?.get("enable_thinking").optional()?.unwrap_or(think),
        late_tools: body.object("claw")?.get("late_tools").optional()?.unwrap_or(0),
        prefill: body.object("claw")?.get("prefill").optional()?.unwrap_or_default(),
        now: body.object("claw")?.get("now").optional::<String>()?.and_then(|now| now.parse().ok()),
        barred_tools: body.object("claw")?.get("barred_tools").texts()?,
        reasoning_budget: given_budget.and_then(|tokens| tokens.try_into().ok()).or(budget),
        logprobs: fields::top_logprobs(&body.get("top_logprobs"), body.get("logprobs").flag()?)?,
        ..openai::tuned(conversation, body)?
    }))
}

struct Chat {
    envelope: Envelope,
    shows_logprobs: bool,
    shows_progress: bool,
    /// For each choice, the number of logprobs sent so far.
    logprobs_sent: Vec<usize>,
}

impl Chat {
    fn chunk(&self, index: usize, delta: Value, more: Value) -> Value {
        let choice = json!({"index": index, "delta": delta, "logprobs": null, "finish_reason": null});
        self.envelope.chunk(CHUNK, with(choice, more))
    }

    fn logprobs(&self, logprobs: &[Logprobs]) -> Option<Value> {
        self.shows_logprobs.then(|| json!({"content": fields::logprobs(logprobs), "refusal": null}))
    }

    fn choice(&self, index: usize, Transcript { reply, logprobs, reason, .. }: &Transcript) -> Value {
        let content = (reply.calls.is_empty() || !reply.text.is_empty()).then_some(&reply.text);
        let message = with(reply.to_json(), json!({"content": content, "refusal": null}));
        json!({"index": index, "message": message, "logprobs": self.logprobs(logprobs), "finish_reason": reason})
    }
}

impl Writer for Chat {
    fn begin(&mut self, replies: &[Transcript]) -> String {
        let role = |index| data(&self.chunk(index, json!({"role": "assistant", "content": ""}), Value::Null));
        (0..replies.len()).map(role).collect()
    }

    fn event(&mut self, choice: usize, event: &Event, so_far: &Transcript) -> String {
        let call = |call: Value| json!({"tool_calls": [with(json!({"index": so_far.reply.calls.len()}), call)]});
        let (delta, more) = match event {
            &Event::PrefillProgress { done, total } if self.shows_progress => {
                let progress = json!({"prompt_progress": {"processed": done, "total": total}});
                return data(&with(self.chunk(choice, json!({}), Value::Null), progress));
            }
            Event::Reasoning(text) => (json!({"reasoning_content": text}), Value::Null),
            Event::Text(text) => {
                let sent = std::mem::replace(&mut self.logprobs_sent[choice], so_far.logprobs.len());
                (json!({"content": text}), json!({"logprobs": self.logprobs(&so_far.logprobs[sent..])}))
            }
            Event::CallStart { id, name } => {
                (call(ToolCall { id: id.clone(), name: name.clone(), arguments: String::new() }.to_json()), Value::Null)
            }
            Event::CallArguments(text) => (call(json!({"function": {"arguments": text}})), Value::Null),
            Event::Finish { reason, .. } => (json!({}), json!({"finish_reason": reason})),
            _ => return String::new(),
        };
        data(&self.chunk(choice, delta, more))
    }

    fn end(&mut self, replies: &[Transcript]) -> String {
        self.envelope.end(CHUNK, replies)
    }

    fn fail(&mut self, failure: &ApiError) -> String {
        Envelope::fail(failure)
    }

    fn whole(&self, replies: &[Transcript]) -> Value {
        let choices = replies.iter().enumerate().map(|(index, reply)| self.choice(index, reply));
        self.envelope.whole("chat.completion", choices.collect(), replies)
    }
}
