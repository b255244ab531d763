//! Turns a JSON Schema `pattern`, an ECMAScript regular expression that may match anywhere, into an automaton.

use std::collections::BTreeSet;

use regex_syntax::hir::{self, Hir, HirKind, Look};

use super::dfa::{Class, Dfa};

const MAX_NODES: usize = 5000;
const SPACE: &str = r"\t-\r \xA0\u1680\u2000-\u200A\u2028\u2029\u202F\u205F\u3000\uFEFF";

/// Builds an automaton for the texts that `pattern` matches. Returns `None` for backreferences, word boundaries and
/// most lookaround, or if the automaton would be too large.
pub fn language(pattern: &str) -> Option<Dfa> {
    let pieces = translate(pattern)?;
    let mut rest = &pieces[..];
    let mut conditions = Vec::new();
    // `^(?=a)(?!b)c` is three patterns in one: `^a`, not `^b`, and `^c`.
    if pattern.starts_with("^(?") && !pieces.iter().any(|piece| piece.depth == 0 && piece.text == "|") {
        rest = &rest[1..];
        while let [open, mark, sign, inner @ ..] = rest
            && (open.text.as_str(), mark.text.as_str()) == ("(", "?")
            && matches!(sign.text.as_str(), "=" | "!")
        {
            let close = inner.iter().position(|piece| piece.depth == 0)?;
            conditions.push((sign.text == "=", search(&format!("^(?:{})", join(&inner[..close])))?));
            rest = &inner[close + 1..];
        }
    }
    let body = if conditions.is_empty() { join(&pieces) } else { format!("^(?:{})", join(rest)) };
    conditions.iter().try_fold(search(&body)?, |all, (wanted, one)| if *wanted { all.and(one) } else { all.minus(one) })
}

/// A character or an escape in regex-syntax's syntax, with the number of groups and classes that enclose it.
struct Piece {
    text: String,
    depth: usize,
}

fn join(pieces: &[Piece]) -> String {
    pieces.iter().map(|piece| piece.text.as_str()).collect()
}

/// Translates an ECMAScript pattern for regex-syntax. In ECMAScript, `\d` and `\w` are ASCII only, `.` stops at every
/// line terminator, and classes do not nest.
fn translate(pattern: &str) -> Option<Vec<Piece>> {
    let (mut pieces, mut groups, mut in_class) = (Vec::new(), 0usize, false);
    let mut chars = pattern.chars().peekable();
    while let Some(c) = chars.next() {
        let text = match c {
            '\\' => match chars.next()? {
                'd' => "[0-9]".to_owned(),
                'D' => "[^0-9]".to_owned(),
                'w' => "[0-9A-Za-z_]".to_owned(),
                'W' => "[^0-9A-Za-z_]".to_owned(),
                's' => format!("[{SPACE}]"),
                'S' => format!("[^{SPACE}]"),
                other => format!("\\{other}"),
            },
            '-' if in_class && chars.peek() == Some(&'-') => return None,
            '[' | '&' | '~' if in_class => format!("\\{c}"),
            '.' if !in_class => r"[^\n\r\u2028\u2029]".to_owned(),
            _ => c.to_string(),
        };
        match c {
            '[' => in_class = true,
            ']' => in_class = false,
            '(' if !in_class => groups += 1,
            ')' if !in_class => groups = groups.checked_sub(1)?,
            _ => {}
        }
        pieces.push(Piece { text, depth: groups + usize::from(in_class) });
    }
    Some(pieces)
}

/// Builds a DFA by subset construction, from an NFA that skips any text before and after the match.
fn search(regex: &str) -> Option<Dfa> {
    let any = vec![('\0', char::MAX)];
    let mut nfa = Nfa(vec![Node::Read(any.clone(), MATCHED)]);
    let first = nfa.build(&regex_syntax::parse(regex).ok()?, MATCHED)?;
    let skip = nfa.push(Node::Read(any, nfa.0.len() + 1))?;
    let start = nfa.push(Node::Fork(vec![first, skip]))?;

    let reads = |nodes: &[usize]| -> Vec<(&Class, usize)> {
        let read = |&node: &usize| if let Node::Read(class, next) = &nfa.0[node] { Some((class, *next)) } else { None };
        nodes.iter().filter_map(read).collect()
    };
    let step = |(nodes, _): &(Vec<usize>, bool), c: char| {
        let holds =
            |class: &Class| class.get(class.partition_point(|range| range.1 < c)).is_some_and(|range| range.0 <= c);
        let next = reads(nodes).into_iter().filter(|(class, _)| holds(class)).map(|(_, next)| next).collect();
        Some((nfa.reach(next, false, false), false))
    };
    Dfa::explore(
        (nfa.reach(vec![start], true, false), true),
        |(nodes, _)| reads(nodes).into_iter().flat_map(|(class, _)| class.iter().copied()).collect(),
        step,
        |(nodes, at_start)| nfa.reach(nodes.clone(), *at_start, true) == [MATCHED],
    )
}

