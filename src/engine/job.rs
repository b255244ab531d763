//! One attempt at a reply on the model's thread, from its prompt to its last token.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Instant;

use llama_cpp_2::token::LlamaToken;
use tokio::sync::mpsc::UnboundedSender;

use super::grammar::{AcceptResult, Constraint};
use super::logits::{adjusted, logprobs};
use super::prepare::{Prepared, Shared};
use super::sampler::Sampler;
use super::speculative::{CostModel, Drafter, Proposer};
use super::vision::tokens::is_image;
use super::vision::{EncodedChunk, PromptImages};
use super::vocabulary::Role;
use claw_chat::{Error, Event, Logprobs, Message, Usage};
use claw_chat_format::{ReplyParser, ReplyPlan};

/// A draft model that has often been wrong is tried again only once per this many tokens.
const RETRIAL_TOKENS: usize = 16;

pub type EventSender = UnboundedSender<Result<Event, Error>>;

/// A prepared request on its way to the scheduler.
pub struct Submission {
    pub prepared: Prepared,
    pub sampler: Sampler,
    pub steps: Sender<Step>,
    /// The client's channel. It gets the progress of the prefill, and closes when the client hangs up.
    pub events: EventSender,
}

/// What a job tells its request's thread.
pub enum Step {
    /// The text of a token that belongs to the reasoning.
    Reasoning(String),
    /// The text of any other token.
    Text(String, Option<Logprobs>),
    End {
        /// True if the reply reached its token limit before the model ended it.
        is_cut: bool,
        usage: Usage,
        tokens_left: usize,
    },
    Failure(Error),
}

/// A request that the scheduler is running or has queued.
pub struct Job<'a> {
    shared: &'a Shared,
    steps: Sender<Step>,
    events: EventSender,
    plan: Arc<ReplyPlan>,
    sampler: Sampler,
    /// Buffer for the logits after penalties and biases, kept to reuse its allocation.
    adjusted: Vec<f32>,
    /// The prompt, and the reply so far.
    tokens: Vec<LlamaToken>,
    images: PromptImages,
    /// Maximum number of tokens in the reply.
    max_tokens: usize,
    constraint: Constraint,
    drafter: Option<Drafter>,
    marks: Vec<usize>,
    /// Tells where the reasoning and the reply end.
    tracker: ReplyParser,
    /// The tokens that end the reasoning, once it has used up its budget.
    forced: VecDeque<LlamaToken>,
    usage: Usage,
    /// Start of the time that is not yet counted in `usage`.
    clock: Instant,
}

/// What a job needs next.
pub enum Next {
    /// The job's newest token has to be evaluated.
    Token,
    Nothing,
}

impl<'a> Job<'a> {
    pub fn new(shared: &'a Shared, Submission { prepared, sampler, steps, events }: Submission) -> Self {
        let Prepared { plan, tokens, images, constraint, drafter, marks } = prepared;
        Self {
            // Without a limit of its own, a reply that never ends would make the window grow as far as it can.
            max_tokens: plan.request.max_tokens.unwrap_or(shared.window).min(shared.max_window - tokens.len()),
            usage: Usage { prompt_tokens: tokens.len(), ..Usage::default() },
            tracker: plan.tracker(),
            shared,
            steps,
            events,
            plan,
            sampler,
            tokens,
            images,
            constraint,
            drafter,
            marks,
            adjusted: Vec::new(),
            forced: VecDeque::new(),
            clock: Instant::now(),
        }
    }

    pub fn tokens(&self) -> &[LlamaToken] {
        &self.tokens
    }

    /// Has the image encoded that follows the first `read` tokens, if one does.
    pub fn encode_image(&mut self, read: usize) -> Result<(), Error> {
        if is_image(self.tokens[read]) { self.images.encode_next(&self.tokens[..read]) } else { Ok(()) }
    }

