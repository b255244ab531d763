//! Builds GBNF that llama.cpp can follow too, since `claw show --grammar` prints it for use elsewhere. The gbnf crate
//! prints the syntax tree, and this module adds escaping, brackets and rule names.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use gbnf::{
    CharacterSet, CharacterSetItem, GrammarItem, NonTerminalSymbol, Production, ProductionItem, RepetitionType, Rule,
    TerminalSymbol,
};

/// The generic JSON rules, among them `value`, `object`, `string` and `ws`.
pub const JSON: &str = asset!("grammars/json.gbnf");

/// Largest repetition count. llama.cpp rejects a larger minimum, and silently drops a larger maximum.
pub(super) const MAX_REPEATS: usize = 2000;

/// The right-hand side of a rule, or a part of one.
#[derive(Debug, Clone)]
pub struct Expr(Vec<ProductionItem>);

impl Expr {
    pub fn text(text: &str) -> Self {
        if text.is_empty() {
            return Self(Vec::new());
        }
        let value = text.chars().map(|c| escape(c, "\"\\")).collect();
        Self(vec![ProductionItem::Terminal(TerminalSymbol { value }, RepetitionType::One)])
    }

    pub fn rule(name: &str) -> Self {
        Self(vec![ProductionItem::NonTerminal(NonTerminalSymbol { name: name.to_owned() }, RepetitionType::One)])
    }

    pub fn seq(parts: impl IntoIterator<Item = Self>) -> Self {
        Self(parts.into_iter().flat_map(|part| part.0).collect())
    }

    /// Matches any one of `choices`. With no choices, it matches nothing that a model can generate.
    pub fn one_of(choices: impl IntoIterator<Item = Self>) -> Self {
        let mut choices: Vec<Self> = choices.into_iter().collect();
        if choices.len() < 2 {
            return choices.pop().unwrap_or_else(|| Self::text("\0"));
        }
        let choices = choices.into_iter().map(Self::into_production).collect();
        Self(vec![ProductionItem::OneOf(choices)]).group(RepetitionType::One)
    }

    pub fn optional(self) -> Self {
        // This avoids `?`, which llama.cpp counts as a repetition and rejects after a large group.
        Self::one_of([self, Self::text("")])
    }

    /// Repeats `self` zero or more times. `self` must not match the empty string, because llama.cpp treats that as left
    /// recursion.
    pub fn any_number(self) -> Self {
        self.repeated(RepetitionType::ZeroOrMore)
    }

    /// Repeats `self` from `min` to `max` times. `self` must be a rule reference or a character class, and the bounds
    /// must satisfy `min <= max <= MAX_REPEATS`.
    pub(super) fn times(self, min: usize, max: Option<usize>) -> Self {
        match (min, max) {
            (_, Some(0)) => Self::text(""),
            (1, Some(1)) => self,
            (0, None) => self.any_number(),
            (min, None) => self.repeated(RepetitionType::AtLeast(min)),
            (min, Some(max)) => self.repeated(RepetitionType::Between((min, max))),
        }
    }

    /// Matches one character from any of these inclusive ranges.
    pub(super) fn chars(ranges: &[(char, char)]) -> Self {
        let range = |low: char, high: char| match [low, high].map(|c| escape(c, "\\[]-^")) {
            [low, high] if low == high => low,
            [low, high] => format!("{low}-{high}"),
        };
        // Split the range around the surrogates, which llama.cpp would otherwise accept as characters.
        let spelled = ranges.iter().map(|&(low, high)| match low <= '\u{D7FF}' && high >= '\u{E000}' {
            true => range(low, '\u{D7FF}') + &range('\u{E000}', high),
            false => range(low, high),
        });
        let items = spelled.collect::<String>().chars().map(CharacterSetItem::Character).collect();
        Self(vec![ProductionItem::CharacterSet(CharacterSet { is_complement: false, items }, RepetitionType::One)])
    }

