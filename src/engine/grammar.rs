//! Decides which tokens may come next: those that keep the reply valid UTF-8 and, if there is a grammar, match it.
//!
//! llama.cpp aborts the process if its matcher is given a token that it does not allow, so [`Constraint::take`] always
//! checks the token first.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::sampling::LlamaSampler;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token::data::LlamaTokenData;
use llama_cpp_2::token::data_array::LlamaTokenDataArray;

use super::vocabulary::{Role, Vocabulary};
use claw_chat::Error;
use claw_util::locked;

/// Time limit for the grammar's work on one token. That usually takes microseconds, but with an ambiguous grammar it
/// can double with each character.
const MAX_STEP: Duration = Duration::from_secs(2);
/// Number of tokens that are checked against the grammar between two checks of the time limit.
const QUESTIONS_AT_ONCE: usize = 1024;
/// Number of compiled grammars to cache. An agent has one grammar per kind of turn, and a server has a few clients.
const KEPT_GRAMMARS: usize = 16;
/// Size of the largest grammar whose matcher is cloned. Cloning costs the grammar's size times its open alternatives,
/// so a large or slow matcher is never cloned.
const MAX_COPIED_BYTES: usize = 256 << 10;
const MAX_COPIED_STEP: Duration = Duration::from_millis(100);

/// Cache of the most recently used grammars, in compiled form.
#[derive(Default)]
pub struct Grammars(Mutex<VecDeque<(String, LlamaSampler)>>);

/// Tracks one reply's position in its grammar, and decides which tokens may come next.
pub struct Constraint {
    /// llama.cpp's grammar matcher. It points into the vocabulary, so it must be dropped first.
    matcher: Option<LlamaSampler>,
    vocabulary: Arc<Vocabulary>,
    /// Time spent in the matcher since the last call of [`Self::check_pace`].
    spent: Duration,
    is_small: bool,
    /// Text that the last token added.
    text: String,
    /// Bytes of an incomplete UTF-8 character, which the next token has to continue.
    unfinished: Vec<u8>,
    /// Buffer for the tokens to check, kept to reuse its allocation.
    questions: LlamaTokenDataArray,
}

/// The effect of an accepted token: it added text or ended the reply.
#[derive(Clone, Copy, PartialEq)]
pub enum AcceptResult {
    Text,
    End,
}

/// Text that the grammar forces to come next.
#[derive(Default)]
pub struct ForcedText {
    pub text: String,
    /// True if what follows the text is inside a JSON string.
    pub ends_quoted: bool,
}

impl Grammars {
    fn matcher(&self, model: &LlamaModel, gbnf: &str) -> Result<LlamaSampler, Error> {
        let kept = || locked(&self.0);
        let mut known = kept();
        if let Some(at) = known.iter().position(|(source, _)| source == gbnf) {
            known.make_contiguous()[..=at].rotate_right(1);
            return Ok(known[0].1.clone());
        }
        drop(known);
        let matcher = LlamaSampler::grammar(model, gbnf, "root").map_err(|_| {
            Error::InvalidRequest("llama.cpp refuses the grammar; make it, or the schemas, simpler".to_owned())
        })?;
        if gbnf.len() <= MAX_COPIED_BYTES {
            let mut kept = kept();
            kept.push_front((gbnf.to_owned(), matcher.clone()));
            kept.truncate(KEPT_GRAMMARS);
        }
        Ok(matcher)
    }
}

impl Constraint {
    pub fn new(vocabulary: &Arc<Vocabulary>, gbnf: Option<&str>) -> Result<Self, Error> {
        let matcher = gbnf.map(|gbnf| vocabulary.grammars.matcher(&vocabulary.model, gbnf)).transpose()?;
        Ok(Self { is_small: gbnf.is_some_and(|gbnf| gbnf.len() <= MAX_COPIED_BYTES), ..Self::of(matcher, vocabulary) })
    }

    fn of(matcher: Option<LlamaSampler>, vocabulary: &Arc<Vocabulary>) -> Self {
        let (spent, is_small, text, unfinished) = Default::default();
        let (vocabulary, questions) = (Arc::clone(vocabulary), LlamaTokenDataArray::new(Vec::new(), false));
        Self { matcher, vocabulary, spent, is_small, text, unfinished, questions }
    }

    /// Returns an error if the grammar has become so slow that it would stall every reply. Call it once per token.
    pub fn check_pace(&mut self) -> Result<(), Error> {
        if std::mem::take(&mut self.spent) > MAX_STEP {
            let message = "the schema or grammar is too ambiguous to follow; let its choices start differently";
            return Err(Error::InvalidRequest(message.to_owned()));
        }
        Ok(())
    }

    pub fn vocabulary(&self) -> &Arc<Vocabulary> {
        &self.vocabulary
    }

    pub fn is_inside_character(&self) -> bool {
        !self.unfinished.is_empty()
    }

    /// True if the reply ends with a digit of a number, as opposed to a digit in free text, where any letter could
    /// follow.
    pub fn is_in_number(&mut self) -> bool {
        let letter = self.vocabulary.letters.iter().find(|&&(letter, _)| letter == 'z').map(|&(_, token)| token);
        self.text.ends_with(|sign: char| sign.is_ascii_digit()) && self.allowed(letter.as_slice()).is_empty()
    }

