//! Prompt lookup, which finds the reply's last words earlier in the context. It works on text, since a copy is often
//! tokenised differently.

use std::cell::Cell;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// Lengths in bytes of the suffixes to search for, longest first. A short one has too many matches to compare them all.
const NEEDLES: [usize; 3] = [48, 16, 4];
const MAX_MATCHES: usize = 64;
/// Longest match that is measured, in bytes. A longer match is no more reliable.
const MAX_MATCHED: usize = 192;
const LONGEST_WORD: usize = 24;
/// Length in bytes from which a copy counts as long. After such a copy and an edit, a short match at about the same
/// place in the source is credited with this length.
const LONG_COPY: usize = 96;
const SHORTEST_RESUMPTION: usize = 6;
const LARGEST_EDIT: usize = 48;

/// The texts that prompt lookup searches.
pub struct Sources {
    /// The prompt, and the reply so far.
    context: String,
    /// The prompt escaped as a JSON string, without the line numbers of file listings.
    quoted: String,
    /// Distance in bytes from the end of the reply back to the source of the last long copy.
    distance: Cell<Option<isize>>,
}

/// The result of a lookup: the text that followed the same words earlier in the context.
#[derive(Default)]
pub struct Copy<'a> {
    /// Length of the best match in bytes, with extra credit if it resumes a long copy.
    pub matched: usize,
    /// The text that follows each match that is nearly as long as the best, best first.
    rivals: Vec<&'a str>,
}

impl Sources {
    pub fn new(prompt: String) -> Self {
        static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^ *[0-9]+(?:\| |\t)").expect("it is valid"));
        let quoted = Value::from(NUMBER.replace_all(&prompt, "")).to_string();
        Self { quoted, context: prompt, distance: Cell::default() }
    }

    pub fn extend(&mut self, text: &str) {
        self.context.push_str(text);
    }

    /// Returns enough of the context's end to hold its last word.
    pub fn ending(&self) -> &str {
        last(&self.context, LONGEST_WORD)
    }

    /// Looks up at most `bytes` bytes of text that may come after the context followed by `ahead`.
    pub fn copy_after(&self, ahead: &str, is_quoted: bool, bytes: usize) -> Copy<'_> {
        let ending = format!("{}{ahead}", last(&self.context, MAX_MATCHED));
        let sources = [&self.quoted, &self.context].into_iter().skip(usize::from(!is_quoted));
        let matches_of = |needle: &str| {
            let places = sources.clone().flat_map(|source| {
                source.rmatch_indices(needle).take(MAX_MATCHES).map(|(at, _)| source.split_at(at + needle.len()))
            });
            let matches = places.map(|(before, after)| {
                let same = before.bytes().rev().zip(ending.bytes().rev()).take_while(|(one, other)| one == other);
                let after = &after[..after.floor_char_boundary(bytes)];
                let after = if is_quoted { after.split('\n').next().unwrap_or_default() } else { after };
                let distance = (self.context.len() + ahead.len()) as isize - before.len() as isize;
                (self.credited(same.count(), distance), after, distance)
            });
            Some(matches.filter(|(_, after, _)| !after.is_empty()).collect::<Vec<_>>()).filter(|all| !all.is_empty())
        };
        let mut matches = NEEDLES.iter().find_map(|&length| matches_of(last(&ending, length))).unwrap_or_default();
        matches.sort_by_key(|&(matched, ..)| std::cmp::Reverse(matched));
        let Some(&(matched, _, distance)) = matches.first() else { return Copy::default() };
        if matched >= LONG_COPY {
            self.distance.set(Some(distance));
        }
        let rivals = matches.into_iter().take_while(|&(length, ..)| length * 2 > matched).map(|(_, after, _)| after);
        Copy { matched, rivals: rivals.collect() }
    }

    fn credited(&self, matched: usize, distance: isize) -> usize {
        let is_near = self.distance.get().is_some_and(|last| last.abs_diff(distance) <= LARGEST_EDIT);
        if is_near && matched >= SHORTEST_RESUMPTION { matched + LONG_COPY } else { matched }
    }
}

impl<'a> Copy<'a> {
    pub fn text(&self) -> &'a str {
        self.rivals.first().copied().unwrap_or_default()
    }

    /// Of the matches that agree with the best one for `from` bytes, returns the share that still agree after `to`
    /// bytes.
    pub fn agreement(&self, from: usize, to: usize) -> f32 {
        let agreeing = |bytes: usize| {
            let start = &self.text().as_bytes()[..bytes.min(self.text().len())];
            self.rivals.iter().filter(|rival| rival.len() >= to && rival.as_bytes().starts_with(start)).count()
        };
        agreeing(to) as f32 / agreeing(from).max(1) as f32
    }
}

fn last(text: &str, bytes: usize) -> &str {
    &text[text.floor_char_boundary(text.len().saturating_sub(bytes))..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sources(prompt: &str, reply: &str) -> Sources {
        let mut sources = Sources::new(prompt.to_owned());
        sources.extend(reply);
        sources
    }

    #[test]
    fn the_longest_match_wins_and_other_matches_lower_its_probability() {
        let sources = sources("the red fox ran. a red fox sat. the red fox rose. ", "So the red");
        let copy = sources.copy_after(" fox", false, 4);
        assert_eq!((copy.text(), copy.matched), (" ros", 12));
        assert_eq!([copy.agreement(0, 1), copy.agreement(1, 2), copy.agreement(2, 3)], [1.0, 2.0 / 3.0, 0.5]);
        assert_eq!(sources.copy_after(" hen", false, 4).text(), "");
    }

    #[test]
    fn a_string_quotes_a_listing_without_its_numbers() {
        let sources = sources("1| if größer:\n2|     say(\"hi\")\n", r#"{"content": "if größer"#);
        assert!(sources.copy_after("", true, 99).text().starts_with(r#":\n    say(\"hi\")\n"#));
        assert!(sources.copy_after("", false, 99).text().starts_with(":\n2| "));
    }

    #[test]
    fn a_long_copy_is_taken_up_again_after_an_edit() {
        let line = |number: usize| format!("{} = {}\n", number * 7919, number * 104_729);
        let lines = |numbers: std::ops::Range<usize>| numbers.map(line).collect::<String>();
        let mut sources = sources(&lines(10..40), &lines(10..20));
        assert!(sources.copy_after("", false, 99).matched >= LONG_COPY);
        sources.extend("158380 = 1\n");
        let matched = |number: usize| sources.copy_after(&line(number)[..7], false, 99).matched;
        assert!(matched(35) < 12 && matched(21) > LONG_COPY);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn a_copy_has_followed_the_same_ending(prompt in "[aß小\n\"]{0,80}", ahead in "[aß小]{0,3}", bytes in 0..9_usize) {
            let sources = sources(&prompt, "");
            let (copy, whole) = (sources.copy_after(&ahead, false, bytes), format!("{prompt}{ahead}"));
            let copied = format!("{}{}", last(&whole, NEEDLES[2]), copy.text());
            prop_assert!(copy.text().is_empty() || copy.text().len() <= bytes && prompt.contains(&copied));
        }
    }
}
