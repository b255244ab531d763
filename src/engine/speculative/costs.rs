//! Models the cost of a batch, to decide how many draft tokens are worth evaluating.
//!
//! Costs are measured once and stored. A batch's size changes its rounding, so costs that drifted would make a seeded
//! reply drift too.

use std::time::Instant;

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use serde::{Deserialize, Serialize};

use crate::AutoConfig;
use crate::auto_config::is_recurrent;
use crate::kv_cache::{Cache, Feed};

/// The batch sizes that are measured. Kernels work on four rows at a time, and leftover rows cost more.
const SIZES: [usize; 8] = [1, 2, 3, 4, 8, 12, 16, 32];
/// Smallest expected speedup for which a draft is used, since its acceptance probabilities are only estimates.
const MARGIN: f32 = 1.08;
/// Factor on the cost of a recurrent model's draft. Its state is copied first, and if a guess is wrong, the right ones
/// are evaluated again.
const ROLLBACK_FACTOR: f32 = 1.5;
/// After the first two rounds of measuring, further rounds start only until this much time has passed.
const MEASURING_SECONDS: f32 = 1.0;

/// The time for a batch of each of the [`SIZES`], relative to a batch of one token.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Costs([f32; SIZES.len()]);

/// Predicts the costs of batches at any depth, for one model on this machine.
pub struct CostModel {
    at_start: Costs,
    attention: AttentionCosts,
    /// Multiplications in one token's attention to one position, as a share of those by the weights.
    attention_share: f32,
    is_recurrent: bool,
}

/// The time of attention on a CPU, relative to that of as many multiplications by weights in a large batch.
struct AttentionCosts {
    /// The time for each of the first [`Self::slow_tokens`] tokens of a batch.
    slow: f32,
    slow_tokens: usize,
    /// The time for each further token.
    fast: f32,
}

impl CostModel {
    /// Without `measured` costs, it takes those of a CPU with AVX2, on which speculative decoding gains least.
    pub fn new(measured: Option<Costs>, fit: AutoConfig, model: &LlamaModel) -> Self {
        let (usual, attention) = match fit.kernels {
            Some(_) => (Costs::KERNELS, AttentionCosts { slow: 8.0, slow_tokens: 1, fast: 3.0 }),
            None => (Costs::USUAL, AttentionCosts { slow: 25.0, slow_tokens: 2, fast: 3.0 }),
        };
        let attention_share = 2.0 * model.n_embd() as f32 * model.n_layer() as f32 / model.n_params().max(1) as f32;
        Self { at_start: measured.unwrap_or(usual), attention, attention_share, is_recurrent: is_recurrent(model) }
    }

    /// Returns the costs with `depth` tokens in the context, all of which each new token has to attend to.
    pub fn at_depth(&self, depth: usize) -> Costs {
        let AttentionCosts { slow, slow_tokens, fast } = self.attention;
        let unit = self.at_start.each() * self.attention_share * depth as f32;
        Costs(std::array::from_fn(|index| {
            let size = SIZES[index];
            let attention = size.min(slow_tokens) as f32 * slow + size.saturating_sub(slow_tokens) as f32 * fast;
            (self.at_start.0[index] + unit * attention)
                * if self.is_recurrent && size > 1 { ROLLBACK_FACTOR } else { 1.0 }
        }))
    }
}

impl Costs {
    /// The costs with llama.cpp's kernels and with claw's, on a CPU with AVX2.
    const USUAL: Self = Self([1.0, 1.4, 1.8, 2.0, 3.3, 4.3, 5.0, 9.0]);
    const KERNELS: Self = Self([1.0, 1.1, 1.2, 1.3, 2.0, 2.7, 3.4, 6.4]);