    /// Returns the text that the last token added. It has only whole characters, so it may be empty.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Adds `token` to the reply. Returns `None` if the token is not allowed.
    pub fn take(&mut self, token: LlamaToken) -> Option<AcceptResult> {
        self.answers(&[token]).next().filter(|&is_allowed| is_allowed)?;
        self.text.clear();
        let Role::Text(bytes) = self.vocabulary.role(token) else { return Some(AcceptResult::End) };
        if let Some(matcher) = &mut self.matcher {
            let start = Instant::now();
            matcher.try_accept(token).ok()?;
            self.spent += start.elapsed();
        }
        self.unfinished.extend(bytes);
        self.text.extend(self.unfinished.utf8_chunks().next().map(|chunk| chunk.valid()));
        self.unfinished.drain(..self.text.len());
        Some(AcceptResult::Text)
    }

    /// Returns the allowed tokens among `tokens`.
    pub fn allowed(&mut self, tokens: &[LlamaToken]) -> Vec<LlamaToken> {
        let mut allowed = Vec::new();
        for tokens in tokens.chunks(QUESTIONS_AT_ONCE) {
            allowed.extend(tokens.iter().zip(self.answers(tokens)).filter_map(|(&token, is)| is.then_some(token)));
        }
        allowed
    }

    /// Yields whether each token is allowed. Once the grammar has exceeded its time limit, no token is.
    pub fn answers(&mut self, tokens: &[LlamaToken]) -> impl Iterator<Item = bool> + use<'_> {
        self.questions.data.clear();
        for &token in tokens {
            let question = self.question(token).filter(|_| self.spent <= MAX_STEP);
            let score = if question.is_some() { 0.0 } else { f32::NEG_INFINITY };
            self.questions.data.push(LlamaTokenData::new(question.unwrap_or(token), score, 0.0));
        }
        if let Some(matcher) = self.matcher.as_mut().filter(|_| self.spent <= MAX_STEP) {
            let start = Instant::now();
            matcher.apply(&mut self.questions);
            self.spent += start.elapsed();
        }
        self.questions.data.iter().map(|answer| answer.logit().is_finite())
    }

    /// Returns up to `bytes` bytes of text that the grammar forces after the character `previous`. Optional whitespace
    /// is included where models usually write it.
    pub fn certain(&mut self, mut previous: Option<char>, bytes: usize) -> ForcedText {
        let (vocabulary, mut certain) = (Arc::clone(&self.vocabulary), ForcedText::default());
        let tokens: Vec<_> = vocabulary.letters.iter().filter(|_| self.is_small).map(|&(_, token)| token).collect();
        let mut ahead: Option<Self> = None;
        while self.is_small && certain.text.len() < bytes {
            let answers = ahead.as_mut().unwrap_or(self).answers(&tokens);
            let letters: Vec<_> = vocabulary.letters.iter().zip(answers).filter(|it| it.1).map(|it| *it.0).collect();
            let allows = |wanted: char| letters.iter().any(|&(letter, _)| letter == wanted);
            certain.ends_quoted = allows('\\') && allows('"') && !allows('\n');
            let Some((letter, token)) = likely(&letters, previous).filter(|_| self.spent < MAX_COPIED_STEP) else {
                break;
            };
            let ahead = ahead.get_or_insert_with(|| Self::of(self.matcher.clone(), &vocabulary));
            if ahead.take(token).is_none() || ahead.spent > MAX_COPIED_STEP {
                break;
            }
            certain.text.push(letter);
            previous = Some(letter);
        }
        certain
    }

    /// Returns every allowed token. A token is checked only if its prefix is allowed, so a narrow grammar needs
    /// hundreds of checks and not one for every token in the vocabulary.
    pub fn all_allowed(&mut self) -> Vec<LlamaToken> {
        let vocabulary = Arc::clone(&self.vocabulary);
        let tree = vocabulary.tree();
        let (mut all, mut level) = (Vec::new(), tree.roots.clone());
        while !level.is_empty() {
            let allowed = self.allowed(&level);
            level = allowed.iter().filter_map(|token| tree.children.get(token)).flatten().copied().collect();
            all.extend(allowed);
        }
        all
    }

    /// Returns the token to check against the grammar for `token`, or `None` if no grammar could allow it here.
    fn question(&self, token: LlamaToken) -> Option<LlamaToken> {
        match self.vocabulary.role(token) {
            Role::Text(bytes) if !self.is_inside_character() => can_be_utf8(bytes).then_some(token),
            Role::Text(bytes) => can_be_utf8(&[&self.unfinished[..], bytes].concat()).then_some(token),
            // llama.cpp does not always recognise a model family's stop token as an end, so one that it knows is
            // checked instead.
            Role::End if !self.is_inside_character() => Some(self.vocabulary.end.unwrap_or(token)),
            _ => None,
        }
    }
}

/// Predicts the next character if the allowed `letters` leave no real choice: the only one that is not whitespace, or
/// the whitespace that models usually put before it.
fn likely(letters: &[(char, LlamaToken)], previous: Option<char>) -> Option<(char, LlamaToken)> {
    let mut visible = letters.iter().filter(|(letter, _)| !letter.is_ascii_whitespace());
    let (Some(&only), None) = (visible.next(), visible.next()) else {
        return letters.first().copied().filter(|_| letters.len() == 1);
    };
    let blank = match (previous, only.0) {
        (Some(',' | ':'), _) => Some(' '),
        (Some('>'), _) | (Some('}' | ']'), '<') => Some('\n'),
        _ => None,
    };
    Some(letters.iter().copied().find(|&(letter, _)| Some(letter) == blank).unwrap_or(only))
}

/// True if `bytes` are valid UTF-8, apart from a last character that may be incomplete.
fn can_be_utf8(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).err().is_none_or(|error| error.error_len().is_none())
}
