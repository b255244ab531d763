//! The scheduler on the engine's thread. It gives each request a slot, and advances all of them together, one batch at
//! a time.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use llama_cpp_2::DecodeError;

use super::batch::{self, Progress};
use super::job::{Job, Next, Submission};
use super::kv_cache::{Cache, Feed, common_start};
use super::prepare::Shared;
use super::prompt_cache::DiskCache;
use super::resizer::Resizer;
use super::speculative::{CostModel, Proposer};
use super::{broke_down, cache_policy};
use claw_chat::Error;
use claw_util::locked;

/// How long a window that has grown stays without a request, before its memory is given back.
const GROWN_IDLE: Duration = Duration::from_secs(180);
/// How often the scheduler looks whether an image has been encoded, while it has nothing else to do.
const ENCODER_POLL: Duration = Duration::from_millis(5);
/// Number of jobs that may overtake a waiting one.
const MAX_OVERTAKERS: usize = 8;

/// The means of saving the model work: the disk cache and speculative decoding.
pub struct Accelerators<'a> {
    pub disk_cache: Option<DiskCache>,
    pub costs: CostModel,
    pub proposer: Option<Proposer<'a>>,
}

/// Answers submissions until their channel closes. `step_start` tells since when the thread is at its current step.
pub fn serve<'a>(
    shared: &'a Shared,
    cache: Cache<'a>,
    resizer: Resizer<'a>,
    accelerators: Accelerators<'a>,
    inbox: &Receiver<Submission>,
    step_start: &Mutex<Option<Instant>>,
) {
    let (idle, running, waiting) = ((0..cache.slot_count()).collect(), Vec::new(), VecDeque::new());
    let mut scheduler = Scheduler { cache, resizer, accelerators, idle, running, waiting, overtakers: 0 };
    let mut pause = Duration::ZERO;
    loop {
        let has_work = !scheduler.running.is_empty() || !scheduler.waiting.is_empty();
        let received = inbox.recv_timeout(if has_work { std::mem::take(&mut pause) } else { GROWN_IDLE });
        *locked(step_start) = Some(Instant::now());
        match received {
            Ok(submission) => scheduler.waiting.push_back(Job::new(shared, submission)),
            Err(RecvTimeoutError::Timeout) if has_work => {
                pause = if scheduler.step() { Duration::ZERO } else { ENCODER_POLL }
            }
            Err(RecvTimeoutError::Timeout) => scheduler.shrink(),
            Err(RecvTimeoutError::Disconnected) => break,
        }
        *locked(step_start) = None;
    }
    while !scheduler.running.is_empty() {
        scheduler.release(0);
    }
}

struct Scheduler<'a> {
    cache: Cache<'a>,
    resizer: Resizer<'a>,
    accelerators: Accelerators<'a>,
    /// The slots without a job, least recently used first. They keep their tokens for a later prompt.
    idle: Vec<usize>,
    /// Jobs with their slots, oldest first.
    running: Vec<(usize, Job<'a>)>,
    waiting: VecDeque<Job<'a>>,
    /// Number of jobs that have overtaken the first of those that wait.
    overtakers: usize,
}

impl<'a> Scheduler<'a> {
    /// Advances the jobs by one batch. Returns false if all of them are waiting for an image to be encoded.
    fn step(&mut self) -> bool {
        self.waiting.retain(|job| !job.is_abandoned());
        while let Some(index) = self.running.iter().position(|(_, job)| job.is_abandoned()) {
            self.release(index);
        }
        if self.running.is_empty() && !self.grow_for_next() {
            return true;
        }
        self.admit();
        for (slot, job) in &mut self.running {
            job.skip(self.cache.share(*slot, job.tokens()));
        }
        // The draft model is used only for a single job, since several replies fill a batch by themselves.
        if let ([(_, job)], Some(proposer)) = (&mut self.running[..], &mut self.accelerators.proposer) {
            job.consult(proposer, &self.accelerators.costs);
        }
        let progress = self.read_text().and_then(|has_read| Ok(self.read_image()? || has_read));
        progress.inspect_err(|error| self.recover(error)).unwrap_or(true) || self.running.is_empty()
    }

    /// Evaluates the next batch of text. Returns false if there is none.
    fn read_text(&mut self) -> Result<bool, DecodeError> {
        let feeds = feeds(&self.running, &self.cache, &self.accelerators.costs);
        if feeds.is_empty() {
            return Ok(false);
        }
        let drafts: Vec<_> = feeds.iter().map(|feed| (feed.slot, feed.draft.len())).collect();
        let rows = self.cache.read(&feeds)?;
        drafts.into_iter().zip(rows).for_each(|((slot, draft), row)| self.advance(slot, draft, row));
        Ok(true)
    }

