//! OpenAI's `/v1/completions`, which continues raw text without a chat template.

use axum::extract::State;
use axum::response::Response;
use serde_json::{Map, Value, json};

use super::fields;
use super::openai::{self, Envelope};
use crate::ApiError;
use crate::body::Body;
use crate::exchange::{Exchange, Writer, data};
use crate::pool::{Lease, Purpose};
use crate::state::App;
use claw_chat::{Candidate, Error, Event, Field, FinishReason, Logprobs, RawPrompt, Request, Transcript};

const OBJECT: &str = "text_completion";
/// OpenAI's default for `max_tokens`, which applies only to this route.
const MAX_TOKENS: usize = 16;
const MAX_REPLIES: usize = 128;
/// Limit on the suffix's size times the number of prompts, since each prompt gets a copy.
const MAX_SUFFIX_BYTES: usize = 8 << 20;

pub async fn create(State(app): State<App>, body: Body) -> Result<Response, ApiError> {
    let root = body.root();
    let mut envelope = Envelope::new("cmpl-", &root)?;
    let (count, streams, echoes) = (envelope.count, envelope.streams, root.get("echo").flag()?);
    let (request, prompts) = (request(&root, count)?, prompts(&root, count)?);
    let lease = app.lease(&root, Purpose::Chat).await?;
    envelope.set_model(lease.name());

    let shows_logprobs = request.logprobs.is_some();
    let texts = prompts.iter().map(|it| if echoes || shows_logprobs { text_of(it, &lease) } else { Ok(String::new()) });
    let writer = Completion {
        envelope,
        prompts: texts.collect::<Result<_, _>>()?,
        echoes,
        shows_logprobs,
        sent: vec![(0, 0); prompts.len() * count],
    };
    let requests =
        prompts.into_iter().flat_map(move |raw| openai::choices(Request { raw: Some(raw), ..request.clone() }, count));
    Exchange::start(app, lease, body.place, requests).await?.respond(writer, streams).await
}

fn request(body: &Field, count: usize) -> Result<Request, Error> {
    if body.get("best_of").optional::<usize>()?.is_some_and(|best_of| best_of > count) {
        return Err(body.get("best_of").fault("cannot be above n in claw; leave it out"));
    }
    let logprobs = fields::top_logprobs(&body.get("logprobs"), body.get("logprobs").is_given())?;
    if logprobs.is_some() && body.get("echo").flag()? {
        return Err(body.get("echo").fault("cannot go with logprobs, since claw has none for a prompt"));
    }
    let request = openai::tuned(Request::default(), body)?;
    let is_limited = body.get("max_completion_tokens").or(body.get("max_tokens")).is_given();
    Ok(Request { logprobs, max_tokens: if is_limited { request.max_tokens } else { Some(MAX_TOKENS) }, ..request })
}

/// Reads `prompt`, which is a string, a list of tokens, or a list of either.
fn prompts(body: &Field, count: usize) -> Result<Vec<RawPrompt>, Error> {
    let (field, after) = (body.get("prompt"), body.get("suffix").text()?);
    let one = |prompt: Field| match prompt.value {
        Value::Array(_) if after.is_empty() => prompt.required().map(RawPrompt::Tokens),
        _ if after.is_empty() => prompt.required().map(RawPrompt::Text),
        _ => Ok(RawPrompt::Gap { before: prompt.required()?, after: after.clone() }),
    };
    match field.value.as_array().filter(|items| items.first().is_some_and(|first| !first.is_number())) {
        Some(items) if items.len() * count > MAX_REPLIES => {
            Err(field.fault(format!("and n together ask for more than {MAX_REPLIES} replies; split the request")))
        }
        Some(items) if items.len() * after.len() > MAX_SUFFIX_BYTES => {
            Err(body.get("suffix").fault("is too long to follow so many prompts; split the request"))
        }
        Some(_) => field.each(one),
        None => Ok(vec![one(field)?]),
    }
}