/// Index of the node that follows a complete match. It loops on any character.
const MATCHED: usize = 0;

struct Nfa(Vec<Node>);

enum Node {
    Read(Class, usize),
    Fork(Vec<usize>),
    AtStart(usize),
    AtEnd(usize),
}

impl Nfa {
    /// Adds the nodes that match `hir` and continue to `next`, and returns the first. This is Thompson's construction,
    /// run from back to front.
    fn build(&mut self, hir: &Hir, next: usize) -> Option<usize> {
        match hir.kind() {
            HirKind::Empty => Some(next),
            HirKind::Literal(bytes) => {
                let text = str::from_utf8(&bytes.0).ok()?;
                text.chars().rev().try_fold(next, |next, c| self.push(Node::Read(vec![(c, c)], next)))
            }
            HirKind::Class(hir::Class::Unicode(class)) => {
                self.push(Node::Read(class.iter().map(|range| (range.start(), range.end())).collect(), next))
            }
            HirKind::Look(Look::Start) => self.push(Node::AtStart(next)),
            HirKind::Look(Look::End) => self.push(Node::AtEnd(next)),
            HirKind::Look(_) | HirKind::Class(hir::Class::Bytes(_)) => None,
            HirKind::Capture(group) => self.build(&group.sub, next),
            HirKind::Concat(parts) => parts.iter().rev().try_fold(next, |next, part| self.build(part, next)),
            HirKind::Alternation(choices) => {
                let choices = choices.iter().map(|choice| self.build(choice, next)).collect::<Option<_>>()?;
                self.push(Node::Fork(choices))
            }
            HirKind::Repetition(repeat) => {
                let optional = match repeat.max {
                    Some(max) => (repeat.min..max).try_fold(next, |more, _| {
                        let once = self.build(&repeat.sub, more)?;
                        self.push(Node::Fork(vec![once, next]))
                    })?,
                    None => {
                        let again = self.push(Node::Fork(Vec::new()))?;
                        self.0[again] = Node::Fork(vec![self.build(&repeat.sub, again)?, next]);
                        again
                    }
                };
                (0..repeat.min).try_fold(optional, |next, _| self.build(&repeat.sub, next))
            }
        }
    }

    fn push(&mut self, node: Node) -> Option<usize> {
        self.0.push(node);
        (self.0.len() <= MAX_NODES).then_some(self.0.len() - 1)
    }

    /// Returns the epsilon closure of `pending`, keeping only the nodes that wait for a character or for the end.
    fn reach(&self, mut pending: Vec<usize>, at_start: bool, at_end: bool) -> Vec<usize> {
        let mut seen = BTreeSet::new();
        while let Some(node) = pending.pop() {
            if node == MATCHED {
                return vec![MATCHED];
            }
            if seen.insert(node) {
                match &self.0[node] {
                    Node::Fork(choices) => pending.extend(choices),
                    Node::AtStart(next) if at_start => pending.push(*next),
                    Node::AtEnd(next) if at_end => pending.push(*next),
                    _ => {}
                }
            }
        }
        seen.into_iter().filter(|&node| matches!(self.0[node], Node::Read(..) | Node::AtEnd(_))).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_automaton_agrees_with_the_validator() {
        let patterns = [
            "[a-f]",
            r"^\w{2}-\d$",
            "^(?!ab).+$",
            r"^(?=.*\d)(?=.*[a|b])\S{3,}$",
            "^a|b$",
            "^$",
            "",
            "(^a*)*$",
            "a.b",
            r"^[\w-.]+$",
            r"^[^\s\d]*$",
            "^[a[]+$",
            "^(a|ab)(-|b-)?$",
            r"^\p{Lu}+$",
            "^(?:a?){2}b+?$",
            "a$b",
        ];
        let letters: Vec<char> = "aab1-[ \n\rЖ٣".chars().collect();
        let mut random = fastrand::Rng::with_seed(2);
        for pattern in patterns {
            let Ok(validator) = jsonschema::validator_for(&json!({"pattern": pattern})) else { continue };
            let dfa = language(pattern).expect(pattern);
            for _ in 0..2000 {
                let text: String = (0..random.usize(..5)).map(|_| letters[random.usize(..letters.len())]).collect();
                assert_eq!(dfa.matches(&text), validator.is_valid(&json!(text)), "{pattern} on {text:?}");
            }
        }
    }

    #[test]
    fn what_no_small_automaton_can_match_is_declined() {
        for pattern in [r"(a)\1", r"\bword", "a(?!b)", "^(?!a)b|c", "a[ab]{30}$", "^(a{1000}){1000}$"] {
            assert!(language(pattern).is_none(), "{pattern}");
        }
    }
}
