//! llama.cpp's context, and a record of which tokens each slot has in the KV cache.

use std::num::NonZeroU32;
use std::path::Path;

use llama_cpp_2::context::LlamaContext;
use llama_cpp_2::context::params::{KvCacheType, LlamaContextParams};
use llama_cpp_2::context::session::{LlamaStateSeqFlags, SeqState};
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::{DecodeError, LlamaContextLoadError};
use llama_cpp_sys_2 as sys;

use super::auto_config::is_recurrent;
use super::kernels::Compute;
use super::vision::EncodedChunk;
use super::vision::tokens::{next_position, whole_length};
use super::{AutoConfig, KvType, Tuning, backend};

/// Checkpoints kept per slot: the first two, which end the system prompt and any examples, and the latest two.
const MAX_CHECKPOINTS: usize = 4;

/// A llama.cpp context whose KV cache is shared by several slots, with one sequence per slot.
pub struct Cache<'a> {
    context: LlamaContext<'a>,
    batch: LlamaBatch<'a>,
    slots: Vec<Slot>,
    pub compute: Compute,
    /// True if the model has a single state for all the tokens that it has read. A slot can then roll back only to a
    /// checkpoint, and slots cannot share a prefix.
    pub is_recurrent: bool,
    /// Size of the sliding attention window, if the model has one. llama.cpp may drop cache entries that lie before it.
    sliding_window: Option<usize>,
}

#[derive(Default)]
struct Slot {
    tokens: Vec<LlamaToken>,
    /// Saved states of a recurrent model, each with the number of tokens that it covers.
    checkpoints: Vec<(usize, SeqState)>,
    /// The state of a recurrent model before its latest draft.
    before_draft: Option<(usize, SeqState)>,
}

impl Slot {
    /// Returns the latest saved state that covers at most `length` tokens.
    fn state_within(&self, length: usize) -> Option<&(usize, SeqState)> {
        self.checkpoints.iter().chain(&self.before_draft).filter(|(at, _)| *at <= length).max_by_key(|(at, _)| at)
    }
}

/// The tokens that one slot evaluates in the next batch.
pub struct Feed<'a> {
    pub slot: usize,
    pub tokens: &'a [LlamaToken],
    /// True if logits are wanted for the token that follows `tokens`.
    pub predicts: bool,
    /// Speculative tokens that follow `tokens`. Each gets a row of logits too.
    pub draft: &'a [LlamaToken],
}

