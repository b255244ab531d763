//! Plans which tokens of which jobs go into the next batch.

use llama_cpp_2::token::LlamaToken;

use super::kv_cache::{Feed, common_start};
use super::vision::tokens::is_image;

/// A job waits for another job to prefill their common prefix, if that saves it at least this many tokens.
const WORTH_WAITING: usize = 16;
/// While replies are being decoded, prefill gets only the batch size divided by this number, since each reply waits for
/// the whole batch. On a CPU that is 64 tokens, a whole tile of llama.cpp's attention.
pub const PROMPT_SHARE: usize = 4;

/// A job's tokens, of which the first `read` are already in its slot's KV cache.
#[derive(Clone, Copy)]
pub struct Progress<'a> {
    pub slot: usize,
    pub tokens: &'a [LlamaToken],
    pub read: usize,
    /// True if the reply must be reproducible. The last prompt token is then evaluated separately, as it would be after
    /// a cache hit, since a larger batch rounds differently.
    pub is_repeatable: bool,
    /// Token positions that no batch may cross, so that the state at each can be saved.
    pub marks: &'a [usize],
}

impl Progress<'_> {
    pub fn unread(&self) -> usize {
        self.tokens.len() - self.read
    }
}

/// Plans the next batch of text. Jobs with the fewest unread tokens come first, so that a long prompt delays no reply.
/// A job's share ends before its next image.
pub fn plan<'a>(mut jobs: Vec<Progress<'a>>, batch_tokens: usize, slots_share: bool) -> Vec<Feed<'a>> {
    jobs.sort_by_key(Progress::unread);
    let writing = jobs.iter().take_while(|job| job.unread() == 1).count();
    let mut free_tokens =
        if writing > 0 { batch_tokens.min(writing + batch_tokens / PROMPT_SHARE) } else { batch_tokens };
    let mut feeds = Vec::new();
    for (index, job) in jobs.iter().enumerate() {
        let leads = |other: &Progress| common_start(job.tokens, other.tokens) >= job.read + WORTH_WAITING;
        let waits = slots_share && job.unread() >= WORTH_WAITING && jobs[..index].iter().any(leads);
        let held_back = usize::from(job.is_repeatable && job.unread() > 1);
        let to_marks = job.marks.iter().filter(|&&mark| mark > job.read).map(|mark| mark - job.read);
        let length = if waits { 0 } else { to_marks.fold(job.unread() - held_back, usize::min).min(free_tokens) };
        let length = job.tokens[job.read..][..length].iter().take_while(|&&token| !is_image(token)).count();
        free_tokens -= length;
        if length > 0 {
            feeds.push(Feed {
                slot: job.slot,
                tokens: &job.tokens[job.read..][..length],
                predicts: length == job.unread(),
                draft: &[],
            });
        }
    }
    feeds
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the slot and length of each planned feed. A job repeats one token, and is given as that token, the
    /// number of repeats and the number already read.
    fn planned(jobs: &[(i32, usize, usize)], slots_share: bool) -> Vec<(usize, usize)> {
        let tokens: Vec<_> = jobs.iter().map(|&(token, length, _)| vec![LlamaToken(token); length]).collect();
        let jobs = jobs.iter().enumerate().map(|(slot, &(.., read))| Progress {
            slot,
            tokens: &tokens[slot],
            read,
            is_repeatable: false,
            marks: &[],
        });
        plan(jobs.collect(), 256, slots_share).iter().map(|feed| (feed.slot, feed.tokens.len())).collect()
    }

    #[test]
    fn a_long_prompt_gives_way_to_replies() {
        assert_eq!(planned(&[(1, 5000, 0)], true), [(0, 256)]);
        assert_eq!(planned(&[(1, 5000, 0), (2, 10, 9), (3, 10, 9)], true), [(1, 1), (2, 1), (0, 64)]);
    }

    #[test]
    fn a_job_that_has_reached_an_image_leaves_the_batch_to_the_others() {
        assert_eq!(planned(&[(-1, 40, 0), (2, 500, 0)], true), [(1, 256)]);
    }

    #[test]
    fn a_common_start_is_read_once_where_slots_can_share_it() {
        let jobs = [(1, 40, 0), (1, 41, 0), (2, 42, 0)];
        assert_eq!(planned(&jobs, true), [(0, 40), (2, 42)]);
        assert_eq!(planned(&jobs, false), [(0, 40), (1, 41), (2, 42)]);
    }
}
