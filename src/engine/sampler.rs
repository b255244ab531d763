//! Samples the next token from a model's logits.

use std::cmp::Ordering;
use std::sync::Arc;

use llama_cpp_2::token::LlamaToken;

use super::grammar::{AcceptResult, Constraint};
use claw_chat::{Error, Sampling};

/// After the grammar rejects a token, this many of the best tokens are checked before the whole vocabulary is.
const RUNNERS_UP: usize = 64;
/// Multiplier that spreads the seeds of neighbouring token ids far apart.
const SCATTER: u64 = 0x9E37_79B9_7F4A_7C15;

pub struct Sampler {
    temperature: f32,
    top_k: usize,
    top_p: f32,
    min_p: f32,
    random: fastrand::Rng,
    /// Buffer for the candidate tokens, kept to reuse its allocation.
    candidates: Vec<Scored>,
}

type Scored = (LlamaToken, f32);

impl Sampler {
    pub fn new(sampling: Sampling) -> Result<Self, Error> {
        let within = |name: &str, value: f32, most: f32| match value {
            _ if (0.0..=most).contains(&value) => Ok(value),
            _ => Err(Error::InvalidRequest(format!("{name} is {value}, but must be from 0 to {most}"))),
        };
        Ok(Self {
            temperature: within("the temperature", sampling.temperature.unwrap_or(0.7), 100.0)?,
            top_k: sampling.top_k.map_or(40, |count| if count == 0 { usize::MAX } else { count as usize }),
            top_p: within("top_p", sampling.top_p.unwrap_or(0.95), 1.0)?,
            min_p: within("min_p", sampling.min_p.unwrap_or(0.0), 1.0)?,
            random: sampling.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed),
            candidates: Vec::new(),
        })
    }

    /// Samples the next token and adds it to the constraint. Returns `None` if no token can follow.
    ///
    /// It samples without the grammar and checks only that token, which is a thousand times cheaper than checking all.
    /// Other tokens are checked only if that one is rejected.
    pub fn next(&mut self, scores: &[f32], constraint: &mut Constraint) -> Option<(LlamaToken, AcceptResult)> {
        let first = self.draw((0..).map(LlamaToken).zip(scores.iter().copied()))?;
        if let Some(taken) = constraint.take(first) {
            return Some((first, taken));
        }
        let token = self.replacement(first, scores, constraint)?;
        Some((token, constraint.take(token)?))
    }

    /// The allowed token that is closest to what the model meant by `refused`.
    ///
    /// The next likeliest token often means something else: where `",` is refused it is `/`, which makes a path
    /// longer, and where `,` is refused after a number it is another digit.
    fn replacement(&mut self, refused: LlamaToken, scores: &[f32], constraint: &mut Constraint) -> Option<LlamaToken> {
        let vocabulary = Arc::clone(constraint.vocabulary());
        let scored = |token: LlamaToken| (token, scores[token.0 as usize]);
        let prefixes = constraint.allowed(&vocabulary.prefixes(refused));
        if let Some(longest) = prefixes.into_iter().find(|&prefix| scored(prefix).1.is_finite()) {
            return Some(longest);
        }

        let ends_number = vocabulary.ends_value(refused) && constraint.is_in_number();
        let keeps_meaning = |token: &LlamaToken| !(ends_number && vocabulary.extends_value(*token));
        best((0..).map(LlamaToken).zip(scores.iter().copied()), RUNNERS_UP, &mut self.candidates);
        let runners_up: Vec<_> = self.candidates.iter().map(|&(token, _)| token).filter(keeps_meaning).collect();
        if let Some(token) = self.draw(constraint.allowed(&runners_up).into_iter().map(scored)) {
            return Some(token);
        }
        let allowed = constraint.all_allowed();
        self.draw(allowed.iter().copied().filter(keeps_meaning).map(scored))
            .or_else(|| self.draw(allowed.into_iter().map(scored)))
    }

    /// Samples a token. It applies top-k, top-p and min-p, and the temperature last, as llama.cpp does.
    fn draw(&mut self, scored: impl Iterator<Item = Scored>) -> Option<LlamaToken> {
        let candidates = &mut self.candidates;
        best(scored, if self.temperature == 0.0 { 1 } else { self.top_k }, candidates);
        let (first, top) = candidates.iter().copied().min_by(by_rank)?;
        let weight = |score: f32, temperature: f32| f64::from((score - top) / temperature).exp();

        if self.top_p < 1.0 {
            let total: f64 = candidates.iter().map(|&(_, score)| weight(score, 1.0)).sum();
            // The tokens below this weight add up to less than top-p cuts off, so they are dropped without sorting.
            let slight = total * f64::from(1.0 - self.top_p) / candidates.len() as f64;
            candidates.retain(|&(_, score)| weight(score, 1.0) >= slight);
            candidates.sort_unstable_by(by_rank);
            let mut wanted = f64::from(self.top_p) * total;
            candidates.retain(|&(_, score)| {
                let is_wanted = wanted > 0.0;
                wanted -= weight(score, 1.0);
                is_wanted
            });
        }
        candidates.retain(|&(_, score)| weight(score, 1.0) >= f64::from(self.min_p));

        // This is an exponential race, with a separate random number for each token. Rounding in the logits then
        // changes only a close result, so a seeded reply seldom depends on what else was in the batch.
        let round = self.random.u64(..);
        let time = |(token, score): Scored| {
            let luck = fastrand::Rng::with_seed(round.wrapping_add((token.0 as u64).wrapping_mul(SCATTER))).f64();
            (token, -luck.ln() / weight(score, self.temperature))
        };
        let winner = candidates.iter().copied().map(time).min_by(|one, other| one.1.total_cmp(&other.1));
        Some(winner.map_or(first, |(token, _)| token))
    }
}

