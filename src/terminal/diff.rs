//! Highlights a unified diff, and marks the words that changed.

use nu_ansi_term::Style;
use similar::{Algorithm, DiffTag, capture_diff_slices};
use unicode_segmentation::UnicodeSegmentation;

use crate::text::{Line, style};

/// Words are compared only within changes of up to this size, since the time grows with its square.
const MOST_COMPARED_BYTES: usize = 4000;
/// If less than this share of the shorter side is kept, the lines are unrelated, and marks would only be noise.
const LEAST_KEPT_SHARE: f64 = 0.4;

/// Returns one line for each line of the diff, with the same text.
pub fn highlight_diff(diff: &str) -> Vec<Line> {
    let all: Vec<_> = diff.lines().collect();
    let mut rest = all.as_slice();
    let mut lines = Vec::new();
    while let [first, ..] = rest {
        let removed = rest.iter().take_while(|line| line.starts_with('-')).count();
        let added = rest[removed..].iter().take_while(|line| line.starts_with('+')).count();
        match rest {
            [from, to, hunk, ..] if from.starts_with("--- ") && to.starts_with("+++ ") && hunk.starts_with("@@") => {
                lines.extend([from, to].map(|line| Line::new(line, style::BOLD)));
            }
            _ if removed + added > 0 => lines.extend(replacement(&rest[..removed], &rest[removed..removed + added])),
            _ => lines.push(Line::new(first, if first.starts_with("@@") { style::CYAN } else { style::PLAIN })),
        }
        rest = &all[lines.len()..];
    }
    lines
}

/// The lines on one side of a change, as words. A newline is a word, too.
struct Side<'a> {
    words: Vec<&'a str>,
    is_marked: Vec<bool>,
}

impl<'a> Side<'a> {
    fn new(lines: &[&'a str]) -> Self {
        let words: Vec<_> = lines.iter().flat_map(|line| line[1..].split_word_bounds().chain(["\n"])).collect();
        Self { is_marked: vec![false; words.len()], words }
    }

    fn bytes(&self) -> usize {
        visible_bytes(&self.words)
    }

    fn lines(&self, sign: &str, style: Style) -> Vec<Line> {
        let mut lines = Vec::new();
        let mut line = Line::new(sign, style);
        for (&word, &is_marked) in self.words.iter().zip(&self.is_marked) {
            match word {
                "\n" => lines.push(std::mem::replace(&mut line, Line::new(sign, style))),
                _ => line.push(word, if is_marked { style.reverse() } else { style }),
            }
        }
        lines
    }
}

fn visible_bytes(words: &[&str]) -> usize {
    words.iter().map(|word| word.trim().len()).sum()
}

fn replacement(removed: &[&str], added: &[&str]) -> Vec<Line> {
    let (mut old, mut new) = (Side::new(removed), Side::new(added));
    if !removed.is_empty() && !added.is_empty() && old.bytes() + new.bytes() <= MOST_COMPARED_BYTES {
        let operations = capture_diff_slices(Algorithm::Myers, &old.words, &new.words);
        let (kept, changed): (Vec<_>, Vec<_>) = operations.into_iter().partition(|it| it.tag() == DiffTag::Equal);
        let kept: usize = kept.iter().map(|it| visible_bytes(&old.words[it.old_range()])).sum();
        if kept as f64 >= LEAST_KEPT_SHARE * old.bytes().min(new.bytes()) as f64 {
            for operation in changed {
                old.is_marked[operation.old_range()].fill(true);
                new.is_marked[operation.new_range()].fill(true);
            }
        }
    }
    [old.lines("-", style::RED), new.lines("+", style::GREEN)].concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::texts;

    fn marked(diff: &str) -> Vec<String> {
        highlight_diff(diff).iter().flat_map(|line| line.pieces(|it| it.is_reverse)).map(str::to_owned).collect()
    }

    #[test]
    fn only_the_changed_words_are_marked() {
        assert_eq!(marked("--- a\n+++ a\n@@ -1 +1 @@\n-port = 80 # web\n+port = 8080 # web\n"), ["80", "8080"]);
    }

    #[test]
    fn unrelated_lines_get_no_marks() {
        assert_eq!(marked("-one thing\n+quite another\n"), [""; 0]);
    }

    #[test]
    fn every_line_is_shown_as_it_is() {
        let mut random = fastrand::Rng::with_seed(2);
        let lines = ["--- a", "+++ a", "@@ -1 +1 @@", "-", "+", "-a b", "+a c", " é", "-\t語", "\\ No newline"];
        for _ in 0..300 {
            let diff: Vec<_> = (0..random.usize(..12)).map(|_| lines[random.usize(..lines.len())]).collect();
            assert_eq!(texts(&highlight_diff(&diff.join("\n"))), diff);
        }
    }
}
