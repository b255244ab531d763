//! Applies a request's penalties and biases to the logits, and computes logprobs.

use llama_cpp_2::token::LlamaToken;

use super::sampler::{best, by_rank};
use super::vision::tokens::is_image;
use super::vocabulary::Vocabulary;
use claw_chat::{Candidate, Logprobs, Sampling};

const REPEAT_WINDOW: usize = 64;
const BAN: f32 = -100.0;

/// Returns the logits with biases and penalties applied, using `copy` as the buffer if there are any. The last
/// `written` of `tokens` are the reply so far.
pub fn adjusted<'a>(
    scores: &'a [f32],
    copy: &'a mut Vec<f32>,
    sampling: Sampling,
    biases: &[(u32, f32)],
    tokens: &[LlamaToken],
    written: usize,
) -> &'a [f32] {
    let repeat = sampling.repeat_penalty.unwrap_or(1.0);
    let [presence, frequency] = [sampling.presence_penalty, sampling.frequency_penalty].map(Option::unwrap_or_default);
    if (repeat, presence, frequency) == (1.0, 0.0, 0.0) && biases.is_empty() {
        return scores;
    }
    scores.clone_into(copy);
    let last =
        |count: usize| tokens.iter().rev().take(count).filter(|&&token| !is_image(token)).map(|token| token.0 as usize);
    let damped = |token: usize| match scores[token] {
        score if last(REPEAT_WINDOW).all(|recent| recent != token) => score,
        score if score > 0.0 => score / repeat,
        score => score * repeat,
    };
    // The repeat and presence penalties apply once per token, however often it occurs.
    last(REPEAT_WINDOW).for_each(|token| copy[token] = damped(token));
    last(written).for_each(|token| copy[token] = damped(token) - presence);
    last(written).for_each(|token| copy[token] -= frequency);
    for &(token, bias) in biases {
        copy[token as usize] += if bias <= BAN { f32::NEG_INFINITY } else { bias };
    }
    copy
}

pub fn logprobs(scores: &[f32], chosen: LlamaToken, alternatives: usize, vocabulary: &Vocabulary) -> Logprobs {
    let top = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let total = top + scores.iter().map(|score| f64::from((score - top).exp())).sum::<f64>().ln() as f32;
    let candidate = |token: LlamaToken| Candidate {
        bytes: vocabulary.model.vocab().token_to_piece(token, true, None),
        logprob: scores[token.0 as usize] - total,
    };
    let mut likeliest = Vec::new();
    best((0..).map(LlamaToken).zip(scores.iter().copied()), alternatives.max(1), &mut likeliest);
    likeliest.sort_unstable_by(by_rank);
    let best = likeliest.iter().take(alternatives).map(|&(token, _)| candidate(token)).collect();
    Logprobs { chosen: candidate(chosen), best }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn penalties_count_the_reply_and_only_the_repeat_penalty_the_prompt_too() {
        let tokens = [0, -7, 1, 2, 2].map(LlamaToken);
        let adjusted = |sampling, biases: &[_]| {
            adjusted(&[4.0, -4.0, 4.0, 4.0], &mut Vec::new(), sampling, biases, &tokens, 3).to_vec()
        };
        let plain = Sampling::default();
        assert_eq!(adjusted(Sampling { presence_penalty: Some(1.0), ..plain }, &[]), [4.0, -5.0, 3.0, 4.0]);
        assert_eq!(adjusted(Sampling { frequency_penalty: Some(1.0), ..plain }, &[]), [4.0, -5.0, 2.0, 4.0]);
        assert_eq!(adjusted(Sampling { repeat_penalty: Some(2.0), ..plain }, &[]), [2.0, -8.0, 2.0, 4.0]);
        assert_eq!(adjusted(plain, &[(0, 1.5), (3, -100.0)]), [5.5, -4.0, 4.0, f32::NEG_INFINITY]);
    }
}
