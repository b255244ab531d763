//! ollama's `/api/chat` and `/api/generate`.

use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::ApiError;
use crate::api::fields::{self, with};
use crate::body::Body;
use crate::error::Api;
use crate::exchange::{Exchange, Writer};
use crate::pool::Purpose;
use crate::state::App;
use claw_chat::{Content, Error, Event, Field, FinishReason, Logprobs, Message, RawPrompt, Reply, Request, Transcript};

/// The duration used for a negative `keep_alive`, which means forever.
const FOREVER: Duration = Duration::from_secs(100 * 365 * 86_400);

pub async fn chat(State(app): State<App>, body: Body) -> Result<Response, ApiError> {
    let messages = body.root().get("messages").value;
    let is_empty = messages.is_null() || *messages == json!([]);
    let request = (!is_empty).then(|| conversation(&body.root())).transpose()?;
    answer(app, body, request, Route::Chat).await
}

fn conversation(body: &Field) -> Result<Request, Error> {
    // Continue sends the model's reasoning back as a message of its own, before the rest of the reply.
    let message = |message: Field| match message.get("role").optional()? {
        Some("thinking") => {
            Ok(Message::Assistant(Reply { reasoning: message.get("content").content()?, ..Reply::default() }))
        }
        _ => fields::content::message(message),
    };
    fields::content::conversation(body, message).map(fields::continued)
}

pub async fn generate(State(app): State<App>, body: Body) -> Result<Response, ApiError> {
    let root = body.root();
    root.without(&["template", "context"])?;
    let images = root.get("images").each(|image| image.image())?;
    let [prompt, after, system] = ["prompt", "suffix", "system"].map(|key| root.get(key).text());
    let (prompt, after, system) = (prompt?, after?, system?);
    let is_raw = root.get("raw").flag()?;
    if !images.is_empty() && (is_raw || !after.is_empty()) {
        return Err(root.get("images").fault("cannot go with raw or suffix; leave those out").into());
    }
    let request = if !after.is_empty() {
        Some(Request { raw: Some(RawPrompt::Gap { before: prompt, after }), ..Request::default() })
    } else if prompt.is_empty() && images.is_empty() {
        None
    } else if is_raw {
        Some(Request { raw: Some(RawPrompt::Text(prompt)), ..Request::default() })
    } else {
        let question = Message::User(Content::with_images(images, prompt));
        Some(Request { messages: vec![Message::System(system), question], ..Request::default() })
    };
    answer(app, body, request, Route::Generate).await
}

/// Answers a chat or generate request. If `request` is `None`, it only loads or unloads the model.
async fn answer(app: App, body: Body, request: Option<Request>, route: Route) -> Result<Response, ApiError> {
    let (root, started) = (body.root(), Instant::now());
    let (stay, streams) = (keep_alive(&root)?, root.get("stream").optional()?.unwrap_or(true));
    let request = request.map(|request| tuned(request, &root)).transpose()?;
    let file = app.model_resolver.resolve(&root.get("model").text()?)?;
    let model = root.get("model").optional()?.unwrap_or_else(|| file.name.clone());
    let mut lines = Lines { route, model, started, loading: Duration::ZERO, logprobs_sent: 0 };
    let done = |lines: &Lines, reason: &str| {
        Ok(Json(with(lines.line(&Reply::default(), 0), json!({"done": true, "done_reason": reason}))).into_response())
    };
    if request.is_none() && stay == Some(Duration::ZERO) {
        app.pool.unload(&file).await;
        return done(&lines, "unload");
    }
    let lease = app.pool.lease(file, request.is_some().then_some(Purpose::Chat)).await?;
    stay.inspect(|&time| lease.stay_for(time));
    lines.loading = started.elapsed();
    match request {
        Some(request) => Exchange::start(app, lease, body.place, [request]).await?.respond(lines, streams).await,
        None => done(&lines, "load"),
    }
}

fn tuned(request: Request, body: &Field) -> Result<Request, Error> {
    let (options, format, think) = (body.object("options")?, body.get("format"), body.get("think"));
    let (think, reasoning_budget) =
        think.value.as_bool().map_or_else(|| fields::effort(&think), |on| Ok((on, None)))?;
    let schema = match format.value {
        Value::Object(_) => Some(fields::answer_schema(&format)?),
        _ => match format.optional()? {
            None | Some("") => None,
            Some("json") => Some(fields::any_object()),
            Some(_) => return Err(format.fault("must be \"json\" or a JSON Schema")),
        },
    };
    Ok(Request {
        schema,
        think,
        reasoning_budget,
        max_tokens: fields::max_tokens(&options.get("num_predict"))?,
        stop: fields::stop(&options.get("stop"))?,
        sampling: fields::sampling(&options)?,
        logprobs: fields::top_logprobs(&body.get("top_logprobs"), body.get("logprobs").flag()?)?,
        ..request
    })
}