    /// Measures the costs on this machine. It uses the first slot, which has to be empty.
    pub fn measure(cache: &mut Cache) -> Option<Self> {
        let tokens: Vec<_> = (0..SIZES[SIZES.len() - 1] as i32).map(LlamaToken).collect();
        let mut time = |size: usize| {
            let started = Instant::now();
            let rows = cache.read(&[Feed { slot: 0, tokens: &tokens[..1], predicts: true, draft: &tokens[1..size] }]);
            // Reading the logits waits for a GPU to finish.
            cache.scores(rows.ok()?[0]?);
            cache.clear(0);
            Some(started.elapsed().as_secs_f32())
        };
        // The first pass also pages the weights in.
        time(1)?;
        let (started, mut least) = (Instant::now(), [f32::INFINITY; SIZES.len()]);
        for _ in (0..).take_while(|&round| round < 2 || started.elapsed().as_secs_f32() < MEASURING_SECONDS) {
            for (least, size) in least.iter_mut().zip(SIZES) {
                *least = least.min(time(size)?);
            }
        }
        let single = least[0].max(f32::MIN_POSITIVE);
        Some(Self::smoothed(least.map(|seconds| (seconds / single).max(1.0))))
    }

    /// Caps each cost so that a token never costs more in a larger batch. A timing that says otherwise is noise.
    fn smoothed(mut costs: [f32; SIZES.len()]) -> Self {
        for index in 1..SIZES.len() {
            costs[index] = costs[index].min(costs[index - 1] * SIZES[index] as f32 / SIZES[index - 1] as f32);
        }
        Self(costs)
    }

    /// Returns the marginal cost of one token in a large batch.
    fn each(&self) -> f32 {
        let ([.., cost, last_cost], [.., size, last_size]) = (self.0, SIZES);
        (last_cost - cost).max(0.0) / (last_size - size) as f32
    }

    fn of(&self, tokens: usize) -> f32 {
        let index = SIZES.iter().position(|&size| size >= tokens).unwrap_or(usize::MAX).min(SIZES.len() - 2);
        self.0[index] + self.each() * tokens.saturating_sub(SIZES[index]) as f32
    }

    /// Returns the draft length that yields the most tokens per unit of time. `chances` gives the probability that each
    /// draft token is accepted if those before it are.
    pub fn best_length(&self, chances: impl Iterator<Item = f32>, tokens: usize, replies: usize) -> usize {
        let speed = |gain: f32, guesses: usize| {
            (replies as f32 + gain) / (self.of(replies) + (self.of(tokens + guesses) - self.of(tokens)).max(0.0))
        };
        let (mut best, mut reached, mut gain) = ((0, speed(0.0, 0) * MARGIN), 1.0, 0.0);
        for (guesses, chance) in (1..).zip(chances) {
            reached *= chance;
            gain += reached;
            if speed(gain, guesses) > best.1 {
                best = (guesses, speed(gain, guesses));
            }
        }
        best.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_is_as_long_as_its_chances_and_the_hardware_allow() {
        let length = |costs: Costs, chance: f32| costs.best_length([chance; 31].into_iter(), 1, 1);
        assert_eq!([0.3, 0.8, 0.999].map(|chance| length(Costs::USUAL, chance)), [0, 3, 31]);
        assert_eq!(length(Costs(SIZES.map(|size| size as f32)), 1.0), 0, "where a batch saves nothing");
        assert!(length(Costs([1.0; SIZES.len()]), 0.3) > 3, "where it is free");
    }

    #[test]
    fn a_disturbed_timing_is_cut_down_to_its_neighbour() {
        assert_eq!(Costs::smoothed(Costs::USUAL.0), Costs::USUAL);
        assert_eq!(Costs::smoothed([1.0, 1.4, 1.8, 2.0, 7.0, 4.3, 5.0, 9.0]).0[4], 4.0);
    }

    #[test]
    fn forced_text_is_drafted_in_a_prefill_batch() {
        assert_eq!(Costs::USUAL.best_length([0.95, 0.95, 0.95, 0.1].into_iter(), 100, 1), 3);
    }
}
