//! Prepares a request before it gets a slot: renders its template, compiles its grammar and tokenises its prompt.

use std::borrow::Cow;
use std::sync::Arc;

use llama_cpp_2::token::LlamaToken;

use super::grammar::Constraint;
use super::kv_cache::common_start;
use super::lanes::LARGE_BYTES;
use super::speculative::{Drafter, Sources};
use super::vision::tokens::is_image;
use super::vision::{Projector, PromptImages};
use super::vocabulary::{Role, Vocabulary, check_length};
use claw_chat::{Error, Message, RawPrompt, Request, Sampling};
use claw_chat_format::ReplyPlan;

/// What a message adds to the size of a request besides its text. Some templates look at every pair of messages.
const MESSAGE_BYTES: usize = 128;
/// Checking a byte of a client's grammar takes as long as tokenising this many.
const GRAMMAR_WEIGHT: usize = 64;
/// Size of the pieces in which a large request is tokenised until it is known not to fit.
const PIECE_BYTES: usize = 16 << 10;

/// State that all requests to one model share.
#[derive(Clone)]
pub struct Shared {
    pub vocabulary: Arc<Vocabulary>,
    pub projector: Option<Arc<Projector>>,
    pub sampling: Sampling,
    pub thinking_sampling: Option<Sampling>,
    /// The context window at the start, and the size to which it may grow.
    pub window: usize,
    pub max_window: usize,
    pub drafts: bool,
    /// True if a saved state cannot be used for a prefix of its tokens, so that it matters at which positions states
    /// are saved.
    pub needs_marks: bool,
}

impl Shared {
    pub fn sampling_for(&self, request: &Request) -> Sampling {
        request.sampling.or(self.thinking_sampling.filter(|_| request.think).unwrap_or(self.sampling))
    }

    /// Returns the tokens of the prompt, and the images that some of them stand for.
    pub fn tokens_of(&self, plan: &ReplyPlan) -> Result<(Vec<LlamaToken>, PromptImages), Error> {
        let mut images = PromptImages::default();
        let tokens = self.vocabulary.tokens_with_images(plan, &mut |image| {
            images.add(self.projector.as_ref().ok_or_else(Error::blind)?.encoder()?, image)
        })?;
        if tokens.last().copied().is_some_and(is_image) {
            let fault = "the chat template ends the prompt with an image; add some text after it";
            return Err(Error::InvalidRequest(fault.to_owned()));
        }
        Ok((tokens, images))
    }
}

/// A request that the model can start on.
pub struct Prepared {
    pub plan: Arc<ReplyPlan>,
    pub tokens: Vec<LlamaToken>,
    pub images: PromptImages,
    pub constraint: Constraint,
    pub drafter: Option<Drafter>,
    /// Token positions at which a later prompt is likely to diverge from this one.
    pub marks: Vec<usize>,
}

impl Prepared {
    pub fn new(shared: &Shared, request: Request) -> Result<Self, Error> {
        let (vocabulary, window) = (&shared.vocabulary, shared.max_window);
        if request.max_tokens == Some(0) {
            return Err(Error::field("max_tokens", "must be at least 1"));
        }
        request.check_images(shared.projector.is_some())?;
        vocabulary.known("logit_bias", request.logit_bias.iter().map(|&(id, _)| id))?;
        refuse_if_far_too_long(vocabulary, &request, window)?;
        let plan = Arc::new(vocabulary.chat_format.prepare(request)?);
        let (tokens, images) = shared.tokens_of(&plan)?;
        if tokens.len() >= window {
            return Err(Error::WindowExceeded { prompt: tokens.len(), window });
        }
        if tokens.is_empty() {
            return Err(Error::InvalidRequest("the prompt is empty; give it some text".to_owned()));
        }
        let marks = if shared.needs_marks { marks(vocabulary, &plan.request, &tokens) } else { Vec::new() };
        let drafter = shared.drafts.then(|| Drafter::new(Sources::new(vocabulary.text_of(&tokens))));
        Ok(Self { constraint: Constraint::new(vocabulary, plan.grammar())?, plan, tokens, images, drafter, marks })
    }
}

