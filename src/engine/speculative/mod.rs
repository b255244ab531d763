//! Speculative decoding. Guesses at a reply's next tokens are evaluated in one batch, and each is compared with the
//! model's own choice, so a wrong guess costs time but does not change the reply.

mod costs;
mod escapes;
mod model;
mod prompt_lookup;

use llama_cpp_2::token::LlamaToken;

pub use costs::{CostModel, Costs};
pub use escapes::{Choice, Splitter};
pub use model::{DraftModel, Proposer};
pub use prompt_lookup::Sources;

use super::grammar::Constraint;
use super::vocabulary::Vocabulary;

/// Longest draft. With the token before it, it fills the smallest batch size.
const MAX_GUESSES: usize = 63;
const MAX_COPY_BYTES: usize = 300;
/// Pairs of a prompt lookup match's length in bytes and the probability that the match continues for one more token.
const COPY_CHANCES: [(usize, f32); 7] =
    [(0, 0.1), (10, 0.25), (16, 0.45), (24, 0.65), (48, 0.85), (96, 0.95), (192, 0.98)];
/// From this match length in bytes, a copy is more likely to be tokenised differently than to end.
const SURE_COPY_BYTES: usize = 48;
/// Multiplier for match lengths inside a JSON string. Tool call arguments are mostly copied, so a short match there is
/// as reliable as a longer one in prose.
const QUOTED_WEIGHT: usize = 3;
/// Weight of the prior acceptance rate. A reply's own rate counts as much once it has this many guesses of a kind.
const USUAL_WEIGHT: f32 = 6.0;

#[derive(Clone, Copy)]
enum Kind {
    /// The grammar allows no other text.
    ForcedText,
    /// The last token of forced text, which the model may merge with what comes next.
    Edge,
    /// Copied text at an escape such as `\n`, where the model may split the next word in either of two ways.
    Escape,
    /// A draft model proposed the token. Its probability takes the place of the share of agreeing sources.
    Model,
    /// Text copied by prompt lookup. The value is its row in [`COPY_CHANCES`].
    Copy(usize),
}

/// A drafted token, with the reason to expect it.
#[derive(Clone, Copy)]
struct Guess {
    choice: Choice,
    kind: Kind,
    /// The share of the sources that agree on it.
    share: f32,
}

/// Acceptance statistics for one kind of guess.
#[derive(Clone, Copy)]
struct Record {
    right: f32,
    all: f32,
}

/// Makes the speculative guesses for one reply, and tracks how often each kind is accepted.
pub struct Drafter {
    sources: Sources,
    records: [Record; 4 + COPY_CHANCES.len()],
    tokens: Vec<LlamaToken>,
    guesses: Vec<Guess>,
    splitter: Splitter,
    /// Number of the guessed tokens that the model has confirmed so far, or `usize::MAX` after a wrong one.
    confirmed: usize,
}

impl Drafter {
    pub fn new(sources: Sources) -> Self {
        let usual = |index: usize| match index {
            0 => 0.985,
            1 => 0.8,
            2 => 0.6,
            3 => 1.0,
            _ => COPY_CHANCES[index - 4].1,
        };
        let records = std::array::from_fn(|index| Record { right: usual(index) * USUAL_WEIGHT, all: USUAL_WEIGHT });
        Self { sources, records, tokens: Vec::new(), guesses: Vec::new(), splitter: Splitter::default(), confirmed: 0 }
    }

    /// Records that the model chose `token`, and updates the acceptance statistics. A guess that was too doubtful to be
    /// evaluated is scored too, at no cost.
    pub fn learn(&mut self, token: LlamaToken, text: &str) {
        self.sources.extend(text);
        if let Some(&Guess { choice, kind, share }) = self.guesses.get(self.confirmed) {
            self.splitter.learn(choice, token);
            let (record, is_right) = (&mut self.records[kind.index()], choice.token == token);
            record.all += share;
            record.right += f32::from(is_right);
            self.confirmed = if is_right { self.confirmed + 1 } else { usize::MAX };
        }
    }

    /// Guesses at most `max_tokens` tokens: the text that the grammar forces, and then what followed the same words
    /// earlier in the context.
    pub fn guess(&mut self, constraint: &mut Constraint, vocabulary: &Vocabulary, max_tokens: usize) {
        self.tokens.clear();
        self.guesses.clear();
        self.confirmed = 0;
        if constraint.is_inside_character() {
            return;
        }
        let ending = self.sources.ending();
        let certain = constraint.certain(ending.chars().next_back(), MAX_COPY_BYTES);
        let copy = self.sources.copy_after(&certain.text, certain.ends_quoted, MAX_COPY_BYTES);
        let text = format!("{}{}", certain.text, copy.text());
        if text.is_empty() {
            return;
        }
        let (fixed, weight) = (certain.text.len(), if certain.ends_quoted { QUOTED_WEIGHT } else { 1 });
        let mut start = 0;
        let choices = self.splitter.split(vocabulary, ending, &text, certain.ends_quoted);
        for choice in choices.into_iter().take(max_tokens.min(MAX_GUESSES)) {
            let end = start + vocabulary.role(choice.token).text().map_or(0, <[u8]>::len);
            let (copied, to_copy) = (start.saturating_sub(fixed), end.saturating_sub(fixed));
            let matched = (copy.matched + copied) * weight;
            let (kind, share) = match to_copy {
                0 if end < fixed => (Kind::ForcedText, 1.0),
                0 => (Kind::Edge, 1.0),
                _ if choice.other.is_some() && matched >= SURE_COPY_BYTES => {
                    (Kind::Escape, copy.agreement(copied, to_copy))
                }
                _ => (Kind::of_copy(matched), copy.agreement(copied, to_copy)),
            };
            self.tokens.push(choice.token);
            self.guesses.push(Guess { choice, kind, share });
            start = end;
        }
    }

    /// True if the draft model's guesses have been accepted about as often as its probabilities predicted.
    pub fn trusts_model(&self) -> bool {
        let Record { right, all } = self.records[Kind::Model.index()];
        right / all > 0.7
    }

    /// Replaces the current guesses with those of a draft model.
    pub fn adopt(&mut self, guesses: impl Iterator<Item = (LlamaToken, f32)>) {
        let guess = |(token, share)| (token, Guess { choice: Choice { token, other: None }, kind: Kind::Model, share });
        (self.tokens, self.guesses) = guesses.map(guess).unzip();
    }

    /// Returns the draft tokens that are worth adding to a batch that already has `tokens` tokens and yields one token
    /// for each of `replies` replies.
    pub fn draft(&self, costs: &Costs, tokens: usize, replies: usize) -> &[LlamaToken] {
        let chances = self.guesses.iter().map(|&Guess { kind, share, .. }| {
            let Record { right, all } = self.records[kind.index()];
            (share * right / all).min(1.0)
        });
        &self.tokens[..costs.best_length(chances, tokens, replies)]
    }
}

impl Kind {
    fn of_copy(bytes: usize) -> Self {
        Self::Copy(COPY_CHANCES.iter().rposition(|&(least, _)| bytes >= least).unwrap_or(0))
    }

    fn index(self) -> usize {
        match self {
            Self::ForcedText => 0,
            Self::Edge => 1,
            Self::Escape => 2,
            Self::Model => 3,
            Self::Copy(row) => 4 + row,
        }
    }
}
