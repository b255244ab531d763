//! The thread that owns a model's context.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;

use super::{Cause, STACK_BYTES};

pub struct Worker<T> {
    /// Closing this channel ends the thread, so it must be dropped before the thread is joined.
    inbox: Arc<Sender<T>>,
    thread: Joined,
}

struct Joined(Option<JoinHandle<()>>);

impl<T: Send + 'static> Worker<T> {
    /// Starts `work` for the model at `path`, and blocks until it fails or calls its second argument.
    pub fn start(
        path: &Path,
        work: impl FnOnce(&Receiver<T>, &dyn Fn()) -> Result<(), String> + Send + 'static,
    ) -> Result<Self, Cause> {
        let (inbox, messages) = mpsc::channel();
        let (started, has_started) = mpsc::channel();
        let thread = std::thread::Builder::new().name("engine".into()).stack_size(STACK_BYTES).spawn(move || {
            let outcome = work(&messages, &|| drop(started.send(Ok(()))));
            drop(started.send(outcome));
        });
        let refused = |reason: String| Cause::Refused { path: path.to_owned(), reason };
        let thread = Joined(Some(thread.map_err(|error| refused(error.to_string()))?));
        has_started.recv().unwrap_or_else(|_| Err("its thread broke down".into())).map_err(refused)?;
        Ok(Self { inbox: Arc::new(inbox), thread })
    }

    pub fn inbox(&self) -> &Arc<Sender<T>> {
        &self.inbox
    }

    /// True if the thread has died.
    pub fn has_ended(&self) -> bool {
        self.thread.0.as_ref().is_none_or(JoinHandle::is_finished)
    }
}

impl Drop for Joined {
    /// Waits for the thread, since a process that exits while llama.cpp computes may crash.
    fn drop(&mut self) {
        drop(self.0.take().map(JoinHandle::join));
    }
}