/// Returns a measure in bytes of the work that preparing the request takes.
pub fn size_of_request(request: &Request) -> usize {
    let schema = request.schema.iter().map(|schema| schema.to_string().len());
    let grammar = request.grammar.iter().map(|grammar| grammar.len() * GRAMMAR_WEIGHT);
    let rest = request.messages.iter().map(|message| match message {
        Message::Assistant(reply) => {
            reply.calls.iter().map(|call| call.id.len() + MESSAGE_BYTES).sum::<usize>() + reply.reasoning.len()
        }
        Message::Tool { call_id, .. } => call_id.len(),
        _ => 0,
    });
    let texts = texts(request).into_iter().map(|text| text.len());
    texts.chain(schema).chain(grammar).chain(rest).sum::<usize>() + request.messages.len() * MESSAGE_BYTES
}

/// Returns the texts of a request that every template puts into the prompt.
fn texts(request: &Request) -> Vec<Cow<'_, str>> {
    let mut texts = vec![request.prefill.as_str()];
    match &request.raw {
        Some(RawPrompt::Text(text)) => texts.push(text),
        Some(RawPrompt::Gap { before, after }) => texts.extend([before.as_str(), after]),
        _ => {}
    }
    for message in &request.messages {
        match message {
            Message::System(text) => texts.push(text),
            Message::User(content) | Message::Tool { content, .. } => texts.extend(content.texts()),
            Message::Assistant(reply) => {
                texts.extend(
                    reply
                        .calls
                        .iter()
                        .flat_map(|call| [call.name.as_str(), &call.arguments])
                        .chain([reply.text.as_str()]),
                );
            }
        }
    }
    let tools =
        request.tools.iter().flat_map(|tool| [Cow::from(&tool.description), tool.parameters.to_string().into()]);
    texts.into_iter().map(Cow::from).chain(tools).collect()
}

/// Refuses a large request as soon as a part of it overfills the window. The error then has an estimate of its tokens.
fn refuse_if_far_too_long(vocabulary: &Vocabulary, request: &Request, window: usize) -> Result<(), Error> {
    let texts = texts(request);
    let bytes: usize = texts.iter().map(|text| text.len()).sum();
    check_length(bytes)?;
    let (mut read, mut tokens) = (0, 0);
    for mut text in texts.iter().map(|text| &**text).filter(|_| bytes >= LARGE_BYTES) {
        while !text.is_empty() {
            let piece;
            (piece, text) = text.split_at(text.ceil_char_boundary(PIECE_BYTES));
            (read, tokens) = (read + piece.len(), tokens + vocabulary.raw(piece, false, true)?.len());
            // The margin covers the tokens that are cut in two, and what a template trims.
            if tokens > window + window / 4 {
                return Err(Error::WindowExceeded {
                    prompt: (tokens as u64 * bytes as u64 / read as u64) as usize,
                    window,
                });
            }
        }
    }
    Ok(())
}

/// Returns the token positions at which the system prompt, the last image and the last two messages end. Some templates
/// put the system prompt inside the user's turn, so its end is found by comparison with another prompt.
fn marks(vocabulary: &Vocabulary, request: &Request, tokens: &[LlamaToken]) -> Vec<usize> {
    let system = request.messages.iter().take_while(|message| matches!(message, Message::System(_))).cloned();
    let other = Request { messages: system.chain([Message::User("§".into())]).collect(), ..request.clone() };
    let other = vocabulary.chat_format.prepare(other).and_then(|turn| vocabulary.tokens_of(&turn)).unwrap_or_default();
    let ends = (1..tokens.len()).rev().filter(|&length| *vocabulary.role(tokens[length - 1]) == Role::End);
    let after_image = tokens.iter().rposition(|&token| is_image(token)).map(|last| last + 1);
    ends.take(2).chain(after_image).chain([common_start(&other, &tokens[..tokens.len() - 1])]).collect()
}
