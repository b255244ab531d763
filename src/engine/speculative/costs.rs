//! What a batch costs, and so how many guesses are worth reading.
//!
//! Costs are measured once and kept. A batch's size changes its rounding, so costs that drifted would make a seed's
//! reply drift too.

use std::time::Instant;

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use serde::{Deserialize, Serialize};

use crate::kv_cache::{Cache, Feed};

/// Kernels work on four rows at a time, and the rows that are left over cost more.
const SIZES: [usize; 8] = [1, 2, 3, 4, 8, 12, 16, 32];
/// A draft has to promise this much more speed, since its chances are only estimates.
const MARGIN: f32 = 1.08;
/// How many times longer an operation takes in one token's attention than on the weights, as measured on a CPU.
const ATTENTION_SLOWNESS: f32 = 25.0;
/// So many tokens are attended for one by one. In a larger batch, each further one adds only a share of that.
const UNTILED_TOKENS: usize = 2;
const TILED_SHARE: f32 = 0.125;
/// After two, further rounds of measuring are started for so long.
const MEASURING_SECONDS: f32 = 1.0;

/// The time for a batch of each of the [`SIZES`], where one token takes 1.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Costs([f32; SIZES.len()]);

impl Costs {
    /// Those of a CPU with AVX2, on which drafts gain least.
    pub const USUAL: Self = Self([1.0, 1.4, 1.8, 2.0, 3.3, 4.3, 5.0, 9.0]);

    /// It uses the first slot, which has to be empty.
    pub fn measure(cache: &mut Cache) -> Option<Self> {
        let tokens: Vec<_> = (0..SIZES[SIZES.len() - 1] as i32).map(LlamaToken).collect();
        let mut time = |size: usize| {
            let started = Instant::now();
            let rows = cache.read(&[Feed { slot: 0, tokens: &tokens[..1], predicts: true, draft: &tokens[1..size] }]);
            // A GPU is done only when its scores are asked for.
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

    /// A token costs no more in a larger batch. A timing that says so was disturbed.
    fn smoothed(mut costs: [f32; SIZES.len()]) -> Self {
        for index in 1..SIZES.len() {
            costs[index] = costs[index].min(costs[index - 1] * SIZES[index] as f32 / SIZES[index - 1] as f32);
        }
        Self(costs)
    }

    /// The same after `depth` tokens, to all of which each token has to attend.
    pub fn at_depth(self, depth: usize, model: &LlamaModel) -> Self {
        let attention = 2.0 * depth as f32 * model.n_embd() as f32 * model.n_layer() as f32;
        let each = self.each() * ATTENTION_SLOWNESS * attention / model.n_params().max(1) as f32;
        let turns =
            |size: usize| size.min(UNTILED_TOKENS) as f32 + size.saturating_sub(UNTILED_TOKENS) as f32 * TILED_SHARE;
        Self(std::array::from_fn(|index| self.0[index] + each * turns(SIZES[index])))
    }

    /// What a token adds to a large batch.
    fn each(&self) -> f32 {
        let ([.., cost, last_cost], [.., size, last_size]) = (self.0, SIZES);
        (last_cost - cost).max(0.0) / (last_size - size) as f32
    }

    fn of(&self, tokens: usize) -> f32 {
        let index = SIZES.iter().position(|&size| size >= tokens).unwrap_or(usize::MAX).min(SIZES.len() - 2);
        self.0[index] + self.each() * tokens.saturating_sub(SIZES[index]) as f32
    }

    /// How many guesses give the most tokens for the time, given the chance of each if those before it are right.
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
    fn certain_text_rides_with_a_prompt() {
        assert_eq!(Costs::USUAL.best_length([0.95, 0.95, 0.95, 0.1].into_iter(), 100, 1), 3);
    }
}
