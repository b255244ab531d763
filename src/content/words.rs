//! Splits text into words and search terms, for matching a request against files and notes.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::LazyLock;

use unicode_normalization::UnicodeNormalization;

/// Words are truncated to this many characters for comparison, so that endings are ignored in any language.
const STEM_CHARACTERS: usize = 6;
const MAX_QUERY_TERMS: usize = 64;

/// Stop words: common words and instructions that say nothing about the subject of a request.
const FILLER: &str = "about add after all also an and any append are as at be before but by can change contain could \
    create did do does each edit file find fix folder for from get give had has have her his how if in into is it its \
    just line make many me much my need new no not of on only or our out please read replace say set should show so \
    tell than that the their them then there these they this to txt up update us use want was we were what when where \
    which who why will with would write you your";

/// Returns the distinct words of a text, without stop words.
pub fn keywords(text: &str) -> Vec<String> {
    let mut known: HashSet<_> = words(FILLER).map(|(_, word)| word).collect();
    words(text).map(|(_, word)| word).filter(|word| word.len() > 1 && known.insert(word.clone())).collect()
}

/// Returns the terms under which a text is indexed: stems, character pairs for scripts without spaces, and whole
/// compound numbers such as versions.
pub fn terms(text: &str) -> Vec<String> {
    let text = if text.is_ascii() { Cow::Borrowed(text) } else { Cow::Owned(text.nfkc().collect()) };
    let mut terms = Vec::new();
    let mut previous: Option<(usize, char)> = None;
    for (offset, word) in words(&text) {
        let Some(letter) = word.chars().next().filter(|&letter| is_unspaced(letter)) else {
            terms.push(stem(word));
            continue;
        };
        let before = previous.replace((offset + word.len(), letter)).filter(|&(end, _)| end == offset);
        terms.extend(before.map(|(_, before)| String::from_iter([before, letter])));
        // A Chinese character is often a word by itself.
        terms.extend(('\u{3400}'..='\u{9fff}').contains(&letter).then_some(word));
    }
    let compound = figures(&text).filter(|figure| figure.len() <= 32 && figure.contains(['.', ':', '-', ',', '/']));
    terms.extend(compound.map(|figure| figure.replace(|sign: char| !sign.is_alphanumeric(), "_")));
    terms
}

/// Returns the distinct search terms of a request, without stop words.
pub fn query_terms(request: &str) -> Vec<String> {
    static IGNORED: LazyLock<HashSet<String>> = LazyLock::new(|| terms(FILLER).into_iter().collect());
    let mut known = HashSet::new();
    let is_telling = |term: &String| term.len() > 1 && !IGNORED.contains(term) && known.insert(term.clone());
    terms(request).into_iter().filter(is_telling).take(MAX_QUERY_TERMS).collect()
}

/// Normalizes a text to NFC and replaces non-ASCII whitespace with plain spaces, so that characters that look the same
/// compare equal.
pub fn normalized(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return Cow::Borrowed(text);
    }
    text.nfc().map(|sign| if sign.is_whitespace() && !sign.is_ascii() { ' ' } else { sign }).collect()
}

fn stem(mut word: String) -> String {
    if word.contains(|sign: char| sign.is_ascii_digit()) {
        return word;
    }
    if !word.is_ascii() {
        let bare = word.nfd().filter(|sign| !('\u{300}'..='\u{36f}').contains(sign));
        word = bare.collect::<String>().replace('ß', "ss").replace('ı', "i");
    }
    let root = ["ing", "ed"].iter().find_map(|ending| word.strip_suffix(ending)).filter(|root| root.len() > 3);
    let mut letters: Vec<_> = root.unwrap_or(&word).chars().take(STEM_CHARACTERS).collect();
    while letters.len() > 4 && letters.last().is_some_and(|&last| "aeiouyаеиоуыэюяь".contains(last)) {
        letters.pop();
    }
    letters.into_iter().collect()
}

/// Returns the tokens of a text that contain a digit, unsplit and in lower case, such as `1.0.1` and `09:30`.
fn figures(text: &str) -> impl Iterator<Item = String> {
    let pieces = text.split(|sign: char| !sign.is_ascii_graphic());
    let pieces = pieces.map(|piece| piece.trim_matches(|sign: char| !sign.is_alphanumeric()).to_lowercase());
    pieces.filter(|piece| piece.contains(|sign: char| sign.is_ascii_digit()))
}

/// Splits prose or code into lower-case, singular words with their byte offsets: `maxRetries` gives `max` and `retry`.
pub fn words(text: &str) -> impl Iterator<Item = (usize, String)> {
    let mut start = 0;
    std::iter::from_fn(move || {
        start += text[start..].find(char::is_alphanumeric)?;
        let word = first_word(&text[start..]);
        start += word.len();
        Some((start - word.len(), singular(word.to_lowercase())))
    })
}

fn first_word(text: &str) -> &str {
    let mut letters = text.char_indices().peekable();
    let mut previous = letters.next().map_or(' ', |(_, letter)| letter);
    while let Some((offset, letter)) = letters.next() {
        let before_lower = letters.peek().is_some_and(|(_, next)| next.is_lowercase());
        let is_hump = letter.is_uppercase() && (!previous.is_uppercase() || before_lower);
        if !letter.is_alphanumeric() || is_hump || is_unspaced(letter) || is_unspaced(previous) {
            return &text[..offset];
        }
        previous = letter;
    }
    text
}

/// True for letters of scripts that cannot be split at spaces. Chinese, Japanese and Thai put none between words, and
/// Korean puts none before a word's particles.
fn is_unspaced(letter: char) -> bool {
    matches!(letter, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

fn singular(mut word: String) -> String {
    if word.len() > 4 && word.ends_with("ies") {
        word.replace_range(word.len() - 3.., "y");
    } else if word.len() > 3 && word.ends_with('s') && !word.ends_with("ss") {
        word.pop();
    }
    word
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_are_split_into_words() {
        let found: Vec<String> = words("maxRetries HTTPServer API_KEYS größe 端口").map(|(_, word)| word).collect();
        assert_eq!(found, ["max", "retry", "http", "server", "api", "key", "größe", "端", "口"]);
    }

    #[test]
    fn a_word_is_found_whatever_its_ending_accents_or_particle() {
        for (request, text) in [
            ("leak", "leaking"),
            ("Koln", "Ko\u{308}ln"),
            ("договора", "договором"),
            ("자전거", "자전거는"),
            ("议会", "苏格兰议会的"),
            ("1.0.1", "## 1.0.1 / 2014"),
        ] {
            let wanted = query_terms(request);
            assert!(!wanted.is_empty() && wanted.iter().all(|term| terms(text).contains(term)), "{request}");
        }
    }
}
