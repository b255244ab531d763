//! Deterministic finite automata (DFAs) over characters.
//!
//! Every constraint on a string or a number is compiled to one. Automata can be intersected, they reveal when no value
//! is left, and the grammar generated from one has no ambiguity and no dead end.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use crate::gbnf::{Expr, Step};

const MAX_STATES: usize = 2000;
const MAX_RANGES: usize = 40_000;

/// A character class, as sorted inclusive ranges.
pub type Class = Vec<(char, char)>;

/// An automaton that starts at its first state and can reach an accepting state from every state. With no states, it
/// accepts nothing.
#[derive(Debug, Clone, Default)]
pub struct Dfa(Vec<State>);

#[derive(Debug, Clone)]
struct State {
    accepts: bool,
    edges: Vec<(char, char, usize)>,
}

impl Dfa {
    /// Builds an automaton by following `step` from `start`. Returns `None` if it grows too large for a grammar.
    ///
    /// `ranges` gives the character ranges that a state distinguishes. The alphabet is split at their bounds, and
    /// `step` is called with one character from each interval.
    pub fn explore<S: Clone + Eq + Hash>(
        start: S,
        ranges: impl Fn(&S) -> Class,
        step: impl Fn(&S, char) -> Option<S>,
        accepts: impl Fn(&S) -> bool,
    ) -> Option<Self> {
        let mut found = vec![start.clone()];
        let mut indexes = HashMap::from([(start, 0)]);
        let (mut states, mut tried) = (Vec::new(), 0);
        while let Some(state) = found.get(states.len()).cloned() {
            let stretches = stretches(&ranges(&state));
            tried += stretches.len();
            if found.len() > MAX_STATES || tried > MAX_RANGES {
                return None;
            }
            let mut edges: Vec<(char, char, usize)> = Vec::new();
            for (low, high) in stretches {
                let Some(next) = step(&state, low) else { continue };
                let next = *indexes.entry(next).or_insert_with_key(|next| {
                    found.push(next.clone());
                    found.len() - 1
                });
                match edges.last_mut() {
                    Some((_, end, target)) if *target == next && after(*end) == Some(low) => *end = high,
                    _ => edges.push((low, high, next)),
                }
            }
            states.push(State { accepts: accepts(&state), edges });
        }
        Some(Self::without_dead_ends(states))
    }

    pub fn anything() -> Self {
        Self(vec![State { accepts: true, edges: vec![('\0', char::MAX, 0)] }])
    }

    pub fn of_length(min: usize, max: Option<usize>) -> Option<Self> {
        let step = |&length: &usize, _| match max {
            Some(max) => (length < max).then_some(length + 1),
            None => Some(min.min(length + 1)),
        };
        Self::explore(0, |_| Vec::new(), step, |&length| length >= min)
    }

