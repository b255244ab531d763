//! Prevents control token injection: no text from a user, a file or a tool may be tokenised as a control token.
//!
//! A separator character, the seam, is inserted into each marker that such text contains, and the pieces between seams
//! are tokenised separately. The model still reads `<|im_end|>`, but spelled out in ordinary tokens.

use std::fmt;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use regex::Regex;
use serde_json::Value;

use claw_chat::Image;
use claw_gguf::Header;

/// The separator that splits a marker. It is a noncharacter, which Unicode reserves for a program's internal use.
const SEAM: char = '\u{fdd0}';

/// GGUF's token types. The tokenizer matches tokens of every type except `NORMAL` as a whole, before any other text.
const NORMAL: u64 = 1;
const UNKNOWN: u64 = 2;
const CONTROL: u64 = 3;
const USER_DEFINED: u64 = 4;

/// A rendered prompt.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Prompt {
    text: String,
    /// Each image, with the number of seams before its own.
    images: Vec<(usize, Image)>,
}

/// A part of a prompt that is tokenised by itself.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Piece<'a> {
    Text(&'a str),
    Image(&'a Image),
}

impl Prompt {
    pub fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
        let mut images = self.images.iter().peekable();
        self.texts().enumerate().flat_map(move |(index, text)| {
            let image = images.next_if(|(seams, _)| *seams == index);
            std::iter::once(Piece::Text(text)).chain(image.map(|(_, image)| Piece::Image(image)))
        })
    }

    /// Returns the pieces that are text.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.text.split(SEAM)
    }

    /// Appends a template's output, in which the markers of all messages have been escaped.
    pub(super) fn push_markup(&mut self, markup: &str) {
        self.text.push_str(markup);
    }

    pub(super) fn push_image(&mut self, image: Image) {
        self.images.push((self.text.matches(SEAM).count(), image));
        self.text.push(SEAM);
    }

    /// Appends `frame`, the format's own markup, unchanged, and then `text` with its markers escaped.
    pub fn extend(&mut self, frame: &str, text: &str, markers: &Markers) {
        self.text.extend([frame, &markers.with_seams(text)]);
    }

    /// Returns the end of the prompt, after the last escaped marker or image.
    pub fn tail(&self) -> &str {
        self.text.rsplit(SEAM).next().unwrap_or_default()
    }
}

impl fmt::Display for Prompt {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.pieces().try_for_each(|piece| match piece {
            Piece::Text(text) => formatter.write_str(text),
            Piece::Image(image) => write!(formatter, "[image of {} by {} pixels]", image.size().0, image.size().1),
        })
    }
}

/// A matcher for the control tokens and tags that have a special meaning to a model or its template.
pub struct Markers(AhoCorasick);

impl Markers {
    /// Builds a matcher for the vocabulary's control tokens and for `tags`.
    ///
    /// User-defined tokens can be plain words or HTML, so they count only if the template uses them or they look like
    /// control tokens. Normal tokens that look like tags count too, because llama.cpp promotes a token such as `</s>`
    /// to a control token by its name alone.
    pub fn new(header: &Header, template: &str, tags: &[&str]) -> Result<Self, aho_corasick::BuildError> {
        static TAG: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^[_▁]?<.*\pL.*>$|^\[[A-Z]+\]$|^\[e~\[$").expect("it is valid"));
        let kinds = header.list("tokenizer.ggml.token_type").iter().map(|kind| kind.as_count());
        let tokens = header.list("tokenizer.ggml.tokens").iter().zip(kinds).filter_map(|(token, kind)| {
            let text = token.as_text()?;
            let is_marker = match kind? {
                UNKNOWN | CONTROL => true,
                USER_DEFINED if !text.trim().is_empty() && template.contains(text) => true,
                USER_DEFINED => text.contains(['|', '｜', '_']) || text == "</s>",
                NORMAL => text.contains(['<', '[']) && TAG.is_match(text),
                _ => false,
            };
            is_marker.then_some(text)
        });
        AhoCorasick::new(tokens.chain(tags.iter().copied()).filter(|text| text.chars().nth(1).is_some())).map(Self)
    }

    pub fn count(&self, text: &str) -> usize {
        self.0.find_iter(text).count()
    }

    /// Escapes the markers in every string of `value`, including object keys.
    pub fn defuse(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.with_seams(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.defuse(item)),
            Value::Object(entries) => {
                entries.values_mut().for_each(|item| self.defuse(item));
                *entries =
                    std::mem::take(entries).into_iter().map(|(key, item)| (self.with_seams(&key), item)).collect();
            }
            _ => {}
        }
    }

    fn with_seams(&self, text: &str) -> String {
        let mut starts: Vec<_> = self.0.find_overlapping_iter(text).map(|found| found.start()).collect();
        starts.sort_unstable();
        let mut defused = String::with_capacity(text.len());
        for (start, character) in text.char_indices() {
            defused.push(if character == SEAM { char::REPLACEMENT_CHARACTER } else { character });
            defused.extend(starts.binary_search(&start).is_ok().then_some(SEAM));
        }
        defused
    }
}
