//! Selects the lines of a long text that are relevant to a request.

use std::collections::BTreeSet;

use crate::text::excerpt;
use claw_content::words::{query_terms, terms};

/// Number of lines shown on each side of a match.
const CONTEXT_LINES: usize = 3;
/// Number of lines always shown from the start and the end, which tend to hold a header and the latest entries.
const EDGE_LINES: usize = 4;
/// A line longer than this is taken to be generated or minified, and is shown only around its first match.
const MAX_LINE_BYTES: usize = 1000;

/// A text, with a score for how well each line matches a request.
pub struct Ranking<'a> {
    pub lines: Vec<&'a str>,
    scores: Vec<f64>,
    /// For each line, a bit set of the query terms that it contains.
    sets: Vec<u64>,
    /// Weight of each query term.
    weights: Vec<f64>,
    terms: Vec<String>,
}

/// A text, or the parts of it that fit a prompt.
pub struct Excerpt {
    pub text: String,
    /// Number of lines in the excerpt, or `None` if it is the whole text.
    pub shown_lines: Option<usize>,
}

impl<'a> Ranking<'a> {
    /// Scores each line of `text` against the request. A term weighs more the fewer lines contain it.
    pub fn new(text: &'a str, request: &str) -> Self {
        let lines: Vec<_> = text.lines().collect();
        let wanted = query_terms(request);
        // Splitting every line of a large log into words would take seconds, so a regex for the terms' prefixes rules
        // out most lines first.
        let starts = wanted.iter().map(|term| regex::escape(&format!("{:.3}", term.split('_').next().unwrap_or(term))));
        let filter = regex::Regex::new(&format!(r"(?i)[^\x00-\x7f]|{}", starts.collect::<Vec<_>>().join("|"))).ok();
        let terms_in = |line: &&str| {
            let found =
                filter.iter().filter(|filter| !wanted.is_empty() && filter.is_match(line)).flat_map(|_| terms(line));
            found.filter_map(|term| wanted.iter().position(|it| *it == term)).fold(0_u64, |set, index| set | 1 << index)
        };
        let sets: Vec<u64> = lines.iter().map(terms_in).collect();
        let weight = |term: usize| {
            let frequency = sets.iter().filter(|&set| set >> term & 1 == 1).count();
            (lines.len() as f64 / frequency.max(1) as f64).ln()
        };
        let weights: Vec<_> = (0..wanted.len()).map(weight).collect();
        let score =
            |set: &u64| weights.iter().enumerate().filter(|(term, _)| set >> term & 1 == 1).map(|it| it.1).sum();
        Self { scores: sets.iter().map(score).collect(), sets, weights, lines, terms: wanted }
    }

    /// Returns the index of the first line with the highest score, or `None` if no line matches.
    pub fn best_line(&self) -> Option<usize> {
        let matching = (0..self.lines.len()).rev().filter(|&line| self.sets[line] != 0);
        matching.max_by(|&one, &other| self.scores[one].total_cmp(&self.scores[other]))
    }

    /// Returns the total weight of the query terms in these lines, counting each term once.
    pub fn score_of(&self, lines: impl Iterator<Item = usize>) -> f64 {
        let set = lines.filter_map(|line| self.sets.get(line)).fold(0, |all, set| all | set);
        self.weights.iter().enumerate().filter(|(term, _)| set >> term & 1 == 1).map(|(_, weight)| weight).sum()
    }

    /// Returns a line's score plus the average score of the lines around it.
    pub fn score_around(&self, line: usize) -> f64 {
        let nearby = &self.scores[line.saturating_sub(CONTEXT_LINES)..self.scores.len().min(line + 2)];
        self.scores[line] + nearby.iter().sum::<f64>() / nearby.len() as f64
    }

    /// Returns the best matching parts that fit in `usual_bytes`, or the whole text if it fits. If nothing matches, the
    /// limit is `max_bytes` instead.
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
        // If the budget is `max_bytes`, any space left over is filled from the start of the text.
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
        let lower = text.to_lowercase();
        excerpt(text, self.terms.iter().find_map(|term| lower.find(term)).unwrap_or(0))
    }
}
