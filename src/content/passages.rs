//! Splits a text into parts at paragraph, line or sentence boundaries.

use unicode_segmentation::UnicodeSegmentation;

/// Approximate size of an indexed passage, small enough for an embedding model to read whole.
pub const PASSAGE_BYTES: usize = 640;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Part<'a> {
    /// The 0-based line on which the part starts.
    pub line: usize,
    pub text: &'a str,
}

/// Splits `text` into parts of at most `max_bytes` that together make up the whole text. A new part always starts at
/// each line in `breaks`.
pub fn split<'a>(text: &'a str, max_bytes: usize, breaks: &[usize]) -> Vec<Part<'a>> {
    let mut parts: Vec<Part> = Vec::new();
    let mut start = 0;
    let mut start_line = 0;
    let mut end = 0;
    let mut follows_blank = false;
    for (number, line) in text.split_inclusive('\n').enumerate() {
        let is_blank = line.trim().is_empty();
        let opens_section = follows_blank && !is_blank;
        for (index, unit) in units(line, max_bytes).into_iter().enumerate() {
            let bytes = end - start;
            let is_good_place = opens_section && bytes > max_bytes / 2 || breaks.binary_search(&number).is_ok();
            if bytes > 0 && (bytes + unit.len() > max_bytes || index == 0 && is_good_place) {
                parts.push(Part { line: start_line, text: &text[start..end] });
                start = end;
                start_line = number;
            }
            end += unit.len();
        }
        follows_blank = is_blank;
    }
    parts.extend((end > start).then(|| Part { line: start_line, text: &text[start..] }));
    parts
}

/// Returns the line itself if it fits in `max_bytes`, or else its sentences. A sentence that is too long is split,
/// after a space where possible.
fn units(line: &str, max_bytes: usize) -> Vec<&str> {
    if line.len() <= max_bytes {
        return vec![line];
    }
    let mut units = Vec::new();
    for mut sentence in line.split_sentence_bounds() {
        while sentence.len() > max_bytes {
            let most = sentence.floor_char_boundary(max_bytes);
            let cut = sentence[..most].rfind(' ').map(|space| space + 1).filter(|&cut| cut > most / 2);
            let (unit, rest) = sentence.split_at(cut.unwrap_or(most));
            units.push(unit);
            sentence = rest;
        }
        units.push(sentence);
    }
    units
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_long_line_is_cut_between_its_sentences() {
        let parts = split("Title\nOne is here. Two is here. Three.\n", 20, &[]);
        assert_eq!(Vec::from_iter(parts.iter().map(|it| it.text)), ["Title\nOne is here. ", "Two is here. Three.\n"]);
    }

    #[test]
    fn a_part_never_spans_a_break() {
        assert_eq!(split("a\nb\nc\n", 99, &[2])[1], Part { line: 2, text: "c\n" });
    }

    proptest! {
        #![proptest_config(claw_testing::seeded())]

        #[test]
        fn the_parts_are_the_whole_text_and_know_their_lines(text in "[aB🙂. \n]{0,120}", max_bytes in 4..40_usize) {
            let mut joined = String::new();
            for part in split(&text, max_bytes, &[]) {
                prop_assert!(part.text.len() <= max_bytes);
                prop_assert_eq!(part.line, joined.matches('\n').count());
                joined += part.text;
            }
            prop_assert_eq!(joined, text);
        }
    }
}
