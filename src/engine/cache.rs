//! llama.cpp's context, and a record of which tokens each of its slots has read.

use std::num::NonZeroU32;

use llama_cpp_2::context::LlamaContext;
use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::{DecodeError, LlamaContextLoadError};

use super::{Fit, backend, features};

/// Work can be stopped, and progress shown, only between batches. Each is one pass over the weights.
const CPU_BATCH: usize = 256;
const GPU_BATCH: usize = 512;

pub struct Cache<'a> {
    context: LlamaContext<'a>,
    batch: LlamaBatch<'a>,
    slots: Vec<Vec<LlamaToken>>,
    /// A recurrent model has one state for all that it has read, so no slot can take a part of another's.
    pub slots_share: bool,
}

/// Tokens for a slot to read next.
pub struct Feed<'a> {
    pub slot: usize,
    pub tokens: &'a [LlamaToken],
    /// Whether the token after them is wanted.
    pub predicts: bool,
}

impl<'a> Cache<'a> {
    pub fn new(model: &'a LlamaModel, fit: Fit) -> Result<Self, LlamaContextLoadError> {
        let batch = if fit.gpu_layers > 0 { GPU_BATCH } else { CPU_BATCH };
        let slots_share = !(model.is_recurrent() || model.is_hybrid());
        // A recurrent layer stacks its slots' inputs, and llama.cpp's AMX kernel then reads past the weights.
        let slots = if !slots_share && features().concat().contains("AMX") { 1 } else { fit.slots };
        let params = LlamaContextParams::default()
            .with_n_ctx(NonZeroU32::new(fit.window.max(batch) as u32))
            .with_n_batch(batch as u32)
            .with_n_ubatch(batch as u32)
            .with_n_threads(fit.threads as i32)
            .with_n_threads_batch(fit.threads as i32)
            .with_n_seq_max(slots as u32)
            // Any one slot may then fill the whole window.
            .with_kv_unified(true);
        let context = model.new_context(backend(), params)?;
        Ok(Self { context, batch: LlamaBatch::new(batch, 1), slots: vec![Vec::new(); slots], slots_share })
    }

    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }

    /// The most tokens that one [`Self::read`] takes. llama.cpp aborts at more.
    pub fn batch_tokens(&self) -> usize {
        self.context.n_batch() as usize
    }

    pub fn tokens(&self, slot: usize) -> &[LlamaToken] {
        &self.slots[slot]
    }

    /// How many of `tokens` the slot need not read again. The last is always read, to predict what follows it.
    pub fn overlap(&self, slot: usize, tokens: &[LlamaToken]) -> usize {
        common_start(&self.slots[slot], &tokens[..tokens.len().saturating_sub(1)])
    }

    /// Lets a slot that holds a start of `tokens` have the longest that any slot holds. Returns how many it gains.
    ///
    /// Nothing is copied: the tokens stay in the window once, and belong to both.
    pub fn share(&mut self, slot: usize, tokens: &[LlamaToken]) -> usize {
        let had = self.slots[slot].len();
        if !self.slots_share || had + 1 >= tokens.len() {
            return 0;
        }
        let offers = (0..self.slots.len()).map(|other| (self.overlap(other, tokens), other));
        let Some((length, other)) = offers.max().filter(|&(length, _)| length > had) else { return 0 };
        self.clear(slot);
        // This fails only at a position past 2^31.
        let _ = self.context.kv_cache_seq_cp(other as i32, slot as i32, None, Some(length as u32));
        self.slots[slot].extend(&tokens[..length]);
        length - had
    }

    /// Makes the slot forget all but its first `length` tokens. A recurrent model cannot go back, and forgets all.
    pub fn truncate(&mut self, slot: usize, length: usize) {
        let mut forget = |from: usize| self.context.kv_cache_seq_rm(slot as i32, Some(from as u32), None).is_ok();
        if length >= self.slots[slot].len() || forget(length) {
            self.slots[slot].truncate(length);
        } else {
            self.clear(slot);
        }
    }

    pub fn clear(&mut self, slot: usize) {
        // Removing a whole sequence cannot fail.
        let _ = self.context.kv_cache_seq_rm(slot as i32, None, None);
        self.slots[slot].clear();
    }

    /// Reads all the feeds in one batch. Returns, for each that predicts, where its [`Self::scores`] are.
    pub fn read(&mut self, feeds: &[Feed]) -> Result<Vec<Option<i32>>, DecodeError> {
        self.batch.clear();
        let mut rows = Vec::new();
        for &Feed { slot, tokens, predicts } in feeds {
            for (index, &token) in tokens.iter().enumerate() {
                let (position, is_last) = (self.slots[slot].len() + index, index + 1 == tokens.len());
                let added = self.batch.add(token, position as i32, &[slot as i32], predicts && is_last);
                added.expect("the scheduler keeps to batch_tokens");
            }
            rows.push(predicts.then(|| self.batch.n_tokens() - 1));
        }
        self.context.decode(&mut self.batch)?;
        feeds.iter().for_each(|feed| self.slots[feed.slot].extend(feed.tokens));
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
