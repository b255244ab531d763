//! Checks a client's own GBNF grammar, so that one that could not be followed is refused before it takes a slot.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Grammar, Matcher, Node, NodeId};

const MAX_BYTES: usize = 1 << 20;
/// Maximum length of a chain of rules and brackets in which each starts with the next.
const MAX_DEPTH: usize = 600;
/// The length of the text that is tried, and how many of its characters may be costly, as the start of a long list is.
const TRIED_CHARACTERS: usize = 32;
const COSTLY_CHARACTERS: usize = 16;
/// Number of stacks that a character has to expand to count as costly.
const COSTLY_EXPANSIONS: usize = 2000;

/// Checks that `gbnf` can be followed. The error text is worded to follow the word "grammar".
pub fn check(gbnf: &str) -> Result<(), String> {
    if gbnf.len() > MAX_BYTES {
        return Err(format!("is over the limit of {} MiB", MAX_BYTES >> 20));
    }
    let grammar = Grammar::parse(gbnf)?;
    check_recursion(&grammar)?;
    match is_too_ambiguous(Matcher::new(Arc::new(grammar))) {
        true => Err("is too ambiguous to follow; let its choices start differently, or use * and +".to_owned()),
        false => Ok(()),
    }
}

fn check_recursion(grammar: &Grammar) -> Result<(), String> {
    let mut starts = Starts { grammar, known: HashMap::new() };
    (0..grammar.nodes.len() as NodeId).try_for_each(|node| starts.may_be_empty(node, 0).map(drop))
}

/// Writes the start of the text that keeps the most stacks alive, and tells whether that is too much work.
fn is_too_ambiguous(mut matcher: Matcher) -> bool {
    let (mut state, mut costly) = (matcher.start(), 0);
    for _ in 0..TRIED_CHARACTERS {
        let (before, character) = (matcher.expansions(), matcher.busiest_character(state));
        let character = character.filter(|_| costly <= COSTLY_CHARACTERS);
        let Some(next) = character.and_then(|it| matcher.after(state, &it.to_string())) else { break };
        state = next;
        costly += usize::from(matcher.expansions() - before > COSTLY_EXPANSIONS);
    }
    costly > COSTLY_CHARACTERS || matcher.is_exhausted()
}

/// Follows what each node starts with, which reveals left recursion.
struct Starts<'a> {
    grammar: &'a Grammar,
    /// Whether each node can match the empty text. `None` marks one that is still being followed.
    known: HashMap<NodeId, Option<bool>>,
}