impl<'a> Cache<'a> {
    pub fn new(
        model: &'a LlamaModel,
        fit: AutoConfig,
        sliding_window: Option<usize>,
    ) -> Result<Self, LlamaContextLoadError> {
        let Tuning { threads, batch, flash_attention, kv_type } = fit.tuning;
        let kv_type = match kv_type {
            KvType::F16 => KvCacheType::F16,
            KvType::Q8 => KvCacheType::Q8_0,
        };
        let params = LlamaContextParams::default()
            .with_n_ctx(NonZeroU32::new(fit.window.max(batch) as u32))
            .with_n_batch(batch as u32)
            .with_n_ubatch(batch as u32)
            .with_n_threads(threads as i32)
            .with_n_threads_batch(threads as i32)
            .with_n_seq_max(fit.slots as u32)
            .with_offload_kqv(fit.kv_on_gpu)
            .with_type_k(kv_type)
            .with_type_v(kv_type)
            .with_flash_attention_policy(match flash_attention {
                true => sys::LLAMA_FLASH_ATTN_TYPE_AUTO,
                false => sys::LLAMA_FLASH_ATTN_TYPE_DISABLED,
            })
            // With a unified KV cache, any one slot may fill the whole context window.
            .with_kv_unified(true);
        Ok(Self {
            context: model.new_context(backend(), params)?,
            batch: LlamaBatch::new(batch, 1),
            slots: (0..fit.slots).map(|_| Slot::default()).collect(),
            compute: fit.compute(),
            is_recurrent: is_recurrent(model),
            sliding_window,
        })
    }

    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }

    pub fn window(&self) -> usize {
        self.context.n_ctx() as usize
    }

    /// Returns the most tokens that one call of [`Self::read`] accepts. llama.cpp aborts if it gets more.
    pub fn batch_tokens(&self) -> usize {
        self.context.n_batch() as usize
    }

    /// True if a saved state can also be used for any prefix of its tokens.
    pub fn saves_every_start(&self) -> bool {
        !self.is_recurrent && self.sliding_window.is_none()
    }

    pub fn tokens(&self, slot: usize) -> &[LlamaToken] {
        &self.slots[slot].tokens
    }

    /// Returns how many of `tokens` the slot can reuse. The last token is never reused, since its logits are needed.
    pub fn overlap(&self, slot: usize, tokens: &[LlamaToken]) -> usize {
        self.nearest_stop(slot, common_start(self.tokens(slot), &tokens[..tokens.len().saturating_sub(1)]))
    }

    /// Returns the greatest length, up to `length`, that the slot can roll back to.
    fn nearest_stop(&self, slot: usize, length: usize) -> usize {
        let tokens = self.tokens(slot);
        let length = whole_length(&tokens[..length.min(tokens.len())]);
        if length == tokens.len() {
            length
        } else if self.is_recurrent {
            self.slots[slot].state_within(length).map_or(0, |&(at, _)| at)
        } else {
            let first_needed = self.sliding_window.map_or(0, |it| next_position(&tokens[..length]).saturating_sub(it));
            if self.context.kv_cache_seq_pos_min(slot as i32) <= first_needed as i32 { length } else { 0 }
        }
    }

    /// Extends the slot's prefix of `tokens` to the longest that any slot holds. Returns the number of tokens gained.
    ///
    /// Nothing is copied: the tokens are in the KV cache once, and belong to both slots.
    pub fn share(&mut self, slot: usize, tokens: &[LlamaToken]) -> usize {
        let had = self.tokens(slot).len();
        if self.is_recurrent || had + 1 >= tokens.len() {
            return 0;
        }
        let offers = (0..self.slots.len()).map(|other| (self.overlap(other, tokens), other));
        let Some((length, other)) = offers.max().filter(|&(length, _)| length > had) else { return 0 };
        self.clear(slot);
        let end = next_position(&tokens[..length]) as u32;
        // This fails only at a position past 2^31.
        let _ = self.context.kv_cache_seq_cp(other as i32, slot as i32, None, Some(end));
        self.slots[slot].tokens.extend(&tokens[..length]);
        length - had
    }

    /// Truncates the slot to its first `length` tokens, or to fewer if the model cannot roll back to that position.
    pub fn truncate(&mut self, slot: usize, length: usize) {
        let length = self.nearest_stop(slot, length);
        let Slot { tokens, checkpoints, before_draft } = &mut self.slots[slot];
        if length == tokens.len() {
            return;
        }
        tokens.truncate(length);
        let end = next_position(tokens) as u32;
        checkpoints.retain(|&(at, _)| at <= length);
        before_draft.take_if(|&mut (at, _)| at > length);
        let state = self.slots[slot].state_within(length);
        let is_back = state.is_none_or(|(_, state)| self.context.state_seq_set(state, slot as i32).is_ok());
        if !is_back || self.context.kv_cache_seq_rm(slot as i32, Some(end), None).is_err() {
            self.clear(slot);
        }
    }

    pub fn clear(&mut self, slot: usize) {
        // Removing a whole sequence cannot fail.
        let _ = self.context.kv_cache_seq_rm(slot as i32, None, None);
        self.slots[slot] = Slot::default();
    }

    /// Saves a recurrent model's state, so that the slot can roll back to its current position.
    pub fn checkpoint(&mut self, slot: usize) {
        let Slot { tokens, checkpoints, .. } = &mut self.slots[slot];
        let is_new = checkpoints.last().is_none_or(|&(at, _)| at < tokens.len());
        if self.is_recurrent && is_new && whole_length(tokens) == tokens.len() {
            if checkpoints.len() == MAX_CHECKPOINTS {
                checkpoints.remove(2);
            }
            let state = self.context.state_seq_get(slot as i32, LlamaStateSeqFlags::PARTIAL_ONLY);
            checkpoints.extend(state.ok().map(|state| (tokens.len(), state)));
        }
    }

    /// Returns the approximate size of the file that [`Self::save`] would write.
    pub fn state_bytes(&self, slot: usize) -> u64 {
        let state = self.context.state_seq_get_size_ext(slot as i32, LlamaStateSeqFlags::empty());
        (state + size_of_val(self.tokens(slot))) as u64
    }

    /// Writes the slot's state to `file`. Returns the size of the file, or `None` on failure.
    pub fn save(&self, slot: usize, file: &Path) -> Option<usize> {
        self.context.state_seq_save_file(file, slot as i32, self.tokens(slot)).ok()
    }

    /// Loads the slot from a verified file that holds `tokens` tokens. Returns false, and leaves the slot empty, if
    /// that fails, as it does when the KV cache has no room.
    pub fn restore(&mut self, slot: usize, file: &Path, tokens: usize) -> bool {
        self.clear(slot);
        let Ok((tokens, _)) = self.context.state_seq_load_file(file, slot as i32, tokens) else {
            self.clear(slot);
            return false;
        };
        self.slots[slot].tokens = tokens;
        self.checkpoint(slot);
        true
    }

    /// Evaluates all feeds in one batch. For each feed that predicts, returns its first row for [`Self::scores`].
    pub fn read(&mut self, feeds: &[Feed]) -> Result<Vec<Option<i32>>, DecodeError> {
        self.batch.clear();
        let mut rows = Vec::new();
        for &Feed { slot, tokens, predicts, draft } in feeds {
            if self.is_recurrent && !draft.is_empty() && !self.tokens(slot).is_empty() {
                let state = self.context.state_seq_get(slot as i32, LlamaStateSeqFlags::PARTIAL_ONLY);
                self.slots[slot].before_draft = state.ok().map(|state| (self.tokens(slot).len(), state));
            }
            rows.push(predicts.then(|| self.batch.n_tokens() + tokens.len() as i32 - 1));
            let first = next_position(self.tokens(slot));
            for (index, &token) in tokens.iter().chain(draft).enumerate() {
                let (position, is_scored) = (first + index, predicts && index + 1 >= tokens.len());
                let added = self.batch.add(token, position as i32, &[slot as i32], is_scored);
                added.expect("the scheduler keeps to batch_tokens");
            }
        }
        self.compute.during(|| self.context.decode(&mut self.batch))?;
        feeds.iter().for_each(|feed| self.slots[feed.slot].tokens.extend(feed.tokens.iter().chain(feed.draft)));
        Ok(rows)
    }

    /// Evaluates more of the image chunk that the slot has reached in `prompt`: up to `most` tokens, or all if they
    /// attend to each other.
    pub fn read_image(
        &mut self,
        slot: usize,
        prompt: &[LlamaToken],
        chunk: EncodedChunk,
        most: usize,
    ) -> Result<(), DecodeError> {
        let read = self.tokens(slot).len();
        let start = whole_length(&prompt[..read]);
        let end = if chunk.is_causal { (start + chunk.tokens()).min(read + most) } else { start + chunk.tokens() };
        let (first, rows) = (next_position(&prompt[..start]), read - start..end - start);
        self.compute.during(|| chunk.decode(&mut self.context, slot, first, rows))?;
        self.slots[slot].tokens.extend(&prompt[read..end]);
        Ok(())
    }

    pub fn scores(&self, row: i32) -> &[f32] {
        self.context.get_logits_ith(row)
    }
}

/// Returns the length of the common prefix of two token sequences.
pub fn common_start(one: &[LlamaToken], other: &[LlamaToken]) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one == other).count()
}
