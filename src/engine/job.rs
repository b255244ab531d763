//! The state of one request in the engine, from its prompt to its last event.

use std::collections::VecDeque;
use std::time::Instant;

use llama_cpp_2::token::LlamaToken;
use tokio::sync::mpsc::UnboundedSender;

use super::grammar::{AcceptResult, Constraint};
use super::logits::{adjusted, logprobs};
use super::prepare::{Prepared, Shared};
use super::sampler::Sampler;
use super::speculative::{CostModel, Drafter, Proposer};
use super::vocabulary::{Role, Vocabulary};
use claw_chat::{Error, Event, FinishReason, Logprobs, Message, Request, Usage};
use claw_chat_format::{ReplyParser, ReplyPlan};

/// A draft model that has often been wrong is tried again only once per this many tokens.
const RETRIAL_TOKENS: usize = 16;

pub type EventSender = UnboundedSender<Result<Event, Error>>;

/// A prepared request on its way to the scheduler.
pub struct Submission {
    pub prepared: Prepared,
    pub sampler: Sampler,
    pub events: EventSender,
}

/// A request that the scheduler is running or has queued.
pub struct Job<'a> {
    shared: &'a Shared,
    events: EventSender,
    sampler: Sampler,
    /// Buffer for the logits after penalties and biases, kept to reuse its allocation.
    adjusted: Vec<f32>,
    attempt: Attempt,
    attempts: usize,
    usage: Usage,
    /// Start of the time that is not yet counted in `usage`.
    clock: Instant,
}

/// One attempt at the reply. A tool call that fails validation is not returned, but leads to another attempt.
struct Attempt {
    turn: ReplyPlan,
    /// The prompt, and the reply so far.
    tokens: Vec<LlamaToken>,
    prompt_tokens: usize,
    /// How many of the prompt's tokens were cached.
    cached: usize,
    /// Maximum number of tokens in the reply.
    max_tokens: usize,
    constraint: Constraint,
    drafter: Option<Drafter>,
    marks: Vec<usize>,
    parser: ReplyParser,
    /// The tokens that end the reasoning, once it has used up its budget.
    forced: VecDeque<LlamaToken>,
    /// Logprobs of the tokens that the reply parser has not yet emitted as text.
    logprobs: Vec<Logprobs>,
}

/// What a job needs next.
pub enum Next {
    /// The job's newest token has to be evaluated.
    Token,
    /// The job has a new prompt to prefill, for another attempt.
    Prompt,
    Nothing,
}

impl<'a> Job<'a> {
    pub fn new(shared: &'a Shared, Submission { prepared, sampler, events }: Submission) -> Self {
        let attempt = Attempt::new(prepared, shared.window);
        let usage = Usage { prompt_tokens: attempt.prompt_tokens, ..Usage::default() };
        Self { shared, events, sampler, adjusted: Vec::new(), attempt, attempts: 1, usage, clock: Instant::now() }
    }

    pub fn tokens(&self) -> &[LlamaToken] {
        &self.attempt.tokens
    }

    pub fn marks(&self) -> &[usize] {
        &self.attempt.marks
    }

    /// Returns the number of prompt tokens before the last message, if the prompt has few-shot examples and a grammar
    /// or a stop sequence constrains the reply. Otherwise returns 0.
    pub fn example_tokens(&self) -> usize {
        let Attempt { turn, tokens, prompt_tokens, .. } = &self.attempt;
        let is_forced = turn.request.grammar.is_some() || !turn.request.stop.is_empty();
        let has_examples = matches!(turn.request.messages[..], [Message::System(_), _, _, ..]);
        let mut ends =
            (1..*prompt_tokens).rev().filter(|&end| *self.shared.vocabulary.role(tokens[end - 1]) == Role::End);
        ends.nth(1).filter(|_| is_forced && has_examples).unwrap_or(0)
    }

    /// Computes the speculative tokens that [`Self::draft`] chooses from.
    pub fn guess(&mut self) {
        let max_tokens = self.attempt.max_draft_tokens();
        let Attempt { drafter, constraint, .. } = &mut self.attempt;
        drafter.iter_mut().for_each(|drafter| drafter.guess(constraint, &self.shared.vocabulary, max_tokens));
    }