    /// Has the images encoded that jobs have reached, and evaluates a batch of the first that is ready. Returns false
    /// if none is.
    fn read_image(&mut self) -> Result<bool, DecodeError> {
        for index in (0..self.running.len()).rev() {
            let (slot, job) = &mut self.running[index];
            if let Err(error) = job.encode_image(self.cache.tokens(*slot).len()) {
                job.fail(error);
                self.release(index);
            }
        }
        let has_replies = self.running.iter().any(|(_, job)| job.has_begun_reply());
        let most = self.cache.batch_tokens() / if has_replies { batch::PROMPT_SHARE } else { 1 };
        let mut jobs = self.running.iter();
        let ready = jobs.find_map(|(slot, job)| Some((*slot, job, job.image_chunk(self.cache.tokens(*slot).len())?)));
        let Some((slot, job, chunk)) = ready else { return Ok(false) };
        self.cache.read_image(slot, job.tokens(), chunk, most)?;
        self.advance(slot, 0, None);
        Ok(true)
    }

    /// Makes room after a batch has found none, or else fails the running jobs.
    fn recover(&mut self, error: &DecodeError) {
        let message = match error {
            DecodeError::NoKvCacheSlot if self.make_room() => return,
            DecodeError::NoKvCacheSlot => "the reply has filled the window, and no memory is free for more".into(),
            error => format!("llama.cpp failed ({error}); -v shows its log"),
        };
        for (slot, job) in self.running.drain(..) {
            job.fail(Error::Failed(message.clone()));
            self.cache.clear(slot);
            self.idle.push(slot);
        }
    }

    /// Makes the window large enough for the next job, and for the saved state that serves it best. Returns false if
    /// the memory for that has been taken meanwhile, and the job has failed.
    fn grow_for_next(&mut self) -> bool {
        let max_window = self.resizer.first.max_window;
        let Some(job) = self.waiting.pop_front_if(|_| self.resizer.window() < max_window) else { return true };
        let prompt = job.tokens().len();
        if !self.grow(prompt + self.cache.batch_tokens()) {
            self.grow(prompt + 1);
        }
        if let Some(disk_cache) = &self.accelerators.disk_cache
            && let Some(saved) = cache_policy::worth_growing_for(disk_cache, &self.cache, job.tokens(), max_window)
        {
            self.grow(saved);
        }
        if prompt > self.resizer.window() {
            job.fail(Error::WindowExceeded { prompt, window: self.resizer.largest_now().min(prompt) });
            return false;
        }
        self.waiting.push_front(job);
        true
    }

    /// Makes the window hold `tokens` tokens, which empties the slots. Returns false if it stays as it is.
    fn grow(&mut self, tokens: usize) -> bool {
        let Some(fit) = self.resizer.larger_for(tokens) else { return false };
        self.save_slots();
        self.accelerators.disk_cache = self.resizer.resize(&mut self.cache, fit);
        true
    }

    /// Returns to the first window, unless that would lose what a slot holds.
    fn shrink(&mut self) {
        if self.resizer.has_grown() && self.save_slots() {
            self.accelerators.disk_cache = self.resizer.resize(&mut self.cache, self.resizer.first);
        }
    }

    /// Saves the slots to the disk cache, through which they reach the next context. Returns false if one is not saved.
    fn save_slots(&self) -> bool {
        let Some(disk_cache) = &self.accelerators.disk_cache else { return false };
        let slots = self.idle.iter().chain(self.running.iter().map(|(slot, _)| slot));
        slots.filter(|&&slot| !cache_policy::save_rest(disk_cache, &self.cache, slot)).count() == 0
    }

    /// Starts waiting jobs, in order, while there is a slot for them and the window has room for their tokens. A few
    /// may overtake one that has to wait for room.
    fn admit(&mut self) {
        while !self.idle.is_empty() {
            // Without this headroom, a preempted job would be admitted straight away, and then preempted again.
            let has_room = |job: &Job| {
                self.running.is_empty() || self.taken_with(job) + self.cache.batch_tokens() <= self.resizer.window()
            };
            let Some(place) = self.waiting.iter().take(1 + MAX_OVERTAKERS - self.overtakers).position(has_room) else {
                return;
            };
            self.overtakers = if place == 0 { 0 } else { self.overtakers + 1 };
            let Some(job) = self.waiting.remove(place) else { return };
            let slot = self.idle.remove(self.best_slot(&job).unwrap_or(0));
            self.running.push((slot, job));
            self.begin(self.running.len() - 1);
        }
    }

    /// Gives a running job's slot the longest prefix of its prompt that any slot or the disk cache holds.
    fn begin(&mut self, index: usize) {
        let (cache, &mut (slot, ref mut job)) = (&mut self.cache, &mut self.running[index]);
        cache.truncate(slot, cache.overlap(slot, job.tokens()));
        cache.share(slot, job.tokens());
        self.accelerators
            .disk_cache
            .iter()
            .for_each(|disk_cache| cache_policy::restore(disk_cache, cache, slot, job.tokens(), &self.idle));
        job.begin(cache.tokens(slot).len());
    }

