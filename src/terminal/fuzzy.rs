//! Fuzzy matching, in which the typed characters have to occur in order.

use std::cmp::Reverse;

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};

/// Returns the positions of the texts that match `query`, best first. Equal matches keep their order.
pub fn rank(query: &str, texts: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<usize> {
    let pattern = Pattern::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
    let mut matcher = Matcher::new(Config::DEFAULT.match_paths());
    let mut buffer = Vec::new();
    let mut score = |text: &str| pattern.score(Utf32Str::new(text, &mut buffer), &mut matcher);
    let matches =
        texts.into_iter().enumerate().filter_map(|(index, text)| Some((Reverse(score(text.as_ref())?), index)));
    let mut matches: Vec<_> = matches.collect();
    matches.sort_unstable();
    matches.into_iter().map(|(_, index)| index).collect()
}
