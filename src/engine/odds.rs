//! What a request changes about a model's scores, and what it learns of them.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use llama_cpp_2::token::LlamaToken;

use super::sampler::best;
use super::vocabulary::Vocabulary;
use crate::chat::{Candidate, Odds, Sampling};

const REPEAT_WINDOW: usize = 64;
const BAN: f32 = -100.0;

/// The scores with biases and penalties applied. `tokens` ends with the `written` ones of the reply.
pub fn adjusted<'a>(
    scores: &'a [f32],
    sampling: Sampling,
    biases: &[(u32, f32)],
    tokens: &[LlamaToken],
    written: usize,
) -> Cow<'a, [f32]> {
    let mut scores = Cow::from(scores);
    let last = |count: usize| tokens.iter().rev().take(count).map(|token| token.0 as usize);
    if let Some(penalty) = sampling.repeat_penalty.filter(|&penalty| penalty != 1.0) {
        for token in last(REPEAT_WINDOW).collect::<HashSet<_>>() {
            let score = &mut scores.to_mut()[token];
            *score *= if *score > 0.0 { penalty.recip() } else { penalty };
        }
    }
    let [presence, frequency] = [sampling.presence_penalty, sampling.frequency_penalty].map(Option::unwrap_or_default);
    if presence != 0.0 || frequency != 0.0 {
        let mut uses = HashMap::<usize, f32>::new();
        last(written).for_each(|token| *uses.entry(token).or_default() += 1.0);
        uses.into_iter().for_each(|(token, uses)| scores.to_mut()[token] -= presence + uses * frequency);
    }
    for &(token, bias) in biases {
        scores.to_mut()[token as usize] += if bias <= BAN { f32::NEG_INFINITY } else { bias };
    }
    scores
}

pub fn odds(scores: &[f32], chosen: LlamaToken, alternatives: usize, vocabulary: &Vocabulary) -> Odds {
    let top = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let total = top + scores.iter().map(|score| f64::from((score - top).exp())).sum::<f64>().ln() as f32;
    let candidate = |token: LlamaToken| Candidate {
        bytes: vocabulary.model.vocab().token_to_piece(token, true, None),
        logprob: scores[token.0 as usize] - total,
    };
    let best = best((0..).map(LlamaToken).zip(scores.iter().copied()), alternatives.max(1));
    Odds {
        chosen: candidate(chosen),
        best: best.iter().take(alternatives).map(|&(token, _)| candidate(token)).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn penalties_count_the_reply_and_only_the_repeat_penalty_the_prompt_too() {
        let tokens = [0, 1, 2, 2].map(LlamaToken);
        let adjusted = |sampling, biases: &[_]| adjusted(&[4.0, -4.0, 4.0, 4.0], sampling, biases, &tokens, 3).to_vec();
        let plain = Sampling::default();
        assert_eq!(adjusted(Sampling { presence_penalty: Some(1.0), ..plain }, &[]), [4.0, -5.0, 3.0, 4.0]);
        assert_eq!(adjusted(Sampling { frequency_penalty: Some(1.0), ..plain }, &[]), [4.0, -5.0, 2.0, 4.0]);
        assert_eq!(adjusted(Sampling { repeat_penalty: Some(2.0), ..plain }, &[]), [2.0, -8.0, 2.0, 4.0]);
        assert_eq!(adjusted(plain, &[(0, 1.5), (3, -100.0)]), [5.5, -4.0, 4.0, f32::NEG_INFINITY]);
    }
}