    /// Ends a running job.
    fn release(&mut self, index: usize) {
        // The job is dropped last, since that ends its event stream.
        let (slot, job) = self.running.remove(index);
        if let Some(disk_cache) = self.accelerators.disk_cache.as_ref().filter(|_| self.cache.saves_every_start()) {
            cache_policy::save(disk_cache, &self.cache, slot, job.example_tokens());
        }
        self.idle.push(slot);
    }

    /// Returns how many tokens of the context window the running jobs would take together with `job`.
    fn taken_with(&self, job: &Job) -> usize {
        let all: Vec<_> = self.running.iter().map(|(_, job)| job.tokens()).chain([job.tokens()]).collect();
        let shared = |index: usize| all[..index].iter().map(|earlier| common_start(earlier, all[index])).max();
        let own = |index: usize| all[index].len() - shared(index).filter(|_| !self.cache.is_recurrent).unwrap_or(0);
        (0..all.len()).map(own).sum()
    }

    /// Returns the index in `idle` of the slot that holds the longest prefix of the job's prompt. A prefix does not
    /// count if reusing it would discard far more tokens than it saves.
    fn best_slot(&self, job: &Job) -> Option<usize> {
        let saving = |slot: usize| {
            let overlap = self.cache.overlap(slot, job.tokens());
            let is_same_prompt = overlap + 1 == job.tokens().len();
            if is_same_prompt || overlap * 4 >= self.cache.tokens(slot).len() { overlap } else { 0 }
        };
        (0..self.idle.len()).rev().max_by_key(|&index| saving(self.idle[index]))
    }

    /// Advances the slot's job after a batch. The last `drafted` tokens that the slot evaluated were speculative.
    fn advance(&mut self, slot: usize, drafted: usize, row: Option<i32>) {
        let Some(index) = self.running.iter().position(|(its_slot, _)| *its_slot == slot) else { return };
        let (cache, job) = (&mut self.cache, &mut self.running[index].1);
        let read = cache.tokens(slot).len() - drafted;
        job.report_prefill(read);
        if job.marks().contains(&read) {
            cache.checkpoint(slot);
            self.accelerators
                .disk_cache
                .iter()
                .for_each(|disk_cache| cache_policy::save(disk_cache, cache, slot, job.example_tokens()));
        }
        let Some(row) = row else { return };
        let (draft, scores) = (&cache.tokens(slot)[read..], (row..).take(drafted + 1).map(|row| cache.scores(row)));
        // A job's state is its own, so a bug that one request runs into need not end the others.
        let next = catch_unwind(AssertUnwindSafe(|| job.advance(draft, scores)));
        let next = next.unwrap_or_else(|_| job.fail(broke_down()));
        if drafted > 0 {
            cache.truncate(slot, cache.overlap(slot, job.tokens()));
        }
        match next {
            Next::Token => {}
            Next::Nothing => self.release(index),
        }
    }

    /// Frees space in the KV cache that the slots share, by clearing an idle slot, or else preempting the newest job,
    /// or else growing the window. Returns false if none of that is possible.
    fn make_room(&mut self) -> bool {
        if let Some(&slot) = self.idle.iter().find(|&&slot| !self.cache.tokens(slot).is_empty()) {
            self.cache.clear(slot);
        } else if let [_, .., (slot, _)] = self.running[..] {
            self.waiting.push_front(self.running.remove(self.running.len() - 1).1);
            self.cache.clear(slot);
            self.idle.push(slot);
        } else {
            let window = self.resizer.window();
            if !self.grow(window + 1) || self.resizer.window() <= window {
                return false;
            }
            self.begin(0);
        }
        true
    }
}

/// Plans the next batch, with draft tokens for each reply where they are worth evaluating.
fn feeds<'a>(running: &'a [(usize, Job)], cache: &Cache, costs: &CostModel) -> Vec<Feed<'a>> {
    let jobs = running.iter().map(|&(slot, ref job)| Progress {
        slot,
        tokens: job.tokens(),
        read: cache.tokens(slot).len(),
        is_repeatable: job.is_repeatable() && !job.has_begun_reply(),
        marks: job.marks(),
    });
    let mut feeds = batch::plan(jobs.collect(), cache.batch_tokens(), !cache.is_recurrent);
    let mut tokens = feeds.iter().map(|feed| feed.tokens.len()).sum();
    let replies = feeds.iter().filter(|feed| feed.predicts).count();
    for (slot, job) in running {
        // After a wrong guess, a recurrent model evaluates the whole feed again. So it drafts only after a single
        // token, and the part that it repeats cannot grow.
        let can_draft = |feed: &Feed| feed.predicts && (!cache.is_recurrent || feed.tokens.len() == 1);
        if let Some(feed) = feeds.iter_mut().find(|feed| feed.slot == *slot && can_draft(feed)) {
            let draft = job.draft(costs, tokens, replies);
            feed.draft = &draft[..draft.len().min(cache.batch_tokens() - tokens)];
            tokens += feed.draft.len();
        }
    }
    feeds
}
