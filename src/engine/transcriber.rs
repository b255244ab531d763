//! Transcribes recordings with a model from the store, for async callers.

use std::ops::ControlFlow;

use tokio::sync::{Semaphore, oneshot};

use crate::machine;
use crate::store::{Kind, ModelFile, Store, StoreError};
use claw_home::Home;
use claw_speech::{Audio, Options, Progress, SpeechError, Transcript, Whisper};

/// One recording is transcribed at a time, since it keeps every core busy.
static TURN: Semaphore = Semaphore::const_new(1);
/// Memory besides the weights: a fixed part, and the keys and values, which take a share of the weights' size.
const FIXED_BYTES: u64 = 64 << 20;
const CACHE_SHARE: u64 = 3;

/// A speech model. It is loaded for each recording, which takes less time than one window does.
#[derive(Debug, Clone)]
pub struct Transcriber {
    pub model: ModelFile,
    pub threads: usize,
}

impl Transcriber {
    pub fn new(model: ModelFile) -> Self {
        Self { model, threads: machine::threads() }
    }

    /// Uses the largest speech model that is installed.
    pub fn installed(home: &Home) -> Result<Self, StoreError> {
        Store::new(home).best(Kind::Speech).map(Self::new)
    }

    /// Returns about how many bytes of memory a transcription takes.
    pub fn memory(&self) -> u64 {
        let weights = self.model.path.metadata().map_or(0, |facts| facts.len());
        FIXED_BYTES + weights + weights / CACHE_SHARE
    }

    /// Transcribes on threads of its own. Dropping the future stops them at the end of their window.
    pub async fn transcribe(
        &self,
        audio: Audio,
        options: Options,
        mut report: impl FnMut(Progress) + Send + 'static,
    ) -> Result<Transcript, SpeechError> {
        let (turn, (sender, receiver)) = (TURN.acquire().await, oneshot::channel());
        let (path, threads) = (self.model.path.clone(), self.threads);
        tokio::task::spawn_blocking(move || {
            let mut report = |progress: Progress| {
                report(progress);
                if sender.is_closed() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            };
            let outcome =
                Whisper::load(&path).and_then(|model| model.transcribe(audio, &options, threads, &mut report));
            drop((sender.send(outcome), turn));
        });
        receiver.await.unwrap_or(Err(SpeechError::Cancelled))
    }
}
