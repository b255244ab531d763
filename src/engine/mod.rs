//! The only code that knows llama.cpp. One thread owns the model, and everything else talks to it over channels.

mod backend;
mod cache;
pub(crate) mod convert;
mod error;
mod fit;
mod grammar;
mod job;
pub(crate) mod machine;
mod sampler;
mod scheduler;
#[cfg(test)]
mod tests;
mod vocabulary;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::JoinHandle;

use futures_util::StreamExt;

pub(crate) use backend::{backend, features};
use error::Cause;
pub use error::LoadError;
pub(crate) use fit::Fit;
use scheduler::Submission;

use crate::chat::{Error, Event, Events, Model, Request, Sampling};
use crate::dialect::Dialect;
use crate::gguf::Header;

/// llama.cpp's tokenizer recurses once for each character of a word. Only the part that is used takes memory.
const STACK_BYTES: usize = 512 << 20;

/// How a model is loaded. What is unset is chosen to suit the machine.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Settings {
    /// Tokens that the conversations in progress may take together.
    pub window: Option<NonZeroUsize>,
    pub threads: Option<NonZeroUsize>,
    /// Layers to put on a GPU, where the build has one. By default, all.
    pub gpu_layers: Option<u32>,
    /// Replies that are written at the same time. By default, one; further requests wait.
    pub slots: Option<NonZeroUsize>,
    /// A chat template to use in place of the model's own.
    pub template: Option<PathBuf>,
    /// For what a request leaves unset.
    pub sampling: Sampling,
}

/// A loaded GGUF model. Dropping it ends the replies in progress and frees the memory.
#[derive(Debug)]
pub struct Engine {
    /// Closing this ends the thread, so it is dropped before that is joined.
    submissions: mpsc::Sender<Submission>,
    _thread: Joined,
    fit: Fit,
}

#[derive(Debug)]
struct Joined(Option<JoinHandle<()>>);

impl Engine {
    /// Loads the GGUF file at `path`, and blocks until it can answer.
    pub fn load(path: &Path, settings: &Settings) -> Result<Self, LoadError> {
        let header = Header::read(path).map_err(Cause::from)?;
        let fit = Fit::new(path, &header, settings)?;
        let dialect = Dialect::new(&header, settings.template.as_deref()).map_err(Cause::from)?;
        drop(header);

        let (submissions, inbox) = mpsc::channel();
        let (loaded, has_loaded) = mpsc::channel();
        let (file, sampling) = (path.to_owned(), settings.sampling);
        let thread = std::thread::Builder::new().name("engine".into()).stack_size(STACK_BYTES).spawn(move || {
            let ready = || drop(loaded.send(Ok(())));
            let outcome = scheduler::serve(&file, fit, &dialect, sampling, &inbox, ready);
            drop(loaded.send(outcome));
        });
        let refused = |reason: String| Cause::Refused { path: path.to_owned(), reason };
        let thread = Joined(Some(thread.map_err(|error| refused(error.to_string()))?));
        has_loaded.recv().unwrap_or_else(|_| Err("its thread broke down".into())).map_err(refused)?;
        Ok(Self { submissions, _thread: thread, fit })
    }

    pub(crate) fn fit(&self) -> Fit {
        self.fit
    }
}

impl Model for Engine {
    fn chat(&self, request: Request) -> Events {
        let (events, inbox) = tokio::sync::mpsc::unbounded_channel();
        // If the thread is gone, so is `events`, and the stream says so.
        drop(self.submissions.send(Submission { request, events }));
        futures_util::stream::unfold(Some(inbox), async |inbox| {
            let mut inbox = inbox?;
            let event = inbox.recv().await.unwrap_or_else(|| Err(Error::Failed("the engine has stopped".into())));
            let is_last = matches!(event, Ok(Event::Finish { .. }) | Err(_));
            Some((event, (!is_last).then_some(inbox)))
        })
        .boxed()
    }

    fn window(&self) -> usize {
        self.fit.window
    }
}

impl Drop for Joined {
    /// A process that exits while llama.cpp computes may crash on its way out.
    fn drop(&mut self) {
        drop(self.0.take().map(JoinHandle::join));
    }
}