impl Starts<'_> {
    fn may_be_empty(&mut self, id: NodeId, depth: usize) -> Result<bool, String> {
        match (self.known.get(&id), self.grammar.node(id)) {
            (Some(&Some(may_be_empty)), _) => return Ok(may_be_empty),
            (Some(None), Node::Rule { name, .. }) => {
                return Err(format!("is left-recursive in the rule {name}; use * or + there"));
            }
            _ if depth > MAX_DEPTH => return Err(format!("is nested over {MAX_DEPTH} levels deep; flatten it")),
            _ => self.known.insert(id, None),
        };
        let node = self.grammar.node(id);
        let mut inner = |inner: NodeId| self.may_be_empty(inner, depth + 1);
        let may_be_empty = match *node {
            Node::Text(_) | Node::Class(_) => false,
            Node::Rule { body, .. } => inner(body)?,
            Node::Sequence(ref items) => items.iter().try_fold(true, |all, &it| Ok::<_, String>(all && inner(it)?))?,
            Node::Choice(ref all) => all.iter().try_fold(false, |any, &it| Ok::<_, String>(inner(it)? || any))?,
            Node::Repeat { item, least, .. } => inner(item)? || least == 0,
        };
        self.known.insert(id, Some(may_be_empty));
        Ok(may_be_empty)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matcher::Matcher as BothMatchers;

    #[test]
    fn a_grammar_that_cannot_be_followed_is_refused_with_the_reason() {
        let doubling: String = (0..40).map(|n| format!("r{n} ::= r{0} \"x\" | r{0} \"y\"\n", n + 1)).collect();
        for (gbnf, reason) in [
            (r#"root ::= "a"{5,2}"#, "must rise"),
            (r#"root ::= "a"{0,99999999999999999999999}"#, "within 2000"),
            ("root ::= a root \"x\"\na ::= b\nb ::= \"\"", "left-recursive"),
            ("root ::= \"x\" missing", "no rule missing"),
            ("start ::= \"x\"", "no rule root"),
            ("root ::= \"x\"\nnext ::= <[7]>", "line 2"),
            ("root ::= \"\\q\"", "no escape"),
            ("root ::= [a-", "close it"),
            (&format!("root ::= {}", "(".repeat(10_000)), "levels deep"),
            (&format!("root ::= \"x\" r0\n{doubling}r40 ::= \"z\""), "too ambiguous"),
            (&format!("root ::= {}", "\"a\"? ".repeat(3000)), "too ambiguous"),
            (r#"root ::= ("a" | "aa" | ""){2000}"#, "too ambiguous"),
        ] {
            let error = check(gbnf).unwrap_err();
            assert!(error.contains(reason), "{gbnf:.60}: {error}");
        }
    }

    #[test]
    fn a_usual_grammar_passes() {
        let sums =
            "# Sums\r\nroot ::= term (ws [-+] ws term)*\r\nterm ::= [0-9]{1,3} | \"(\" root \")\"\r\nws ::= | \" \"";
        assert_eq!(check(sums), Ok(()));
        assert!(BothMatchers::new(sums).accepts("1 + (22-3)"));
        let pages: Vec<_> = (0..15_000).map(|page| format!("\"https://example.org/pages/{page}\"")).collect();
        assert_eq!(check(&format!("root ::= {}", pages.join(" | "))), Ok(()));
    }

    #[test]
    fn a_long_text_from_a_large_vocabulary_stays_within_the_budget() {
        let words: Vec<_> = ('一'..).take(3000).map(|first| format!("\"{first}a\"")).collect();
        let gbnf = format!("root ::= word (\" \" word){{0,99}}\nword ::= {}", words.join(" | "));
        assert_eq!(check(&gbnf), Ok(()));
        let mut matcher = Matcher::new(Arc::new(Grammar::parse(&gbnf).unwrap()));
        let mut state = matcher.start();
        for _ in 0..40 {
            let refused = ('龍'..).take(2000).filter(|it| matcher.after(state, &it.to_string()).is_none()).count();
            state = matcher.after(state, "丁a ").unwrap();
            matcher.extend_allowance();
            assert!(refused == 2000 && !matcher.is_exhausted());
        }
    }

    #[test]
    fn random_grammars_accept_the_same_texts_as_in_llama_cpp() {
        let items = ["a", "b", "root", "\"x\"", "\"xy\"", "\"\"", "[y-z]", "[^xz]", "[z-xy-]", ".", "(a | \"z\" b)"];
        let mut random = fastrand::Rng::with_seed(1);
        let (mut compared, mut accepted) = (0, 0);
        for _ in 0..400 {
            let mut body = || {
                let parts = (0..random.usize(1..5)).map(|index| {
                    let bar = if index > 0 && random.u8(..3) == 0 { "|" } else { "" };
                    let item = random.choice(items).unwrap();
                    // llama.cpp cannot repeat without end what may be empty.
                    let repeats: &[&str] = if item.starts_with('[') { &["*", "+", "{2,}"] } else { &["?", "{1,2}"] };
                    let repeat = random.choice(repeats).filter(|_| item != "\"\"" && random.bool()).unwrap_or(&"");
                    format!("{bar} {item}{repeat} ")
                });
                parts.collect::<String>()
            };
            let gbnf = format!("root ::= {}\na ::= {}\nb ::= {}\n", body(), body(), body());
            let Some(both) =
                check_recursion(&Grammar::parse(&gbnf).unwrap()).ok().and_then(|()| BothMatchers::parse(&gbnf))
            else {
                continue;
            };
            for _ in 0..10 {
                let text: String = (0..random.usize(..5)).filter_map(|_| random.choice(['x', 'y', 'z', '-'])).collect();
                (compared, accepted) = (compared + 1, accepted + usize::from(both.accepts(&text)));
            }
        }
        assert!(accepted > 80 && compared - accepted > 80, "{accepted} of {compared}");
    }
}
