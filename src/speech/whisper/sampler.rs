//! Chooses each token, under the rules that keep text between pairs of timestamps.

use super::encoder::FRAMES_PER_POSITION;
use super::vocabulary::Vocabulary;
use crate::spectrogram::FRAMES_PER_SECOND;
use crate::vector;

/// The latest that a window's first timestamp may be, in tokens.
const LATEST_START: usize = FRAMES_PER_SECOND / FRAMES_PER_POSITION;

pub struct Sampler<'a> {
    vocabulary: &'a Vocabulary,
    temperature: f32,
    /// It has a fixed seed, so that a recording always gives the same text.
    random: fastrand::Rng,
}

impl<'a> Sampler<'a> {
    pub fn new(vocabulary: &'a Vocabulary, temperature: f32) -> Self {
        Self { vocabulary, temperature, random: fastrand::Rng::with_seed(temperature.to_bits().into()) }
    }

    /// Returns the token to follow `tokens`, and its log probability.
    pub fn sample(&mut self, mut logits: Vec<f32>, tokens: &[u32]) -> (u32, f32) {
        self.apply_rules(&mut logits, tokens);
        let greatest = vector::max(&logits);
        let token = if self.temperature > 0.0 {
            let weight = |logit: f32| vector::exp((logit - greatest) / self.temperature);
            let mut left = self.random.f32() * vector::sum(&logits, weight);
            logits.iter().position(|&logit| {
                left -= weight(logit);
                left < 0.0
            })
        } else {
            None
        };
        // Only damaged weights leave no finite logit.
        let token = token.or_else(|| logits.iter().position(|&logit| logit == greatest && logit.is_finite()));
        let token = token.unwrap_or(self.vocabulary.end as usize);
        (token as u32, logits[token] - vector::log_sum_exp(&logits))
    }

    fn apply_rules(&self, logits: &mut [f32], tokens: &[u32]) {
        let &Vocabulary { end, first_timestamp, ref suppressed, .. } = self.vocabulary;
        let (others, timestamps) = logits.split_at_mut(first_timestamp as usize);
        let forbid = |logits: &mut [f32]| logits.fill(f32::NEG_INFINITY);
        suppressed.iter().for_each(|&token| others[token as usize] = f32::NEG_INFINITY);
        forbid(&mut others[end as usize + 1..]);

        let position = |token: &u32| token.checked_sub(first_timestamp).map(|position| position as usize);
        let latest = tokens.iter().rev().find_map(position).unwrap_or(0);
        let mut is_timestamp = tokens.iter().rev().map(|token| position(token).is_some());
        match (is_timestamp.next(), is_timestamp.next()) {
            (None, _) => {
                forbid(others);
                forbid(&mut timestamps[LATEST_START + 1..]);
            }
            // A segment has just ended, so the next one starts, or the window ends.
            (Some(true), Some(false)) => {
                forbid(&mut others[..end as usize]);
                forbid(&mut timestamps[..latest]);
            }
            // A segment has just started.
            (Some(true), _) => forbid(timestamps),
            (Some(false), _) => forbid(&mut timestamps[..=latest]),
        }
        // The probability of a timestamp is spread over its neighbours, so together they compete with the best word.
        if vector::log_sum_exp(timestamps) > vector::max(others) {
            forbid(others);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use claw_testing::fuzz::fuzz;

    #[test]
    fn any_logits_give_text_between_rising_timestamps() {
        let vocabulary = Vocabulary::small();
        fuzz(50, |random| {
            let (mut sampler, mut tokens) = (Sampler::new(&vocabulary, random.choice([0.0, 0.6]).unwrap()), Vec::new());
            while tokens.len() < 40 && tokens.last() != Some(&vocabulary.end) {
                let spread = |token: u32| if token < vocabulary.first_timestamp { 9.0 } else { 4.0 };
                let logits = (0..vocabulary.size() as u32).map(|token| random.f32() * spread(token)).collect();
                tokens.push(sampler.sample(logits, &tokens).0);
            }
            tokens.retain(|&token| token != vocabulary.end);
            let is_text = |token: &u32| vocabulary.frame(*token).is_none();
            assert!(vocabulary.frame(tokens[0]).unwrap() <= FRAMES_PER_SECOND);
            assert!(tokens.iter().filter_map(|&token| vocabulary.frame(token)).is_sorted());
            assert!(tokens.iter().filter(|it| is_text(it)).all(|&token| token < vocabulary.end && token != 3));
            let runs: Vec<_> = tokens.chunk_by(|a, b| is_text(a) == is_text(b)).collect();
            assert!(runs[1..].iter().rev().skip(1).all(|run| is_text(&run[0]) || run.len() == 2), "{tokens:?}");
        });
    }

    #[test]
    fn logits_that_are_not_numbers_end_the_text() {
        let vocabulary = Vocabulary::small();
        let logits = vec![f32::NAN; vocabulary.size()];
        assert_eq!(Sampler::new(&vocabulary, 0.2).sample(logits, &[]).0, vocabulary.end);
    }
}
