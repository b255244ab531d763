//! Detects the loops that Whisper falls into, in which it writes one phrase over and over.

/// A loop has at least this many rounds, and this many tokens in all. People repeat themselves too, but less.
const FEWEST_ROUNDS: usize = 4;
const FEWEST_TOKENS: usize = 32;

/// If `tokens` end in a loop, returns how many come before its second round.
pub fn before_loop(tokens: &[u32]) -> Option<usize> {
    (1..=tokens.len() / FEWEST_ROUNDS).find_map(|period| {
        let repeated = (period..tokens.len()).rev().take_while(|&at| tokens[at] == tokens[at - period]).count();
        (period + repeated >= FEWEST_TOKENS.max(FEWEST_ROUNDS * period)).then_some(tokens.len() - repeated)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_is_cut_after_its_first_round() {
        for period in [1, 3, 20] {
            let tokens: Vec<u32> = [100, 101].into_iter().chain((0..90).map(|index| index % period)).collect();
            assert_eq!(before_loop(&tokens), Some(2 + period as usize));
        }
    }

    #[test]
    fn a_word_or_a_sentence_may_be_said_a_few_times() {
        assert_eq!(before_loop(&[1, 2].repeat(8)), None);
        assert_eq!(before_loop(&(0..20).collect::<Vec<_>>().repeat(3)), None);
    }
}
