//! The work on a request that needs no slot: its template, its grammar and its tokens.
//!
//! It is done on threads of its own, so a large request stalls no reply, and a bad one is refused without waiting.

use std::sync::{Arc, LazyLock};

use llama_cpp_2::token::LlamaToken;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::oneshot;

use super::grammar::Constraint;
use super::vocabulary::Vocabulary;
use super::{STACK_BYTES, broke_down};
use crate::chat::{Error, Request, Sampling};
use crate::dialect::Turn;

/// What all the requests to one model share.
#[derive(Clone)]
pub struct Shared {
    pub vocabulary: Arc<Vocabulary>,
    pub sampling: Sampling,
    pub window: usize,
}

/// A request that the model can start on.
pub struct Prepared {
    pub turn: Turn,
    pub tokens: Vec<LlamaToken>,
    pub constraint: Constraint,
}

/// Queues `work` at once. If the future is dropped before its turn comes, it is left undone.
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
    pub fn new(Shared { vocabulary, window, .. }: &Shared, request: Request) -> Result<Self, Error> {
        if request.max_tokens == Some(0) {
            return Err(Error::field("max_tokens", "must be at least 1"));
        }
        vocabulary.known("logit_bias", request.logit_bias.iter().map(|&(id, _)| id))?;
        let turn = vocabulary.dialect.prepare(request)?;
        let tokens = vocabulary.tokens_of(&turn)?;
        if tokens.len() >= *window {
            return Err(Error::WindowExceeded { prompt: tokens.len(), window: *window });
        }
        if tokens.is_empty() {
            return Err(Error::InvalidRequest("the prompt is empty; give it some text".to_owned()));
        }
        Ok(Self { constraint: Constraint::new(vocabulary, turn.grammar())?, turn, tokens })
    }
}
