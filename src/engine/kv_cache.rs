//! llama.cpp's context, and a record of which tokens each of its slots has read.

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
use super::{AutoConfig, KvType, Tuning, backend};

/// The first two stay, since they end the system prompt and any examples, and so do the latest two.
const MAX_CHECKPOINTS: usize = 4;

pub struct Cache<'a> {
    context: LlamaContext<'a>,
    batch: LlamaBatch<'a>,
    slots: Vec<Slot>,
    /// It has one state for all that it has read. So it goes back only to a checkpoint, and its slots share nothing.
    pub is_recurrent: bool,
    /// How far some layers look back. llama.cpp may drop what lies before that.
    sliding_window: Option<usize>,
}

#[derive(Default)]
struct Slot {
    tokens: Vec<LlamaToken>,
    /// A recurrent model's state after so many tokens.
    checkpoints: Vec<(usize, SeqState)>,
}

/// Tokens for a slot to read next.
pub struct Feed<'a> {
    pub slot: usize,
    pub tokens: &'a [LlamaToken],
    /// Whether the token after them is wanted.
    pub predicts: bool,
    /// Guesses at that token and those after it. Each gets a row of scores too.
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
            .with_type_k(kv_type)
            .with_type_v(kv_type)
            .with_flash_attention_policy(match flash_attention {
                true => sys::LLAMA_FLASH_ATTN_TYPE_AUTO,
                false => sys::LLAMA_FLASH_ATTN_TYPE_DISABLED,
            })
            // Any one slot may then fill the whole window.
            .with_kv_unified(true);
        Ok(Self {
            context: model.new_context(backend(), params)?,
            batch: LlamaBatch::new(batch, 1),
            slots: (0..fit.slots).map(|_| Slot::default()).collect(),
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

    /// The most tokens that one [`Self::read`] takes. llama.cpp aborts at more.
    pub fn batch_tokens(&self) -> usize {
        self.context.n_batch() as usize
    }

    /// Whether a saved state also serves for the starts of its tokens.
    pub fn saves_every_start(&self) -> bool {
        !self.is_recurrent && self.sliding_window.is_none()
    }

    pub fn tokens(&self, slot: usize) -> &[LlamaToken] {
        &self.slots[slot].tokens
    }

    /// How many of `tokens` the slot need not read again. The last is always read, to predict what follows it.
    pub fn overlap(&self, slot: usize, tokens: &[LlamaToken]) -> usize {
        self.nearest_stop(slot, common_start(self.tokens(slot), &tokens[..tokens.len().saturating_sub(1)]))
    }

    /// The most tokens, up to `length`, that the slot can go back to.
    fn nearest_stop(&self, slot: usize, length: usize) -> usize {
        let Slot { tokens, checkpoints } = &self.slots[slot];
        if length >= tokens.len() {
            tokens.len()
        } else if self.is_recurrent {
            checkpoints.iter().map(|&(at, _)| at).rfind(|&at| at <= length).unwrap_or(0)
        } else {
            let first_needed = length.saturating_sub(self.sliding_window.unwrap_or(length));
            if self.context.kv_cache_seq_pos_min(slot as i32) <= first_needed as i32 { length } else { 0 }
        }
    }

    /// Lets a slot that holds a start of `tokens` have the longest that any slot holds. Returns how many it gains.
    ///
    /// Nothing is copied: the tokens stay in the window once, and belong to both.
    pub fn share(&mut self, slot: usize, tokens: &[LlamaToken]) -> usize {
        let had = self.tokens(slot).len();
        if self.is_recurrent || had + 1 >= tokens.len() {
            return 0;
        }
        let offers = (0..self.slots.len()).map(|other| (self.overlap(other, tokens), other));
        let Some((length, other)) = offers.max().filter(|&(length, _)| length > had) else { return 0 };
        self.clear(slot);
        // This fails only at a position past 2^31.
        let _ = self.context.kv_cache_seq_cp(other as i32, slot as i32, None, Some(length as u32));
        self.slots[slot].tokens.extend(&tokens[..length]);
        length - had
    }

    /// Makes the slot forget all but its first `length` tokens, and more where the model cannot stop there.
    pub fn truncate(&mut self, slot: usize, length: usize) {
        let length = self.nearest_stop(slot, length);
        let Slot { tokens, checkpoints } = &mut self.slots[slot];
        if length == tokens.len() {
            return;
        }
        tokens.truncate(length);
        checkpoints.retain(|&(at, _)| at <= length);
        let is_back =
            checkpoints.last().is_none_or(|(_, state)| self.context.state_seq_set(state, slot as i32).is_ok());
        if !is_back || self.context.kv_cache_seq_rm(slot as i32, Some(length as u32), None).is_err() {
            self.clear(slot);
        }
    }

    pub fn clear(&mut self, slot: usize) {
        // Removing a whole sequence cannot fail.
        let _ = self.context.kv_cache_seq_rm(slot as i32, None, None);
        self.slots[slot] = Slot::default();
    }

    /// Lets a recurrent model come back to where the slot is now.
    pub fn checkpoint(&mut self, slot: usize) {
        let Slot { tokens, checkpoints } = &mut self.slots[slot];
        if self.is_recurrent && checkpoints.last().is_none_or(|&(at, _)| at < tokens.len()) {
            if checkpoints.len() == MAX_CHECKPOINTS {
                checkpoints.remove(2);
            }
            let state = self.context.state_seq_get(slot as i32, LlamaStateSeqFlags::PARTIAL_ONLY);
            checkpoints.extend(state.ok().map(|state| (tokens.len(), state)));
        }
    }

    /// About the size of the file that [`Self::save`] writes.
    pub fn state_bytes(&self, slot: usize) -> u64 {
        let state = self.context.state_seq_get_size_ext(slot as i32, LlamaStateSeqFlags::empty());
        (state + size_of_val(self.tokens(slot))) as u64
    }

    /// Returns the size of the file.
    pub fn save(&self, slot: usize, file: &Path) -> Option<usize> {
        self.context.state_seq_save_file(file, slot as i32, self.tokens(slot)).ok()
    }

    /// Fills the slot from a sound file with so many tokens. It is left empty if the window has no room for them.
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

    /// Reads all the feeds in one batch. Returns, for each that predicts, where its first [`Self::scores`] are.
    pub fn read(&mut self, feeds: &[Feed]) -> Result<Vec<Option<i32>>, DecodeError> {
        self.batch.clear();
        let mut rows = Vec::new();
        for &Feed { slot, tokens, predicts, draft } in feeds {
            rows.push(predicts.then(|| self.batch.n_tokens() + tokens.len() as i32 - 1));
            for (index, &token) in tokens.iter().chain(draft).enumerate() {
                let (position, is_scored) = (self.tokens(slot).len() + index, predicts && index + 1 >= tokens.len());
                let added = self.batch.add(token, position as i32, &[slot as i32], is_scored);
                added.expect("the scheduler keeps to batch_tokens");
            }
        }
        self.context.decode(&mut self.batch)?;
        feeds.iter().for_each(|feed| self.slots[feed.slot].tokens.extend(feed.tokens.iter().chain(feed.draft)));
        Ok(rows)
    }

    pub fn scores(&self, row: i32) -> &[f32] {
        self.context.get_logits_ith(row)
    }
}

/// How many tokens two runs have in common at their start.
pub fn common_start(one: &[LlamaToken], other: &[LlamaToken]) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one == other).count()
}
