//! Which tokens may come next: those that keep the reply valid UTF-8 and, if there is a grammar, inside it.
//!
//! llama.cpp aborts the process if its matcher is given a token that it does not allow, so [`Constraint::take`]
//! always asks first.

use std::sync::Arc;
use std::time::{Duration, Instant};

use llama_cpp_2::sampling::LlamaSampler;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token::data::LlamaTokenData;
use llama_cpp_2::token::data_array::LlamaTokenDataArray;

use super::vocabulary::{Role, Vocabulary};
use crate::chat::Error;

/// Choosing a token usually takes microseconds. With an ambiguous grammar it can double with each character.
const MAX_STEP: Duration = Duration::from_secs(2);
/// The clock is read after each so many tokens that the grammar is asked about.
const QUESTIONS_AT_ONCE: usize = 1024;

pub struct Constraint {
    /// It points into the vocabulary, and so is dropped first.
    matcher: Option<LlamaSampler>,
    vocabulary: Arc<Vocabulary>,
    /// What the matcher has taken since the pace was last checked.
    spent: Duration,
    /// The start of a character that the next token has to go on with.
    unfinished: Vec<u8>,
}

/// What a token added to the reply.
pub enum Taken {
    /// Whole characters only, and so perhaps none.
    Text(String),
    End,
}

impl Constraint {
    pub fn new(vocabulary: &Arc<Vocabulary>, gbnf: Option<&str>) -> Result<Self, Error> {
        let matcher = gbnf.map(|gbnf| LlamaSampler::grammar(&vocabulary.model, gbnf, "root")).transpose();
        let matcher = matcher.map_err(|_| {
            Error::InvalidRequest("llama.cpp refuses the grammar; make it, or the schemas, simpler".to_owned())
        })?;
        Ok(Self { matcher, vocabulary: Arc::clone(vocabulary), spent: Duration::ZERO, unfinished: Vec::new() })
    }

    /// Gives up on a grammar that would soon hold up every reply. It is called once for each token.
    pub fn check_pace(&mut self) -> Result<(), Error> {
        if std::mem::take(&mut self.spent) > MAX_STEP {
            let message = "the schema or grammar is too ambiguous to follow; let its choices start differently";
            return Err(Error::InvalidRequest(message.to_owned()));
        }
        Ok(())
    }

    pub fn is_inside_character(&self) -> bool {
        !self.unfinished.is_empty()
    }

    /// Adds `token` to the reply, if it is allowed.
    pub fn take(&mut self, token: LlamaToken) -> Option<Taken> {
        self.allowed(vec![token]).first()?;
        let Role::Text(bytes) = self.vocabulary.role(token) else { return Some(Taken::End) };
        if let Some(matcher) = &mut self.matcher {
            let start = Instant::now();
            matcher.try_accept(token).ok()?;
            self.spent += start.elapsed();
        }
        self.unfinished.extend(bytes);
        let text = self.unfinished.utf8_chunks().next().map_or("", |chunk| chunk.valid()).to_owned();
        self.unfinished.drain(..text.len());
        Some(Taken::Text(text))
    }

    /// Those of `tokens` that are allowed.
    pub fn allowed(&mut self, tokens: Vec<LlamaToken>) -> Vec<LlamaToken> {
        let (mut tokens, questions): (Vec<_>, Vec<_>) =
            tokens.into_iter().filter_map(|token| Some((token, self.question(token)?))).unzip();
        if let Some(matcher) = &mut self.matcher {
            let answers = questions.chunks(QUESTIONS_AT_ONCE).map_while(|questions| {
                let start = (self.spent <= MAX_STEP).then(Instant::now)?;
                let mut questions = LlamaTokenDataArray::new(questions.to_vec(), false);
                matcher.apply(&mut questions);
                self.spent += start.elapsed();
                Some(questions.data)
            });
            let mut answers = answers.flatten();
            tokens.retain(|_| answers.next().is_some_and(|answer| answer.logit().is_finite()));
        }
        tokens
    }

    /// Every token that is allowed. It asks about a token only if the start of it is allowed, so a narrow grammar
    /// is asked about hundreds of tokens and not about all.
    pub fn all_allowed(&mut self) -> Vec<LlamaToken> {
        let vocabulary = Arc::clone(&self.vocabulary);
        let tree = vocabulary.tree();
        let (mut all, mut level) = (Vec::new(), tree.roots.clone());
        while !level.is_empty() {
            let allowed = self.allowed(level);
            level = allowed.iter().filter_map(|token| tree.children.get(token)).flatten().copied().collect();
            all.extend(allowed);
        }
        all
    }

    /// What to ask the grammar about `token`; nothing if it is out of the question.
    fn question(&self, token: LlamaToken) -> Option<LlamaTokenData> {
        let token = match self.vocabulary.role(token) {
            Role::Text(bytes) if can_be_utf8(&[&self.unfinished[..], &bytes].concat()) => token,
            // A family's stop token is not always one that llama.cpp knows as an end.
            Role::End if !self.is_inside_character() => self.vocabulary.end.unwrap_or(token),
            _ => return None,
        };
        Some(LlamaTokenData::new(token, 0.0, 0.0))
    }
}

/// Whether `bytes` are UTF-8, or the start of it.
fn can_be_utf8(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).err().is_none_or(|error| error.error_len().is_none())
}