    fn repeated(mut self, times: RepetitionType) -> Self {
        use ProductionItem::{CharacterSet, Group, NonTerminal, Terminal};
        match &mut self.0[..] {
            [] => self,
            [Terminal(_, once) | NonTerminal(_, once) | CharacterSet(_, once) | Group(_, once)]
                if matches!(once, RepetitionType::One) =>
            {
                *once = times;
                self
            }
            _ => self.group(times),
        }
    }

    fn group(self, times: RepetitionType) -> Self {
        Self(vec![ProductionItem::Group(Box::new(Production { items: self.0 }), times)])
    }

    /// Converts to a production without outer brackets, for use as a whole rule body or a whole alternative.
    fn into_production(mut self) -> Production {
        match &mut self.0[..] {
            // Write an explicit `""`, because after a bare `|` llama.cpp would read on into the next rule.
            [] => {
                let nothing = TerminalSymbol { value: String::new() };
                Production { items: vec![ProductionItem::Terminal(nothing, RepetitionType::One)] }
            }
            [ProductionItem::Group(inner, RepetitionType::One)] => {
                Production { items: std::mem::take(&mut inner.items) }
            }
            _ => Production { items: self.0 },
        }
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Production { items: self.0.clone() }.fmt(f)
    }
}

fn escape(c: char, special: &str) -> String {
    match c {
        '\n' => "\\n".to_owned(),
        '"' | '\\' if special.contains(c) => format!("\\{c}"),
        ' '..='~' if !special.contains(c) => c.to_string(),
        '\0'..='\x7F' => format!("\\x{:02X}", u32::from(c)),
        '\u{80}'..='\u{FFFF}' => format!("\\u{:04X}", u32::from(c)),
        _ => format!("\\U{:08X}", u32::from(c)),
    }
}

/// A transition of an automaton: the text to match, and the index of the next state, or `None` to finish.
pub(super) type Step = (Expr, Option<usize>);

/// A grammar under construction. It prints as GBNF.
#[derive(Debug, Clone, Default)]
pub struct Rules {
    blocks: Vec<&'static str>,
    items: Vec<GrammarItem>,
    /// Maps the body of each generated rule to its name, so that tools with similar arguments share rules.
    known: HashMap<String, String>,
    names: usize,
}

impl Rules {
    /// Adds a block of fixed GBNF rules, unless it is already included.
    pub fn include(&mut self, block: &'static str) {
        if !self.blocks.contains(&block) {
            self.blocks.push(block);
        }
    }

    pub fn define(&mut self, name: &str, body: Expr) {
        self.push(name.to_owned(), body.into_production());
    }

    /// Returns a reference to a rule with this body. If there is no such rule yet, it adds one named after `hint`.
    pub fn add(&mut self, hint: &str, body: Expr) -> Expr {
        if let [ProductionItem::NonTerminal(_, RepetitionType::One)] = body.0[..] {
            return body;
        }
        let body = body.into_production();
        let text = body.to_string();
        if let Some(name) = self.known.get(&text) {
            return Expr::rule(name);
        }
        let name = self.reserve(hint);
        self.known.insert(text, name.clone());
        self.push(name.clone(), body);
        Expr::rule(&name)
    }

    /// Matches any text up to and including the first marker in `exits`, followed by that marker's expression. With
    /// `may_end`, it also matches text that contains no marker.
    pub fn until(&mut self, hint: &str, exits: Vec<(String, Expr)>, may_end: bool) -> Expr {
        let exits = exits.into_iter().map(|(marker, then)| (marker, Some(self.add(hint, then)))).collect();
        self.scan(hint, &exits, may_end)
    }

    /// Matches any text that contains none of the markers.
    pub fn without(&mut self, hint: &str, markers: &[String]) -> Expr {
        self.scan(hint, &markers.iter().map(|marker| (marker.clone(), None)).collect(), true)
    }

