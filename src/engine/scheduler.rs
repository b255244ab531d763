//! The engine's thread: gives each request a slot, and moves all of them on together, a batch at a time.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, TryRecvError};

use llama_cpp_2::DecodeError;

use super::batch::{self, Progress};
use super::broke_down;
use super::cache::{Cache, common_start};
use super::intake::Shared;
use super::job::{Job, Next, Submission};
use crate::chat::Error;

/// Answers submissions until their channel closes.
pub fn serve<'a>(shared: &'a Shared, cache: Cache<'a>, inbox: &Receiver<Submission>) {
    let idle = (0..cache.slot_count()).collect();
    let mut scheduler = Scheduler { cache, idle, running: Vec::new(), waiting: VecDeque::new(), window: shared.window };
    loop {
        let has_work = !scheduler.running.is_empty() || !scheduler.waiting.is_empty();
        match if has_work { inbox.try_recv() } else { inbox.recv().map_err(TryRecvError::from) } {
            Ok(submission) => scheduler.waiting.push_back(Job::new(shared, submission)),
            Err(TryRecvError::Empty) => scheduler.step(),
            Err(TryRecvError::Disconnected) => return,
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
        for (slot, job) in &mut self.running {
            job.skip(self.cache.share(*slot, job.tokens()));
        }
        let read = |slot: usize| self.cache.tokens(slot).len();
        let jobs = self.running.iter().map(|&(slot, ref job)| Progress {
            slot,
            tokens: job.tokens(),
            read: read(slot),
            is_repeatable: job.is_repeatable(),
        });
        let feeds = batch::plan(jobs.collect(), self.cache.batch_tokens(), self.cache.slots_share);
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
            // A job that had to give way would otherwise come straight back, and give way again.
            let has_room =
                || self.running.is_empty() || self.taken_with(job) + self.cache.batch_tokens() <= self.window;
            let Some(index) = self.best_slot(job).filter(|_| has_room()) else { return };
            let slot = self.idle.remove(index);
            self.running.extend(self.waiting.pop_front().map(|mut job| {
                begin(&mut job, slot, &mut self.cache);
                (slot, job)
            }));
        }
    }

    /// How much of the window the running jobs would take together with `job`.
    fn taken_with(&self, job: &Job) -> usize {
        let all: Vec<_> = self.running.iter().map(|(_, job)| job.tokens()).chain([job.tokens()]).collect();
        let shared = |index: usize| all[..index].iter().map(|earlier| common_start(earlier, all[index])).max();
        let own = |index: usize| all[index].len() - shared(index).filter(|_| self.cache.slots_share).unwrap_or(0);
        (0..all.len()).map(own).sum()
    }

    /// The idle slot that has read most of the job's prompt, unless it would lose far more than that saves.
    fn best_slot(&self, job: &Job) -> Option<usize> {
        let saving = |slot: usize| {
            let overlap = self.cache.overlap(slot, job.tokens());
            let is_same_prompt = overlap + 1 == job.tokens().len();
            if is_same_prompt || overlap * 4 >= self.cache.tokens(slot).len() { overlap } else { 0 }
        };
        (0..self.idle.len()).rev().max_by_key(|&index| saving(self.idle[index]))
    }

    fn advance(&mut self, slot: usize, row: Option<i32>) {
        let Some(index) = self.running.iter().position(|(its_slot, _)| *its_slot == slot) else { return };
        let job = &mut self.running[index].1;
        job.has_read(self.cache.tokens(slot).len());
        // A job's state is its own, so a bug that one request runs into need not end the others.
        let next =
            catch_unwind(AssertUnwindSafe(|| row.map_or(Next::Token, |row| job.advance(self.cache.scores(row)))));
        match next.unwrap_or_else(|_| job.fail(broke_down())) {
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
    cache.share(slot, job.tokens());
    job.begin(cache.tokens(slot).len());
}
