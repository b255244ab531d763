//! One request, from its prompt to its last event.

use std::collections::VecDeque;
use std::time::Instant;

use llama_cpp_2::token::LlamaToken;
use tokio::sync::mpsc::UnboundedSender;

use super::grammar::{Constraint, Taken};
use super::sampler::Sampler;
use super::vocabulary::Vocabulary;
use crate::chat::{Error, Event, FinishReason, Request, Sampling, Usage};
use crate::dialect::{Dialect, Reader, Turn};

/// No window is this long, and tokenising more would hold up the other slots for long.
const MAX_PROMPT_BYTES: usize = 8 << 20;

pub type Outbox = UnboundedSender<Result<Event, Error>>;

/// What all the jobs of one model share.
#[derive(Clone, Copy)]
pub struct Shared<'a> {
    pub vocabulary: &'a Vocabulary<'a>,
    pub dialect: &'a Dialect,
    pub sampling: Sampling,
    pub window: usize,
}

pub struct Job<'a> {
    shared: Shared<'a>,
    events: Outbox,
    sampler: Sampler,
    attempt: Attempt<'a>,
    attempts: usize,
    usage: Usage,
    /// Since when time has not been counted in `usage`.
    clock: Instant,
}

/// One try at the reply. A call that fails its check is not returned, but tried again.
struct Attempt<'a> {
    turn: Turn,
    /// The prompt, and the reply so far.
    tokens: Vec<LlamaToken>,
    prompt_tokens: usize,
    /// How many of the prompt's tokens were cached.
    cached: usize,
    /// How many tokens the reply may take.
    room: usize,
    constraint: Constraint<'a>,
    reader: Reader,
    /// The tokens that end the reasoning, once it has used up its budget.
    forced: VecDeque<LlamaToken>,
}

/// What a job needs next.
pub enum Next {
    /// To read its newest token.
    Token,
    /// To read another prompt.
    Prompt,
    Nothing,
}

impl<'a> Job<'a> {
    /// `None` if the request is refused, which `events` is then told.
    pub fn new(shared: Shared<'a>, request: Request, events: Outbox) -> Option<Self> {
        let sampler = Sampler::new(request.sampling.or(shared.sampling));
        let parts = sampler.and_then(|sampler| Ok((sampler, Attempt::new(shared, request)?)));
        let (sampler, attempt) = parts.map_err(|error| events.send(Err(error))).ok()?;
        let usage = Usage { prompt_tokens: attempt.prompt_tokens, ..Usage::default() };
        Some(Self { shared, events, sampler, attempt, attempts: 1, usage, clock: Instant::now() })
    }

    pub fn tokens(&self) -> &[LlamaToken] {
        &self.attempt.tokens
    }

    pub fn is_abandoned(&self) -> bool {
        self.events.is_closed()
    }

    /// The job has a slot, which holds `cached` of its tokens.
    pub fn begin(&mut self, cached: usize) {
        self.attempt.cached = cached;
        if self.usage.reply_tokens == 0 {
            self.usage.cached_tokens = cached;
            self.clock = Instant::now();
        }
        self.has_read(cached);
    }

    /// The job's slot now holds this many of its tokens.
    pub fn has_read(&self, tokens: usize) {
        let Attempt { cached, prompt_tokens, .. } = self.attempt;
        if tokens <= prompt_tokens {
            self.send(Event::Reading { done: tokens - cached, total: prompt_tokens - cached });
        }
    }

    /// Writes one more token, given the model's scores for it.
    pub fn advance(&mut self, scores: &[f32]) -> Next {
        let is_first = self.attempt.written() == 0;
        let seconds = std::mem::replace(&mut self.clock, Instant::now()).elapsed().as_secs_f64();
        *(if is_first { &mut self.usage.prompt_seconds } else { &mut self.usage.reply_seconds }) += seconds;
        self.write(scores).unwrap_or_else(|error| self.fail(error))
    }

    pub fn fail(&self, error: Error) -> Next {
        drop(self.events.send(Err(error)));
        Next::Nothing
    }