    /// Returns the image chunk that follows the first `read` tokens, if one does and it has been encoded.
    pub fn image_chunk(&self, read: usize) -> Option<EncodedChunk<'_>> {
        is_image(self.tokens[read]).then(|| self.images.next_chunk(&self.tokens[..read]))?
    }

    pub fn marks(&self) -> &[usize] {
        &self.marks
    }

    /// Returns the number of prompt tokens before the last message, if the prompt has few-shot examples and a grammar
    /// or a stop sequence constrains the reply. Otherwise returns 0.
    pub fn example_tokens(&self) -> usize {
        let request = &self.plan.request;
        let is_forced = request.grammar.is_some() || !request.stop.is_empty();
        let has_examples = matches!(request.messages[..], [Message::System(_), _, _, ..]);
        let is_end = |&end: &usize| *self.shared.vocabulary.role(self.tokens[end - 1]) == Role::End;
        (1..self.usage.prompt_tokens).rev().filter(is_end).nth(1).filter(|_| is_forced && has_examples).unwrap_or(0)
    }

    /// Computes the speculative tokens that [`Self::draft`] chooses from.
    pub fn guess(&mut self) {
        let max_tokens = self.max_draft_tokens();
        if let Some(drafter) = &mut self.drafter {
            drafter.guess(&mut self.constraint, &self.shared.vocabulary, max_tokens);
        }
    }

    /// Asks the draft model for tokens, if the job's own draft is not worth evaluating.
    pub fn consult(&mut self, proposer: &mut Proposer, costs: &CostModel) {
        let (written, is_trusted) = (self.usage.reply_tokens, self.drafter.as_ref().is_some_and(Drafter::trusts_model));
        if written > 0 && (is_trusted || written % RETRIAL_TOKENS == 0) && self.draft(costs, 1, 1).is_empty() {
            let guesses = proposer.guess(self.tokens()).into_iter().take(self.max_draft_tokens());
            if let Some(drafter) = &mut self.drafter {
                drafter.adopt(guesses);
            }
        }
    }

    /// Returns the draft tokens that are worth adding to a batch that already has `tokens` tokens and yields one token
    /// for each of `replies` replies.
    pub fn draft(&self, costs: &CostModel, tokens: usize, replies: usize) -> &[LlamaToken] {
        let costs = costs.at_depth(self.tokens().len());
        self.drafter.as_ref().map_or(&[], |drafter| drafter.draft(&costs, tokens, replies))
    }

    /// True if the caller expects the same reply each time, because the request has a seed or a temperature of 0.
    pub fn is_repeatable(&self) -> bool {
        let sampling = self.shared.sampling_for(&self.plan.request);
        sampling.seed.is_some() || sampling.temperature == Some(0.0)
    }

    pub fn has_begun_reply(&self) -> bool {
        self.usage.reply_tokens > 0
    }

    pub fn is_abandoned(&self) -> bool {
        self.events.is_closed()
    }

    /// Starts the job in a slot that already holds `cached` of its tokens.
    pub fn begin(&mut self, cached: usize) {
        if !self.has_begun_reply() {
            (self.usage.cached_tokens, self.clock) = (cached, Instant::now());
        }
        self.report_prefill(cached);
        self.guess();
    }

    /// Records that `tokens` more of the job's tokens are cached and need no prefill.
    pub fn skip(&mut self, tokens: usize) {
        if !self.has_begun_reply() {
            self.usage.cached_tokens += tokens;
        }
    }

    /// Reports prefill progress, given the number of the job's tokens that its slot holds.
    pub fn report_prefill(&self, tokens: usize) {
        let Usage { cached_tokens: cached, prompt_tokens, .. } = self.usage;
        if tokens <= prompt_tokens && !self.has_begun_reply() {
            let progress = Event::PrefillProgress { done: tokens - cached, total: prompt_tokens - cached };
            drop(self.events.send(Ok(progress)));
        }
    }

    /// Samples a token from the first row of `scores`, and continues with the next row for as long as the sampled
    /// tokens match `draft`.
    pub fn advance<'s>(&mut self, draft: &[LlamaToken], scores: impl Iterator<Item = &'s [f32]>) -> Next {
        let seconds = std::mem::replace(&mut self.clock, Instant::now()).elapsed().as_secs_f64();
        *(if self.has_begun_reply() { &mut self.usage.reply_seconds } else { &mut self.usage.prompt_seconds }) +=
            seconds;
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
        drop(self.steps.send(Step::Failure(error)));
        Next::Nothing
    }

    fn write(&mut self, scores: &[f32]) -> Result<Next, Error> {
        let (token, taken) = self.choose(scores)?;
        self.tokens.push(token);
        self.usage.reply_tokens += 1;
        if taken == AcceptResult::End {
            return Ok(self.end(false));
        }
        let text = self.constraint.text().to_owned();
        self.drafter.iter_mut().for_each(|drafter| drafter.learn(token, &text));
        let was_reasoning = self.tracker.is_reasoning();
        self.tracker.push(&text);
        let step = if was_reasoning || self.tracker.is_reasoning() {
            self.usage.reasoning_tokens += 1;
            Step::Reasoning(text)
        } else {
            let alternatives = self.plan.request.logprobs;
            Step::Text(text, alternatives.map(|count| logprobs(scores, token, count, &self.shared.vocabulary)))
        };
        self.steps.send(step).map_err(|_| super::broke_down())?;
        Ok(match self.tracker.is_done() {
            true => self.end(false),
            false if self.usage.reply_tokens >= self.max_tokens => self.end(true),
            false => Next::Token,
        })
    }

    fn choose(&mut self, scores: &[f32]) -> Result<(LlamaToken, AcceptResult), Error> {
        let (forced, request) = (self.forced_token(), &self.plan.request);
        let (sampling, written) = (self.shared.sampling_for(request), self.usage.reply_tokens);
        let scores = adjusted(scores, &mut self.adjusted, sampling, &request.logit_bias, &self.tokens, written);
        let chosen = forced.or_else(|| self.sampler.next(scores, &mut self.constraint));
        self.constraint.check_pace()?;
        chosen.ok_or_else(|| {
            if scores.iter().any(|score| score.is_finite()) {
                Error::InvalidReply("the model has no token that is allowed here; loosen the schema or grammar".into())
            } else {
                Error::Failed("the model's output is not a number; its file may be damaged, so fetch it again".into())
            }
        })
    }

    fn end(&self, is_cut: bool) -> Next {
        let tokens_left = self.max_tokens - self.usage.reply_tokens;
        drop(self.steps.send(Step::End { is_cut, usage: self.usage, tokens_left }));
        Next::Nothing
    }

    /// Returns how many draft tokens fit in the reply. One place is reserved, since the last draft token yields a
    /// further token.
    fn max_draft_tokens(&self) -> usize {
        self.max_tokens - self.usage.reply_tokens - 1
    }

    /// Returns the next token of the text that closes the reasoning, once the reasoning budget is used up.
    fn forced_token(&mut self) -> Option<(LlamaToken, AcceptResult)> {
        let (budget, close) = self.plan.reasoning_limit(self.max_tokens).filter(|_| self.tracker.is_reasoning())?;
        if self.forced.is_empty() && self.usage.reply_tokens >= budget && !self.constraint.is_inside_character() {
            // The tag goes on a new line, since in the middle of a line a model overlooks it and writes another.
            self.forced = self.shared.vocabulary.continuation(&format!("\n{close}")).into();
        }
        let token = self.forced.pop_front()?;
        Some((token, self.constraint.take(token)?))
    }
}
