//! The lines of a long text that matter for a request.

use std::collections::BTreeSet;

use aho_corasick::AhoCorasick;

use crate::tools::text::{excerpt, figures, keywords};

/// Lines that are shown on each side of a match.
const CONTEXT_LINES: usize = 3;
/// Lines that are always shown of the start and the end, which hold a header and the latest entries.
const EDGE_LINES: usize = 4;
/// Words are compared by this many characters, so that their endings do not count.
const STEM_CHARACTERS: usize = 6;
const MAX_TERMS: usize = 64;
/// A longer line is generated or minified, and is shown only around its first match.
const MAX_LINE_BYTES: usize = 1000;

/// A text, with a score for how well each line matches a request.
pub struct Ranking<'a> {
    pub lines: Vec<&'a str>,
    scores: Vec<f64>,
    terms: Option<AhoCorasick>,
}

/// A text, or the parts of it that fit a prompt.
pub struct Excerpt {
    pub text: String,
    /// How many lines it has, if some are left out.
    pub shown_lines: Option<usize>,
}

impl<'a> Ranking<'a> {
    /// A term counts for more the fewer lines have it.
    pub fn new(text: &'a str, request: &str) -> Self {
        let lines: Vec<_> = text.lines().collect();
        let terms = AhoCorasick::new(terms(request)).ok();
        let terms_in = |line: &&str| {
            let line = line.to_lowercase();
            let found = terms.iter().flat_map(|terms| terms.find_overlapping_iter(&line));
            found.fold(0_u64, |set, found| set | 1 << found.pattern().as_usize())
        };
        let sets: Vec<u64> = lines.iter().map(terms_in).collect();
        let weight = |term: usize| {
            let frequency = sets.iter().filter(|&set| set >> term & 1 == 1).count();
            (lines.len() as f64 / frequency.max(1) as f64).ln()
        };
        let weights: Vec<_> = (0..terms.as_ref().map_or(0, AhoCorasick::patterns_len)).map(weight).collect();
        let score =
            |set: &u64| weights.iter().enumerate().filter(|(term, _)| set >> term & 1 == 1).map(|it| it.1).sum();
        Self { scores: sets.iter().map(score).collect(), lines, terms }
    }

    /// How well a line and those around it match.
    pub fn score_around(&self, line: usize) -> f64 {
        let nearby = &self.scores[line.saturating_sub(CONTEXT_LINES)..self.scores.len().min(line + 2)];
        self.scores[line] + nearby.iter().sum::<f64>() / nearby.len() as f64
    }

    /// The best parts in `usual_bytes`, or the whole text if that fits. Where nothing matches, `max_bytes` are taken.
    pub fn excerpt(&self, usual_bytes: usize, max_bytes: usize) -> Excerpt {
        let budget = if self.scores.iter().any(|&score| score > 0.0) { usual_bytes } else { max_bytes };
        if self.lines.iter().map(|line| line.len() + 1).sum::<usize>() <= budget {
            return Excerpt { text: self.lines.join("\n"), shown_lines: None };
        }
        let count = self.lines.len();
        let mut matches: Vec<_> = (0..count).filter(|&line| self.scores[line] > 0.0).collect();
        matches.sort_by(|&one, &other| self.score_around(other).total_cmp(&self.score_around(one)));
        let floor = matches.first().map_or(0.0, |&best| self.score_around(best) / 3.0);
        matches.retain(|&line| self.score_around(line) >= floor);

        let around = |&line: &usize| {
            std::iter::once(line).chain(line.saturating_sub(CONTEXT_LINES)..count.min(line + CONTEXT_LINES + 1))
        };
        let edges = (0..count.min(EDGE_LINES)).chain((count.saturating_sub(EDGE_LINES)..count).rev());
        let (best, others) = matches.split_at(matches.len().min(1));
        // What is left of the largest budget goes to the start of the text.
        let start = 0..if budget == max_bytes { count } else { 0 };
        let wanted = best.iter().flat_map(around).chain(edges).chain(others.iter().flat_map(around)).chain(start);

        let mut chosen = BTreeSet::new();
        let mut bytes = 0;
        for line in wanted {
            if !chosen.contains(&line) {
                bytes += self.shown(line).len() + 1;
                if bytes > budget && !chosen.is_empty() {
                    break;
                }
                chosen.insert(line);
            }
        }
        let with_gap = |&line: &usize| match line > 0 && !chosen.contains(&(line - 1)) {
            true => format!("…\n{}", self.shown(line)),
            false => self.shown(line),
        };
        Excerpt { text: chosen.iter().map(with_gap).collect::<Vec<_>>().join("\n"), shown_lines: Some(chosen.len()) }
    }

    fn shown(&self, line: usize) -> String {
        let text = self.lines[line];
        if text.len() <= MAX_LINE_BYTES {
            return text.to_owned();
        }
        let first = self.terms.as_ref().and_then(|terms| terms.find(&text.to_lowercase()));
        excerpt(text, first.map_or(0, |found| found.start()))
    }
}

/// The stems of a request's words, and whatever has a digit in it whole, such as `1.0.1`.
fn terms(request: &str) -> Vec<String> {
    let stems = keywords(request).into_iter().map(|word| word.chars().take(STEM_CHARACTERS).collect());
    let mut known = BTreeSet::new();
    figures(request).chain(stems).filter(|term: &String| known.insert(term.clone())).take(MAX_TERMS).collect()
}
