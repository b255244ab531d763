//! The words of a text, for matching a goal against files and tools.

/// Words that say how to work, not what on.
const FILLER: &str = "about add after all also an and any append are as at be before but by can change contain could \
    create did do does each edit file find fix folder for from get give had has have her his how if in into is it its \
    just line make many me much my need new no not of on only or our out please read replace say set should show so \
    tell than that the their them then there these they this to txt up update us use want was we were what when where \
    which who why will with would write you your";

/// The words of a text that tell what it is about, each once.
pub fn keywords(text: &str) -> Vec<String> {
    let mut known: std::collections::HashSet<_> = words(FILLER).map(|(_, word)| word).collect();
    words(text).map(|(_, word)| word).filter(|word| word.len() > 1 && known.insert(word.clone())).collect()
}

/// The parts of a text that have a digit in them, whole and in lower case: `1.0.1`, `09:30`.
pub fn figures(text: &str) -> impl Iterator<Item = String> {
    let pieces = text.split(|sign: char| !sign.is_ascii_graphic());
    let pieces = pieces.map(|piece| piece.trim_matches(|sign: char| !sign.is_alphanumeric()).to_lowercase());
    pieces.filter(|piece| piece.contains(|sign: char| sign.is_ascii_digit()))
}

/// The words of prose or code with their offsets, in lower case and singular: `maxRetries` is `max`, `retry`.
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

/// Chinese and Japanese put no spaces between words, so each of their characters stands for one.
fn is_unspaced(letter: char) -> bool {
    ('\u{3040}'..='\u{9fff}').contains(&letter)
}

fn singular(mut word: String) -> String {
    if word.len() > 4 && word.ends_with("ies") {
        word.replace_range(word.len() - 3.., "y");
    } else if word.len() > 3 && word.ends_with('s') && !word.ends_with("ss") {
        word.pop();
    }
    word
}
