//! The stand-in tokens by which an image takes part in a prompt.
//!
//! Each embedding of an image has a cell in the KV cache, and a token in the slot's record. That token is negative, so
//! no vocabulary has it, and most of its bits come from the image's hash. Slots and the prompt cache therefore compare
//! images as they compare text. Two more bits let the tokens alone tell where a chunk ends and which position follows.

use llama_cpp_2::token::LlamaToken;

const IMAGE: i32 = i32::MIN;
const ENDS_CHUNK: i32 = 1 << 30;
/// Set if the token takes no position of its own. With M-RoPE, an image takes as many as its longer side has tokens.
const SHARES_POSITION: i32 = 1 << 29;
const HASH_BITS: i32 = SHARES_POSITION - 1;

/// Returns the `count` tokens of a chunk that takes `positions` positions. `identity` has hashed what it shows.
pub fn of_chunk(identity: &blake3::Hasher, count: usize, positions: usize) -> impl Iterator<Item = LlamaToken> + use<> {
    let mut hash = identity.finalize_xof();
    (1..=count).map(move |number| {
        let mut bytes = [0; 4];
        hash.fill(&mut bytes);
        let end = if number == count { ENDS_CHUNK } else { 0 };
        let position = if number > positions { SHARES_POSITION } else { 0 };
        LlamaToken(IMAGE | end | position | i32::from_le_bytes(bytes) & HASH_BITS)
    })
}

pub fn is_image(token: LlamaToken) -> bool {
    token.0 < 0
}

/// Returns the position of the token that follows `tokens`.
pub fn next_position(tokens: &[LlamaToken]) -> usize {
    tokens.iter().filter(|&&token| !has(token, SHARES_POSITION)).count()
}

/// Returns the length of `tokens` without a chunk that is cut off at their end. The embeddings of a chunk may share a
/// position or attend to each other, so the KV cache cannot be cut between them.
pub fn whole_length(tokens: &[LlamaToken]) -> usize {
    tokens.iter().rposition(|&token| !is_image(token) || has(token, ENDS_CHUNK)).map_or(0, |last| last + 1)
}

pub fn whole_chunks(tokens: &[LlamaToken]) -> usize {
    tokens.iter().filter(|&&token| has(token, ENDS_CHUNK)).count()
}

fn has(token: LlamaToken, flag: i32) -> bool {
    is_image(token) && token.0 & flag != 0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chunk(name: &str, count: usize, positions: usize) -> Vec<LlamaToken> {
        of_chunk(blake3::Hasher::new().update(name.as_bytes()), count, positions).collect()
    }

    #[test]
    fn tokens_alone_tell_positions_and_the_ends_of_chunks() {
        let text = vec![LlamaToken(i32::MAX), LlamaToken(0)];
        let tokens = [text.clone(), chunk("a", 12, 4), chunk("b", 6, 6), text].concat();
        assert_eq!([2, 14, 20, 22].map(|length| next_position(&tokens[..length])), [2, 6, 12, 14]);
        assert_eq!([0, 2, 3, 13, 14, 19, 21].map(|length| whole_length(&tokens[..length])), [0, 2, 2, 2, 14, 14, 21]);
        assert_eq!([13, 14, 22].map(|length| whole_chunks(&tokens[..length])), [0, 1, 2]);
    }

    #[test]
    fn chunks_of_one_size_differ_in_every_token() {
        assert_eq!(chunk("a", 64, 64), chunk("a", 64, 64));
        assert!(chunk("a", 64, 64).iter().zip(chunk("b", 64, 64)).all(|(one, other)| *one != other));
    }
}