/// Fills `best` with the `count` highest finite scores, in no order. Nearly every score costs one comparison.
pub fn best(scored: impl Iterator<Item = Scored>, count: usize, best: &mut Vec<Scored>) {
    let trim = |best: &mut Vec<Scored>| {
        let floor = best.select_nth_unstable_by(count - 1, by_rank).1.1;
        best.truncate(count);
        floor
    };
    best.clear();
    let mut floor = f32::NEG_INFINITY;
    for (token, score) in scored {
        if score > floor && score.is_finite() {
            best.push((token, score));
            if best.len() / 2 >= count {
                floor = trim(best);
            }
        }
    }
    if best.len() > count {
        trim(best);
    }
}

/// Orders by descending score, and equal scores by ascending token id.
pub fn by_rank(one: &Scored, other: &Scored) -> Ordering {
    other.1.total_cmp(&one.1).then(one.0.cmp(&other.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the percentage of draws that each token gets, if the model's probabilities are 10%, 60% and 30%.
    fn shares(temperature: f32, top_k: u32, top_p: f32, min_p: f32) -> [usize; 3] {
        let [temperature, top_p, min_p] = [temperature, top_p, min_p].map(Some);
        let sampling = Sampling { temperature, top_k: Some(top_k), top_p, min_p, seed: Some(1), ..Sampling::default() };
        let mut sampler = Sampler::new(sampling).unwrap();
        let mut counts = [0; 3];
        for _ in 0..100_000 {
            counts[sampler.draw((0..).map(LlamaToken).zip([0.1, 0.6, 0.3].map(f32::ln))).unwrap().0 as usize] += 1;
        }
        counts.map(|count| (count + 500) / 1000)
    }

    #[test]
    fn each_setting_changes_the_token_probabilities() {
        assert_eq!(shares(1.0, 0, 1.0, 0.0), [10, 60, 30]);
        assert_eq!(shares(0.25, 0, 1.0, 0.0), [0, 94, 6]);
        for cut in [shares(1.0, 2, 1.0, 0.0), shares(1.0, 0, 0.8, 0.0), shares(1.0, 0, 1.0, 0.2)] {
            assert_eq!(cut, [0, 67, 33]);
        }
        for greedy in [shares(0.0, 0, 1.0, 0.0), shares(1.0, 1, 1.0, 0.0), shares(1.0, 0, 0.0, 0.0)] {
            assert_eq!(greedy, [0, 100, 0]);
        }
    }

    #[test]
    fn the_best_scores_are_those_that_sorting_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        let scored: Vec<Scored> = (0..1000).map(|id| (LlamaToken(id), random.f32())).collect();
        let mut sorted = scored.clone();
        sorted.sort_by(|a, b| b.1.total_cmp(&a.1));
        let broken = [f32::NAN, f32::INFINITY].map(|score| (LlamaToken(0), score));
        for count in [1, 40, 1000] {
            let mut found = Vec::new();
            best(broken.into_iter().chain(scored.clone()), count, &mut found);
            found.sort_by(by_rank);
            assert_eq!(found, sorted[..count]);
        }
    }

    #[test]
    fn a_setting_out_of_range_is_named() {
        for temperature in [-1.0, f32::NAN, f32::INFINITY] {
            let error = Sampler::new(Sampling { temperature: Some(temperature), ..Sampling::default() }).err();
            assert!(error.unwrap().to_string().contains("temperature"));
        }
    }
}
