//! Which tokens of which jobs are read next.

use llama_cpp_2::token::LlamaToken;

use super::kv_cache::{Feed, common_start};

/// A job waits for another to read a start that they have in common, if that saves it this many tokens.
const WORTH_WAITING: usize = 16;
/// While replies are being written, prompts get this share of a batch, since each reply waits for all of it. On a CPU
/// that is 64 tokens, a whole tile of llama.cpp's attention.
const PROMPT_SHARE: usize = 4;

/// A job's tokens, of which its slot has read the first `read`.
#[derive(Clone, Copy)]
pub struct Progress<'a> {
    pub slot: usize,
    pub tokens: &'a [LlamaToken],
    pub read: usize,
    /// Its last token is read on its own, as it is where the rest is cached, since a batch rounds differently.
    pub is_repeatable: bool,
    /// No batch goes past one of these, so that the state there can be kept.
    pub marks: &'a [usize],
}

impl Progress<'_> {
    pub fn unread(&self) -> usize {
        self.tokens.len() - self.read
    }
}

/// Those with the least to read come first, so a long prompt holds up nobody's reply.
pub fn plan<'a>(mut jobs: Vec<Progress<'a>>, batch_tokens: usize, slots_share: bool) -> Vec<Feed<'a>> {
    jobs.sort_by_key(Progress::unread);
    let writing = jobs.iter().take_while(|job| job.unread() == 1).count();
    let mut room = if writing > 0 { batch_tokens.min(writing + batch_tokens / PROMPT_SHARE) } else { batch_tokens };
    let mut feeds = Vec::new();
    for (index, job) in jobs.iter().enumerate() {
        let leads = |other: &Progress| common_start(job.tokens, other.tokens) >= job.read + WORTH_WAITING;
        let waits = slots_share && job.unread() >= WORTH_WAITING && jobs[..index].iter().any(leads);
        let held_back = usize::from(job.is_repeatable && job.unread() > 1);
        let to_marks = job.marks.iter().filter(|&&mark| mark > job.read).map(|mark| mark - job.read);
        let length = if waits { 0 } else { to_marks.fold(job.unread() - held_back, usize::min).min(room) };
        room -= length;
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

    /// The slot and length of each feed, for jobs that repeat one token: which, how often, and how many are read.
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
    fn a_common_start_is_read_once_where_slots_can_share_it() {
        let jobs = [(1, 40, 0), (1, 41, 0), (2, 42, 0)];
        assert_eq!(planned(&jobs, true), [(0, 40), (2, 42)]);
        assert_eq!(planned(&jobs, false), [(0, 40), (1, 41), (2, 42)]);
    }
}