fn text_of(prompt: &RawPrompt, lease: &Lease) -> Result<String, ApiError> {
    Ok(match prompt {
        RawPrompt::Text(text) | RawPrompt::Gap { before: text, .. } => text.clone(),
        RawPrompt::Tokens(ids) => String::from_utf8_lossy(&lease.engine()?.pieces(ids)?.concat()).into_owned(),
    })
}

struct Completion {
    envelope: Envelope,
    /// The text of each prompt. The strings are empty unless echo or logprobs need them.
    prompts: Vec<String>,
    echoes: bool,
    shows_logprobs: bool,
    /// For each choice, the number of logprobs and of characters sent so far.
    sent: Vec<(usize, usize)>,
}

impl Completion {
    fn prompt(&self, choice: usize) -> &str {
        &self.prompts[choice / self.envelope.count]
    }

    /// Returns the text that precedes the reply: the prompt if `echo` is set, and otherwise nothing.
    fn start(&self, choice: usize) -> &str {
        if self.echoes { self.prompt(choice) } else { "" }
    }

    /// Builds the JSON of one choice. `offset` is the number of characters in the reply before the first of `logprobs`.
    fn choice(
        &self,
        index: usize,
        text: &str,
        logprobs: &[Logprobs],
        offset: usize,
        reason: Option<FinishReason>,
    ) -> Value {
        let token = |candidate: &Candidate| String::from_utf8_lossy(&candidate.bytes).into_owned();
        let likeliest = |logprobs: &Logprobs| -> Map<_, _> {
            logprobs.best.iter().chain([&logprobs.chosen]).map(|it| (token(it), it.logprob.into())).collect()
        };
        let offsets = logprobs.iter().scan(self.prompt(index).chars().count() + offset, |offset, logprobs| {
            let characters = logprobs.chosen.bytes.iter().filter(|&&byte| !(0x80..0xC0).contains(&byte)).count();
            Some(std::mem::replace(offset, *offset + characters))
        });
        let logprobs = self.shows_logprobs.then(|| {
            json!({
                "tokens": Value::from_iter(logprobs.iter().map(|logprobs| token(&logprobs.chosen))),
                "token_logprobs": Value::from_iter(logprobs.iter().map(|logprobs| logprobs.chosen.logprob)),
                "top_logprobs": Value::from_iter(logprobs.iter().map(likeliest)),
                "text_offset": Value::from_iter(offsets),
            })
        });
        json!({"index": index, "text": text, "logprobs": logprobs, "finish_reason": reason})
    }

    fn chunk(&self, choice: Value) -> String {
        data(&self.envelope.chunk(OBJECT, choice))
    }
}

impl Writer for Completion {
    fn begin(&mut self, replies: &[Transcript]) -> String {
        let echoing = (0..replies.len()).filter(|&index| self.envelope.streams && !self.start(index).is_empty());
        echoing.map(|index| self.chunk(self.choice(index, self.start(index), &[], 0, None))).collect()
    }

    fn event(&mut self, choice: usize, event: &Event, so_far: &Transcript) -> String {
        let text = match event {
            Event::Text(text) => text,
            Event::Finish { .. } => "",
            _ => return String::new(),
        };
        let (logprobs, offset) = self.sent[choice];
        self.sent[choice] = (so_far.logprobs.len(), offset + text.chars().count());
        self.chunk(self.choice(choice, text, &so_far.logprobs[logprobs..], offset, so_far.reason))
    }

    fn end(&mut self, replies: &[Transcript]) -> String {
        self.envelope.end(OBJECT, replies)
    }

    fn fail(&mut self, failure: &ApiError) -> String {
        Envelope::fail(failure)
    }

    fn whole(&self, replies: &[Transcript]) -> Value {
        let choices = replies.iter().enumerate().map(|(index, Transcript { reply, logprobs, reason, .. })| {
            self.choice(index, &[self.start(index), &reply.text].concat(), logprobs, 0, *reason)
        });
        self.envelope.whole(OBJECT, choices.collect(), replies)
    }
}
