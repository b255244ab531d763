//! The thread that each request has to itself. It prepares the request, submits it to the scheduler, parses and checks
//! the reply, and tries again if that is invalid.
//!
//! All work whose cost a request controls happens here, so the model's thread only decodes and samples.

use std::pin::pin;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Weak};

use futures_util::StreamExt;
use futures_util::future::{Either, select};

use super::job::{EventSender, Step, Submission};
use super::prepare::{Prepared, Shared, size_of_request};
use super::sampler::Sampler;
use super::{broke_down, lanes};
use claw_chat::{Error, Event, Events, FinishReason, Logprobs, Request, Usage};
use claw_chat_format::{Fault, ReplyPlan, schema_trial};

struct Intake {
    shared: Shared,
    /// The scheduler's inbox. The reference is weak, since the scheduler runs until its inbox closes.
    inbox: Weak<Sender<Submission>>,
    events: EventSender,
}

/// How one attempt at the reply ended.
struct Ending {
    verdict: Result<FinishReason, Fault>,
    usage: Usage,
    /// Number of tokens that the reply could still have had.
    tokens_left: usize,
}

/// Starts the reply to `request`.
pub fn start(shared: Shared, inbox: Weak<Sender<Submission>>, request: Request) -> Events {
    let (events, receiver) = tokio::sync::mpsc::unbounded_channel();
    let intake = Intake { shared, inbox, events: events.clone() };
    if let Err(error) = lanes::start_thread(move || drop(intake.events.send(intake.reply(request)))) {
        drop(events.send(Err(error)));
    }
    futures_util::stream::unfold((receiver, false), async |(mut receiver, has_ended)| {
        // If a thread dies, its sender is dropped with it. After the last event, the channel stays open until the
        // prompt is saved.
        let event = receiver.recv().await.or_else(|| (!has_ended).then(|| Err(broke_down())))?;
        let has_ended = matches!(event, Ok(Event::Finish { .. }) | Err(_));
        Some((event, (receiver, has_ended)))
    })
    .boxed()
}

impl Intake {
    /// Sends the events of the reply, and returns the last one.
    fn reply(&self, request: Request) -> Result<Event, Error> {
        Sampler::new(self.shared.sampling_for(&request))?;
        let mut prepared = self.prepare(request)?;
        self.send(Event::Accepted { prompt_tokens: prepared.tokens.len() });
        let (mut total, mut attempts) = (None::<Usage>, 0);
        loop {
            let plan = Arc::clone(&prepared.plan);
            let Ending { verdict, usage, tokens_left } = self.read(&plan, &self.submit(prepared)?)?;
            // The client knows only the first prompt, so the later ones are not counted.
            let usage = total.map_or(usage, |total| total + Usage { prompt_tokens: 0, cached_tokens: 0, ..usage });
            (total, attempts) = (Some(usage), attempts + 1);
            let request = match verdict {
                Ok(reason) => return Ok(Event::Finish { reason, usage }),
                Err(fault) => Request { max_tokens: Some(tokens_left), ..fault.retry(&plan.request, attempts)? },
            };
            prepared = match (tokens_left > 0).then(|| self.prepare(request)) {
                None | Some(Err(Error::WindowExceeded { .. })) => {
                    return Ok(Event::Finish { reason: FinishReason::Length, usage });
                }
                Some(prepared) => prepared?,
            };
        }
    }

    fn prepare(&self, request: Request) -> Result<Prepared, Error> {
        schema_trial::try_schemas(&request, &|| self.events.is_closed())?;
        let shared = self.shared.clone();
        let prepared = lanes::spawn(size_of_request(&request), move || Prepared::new(&shared, request));
        match futures_executor::block_on(select(pin!(prepared), pin!(self.events.closed()))) {
            Either::Left((prepared, _)) => prepared,
            Either::Right(_) => Err(Error::Failed("the client has hung up".to_owned())),
        }
    }

    fn submit(&self, prepared: Prepared) -> Result<Receiver<Step>, Error> {
        let sampler = Sampler::new(self.shared.sampling_for(&prepared.plan.request))?;
        let (steps, receiver) = mpsc::channel();
        let submission = Submission { prepared, sampler, steps, events: self.events.clone() };
        self.inbox.upgrade().and_then(|inbox| inbox.send(submission).ok()).ok_or_else(broke_down)?;
        Ok(receiver)
    }

    /// Parses one attempt at the reply while it is written, and sends its events.
    fn read(&self, plan: &ReplyPlan, steps: &Receiver<Step>) -> Result<Ending, Error> {
        let events = self.events.clone();
        let (mut parser, mut waiting) = (plan.reader(move || events.is_closed()), Vec::new());
        loop {
            match steps.recv().map_err(|_| broke_down())? {
                Step::Reasoning(text) => {
                    waiting.clear();
                    self.pass_on(parser.push(&text), &mut waiting);
                }
                Step::Text(text, logprobs) => {
                    waiting.extend(logprobs);
                    self.pass_on(parser.push(&text), &mut waiting);
                }
                Step::End { is_cut, usage, tokens_left } => {
                    let (events, verdict) = parser.finish(is_cut);
                    self.pass_on(events, &mut waiting);
                    return Ok(Ending { verdict, usage, tokens_left });
                }
                Step::Failure(error) => return Err(error),
            }
        }
    }

    /// Sends the parser's events. Each text event is preceded by the logprobs of its tokens, which are `waiting`.
    fn pass_on(&self, events: Vec<Event>, waiting: &mut Vec<Logprobs>) {
        let is_stopped = events.iter().any(|event| matches!(event, Event::Stopped(_)));
        for event in events {
            let mut logprobs = std::mem::take(waiting);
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