    /// Asks the draft model for tokens, if the job's own draft is not worth evaluating.
    pub fn consult(&mut self, proposer: &mut Proposer, costs: &CostModel) {
        let (written, is_trusted) =
            (self.attempt.written(), self.attempt.drafter.as_ref().is_some_and(Drafter::trusts_model));
        if written > 0 && (is_trusted || written % RETRIAL_TOKENS == 0) && self.draft(costs, 1, 1).is_empty() {
            let guesses = proposer.guess(self.tokens()).into_iter().take(self.attempt.max_draft_tokens());
            if let Some(drafter) = &mut self.attempt.drafter {
                drafter.adopt(guesses);
            }
        }
    }

    /// Returns the draft tokens that are worth adding to a batch that already has `tokens` tokens and yields one token
    /// for each of `replies` replies.
    pub fn draft(&self, costs: &CostModel, tokens: usize, replies: usize) -> &[LlamaToken] {
        let costs = costs.at_depth(self.tokens().len());
        self.attempt.drafter.as_ref().map_or(&[], |drafter| drafter.draft(&costs, tokens, replies))
    }

    /// True if the caller expects the same reply each time, because the request has a seed or a temperature of 0.
    pub fn is_repeatable(&self) -> bool {
        let sampling = self.attempt.turn.request.sampling.or(self.shared.sampling);
        sampling.seed.is_some() || sampling.temperature == Some(0.0)
    }

    pub fn has_begun_reply(&self) -> bool {
        self.attempt.written() > 0
    }

    pub fn is_abandoned(&self) -> bool {
        self.events.is_closed()
    }

    /// Starts the job in a slot that already holds `cached` of its tokens.
    pub fn begin(&mut self, cached: usize) {
        if self.usage.reply_tokens == 0 {
            (self.usage.cached_tokens, self.clock) = (0, Instant::now());
        }
        self.attempt.cached = 0;
        self.skip(cached);
        self.report_prefill(cached);
        self.guess();
    }

    /// Records that `tokens` more of the job's tokens are cached and need no prefill.
    pub fn skip(&mut self, tokens: usize) {
        self.attempt.cached += tokens;
        if self.usage.reply_tokens == 0 {
            self.usage.cached_tokens += tokens;
        }
    }

    /// Reports prefill progress, given the number of the job's tokens that its slot holds.
    pub fn report_prefill(&self, tokens: usize) {
        let Attempt { cached, prompt_tokens, .. } = self.attempt;
        if tokens <= prompt_tokens && !self.has_begun_reply() {
            self.send(Event::PrefillProgress { done: tokens - cached, total: prompt_tokens - cached });
        }
    }

