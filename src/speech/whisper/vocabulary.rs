//! Whisper's tokens: the pieces of text, then the special tokens, and then the timestamps.

use std::collections::HashMap;

use super::encoder::{FRAMES_PER_POSITION, POSITIONS};
use super::file::ModelFile;
use crate::{Language, SpeechError};
use claw_gguf::Value;

pub struct Vocabulary {
    /// The bytes of each token before the timestamps.
    pieces: Vec<Vec<u8>>,
    /// The token that ends a window's text. All those before it are text.
    pub end: u32,
    pub start: u32,
    /// The token that introduces a prompt.
    pub previous: u32,
    pub transcribe: u32,
    pub translate: u32,
    pub no_speech: u32,
    pub first_timestamp: u32,
    /// It is empty for a model that knows only English.
    pub languages: Vec<(Language, u32)>,
    /// Tokens that are never speech, such as brackets and musical notes.
    pub suppressed: Vec<u32>,
}

impl Vocabulary {
    pub fn read(file: &ModelFile) -> Result<Self, SpeechError> {
        let header = &file.header;
        let suppressed = header.list("whisper.suppressed_tokens").iter().filter_map(Value::as_count);
        let is_multilingual = header.setting("multilingual") != Some(&Value::Bool(false));
        Self::new(header.text("whisper.tokens").unwrap_or_default(), suppressed, is_multilingual)
            .filter(|vocabulary| vocabulary.size() == file.shape.vocabulary)
            .ok_or_else(|| file.fault("its vocabulary is incomplete".to_owned()))
    }

    /// Takes one token on each line of `lines`, as byte-level BPE spells them.
    fn new(lines: &str, suppressed: impl Iterator<Item = u64>, is_multilingual: bool) -> Option<Self> {
        let unprintable: Vec<u8> = (0..=32).chain(127..=160).chain([173]).collect();
        let byte = |letter: char| u8::try_from(letter).ok().or_else(|| unprintable.get(letter as usize - 256).copied());
        let pieces: Vec<Vec<u8>> = lines.split('\n').map(|line| line.chars().filter_map(byte).collect()).collect();
        let special = |name: &str| {
            let name = format!("<|{name}|>");
            let index = pieces.iter().rev().take(256).position(|piece| piece == name.as_bytes())?;
            Some((pieces.len() - 1 - index) as u32)
        };
        let languages = Language::all().filter_map(|language| Some((language, special(language.code)?)));
        Some(Self {
            end: special("endoftext")?,
            start: special("startoftranscript")?,
            previous: special("startofprev")?,
            transcribe: special("transcribe")?,
            translate: special("translate")?,
            no_speech: special("nospeech").or_else(|| special("nocaptions"))?,
            first_timestamp: pieces.len() as u32,
            languages: languages.filter(|_| is_multilingual).collect(),
            suppressed: suppressed.filter(|&token| token < pieces.len() as u64).map(|token| token as u32).collect(),
            pieces,
        })
    }

    pub fn size(&self) -> usize {
        self.pieces.len() + POSITIONS + 1
    }

    /// Returns the frame that a timestamp stands for, or `None` for any other token.
    pub fn frame(&self, token: u32) -> Option<usize> {
        token.checked_sub(self.first_timestamp).map(|position| position as usize * FRAMES_PER_POSITION)
    }

    /// Returns the text of `tokens`, on one line.
    pub fn decode(&self, tokens: &[u32]) -> String {
        let pieces = tokens.iter().filter(|&&token| token < self.end).flat_map(|&token| &self.pieces[token as usize]);
        let bytes: Vec<u8> = pieces.copied().collect();
        bytes.utf8_chunks().map(|chunk| chunk.valid().replace(char::is_control, " ")).collect()
    }

    /// Returns the tokens of `text`, with a space before each word. A token's number is also its rank in the merges.
    pub fn encode(&self, text: &str) -> Vec<u32> {
        let ranks: HashMap<&[u8], u32> = self.pieces.iter().map(Vec::as_slice).zip(0..self.end).collect();
        let mut tokens = Vec::new();
        for word in text.split_whitespace().map(|word| format!(" {word}").into_bytes()) {
            let mut bounds: Vec<usize> = (0..=word.len()).collect();
            let rank = |from: usize, to: usize| ranks.get(&word[from..to]).copied();
            while let Some((_, middle)) =
                (2..bounds.len()).filter_map(|end| Some((rank(bounds[end - 2], bounds[end])?, end - 1))).min()
            {
                bounds.remove(middle);
            }
            tokens.extend(bounds.windows(2).filter_map(|piece| rank(piece[0], piece[1])));
        }
        tokens
    }

    /// Returns a vocabulary whose text tokens are a space, `a`, `b`, `(`, the two bytes of `é`, a newline, `ab` and
    /// ` ab`.
    #[cfg(test)]
    pub fn small() -> Self {
        let special = ["endoftext", "startoftranscript", "de", "translate", "transcribe", "startofprev", "nospeech"];
        let lines =
            special.iter().fold("Ġ\na\nb\n(\nÃ\n©\nĊ\nab\nĠab".to_owned(), |it, name| format!("{it}\n<|{name}|>"));
        Self::new(&lines, [3].into_iter(), true).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_merged_by_rank_and_reads_back() {
        let vocabulary = Vocabulary::small();
        let tokens = vocabulary.encode("ab\n baéab");
        assert_eq!(tokens, [8, 0, 2, 1, 4, 5, 7]);
        assert_eq!(vocabulary.decode(&tokens), " ab baéab");
    }

    #[test]
    fn newlines_and_halves_of_letters_do_not_reach_the_text() {
        assert_eq!(Vocabulary::small().decode(&[1, 6, 2, 4]), "a b");
    }
}