    /// Returns an unused rule name, for a rule that has to refer to itself.
    pub(super) fn reserve(&mut self, hint: &str) -> String {
        let words: Vec<&str> = hint.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty()).collect();
        self.names += 1;
        format!("{:.16}-{}", if words.is_empty() { "rule".to_owned() } else { words.join("-") }, self.names)
    }

    pub(super) fn count(&self) -> usize {
        self.items.len()
    }

    /// Adds one rule per state and returns a reference to the first. The rules are right-recursive, which keeps
    /// llama.cpp's stacks flat.
    pub(super) fn automaton(&mut self, hint: &str, states: Vec<Vec<Step>>) -> Expr {
        let print = |(text, next): &Step| format!("{text} {next:?}\t");
        let text: String = states.iter().map(|steps| steps.iter().map(print).collect::<String>() + "\n").collect();
        if let Some(name) = self.known.get(&text) {
            return Expr::rule(name);
        }
        let first = self.reserve(hint);
        let name = |state: usize| if state == 0 { first.clone() } else { format!("{first}s{state}") };
        for (state, steps) in states.into_iter().enumerate() {
            let step = |(text, next): Step| Expr::seq([text].into_iter().chain(next.map(|n| Expr::rule(&name(n)))));
            self.define(&name(state), Expr::one_of(steps.into_iter().map(step)));
        }
        self.known.insert(text, first.clone());
        Expr::rule(&first)
    }

    /// Builds an Aho-Corasick automaton over `markers`, where a state is the longest suffix of the text so far that is
    /// a prefix of a marker. A marker mapped to `None` is forbidden: the text can never complete it.
    fn scan(&mut self, hint: &str, markers: &BTreeMap<String, Option<Expr>>, may_end: bool) -> Expr {
        let letters: BTreeSet<char> = markers.keys().flat_map(|marker| marker.chars()).collect();
        let mut prefixes = vec![String::new()];
        let mut states = Vec::new();
        while let Some(prefix) = prefixes.get(states.len()).cloned() {
            let mut steps = Vec::new();
            let mut taken = Vec::new();
            for &letter in &letters {
                let text = format!("{prefix}{letter}");
                let mut ends = text.char_indices().map(|(start, _)| &text[start..]);
                let letter_text = Expr::text(&letter.to_string());
                if let Some(exit) = ends.clone().find_map(|end| markers.get(end)) {
                    steps.extend(exit.clone().map(|then| (Expr::seq([letter_text, then]), None)));
                } else if let Some(end) = ends.find(|end| markers.keys().any(|marker| marker.starts_with(end))) {
                    let known = prefixes.iter().position(|prefix| prefix == end);
                    steps.push((letter_text, Some(known.unwrap_or(prefixes.len()))));
                    prefixes.extend(known.is_none().then(|| end.to_owned()));
                } else {
                    continue;
                }
                taken.push(letter);
            }
            steps.push((Expr::chars(&all_but(&taken)), Some(0)));
            steps.extend(may_end.then(|| (Expr::text(""), None)));
            states.push(steps);
        }
        // Name the markers in a comment, because they are hard to read once they are spread over the states.
        let spelled = Expr::seq(markers.keys().map(|marker| Expr::text(marker))).into_production();
        self.items.push(GrammarItem::Comment(format!(" Text that stops at {spelled}")));
        self.automaton(hint, states)
    }

    fn push(&mut self, name: String, rhs: Production) {
        self.items.push(GrammarItem::Rule(Rule { lhs: NonTerminalSymbol { name }, rhs }));
    }
}

/// Returns ranges that cover every character except those in the sorted `taken` and NUL, which no token can contain.
fn all_but(taken: &[char]) -> Vec<(char, char)> {
    let starts = ['\0'].iter().chain(taken).map(|&c| (c..=char::MAX).nth(1));
    let ends = taken.iter().map(|&c| ('\0'..c).next_back()).chain([Some(char::MAX)]);
    starts.zip(ends).filter_map(|(low, high)| low.zip(high)).filter(|(low, high)| low <= high).collect()
}

