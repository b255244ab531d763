//! Prepares a request before it gets a slot: renders its template, compiles its grammar and tokenises its prompt.
//!
//! This runs on separate threads, so a large request stalls no reply, and an invalid one is rejected without waiting.

use std::sync::{Arc, LazyLock};

use llama_cpp_2::token::LlamaToken;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::oneshot;

use super::grammar::Constraint;
use super::kv_cache::common_start;
use super::speculative::{Drafter, Sources};
use super::vocabulary::{Role, Vocabulary};
use super::{STACK_BYTES, broke_down};
use claw_chat::{Error, Message, Request, Sampling};
use claw_chat_format::ReplyPlan;

/// State that all requests to one model share.
#[derive(Clone)]
pub struct Shared {
    pub vocabulary: Arc<Vocabulary>,
    pub sampling: Sampling,
    pub window: usize,
    pub drafts: bool,
    /// True if a saved state cannot be used for a prefix of its tokens, so that it matters at which positions states
    /// are saved.
    pub needs_marks: bool,
}

/// A request that the model can start on.
pub struct Prepared {
    pub turn: ReplyPlan,
    pub tokens: Vec<LlamaToken>,
    pub constraint: Constraint,
    pub drafter: Option<Drafter>,
    /// Token positions at which a later prompt is likely to diverge from this one.
    pub marks: Vec<usize>,
}

/// Queues `work` on a thread pool immediately. If the future is dropped before the work starts, the work is skipped.
pub fn spawn<T: Send + 'static, W: FnOnce() -> Result<T, Error> + Send + 'static>(
    work: W,
) -> impl Future<Output = Result<T, Error>> + Send + use<T, W> {
    static THREADS: LazyLock<Result<ThreadPool, Error>> = LazyLock::new(|| {
        let threads = ThreadPoolBuilder::new().num_threads(2).stack_size(STACK_BYTES).panic_handler(drop).build();
        threads.map_err(|error| Error::Failed(format!("cannot start a thread: {error}")))
    });
    let (done, outcome) = oneshot::channel();
    match &*THREADS {
        Ok(threads) => threads.spawn(move || {
            if !done.is_closed() {
                drop(done.send(work()));
            }
        }),
        Err(error) => drop(done.send(Err(error.clone()))),
    }
    async { outcome.await.unwrap_or_else(|_| Err(broke_down())) }
}

impl Prepared {
    pub fn new(
        Shared { vocabulary, window, drafts, needs_marks, .. }: &Shared,
        request: Request,
    ) -> Result<Self, Error> {
        if request.max_tokens == Some(0) {
            return Err(Error::field("max_tokens", "must be at least 1"));
        }
        vocabulary.known("logit_bias", request.logit_bias.iter().map(|&(id, _)| id))?;
        let turn = vocabulary.chat_format.prepare(request)?;
        let tokens = vocabulary.tokens_of(&turn)?;
        if tokens.len() >= *window {
            return Err(Error::WindowExceeded { prompt: tokens.len(), window: *window });
        }
        if tokens.is_empty() {
            return Err(Error::InvalidRequest("the prompt is empty; give it some text".to_owned()));
        }
        let marks = if *needs_marks { marks(vocabulary, &turn.request, &tokens) } else { Vec::new() };
        let drafter = drafts.then(|| Drafter::new(Sources::new(vocabulary.text_of(&tokens))));
        Ok(Self { constraint: Constraint::new(vocabulary, turn.grammar())?, turn, tokens, drafter, marks })
    }
}

/// Returns the token positions at which the system prompt and the last two messages end. Some templates put the system
/// prompt inside the user's turn, so its end is found by comparison with another prompt.
fn marks(vocabulary: &Vocabulary, request: &Request, tokens: &[LlamaToken]) -> Vec<usize> {
    let system = request.messages.iter().take_while(|message| matches!(message, Message::System(_))).cloned();
    let other = Request { messages: system.chain([Message::User("§".into())]).collect(), ..request.clone() };
    let other = vocabulary.chat_format.prepare(other).and_then(|turn| vocabulary.tokens_of(&turn)).unwrap_or_default();
    let ends = (1..tokens.len()).rev().filter(|&length| *vocabulary.role(tokens[length - 1]) == Role::End);
    ends.take(2).chain([common_start(&other, &tokens[..tokens.len() - 1])]).collect()
}
