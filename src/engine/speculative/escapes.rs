//! Splits copied JSON text into tokens as the model will.
//!
//! A tokenizer reads `\ntable` as one word, which it may split into `\`, `nt` and `able`. A model often writes `\n` and
//! `table` instead, and that ends a draft. So both splits are made, and the one that this reply has used more is
//! drafted.

use llama_cpp_2::token::LlamaToken;

use crate::vocabulary::Vocabulary;

/// A drafted token, and the token that the other split has in its place, if they differ.
#[derive(Clone, Copy)]
pub struct Choice {
    pub token: LlamaToken,
    pub other: Option<LlamaToken>,
}

/// Learns which way the model splits the words that follow an escape.
#[derive(Default)]
pub struct Splitter {
    /// How many times more the model has ended a token at the escape than it has followed its tokenizer.
    lead: i32,
    /// True if the latest draft ends tokens at escapes.
    is_at_escapes: bool,
}

impl Splitter {
    /// Returns the tokens of `text`, which follows `lead_in`. Escapes count only if the text `is_quoted`.
    pub fn split(&mut self, vocabulary: &Vocabulary, lead_in: &str, text: &str, is_quoted: bool) -> Vec<Choice> {
        let tokenize = |lead_in, text| vocabulary.after(lead_in, text).unwrap_or_else(|| vocabulary.continuation(text));
        let mut splits = [tokenize(lead_in, text), Vec::new()];
        if is_quoted {
            let words = regex!(r"\\[nt]\pL").find_iter(text).map(|escape| escape.start() + 2);
            let mut start = 0;
            for end in words.chain([text.len()]) {
                let has_lead_in = start == 0 && !lead_in.ends_with("\\n");
                splits[1].extend(tokenize(if has_lead_in { lead_in } else { "" }, &text[start..end]));
                start = end;
            }
        }
        self.is_at_escapes = is_quoted && self.lead > 0;
        splits.rotate_left(usize::from(self.is_at_escapes));
        let [chosen, others] = splits.map(|tokens| with_offsets(vocabulary, tokens));
        let other = |offset, token| others.iter().find(|it| it.0 == offset && it.1 != token).map(|it| it.1);
        chosen.into_iter().map(|(offset, token)| Choice { token, other: other(offset, token) }).collect()
    }

    /// Records that the model wrote `token` where the latest draft had `choice`.
    pub fn learn(&mut self, choice: Choice, token: LlamaToken) {
        if choice.other.is_some_and(|other| token == other || token == choice.token) {
            self.lead += if (token == choice.token) == self.is_at_escapes { 1 } else { -1 };
        }
    }
}

/// Pairs each token with the offset in bytes at which it starts.
fn with_offsets(vocabulary: &Vocabulary, tokens: Vec<LlamaToken>) -> Vec<(usize, LlamaToken)> {
    let mut end = 0;
    let with_offset = |token| {
        let start = end;
        end += vocabulary.role(token).text().map_or(0, <[u8]>::len);
        (start, token)
    };
    tokens.into_iter().map(with_offset).collect()
}
