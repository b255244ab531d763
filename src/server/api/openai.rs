//! Code shared by OpenAI's chat completions and text completions.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::fields::{self, with};
use super::ids::{new_id, unix_time};
use crate::ApiError;
use crate::error::Api;
use crate::exchange::data;
use claw_chat::{Error, Field, Request, Transcript, Usage};

const MAX_CHOICES: usize = 16;

/// Returns `request` with the body's sampling settings, stop conditions and output constraints.
pub fn tuned(request: Request, body: &Field) -> Result<Request, Error> {
    Ok(Request {
        max_tokens: fields::max_tokens(&body.get("max_completion_tokens").or(body.get("max_tokens")))?,
        stop: fields::stop(&body.get("stop"))?,
        sampling: fields::sampling(body)?,
        logit_bias: logit_bias(&body.get("logit_bias"))?,
        schema: fields::format(&body.object("response_format")?)?,
        grammar: body.get("grammar").optional::<String>()?.filter(|grammar| !grammar.is_empty()),
        ..request
    })
}

fn logit_bias(field: &Field) -> Result<Vec<(u32, f32)>, Error> {
    let biases: HashMap<&str, f32> = field.optional()?.unwrap_or_default();
    let entry = |(token, bias): (&str, f32)| Some((token.parse().ok()?, bias)).filter(|_| bias.abs() <= 100.0);
    let entries: Option<_> = biases.into_iter().map(entry).collect();
    entries.ok_or_else(|| field.fault("must map token ids to numbers from -100 to 100"))
}

/// Returns `count` copies of a request. Each gets its own seed, since the same seed would give them the same reply.
pub fn choices(request: Request, count: usize) -> impl Iterator<Item = Request> + Send {
    std::iter::repeat_n(request, count).zip(0..).map(|(mut request, number)| {
        request.sampling.seed = request.sampling.seed.map(|seed| seed.wrapping_add(number));
        request
    })
}

/// The fields that surround the choices in a response.
pub struct Envelope {
    head: Value,
    /// Number of choices for each prompt.
    pub count: usize,
    pub streams: bool,
    ends_with_usage: bool,
}

impl Envelope {
    pub fn new(id_prefix: &str, body: &Field) -> Result<Self, Error> {
        let fingerprint = concat!("claw-", env!("CARGO_PKG_VERSION"));
        Ok(Self {
            head: json!({"id": new_id(id_prefix), "object": null, "created": unix_time(), "model": null, "system_fingerprint": fingerprint}),
            count: body.get("n").within(1..=MAX_CHOICES)?.unwrap_or(1),
            streams: body.get("stream").flag()?,
            ends_with_usage: body.object("stream_options")?.get("include_usage").flag()?,
        })
    }

    pub fn set_model(&mut self, name: &str) {
        self.head["model"] = name.into();
    }

    pub fn chunk(&self, object: &str, choice: Value) -> Value {
        let chunk = with(self.head.clone(), json!({"object": object, "choices": [choice]}));
        if self.ends_with_usage { with(chunk, json!({"usage": null})) } else { chunk }
    }

    pub fn end(&self, object: &str, replies: &[Transcript]) -> String {
        let usage = self.ends_with_usage.then(|| data(&self.whole(object, Vec::new(), replies)));
        usage.unwrap_or_default() + "data: [DONE]\n\n"
    }

    pub fn fail(failure: &ApiError) -> String {
        data(&failure.json(Api::OpenAi))
    }

    pub fn whole(&self, object: &str, choices: Vec<Value>, replies: &[Transcript]) -> Value {
        let total = |step| replies.iter().step_by(step).fold(Usage::default(), |total, reply| total + reply.usage);
        // A prompt counts once, however many choices it has.
        let (prompts, all) = (total(self.count), total(1));
        let usage = json!({
            "prompt_tokens": prompts.prompt_tokens,
            "completion_tokens": all.reply_tokens,
            "total_tokens": prompts.prompt_tokens + all.reply_tokens,
            "prompt_tokens_details": {"cached_tokens": prompts.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": all.reasoning_tokens},
        });
        let timings = json!({"prompt_ms": prompts.prompt_seconds * 1e3, "predicted_ms": all.reply_seconds * 1e3});
        with(self.head.clone(), json!({"object": object, "choices": choices, "usage": usage, "timings": timings}))
    }
}
