//! Decides which tokens may come next: those that keep the reply valid UTF-8 and, if there is a grammar, match it.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use llama_cpp_2::token::LlamaToken;

use super::vocabulary::{Role, Vocabulary};
use claw_chat::Error;
use claw_chat_format::grammar::{Grammar, Matcher, State};
use claw_util::locked;

/// Number of parsed grammars to cache. An agent has one grammar per kind of turn, and a server has a few clients.
const KEPT_GRAMMARS: usize = 16;
const MAX_KEPT_BYTES: usize = 256 << 10;

/// Cache of the most recently used grammars, in parsed form.
#[derive(Default)]
pub struct Grammars(Mutex<VecDeque<(String, Arc<Grammar>)>>);

/// Tracks one reply's position in its grammar, and decides which tokens may come next.
pub struct Constraint {
    /// The grammar's matcher, and its state after the whole characters of the reply.
    matcher: Option<(Matcher, State)>,
    vocabulary: Arc<Vocabulary>,
    /// Text that the last token added.
    text: String,
    /// Bytes of an incomplete UTF-8 character, which the next token has to continue.
    unfinished: Vec<u8>,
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
    fn parsed(&self, gbnf: &str) -> Result<Arc<Grammar>, Error> {
        let mut kept = locked(&self.0);
        if let Some(at) = kept.iter().position(|(source, _)| source == gbnf) {
            kept.make_contiguous()[..=at].rotate_right(1);
            return Ok(Arc::clone(&kept[0].1));
        }
        drop(kept);
        let refusal = |reason| Error::InvalidRequest(format!("the grammar for this request {reason}"));
        let grammar = Arc::new(Grammar::parse(gbnf).map_err(refusal)?);
        if gbnf.len() <= MAX_KEPT_BYTES {
            let mut kept = locked(&self.0);
            kept.push_front((gbnf.to_owned(), Arc::clone(&grammar)));
            kept.truncate(KEPT_GRAMMARS);
        }
        Ok(grammar)
    }
}

impl Constraint {
    pub fn new(vocabulary: &Arc<Vocabulary>, gbnf: Option<&str>) -> Result<Self, Error> {
        let matcher = gbnf.map(|gbnf| vocabulary.grammars.parsed(gbnf)).transpose()?.map(Matcher::new);
        let start = matcher.as_ref().map(Matcher::start);
        let matcher = matcher.zip(start);
        let mut constraint =
            Self { matcher, vocabulary: Arc::clone(vocabulary), text: String::new(), unfinished: Vec::new() };
        constraint.check_pace().map(|()| constraint)
    }

    /// Returns an error if the grammar has needed so much work that it would stall every reply. Call it once per token.
    pub fn check_pace(&mut self) -> Result<(), Error> {
        let Some((matcher, _)) = &mut self.matcher else { return Ok(()) };
        if matcher.is_exhausted() {
            let message = "the schema or grammar is too ambiguous to follow; let its choices start differently";
            return Err(Error::InvalidRequest(message.to_owned()));
        }
        matcher.extend_allowance();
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
        self.allows(token).then_some(())?;
        self.text.clear();
        let Role::Text(bytes) = self.vocabulary.role(token) else { return Some(AcceptResult::End) };
        self.unfinished.extend(bytes);
        self.text.extend(self.unfinished.utf8_chunks().next().map(|chunk| chunk.valid()));
        self.unfinished.drain(..self.text.len());
        if let Some((matcher, state)) = &mut self.matcher {
            *state = matcher.after(*state, &self.text)?;
        }
        Some(AcceptResult::Text)
    }

    /// Returns the allowed tokens among `tokens`.
    pub fn allowed(&mut self, tokens: &[LlamaToken]) -> Vec<LlamaToken> {
        tokens.iter().copied().filter(|&token| self.allows(token)).collect()
    }

