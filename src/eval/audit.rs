//! Validates every tool call that a model returns, independently of the checks that should have made it valid.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::StreamExt;

use claw_chat::{Event, Events, Model, Request, Transcript};
use claw_chat_format::check_call;

/// Wraps a model and counts its invalid tool calls.
pub struct Audit<'a> {
    model: &'a dyn Model,
    invalid: Arc<AtomicUsize>,
}

impl<'a> Audit<'a> {
    pub fn of(model: &'a dyn Model) -> Self {
        Self { model, invalid: Arc::default() }
    }

    pub fn invalid_calls(&self) -> usize {
        self.invalid.load(Ordering::Relaxed)
    }
}

impl Model for Audit<'_> {
    fn sees_images(&self) -> bool {
        self.model.sees_images()
    }

    fn is_steerable(&self) -> bool {
        self.model.is_steerable()
    }

    fn is_remote(&self) -> bool {
        self.model.is_remote()
    }

    fn chat(&self, request: Request) -> Events {
        let (tools, invalid, mut transcript) =
            (request.tools.clone(), Arc::clone(&self.invalid), Transcript::default());
        let events = self.model.chat(request).inspect(move |event| {
            event.iter().for_each(|event| transcript.add(event));
            if let (Ok(Event::CallEnd), Some(call)) = (event, transcript.reply.calls.last()) {
                invalid.fetch_add(check_call(call, &tools).is_err().into(), Ordering::Relaxed);
            }
        });
        events.boxed()
    }

    fn window(&self) -> usize {
        self.model.window()
    }
}