    /// Samples a token from the first row of `scores`, and continues with the next row for as long as the sampled
    /// tokens match `draft`.
    pub fn advance<'s>(&mut self, draft: &[LlamaToken], scores: impl Iterator<Item = &'s [f32]>) -> Next {
        let is_first = self.attempt.written() == 0;
        let seconds = std::mem::replace(&mut self.clock, Instant::now()).elapsed().as_secs_f64();
        *(if is_first { &mut self.usage.prompt_seconds } else { &mut self.usage.reply_seconds }) += seconds;
        let mut draft = draft.iter();
        for scores in scores {
            match self.write(scores) {
                Ok(Next::Token) if draft.next() == self.tokens().last() => self.usage.drafted_tokens += 1,
                Ok(Next::Token) => break,
                next => return next.unwrap_or_else(|error| self.fail(error)),
            }
        }
        self.guess();
        Next::Token
    }

    pub fn fail(&self, error: Error) -> Next {
        drop(self.events.send(Err(error)));
        Next::Nothing
    }

    fn write(&mut self, scores: &[f32]) -> Result<Next, Error> {
        let (token, taken) = self.choose(scores)?;
        let attempt = &mut self.attempt;
        attempt.tokens.push(token);
        self.usage.reply_tokens += 1;
        if taken == AcceptResult::End {
            return self.end(false);
        }
        let text = attempt.constraint.text();
        attempt.drafter.iter_mut().for_each(|drafter| drafter.learn(token, text));
        let was_reasoning = attempt.parser.is_reasoning();
        let events = attempt.parser.push(text);
        if was_reasoning || attempt.parser.is_reasoning() {
            self.usage.reasoning_tokens += 1;
            attempt.logprobs.clear();
        } else if let Some(alternatives) = attempt.turn.request.logprobs {
            attempt.logprobs.push(logprobs(scores, token, alternatives, &self.shared.vocabulary));
        }
        self.pass_on(events);
        match self.attempt.parser.is_done() {
            true => self.end(false),
            false if self.attempt.written() >= self.attempt.max_tokens => self.end(true),
            false => Ok(Next::Token),
        }
    }

    fn choose(&mut self, scores: &[f32]) -> Result<(LlamaToken, AcceptResult), Error> {
        let attempt = &mut self.attempt;
        let request = &attempt.turn.request;
        let sampling = request.sampling.or(self.shared.sampling);
        let (biases, written) = (&request.logit_bias, attempt.written());
        let scores = adjusted(scores, &mut self.adjusted, sampling, biases, &attempt.tokens, written);
        let forced = attempt.forced_token(&self.shared.vocabulary);
        let chosen = forced.or_else(|| self.sampler.next(scores, &mut attempt.constraint));
        attempt.constraint.check_pace()?;
        chosen.ok_or_else(|| {
            if scores.iter().any(|score| score.is_finite()) {
                Error::InvalidReply("the model has no token that is allowed here; loosen the schema or grammar".into())
            } else {
                Error::Failed("the model's output is not a number; its file may be damaged, so fetch it again".into())
            }
        })
    }

    fn end(&mut self, cut: bool) -> Result<Next, Error> {
        let (events, verdict) = self.attempt.parser.finish(cut);
        self.pass_on(events);
        let tokens_left = self.attempt.max_tokens - self.attempt.written();
        let reason = match verdict {
            Ok(reason) => reason,
            Err(fault) => {
                let request = fault.retry(&self.attempt.turn.request, self.attempts)?;
                let request = Request { max_tokens: Some(tokens_left), ..request };
                match (tokens_left > 0).then(|| Prepared::new(self.shared, request)) {
                    None | Some(Err(Error::WindowExceeded { .. })) => FinishReason::Length,
                    Some(prepared) => {
                        self.attempt = Attempt::new(prepared?, self.shared.window);
                        self.attempts += 1;
                        return Ok(Next::Prompt);
                    }
                }
            }
        };
        self.send(Event::Finish { reason, usage: self.usage });
        Ok(Next::Nothing)
    }

    /// Sends the reply parser's events. Each text event is preceded by the logprobs of its tokens.
    fn pass_on(&mut self, events: Vec<Event>) {
        let is_stopped = events.iter().any(|event| matches!(event, Event::Stopped(_)));
        for event in events {
            let mut logprobs = std::mem::take(&mut self.attempt.logprobs);
            if let Event::Text(text) = &event {
                // Tokens that lie wholly inside a stop sequence are not part of the reply.
                let mut end = 0;
                logprobs.retain(|logprobs| {
                    end += logprobs.chosen.bytes.len();
                    !is_stopped || end - logprobs.chosen.bytes.len() < text.len()
                });
                logprobs.into_iter().for_each(|logprobs| self.send(Event::Logprobs(logprobs)));
            }
            self.send(event);
        }
    }

    fn send(&self, event: Event) {
        // If the receiver is gone, the scheduler will find that the job is abandoned.
        drop(self.events.send(Ok(event)));
    }
}

impl Attempt {
    fn new(Prepared { turn, tokens, constraint, drafter, marks }: Prepared, window: usize) -> Self {
        Self {
            max_tokens: turn.request.max_tokens.unwrap_or(usize::MAX).min(window - tokens.len()),
            prompt_tokens: tokens.len(),
            parser: turn.reader(),
            turn,
            tokens,
            constraint,
            drafter,
            marks,
            cached: 0,
            forced: VecDeque::new(),
            logprobs: Vec::new(),
        }
    }

    fn written(&self) -> usize {
        self.tokens.len() - self.prompt_tokens
    }

    /// Returns how many draft tokens fit in the reply. One place is reserved, since the last draft token yields a
    /// further token.
    fn max_draft_tokens(&self) -> usize {
        self.max_tokens - self.written() - 1
    }

    /// Returns the next token of the text that closes the reasoning, once the reasoning budget is used up.
    fn forced_token(&mut self, vocabulary: &Vocabulary) -> Option<(LlamaToken, AcceptResult)> {
        let (budget, close) = self.turn.reasoning_limit(self.max_tokens).filter(|_| self.parser.is_reasoning())?;
        if self.forced.is_empty() && self.written() >= budget && !self.constraint.is_inside_character() {
            // The tag goes on a new line, since in the middle of a line a model overlooks it and writes another.
            self.forced = vocabulary.continuation(&format!("\n{close}")).into();
        }
        let token = self.forced.pop_front()?;
        Some((token, self.constraint.take(token)?))
    }
}