impl fmt::Display for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.items.iter().try_for_each(|item| write!(f, "{item}"))?;
        self.blocks.iter().try_for_each(|block| write!(f, "\n{block}\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matcher::Matcher;

    fn matcher(build: impl FnOnce(&mut Rules) -> Expr) -> Matcher {
        let mut rules = Rules::default();
        let root = build(&mut rules);
        rules.define("root", root);
        Matcher::new(&rules.to_string())
    }

    fn random_text(random: &mut fastrand::Rng) -> String {
        (0..random.usize(..9)).map(|_| ['a', 'b', ']', 'ж'][random.usize(..4)]).collect()
    }

    #[test]
    fn a_literal_matches_itself_whatever_it_holds() {
        let text = "\"\\n\n\r\t\x7F # [a-z] | <think> größer 🙂";
        let matcher = matcher(|rules| rules.add("say \"x\"_я", Expr::text(text)));
        assert!(matcher.accepts(text));
        assert!(!matcher.accepts(&text[1..]));
    }

    #[test]
    fn choices_and_repeats_bind_as_they_were_built() {
        let [a, b, c, nothing] = ["a", "b", "c", ""].map(Expr::text);
        let pairs = Expr::seq([Expr::one_of([a, b]), c.clone()]).any_number();
        let matcher = matcher(|rules| Expr::seq([pairs, rules.add("end", c.optional()), nothing.any_number()]));
        assert_eq!(["", "acbc", "acc", "a", "cc"].map(|text| matcher.accepts(text)), [true, true, true, false, false]);
    }

    #[test]
    fn equal_bodies_and_blocks_are_printed_once() {
        let mut rules = Rules::default();
        for _ in 0..2 {
            rules.include("a ::= \"a\"");
            rules.add("b", Expr::text("b"));
        }
        assert_eq!(rules.to_string(), "b-1 ::= \"b\"\n\na ::= \"a\"\n");
    }

    #[test]
    fn scanning_stops_at_the_first_marker_even_where_markers_overlap() {
        let markers = ["aba", "b]", "жж]"].map(String::from);
        let exits = || markers.iter().map(|marker| (marker.clone(), Expr::text("!"))).collect();
        let must_exit = matcher(|rules| rules.until("text", exits(), false));
        let may_end = matcher(|rules| rules.until("text", exits(), true));
        let without = matcher(|rules| rules.without("text", &markers));
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let text = random_text(&mut random);
            let first_end = markers.iter().filter_map(|marker| Some(text.find(marker)? + marker.len())).min();
            assert_eq!(must_exit.accepts(&format!("{text}!")), first_end == Some(text.len()), "{text}");
            assert_eq!(may_end.accepts(&text), first_end.is_none(), "{text}");
            assert_eq!(without.accepts(&text), first_end.is_none(), "{text}");
        }
    }

    #[test]
    fn a_random_walk_finds_its_way_past_a_marker() {
        let matcher = matcher(|rules| rules.until("text", vec![("</think>".into(), Expr::text("!"))], false));
        assert!((0..20).all(|seed| matcher.sample(seed, 500).is_some_and(|text| text.ends_with("</think>!"))));
    }

    #[test]
    fn generic_json_is_what_serde_json_reads() {
        let matcher = matcher(|rules| {
            rules.include(JSON);
            Expr::rule("value")
        });
        assert!(matcher.accepts("{\n  \"a\": [1.5e-7, \"\\ud83d\\ude42 🙂\\n\", null],\"b\":{}\n}"));
        for text in [r#""\ud83d""#, r#""\ude42""#, "1e999", "01", "[1,]", "[     1]", "\"\n\""] {
            assert!(!matcher.accepts(text), "{text}");
        }
        for text in (0..300).filter_map(|seed| matcher.sample(seed, 300)) {
            assert!(serde_json::from_str::<serde_json::Value>(&text).is_ok(), "{text}");
        }
    }
}