    pub fn of_words<'a>(words: impl IntoIterator<Item = &'a str>) -> Option<Self> {
        // A state is the list of remaining suffixes of the words that still match.
        Self::explore(
            words.into_iter().collect::<Vec<_>>(),
            |rests| rests.iter().filter_map(|rest| rest.chars().next()).map(|c| (c, c)).collect(),
            |rests, c| {
                Some(rests.iter().filter_map(|rest| rest.strip_prefix(c)).collect()).filter(|r: &Vec<_>| !r.is_empty())
            },
            |rests| rests.contains(&""),
        )
    }

    /// Accepts the texts that are parsed back whole when `marker` is written after them as a terminator. NUL is
    /// excluded, because no token contains it.
    pub fn before(marker: &str) -> Option<Self> {
        // A state is the length of the marker's prefix that the text ends with.
        let step = |&matched: &usize, c: char| {
            let text = format!("{}{c}", &marker[..matched]);
            let end = text.char_indices().map(|(start, _)| &text[start..]).find(|end| marker.starts_with(end));
            Some(end.map_or(0, str::len)).filter(|&matched| matched < marker.len() && c != '\0')
        };
        let accepts = |&matched: &usize| format!("{}{marker}", &marker[..matched]).find(marker) == Some(matched);
        Self::explore(0, |_| marker.chars().chain(['\0']).map(|c| (c, c)).collect(), step, accepts)
    }

    pub fn and(&self, other: &Self) -> Option<Self> {
        self.combine(other, |a, b| a && b)
    }

    pub fn or(&self, other: &Self) -> Option<Self> {
        self.combine(other, |a, b| a || b)
    }

    pub fn minus(&self, other: &Self) -> Option<Self> {
        self.combine(other, |a, b| a && !b)
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, text: &str) -> bool {
        self.accepts(text.chars().fold(self.start(), |state, c| self.step(state, c)))
    }

    /// Converts the states to grammar steps. `spell` gives the expression for a character class, and `end` follows an
    /// accepted text.
    pub fn steps(&self, mut spell: impl FnMut(Class) -> Expr, end: &Expr) -> Vec<Vec<Step>> {
        let steps = |state: &State| {
            let mut classes: BTreeMap<usize, Class> = BTreeMap::new();
            for &(low, high, next) in &state.edges {
                classes.entry(next).or_default().push((low, high));
            }
            let onward = classes.into_iter().map(|(next, class)| (spell(class), Some(next)));
            onward.chain(state.accepts.then(|| (end.clone(), None))).collect()
        };
        self.0.iter().map(steps).collect()
    }

    fn combine(&self, other: &Self, keep: fn(bool, bool) -> bool) -> Option<Self> {
        let step = |&(a, b): &_, c| {
            let (a, b) = (self.step(a, c), other.step(b, c));
            (keep(a.is_some(), b.is_some()) || keep(a.is_some(), false)).then_some((a, b))
        };
        Self::explore(
            (self.start(), other.start()),
            |&(a, b)| self.edges(a).iter().chain(other.edges(b)).map(|&(low, high, _)| (low, high)).collect(),
            step,
            |&(a, b)| keep(self.accepts(a), other.accepts(b)),
        )
    }

    fn start(&self) -> Option<usize> {
        (!self.is_empty()).then_some(0)
    }

    fn edges(&self, state: Option<usize>) -> &[(char, char, usize)] {
        state.map_or(&[], |state| &self.0[state].edges)
    }

    fn step(&self, state: Option<usize>, c: char) -> Option<usize> {
        let edges = self.edges(state);
        let &(low, _, next) = edges.get(edges.partition_point(|&(_, high, _)| high < c))?;
        (low <= c).then_some(next)
    }

    fn accepts(&self, state: Option<usize>) -> bool {
        state.is_some_and(|state| self.0[state].accepts)
    }

    fn without_dead_ends(states: Vec<State>) -> Self {
        let mut sources = vec![Vec::new(); states.len()];
        for (source, state) in states.iter().enumerate() {
            state.edges.iter().for_each(|&(.., next)| sources[next].push(source));
        }
        let mut alive = vec![false; states.len()];
        let mut pending: Vec<usize> = (0..states.len()).filter(|&state| states[state].accepts).collect();
        while let Some(state) = pending.pop() {
            alive[state] = true;
            pending.append(&mut sources[state]);
        }
        let kept: Vec<usize> = (0..states.len()).filter(|&state| alive[state]).collect();
        let renumber = |&(low, high, next): &(char, char, usize)| Some((low, high, kept.binary_search(&next).ok()?));
        let state = |&old: &usize| State {
            accepts: states[old].accepts,
            edges: states[old].edges.iter().filter_map(renumber).collect(),
        };
        Self(kept.iter().map(state).collect())
    }
}

/// Splits the whole alphabet into intervals, wherever one of `ranges` starts or ends.
fn stretches(ranges: &[(char, char)]) -> Class {
    let mut starts = vec!['\0'];
    for &(low, high) in ranges {
        starts.push(low);
        starts.extend(after(high));
    }
    starts.sort_unstable();
    starts.dedup();
    let ends = starts[1..].iter().filter_map(|&next| ('\0'..next).next_back()).chain([char::MAX]);
    starts.iter().copied().zip(ends).collect()
}

fn after(c: char) -> Option<char> {
    (c..=char::MAX).nth(1)
}