    pub fn allows(&mut self, token: LlamaToken) -> bool {
        let joined;
        let bytes = match self.vocabulary.role(token) {
            Role::Text(bytes) if self.unfinished.is_empty() => &bytes[..],
            Role::Text(bytes) => {
                joined = [&self.unfinished[..], bytes].concat();
                &joined
            }
            Role::End if self.unfinished.is_empty() => {
                return self.matcher.as_ref().is_none_or(|(matcher, state)| matcher.may_end(*state));
            }
            _ => return false,
        };
        let Some((text, begun)) = as_utf8(bytes) else { return false };
        let Some((matcher, state)) = &mut self.matcher else { return true };
        matcher.after(*state, text).is_some_and(|state| begun.is_none_or(|begun| matcher.allows_any(state, begun)))
    }

    /// Returns up to `bytes` bytes of text that the grammar forces after the character `previous`. Optional whitespace
    /// is included where models usually write it.
    pub fn certain(&mut self, mut previous: Option<char>, bytes: usize) -> ForcedText {
        let mut certain = ForcedText::default();
        let Some((matcher, start)) = self.matcher.as_mut().filter(|_| self.unfinished.is_empty()) else {
            return certain;
        };
        let mut state = *start;
        while certain.text.len() < bytes {
            let step = |&(letter, _): &_| Some((letter, matcher.after(state, char::encode_utf8(letter, &mut [0; 4]))?));
            let letters: Vec<_> = self.vocabulary.letters.iter().filter_map(step).collect();
            let allows = |wanted: char| letters.iter().any(|&(letter, _)| letter == wanted);
            certain.ends_quoted = allows('\\') && allows('"') && !allows('\n');
            let Some((letter, next)) = likely(&letters, previous) else { break };
            certain.text.push(letter);
            (previous, state) = (Some(letter), next);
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
}

/// Predicts the next character if the allowed `letters` leave no real choice: the only one that is not whitespace, or
/// the whitespace that models usually put before it.
fn likely(letters: &[(char, State)], previous: Option<char>) -> Option<(char, State)> {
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

/// Splits `bytes` into their whole characters, and the code points that an incomplete last one may become. Returns
/// `None` if they cannot be UTF-8.
fn as_utf8(bytes: &[u8]) -> Option<(&str, Option<RangeInclusive<u32>>)> {
    let error = match str::from_utf8(bytes) {
        Ok(text) => return Some((text, None)),
        Err(error) => error.error_len().is_none().then_some(error)?,
    };
    let (whole, begun) = bytes.split_at(error.valid_up_to());
    let length = begun[0].leading_ones() as usize;
    let bits =
        begun[1..].iter().fold(u32::from(begun[0] & (0x7F >> length)), |bits, it| bits << 6 | u32::from(it & 0x3F));
    let missing_bits = 6 * (length - begun.len());
    // A code point below the least for its length would have an overlong form, and surrogates have none.
    let (least, most) = ([0x80, 0x800, 0x1_0000][length - 2], if begun[0] == 0xED { 0xD7FF } else { char::MAX as u32 });
    let code_points = (bits << missing_bits).max(least)..=(((bits + 1) << missing_bits) - 1).min(most);
    Some((str::from_utf8(whole).ok()?, Some(code_points)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_begun_character_may_become_exactly_those_that_start_with_its_bytes() {
        for character in ['\u{80}', 'ж', '\u{800}', '語', '\u{D7FF}', '\u{E000}', '\u{10000}', '🙂', char::MAX] {
            let bytes = character.to_string().into_bytes();
            for begun in (1..bytes.len()).map(|length| &bytes[..length]) {
                let (low, high) = as_utf8(begun).unwrap().1.unwrap().into_inner();
                let starts_so =
                    |code| char::from_u32(code).is_some_and(|it| it.to_string().as_bytes().starts_with(begun));
                assert_eq!([low - 1, low, high, high + 1].map(starts_so), [false, true, true, false], "{begun:x?}");
            }
        }
        assert_eq!((as_utf8(b"a\xC0"), as_utf8(b"a")), (None, Some(("a", None))));
    }
}
