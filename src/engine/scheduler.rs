//! The engine's thread: gives each request a slot, and moves all of them on together, a batch at a time.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::mpsc::{Receiver, TryRecvError};

use llama_cpp_2::DecodeError;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;

use super::backend::{backend, loading};
use super::cache::{Cache, Feed};
use super::fit::Fit;
use super::job::{Job, Next, Outbox, Shared};
use super::vocabulary::Vocabulary;
use crate::chat::{Error, Request, Sampling};
use crate::dialect::Dialect;

pub struct Submission {
    pub request: Request,
    pub events: Outbox,
}

/// Loads the model, calls `ready`, and answers submissions until their channel closes.
pub fn serve(
    path: &Path,
    fit: Fit,
    dialect: &Dialect,
    sampling: Sampling,
    inbox: &Receiver<Submission>,
    ready: impl FnOnce(),
) -> Result<(), String> {
    let params = LlamaModelParams::default().with_n_gpu_layers(fit.gpu_layers);
    let model = loading(path, || LlamaModel::load_from_file(backend(), path, &params))?;
    let vocabulary = Vocabulary::new(&model, dialect);
    let shared = Shared { vocabulary: &vocabulary, dialect, sampling, window: fit.window };
    let cache = loading(path, || Cache::new(&model, fit))?;
    let idle = (0..fit.slots).collect();
    let mut scheduler = Scheduler { cache, idle, running: Vec::new(), waiting: VecDeque::new(), window: fit.window };
    ready();
    loop {
        let has_work = !scheduler.running.is_empty() || !scheduler.waiting.is_empty();
        match if has_work { inbox.try_recv() } else { inbox.recv().map_err(TryRecvError::from) } {
            Ok(Submission { request, events }) => scheduler.waiting.extend(Job::new(shared, request, events)),
            Err(TryRecvError::Empty) => scheduler.step(),
            Err(TryRecvError::Disconnected) => return Ok(()),
        }
    }
}

struct Scheduler<'a> {
    cache: Cache<'a>,
    /// The slots without a job, least recently used first. They keep their tokens for a later prompt.
    idle: Vec<usize>,
    /// Jobs with their slots, oldest first.
    running: Vec<(usize, Job<'a>)>,
    waiting: VecDeque<Job<'a>>,
    window: usize,
}

impl<'a> Scheduler<'a> {
    fn step(&mut self) {
        self.waiting.retain(|job| !job.is_abandoned());
        self.idle.extend(self.running.extract_if(.., |(_, job)| job.is_abandoned()).map(|(slot, _)| slot));
        self.admit();
        let feeds = feeds(&self.running, &self.cache);
        if feeds.is_empty() {
            return;
        }
        let slots: Vec<usize> = feeds.iter().map(|feed| feed.slot).collect();
        match self.cache.read(&feeds) {
            Ok(rows) => slots.into_iter().zip(rows).for_each(|(slot, row)| self.advance(slot, row)),
            Err(DecodeError::NoKvCacheSlot) if self.make_room() => {}
            Err(error) => {
                for (slot, job) in self.running.drain(..) {
                    job.fail(Error::Failed(format!("llama.cpp failed ({error}); -v shows its log")));
                    self.cache.clear(slot);
                    self.idle.push(slot);
                }
            }
        }
    }

    /// Starts waiting jobs, in order, while there is a slot for them and the window has room for their tokens.
    fn admit(&mut self) {
        while let Some(job) = self.waiting.front() {
            let taken: usize = self.running.iter().map(|(_, job)| job.tokens().len()).sum();
            // A job that had to give way would otherwise come straight back, and give way again.
            let is_crowded = taken > 0 && taken + job.tokens().len() + self.cache.batch_tokens() > self.window;
            let Some(index) = self.best_slot(job).filter(|_| !is_crowded) else { return };
            let slot = self.idle.remove(index);
            self.running.extend(self.waiting.pop_front().map(|mut job| {
                begin(&mut job, slot, &mut self.cache);
                (slot, job)
            }));
        }
    }

    /// The idle slot that has read most of the job's prompt, unless it would lose far more than that saves.
    fn best_slot(&self, job: &Job) -> Option<usize> {
        let saving = |slot: usize| {
            let overlap = self.cache.overlap(slot, job.tokens());
            if overlap * 4 >= self.cache.tokens(slot).len() { overlap } else { 0 }
        };
        (0..self.idle.len()).rev().max_by_key(|&index| saving(self.idle[index]))
    }

    fn advance(&mut self, slot: usize, row: Option<i32>) {
        let Some(index) = self.running.iter().position(|(its_slot, _)| *its_slot == slot) else { return };
        let job = &mut self.running[index].1;
        job.has_read(self.cache.tokens(slot).len());
        match row.map_or(Next::Token, |row| job.advance(self.cache.scores(row))) {
            Next::Token => {}
            Next::Prompt => begin(job, slot, &mut self.cache),
            Next::Nothing => self.idle.push(self.running.remove(index).0),
        }
    }

    /// The slots share one window. When it is full, an idle slot forgets its tokens, or else the newest job waits.
    fn make_room(&mut self) -> bool {
        if let Some(&slot) = self.idle.iter().find(|&&slot| !self.cache.tokens(slot).is_empty()) {
            self.cache.clear(slot);
        } else if let [_, .., (slot, _)] = self.running[..] {
            self.waiting.push_front(self.running.remove(self.running.len() - 1).1);
            self.cache.clear(slot);
            self.idle.push(slot);
        } else {
            return false;
        }
        true
    }
}

fn begin(job: &mut Job, slot: usize, cache: &mut Cache) {
    cache.truncate(slot, cache.overlap(slot, job.tokens()));
    job.begin(cache.tokens(slot).len());
}

/// One batch. Those with the least to read come first, so a long prompt holds up nobody's reply.
fn feeds<'j>(running: &'j [(usize, Job)], cache: &Cache) -> Vec<Feed<'j>> {
    let unread = running.iter().map(|(slot, job)| (*slot, &job.tokens()[cache.tokens(*slot).len()..]));
    let mut unread: Vec<_> = unread.collect();
    unread.sort_by_key(|(_, tokens)| tokens.len());
    let mut room = cache.batch_tokens();
    let feeds = unread.into_iter().map(|(slot, tokens)| {
        let length = tokens.len().min(room);
        room -= length;
        Feed { slot, tokens: &tokens[..length], predicts: length == tokens.len() }
    });
    feeds.filter(|feed| !feed.tokens.is_empty()).collect()
}