/// Reads `keep_alive`, which is a number of seconds or a string such as `5m`.
pub fn keep_alive(body: &Field) -> Result<Option<Duration>, Error> {
    let field = body.get("keep_alive");
    let in_text = |text: &str| text.parse().ok().or_else(|| Some(text.parse::<SignedDuration>().ok()?.as_secs_f64()));
    match field.value.as_f64().or_else(|| in_text(field.value.as_str()?)) {
        Some(seconds) => Ok(Some(Duration::try_from_secs_f64(seconds).unwrap_or(FOREVER).min(FOREVER))),
        None if field.is_given() => Err(field.fault("must be seconds, or a time such as \"5m\"")),
        None => Ok(None),
    }
}

#[derive(Clone, Copy)]
enum Route {
    Chat,
    Generate,
}

struct Lines {
    route: Route,
    model: String,
    started: Instant,
    loading: Duration,
    logprobs_sent: usize,
}

impl Lines {
    /// Builds one line of the response. `earlier` is the number of tool calls before those in `part`.
    fn line(&self, part: &Reply, earlier: usize) -> Value {
        let mut extras = json!({});
        if !part.reasoning.is_empty() {
            extras["thinking"] = json!(part.reasoning);
        }
        if !part.calls.is_empty() {
            let calls = part.calls.iter().zip(earlier..).map(|(call, index)| {
                let function =
                    json!({"index": index, "name": call.name, "arguments": fields::arguments(&call.arguments)});
                json!({"id": call.id, "function": function})
            });
            extras["tool_calls"] = calls.collect();
        }
        let said = match self.route {
            Route::Chat => json!({"message": with(json!({"role": "assistant", "content": part.text}), extras)}),
            Route::Generate => with(json!({"response": part.text}), extras),
        };
        with(json!({"model": self.model, "created_at": Timestamp::now().to_string(), "done": false}), said)
    }

    fn summary(&self, Transcript { usage, reason, .. }: &Transcript) -> Value {
        let nanoseconds = |seconds: f64| (seconds * 1e9) as u64;
        json!({
            "done": true,
            "done_reason": if *reason == Some(FinishReason::Length) { "length" } else { "stop" },
            "total_duration": nanoseconds(self.started.elapsed().as_secs_f64()),
            "load_duration": nanoseconds(self.loading.as_secs_f64()),
            "prompt_eval_count": usage.prompt_tokens,
            "prompt_eval_duration": nanoseconds(usage.prompt_seconds),
            "eval_count": usage.reply_tokens,
            "eval_duration": nanoseconds(usage.reply_seconds),
        })
    }
}

fn with_logprobs(line: Value, logprobs: &[Logprobs]) -> Value {
    if logprobs.is_empty() { line } else { with(line, json!({"logprobs": fields::logprobs(logprobs)})) }
}

impl Writer for Lines {
    const MEDIA_TYPE: &str = "application/x-ndjson";
    /// A space, because clients treat an empty line as invalid JSON.
    const KEEP_ALIVE: &str = " ";

    fn begin(&mut self, _: &[Transcript]) -> String {
        String::new()
    }

    fn event(&mut self, _: usize, event: &Event, so_far: &Transcript) -> String {
        let earlier = so_far.reply.calls.len().saturating_sub(1);
        let part = match event {
            Event::Reasoning(text) => Reply { reasoning: text.clone(), ..Reply::default() },
            Event::Text(text) => Reply { text: text.clone(), ..Reply::default() },
            Event::CallEnd => Reply { calls: so_far.reply.calls[earlier..].to_vec(), ..Reply::default() },
            _ => return String::new(),
        };
        let sent = std::mem::replace(&mut self.logprobs_sent, so_far.logprobs.len());
        format!("{}\n", with_logprobs(self.line(&part, earlier), &so_far.logprobs[sent..]))
    }

    fn end(&mut self, replies: &[Transcript]) -> String {
        format!("{}\n", with(self.line(&Reply::default(), 0), self.summary(&replies[0])))
    }

    fn fail(&mut self, failure: &ApiError) -> String {
        format!("{}\n", failure.json(Api::Ollama))
    }

    fn whole(&self, replies: &[Transcript]) -> Value {
        with(with_logprobs(self.line(&replies[0].reply, 0), &replies[0].logprobs), self.summary(&replies[0]))
    }
}