    fn write(&mut self, scores: &[f32]) -> Result<Next, Error> {
        let attempt = &mut self.attempt;
        let forced = attempt.forced_token(self.shared.vocabulary);
        let Some((token, taken)) = forced.or_else(|| self.sampler.next(scores, &mut attempt.constraint)) else {
            return Err(Error::Failed(if scores.iter().any(|score| score.is_finite()) {
                "the model has no token that its grammar allows here; loosen the schema".to_owned()
            } else {
                "the model's output is not a number; its file may be damaged, so fetch it again".to_owned()
            }));
        };
        attempt.tokens.push(token);
        self.usage.reply_tokens += 1;
        let Taken::Text(text) = taken else { return self.end(false) };
        let events = attempt.reader.push(&text);
        events.into_iter().for_each(|event| self.send(event));
        match self.attempt.reader.is_done() {
            true => self.end(false),
            false if self.attempt.written() >= self.attempt.room => self.end(true),
            false => Ok(Next::Token),
        }
    }

    fn end(&mut self, cut: bool) -> Result<Next, Error> {
        let (events, verdict) = self.attempt.reader.finish(cut);
        events.into_iter().for_each(|event| self.send(event));
        let tokens_left = self.attempt.room - self.attempt.written();
        let reason = match verdict {
            Ok(reason) => reason,
            Err(fault) => {
                let request = self.attempt.turn.retry(fault, self.attempts)?;
                let request = Request { max_tokens: Some(tokens_left), ..request };
                match (tokens_left > 0).then(|| Attempt::new(self.shared, request)) {
                    None | Some(Err(Error::WindowExceeded { .. })) => FinishReason::Length,
                    Some(attempt) => {
                        (self.attempt, self.attempts) = (attempt?, self.attempts + 1);
                        return Ok(Next::Prompt);
                    }
                }
            }
        };
        self.send(Event::Finish { reason, usage: self.usage });
        Ok(Next::Nothing)
    }

    fn send(&self, event: Event) {
        // If nobody listens any more, the scheduler finds the job abandoned.
        drop(self.events.send(Ok(event)));
    }
}

impl<'a> Attempt<'a> {
    fn new(shared: Shared<'a>, request: Request) -> Result<Self, Error> {
        if request.max_tokens == Some(0) {
            return Err(Error::InvalidRequest("max_tokens must be at least 1".to_owned()));
        }
        let turn = shared.dialect.prepare(request)?;
        let bytes: usize = turn.prompt.pieces().map(str::len).sum();
        if bytes > MAX_PROMPT_BYTES {
            let limit = MAX_PROMPT_BYTES >> 20;
            return Err(Error::InvalidRequest(format!("the prompt is over the limit of {limit} MiB; shorten it")));
        }
        let tokens = shared.vocabulary.prompt(&turn.prompt);
        let (prompt, window) = (tokens.len(), shared.window);
        if prompt >= window {
            return Err(Error::WindowExceeded { prompt, window });
        }
        if prompt == 0 {
            return Err(Error::InvalidRequest("the prompt is empty; add a message".to_owned()));
        }
        Ok(Self {
            room: turn.request.max_tokens.unwrap_or(usize::MAX).min(window - prompt),
            constraint: Constraint::new(shared.vocabulary, turn.grammar())?,
            reader: turn.reader(),
            turn,
            tokens,
            prompt_tokens: prompt,
            cached: 0,
            forced: VecDeque::new(),
        })
    }

    fn written(&self) -> usize {
        self.tokens.len() - self.prompt_tokens
    }

    /// The next token of the text that closes the reasoning, if it is time for that.
    fn forced_token(&mut self, vocabulary: &Vocabulary) -> Option<(LlamaToken, Taken)> {
        let (budget, close) = self.turn.reasoning_limit(self.room).filter(|_| self.reader.is_reasoning())?;
        if self.forced.is_empty() && self.written() >= budget && !self.constraint.is_inside_character() {
            self.forced = vocabulary.continuation(close).into();
        }
        let token = self.forced.pop_front()?;
        Some((token, self.constraint.take(token)?))
    }
}
