//! Validates a client-supplied GBNF grammar before llama.cpp sees it.
//!
//! llama.cpp's parser allocates without bound for `{5,2}`, and its matcher does the same for left recursion that hides
//! behind a rule that can be empty.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

const MAX_BYTES: usize = 1 << 20;
/// Maximum nesting depth of brackets, and of rules that start with another rule.
const MAX_DEPTH: usize = 200;
/// Largest repetition count. llama.cpp treats a higher maximum as unbounded.
const MAX_REPEATS: usize = 2000;
/// Maximum size of the grammar once repetitions are expanded, since llama.cpp writes out every repetition.
const MAX_EXPANDED_BYTES: usize = 4 << 20;
/// Maximum number of ways in which a rule can start. llama.cpp follows each one and compares them pairwise.
const MAX_WAYS: usize = 20_000;

enum Node<'a> {
    Characters,
    Rule(&'a str),
    Sequence(Vec<Self>),
    Choice(Vec<Self>),
    Repeat { item: Box<Self>, least: usize, most: Option<usize> },
}

/// Checks that llama.cpp can safely load and match `gbnf`. The error text is worded to follow the word "grammar".
pub fn check(gbnf: &str) -> Result<(), String> {
    if gbnf.len() > MAX_BYTES {
        return Err(format!("is over the limit of {} MiB", MAX_BYTES >> 20));
    }
    let rules = Parser { words: &words(gbnf)?, expanded: 0 }.rules()?;
    let mut starts = Starts { rules: &rules, known: HashMap::new() };
    starts.of(&Node::Rule("root"), 0)?;
    rules.values().try_for_each(|body| starts.throughout(body))
}

fn words(gbnf: &str) -> Result<Vec<&str>, String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        let escape = r#"\\(?:[trn\\"\[\]-]|x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8})"#;
        let text = format!(r#""(?:{escape}|[^"\\\x00])*"|\[(?:{escape}|[^\]\\\x00])*\]"#);
        let word = format!(r"::=|[a-zA-Z0-9-]+|{text}|\{{\s*[0-9]+\s*(?:,\s*[0-9]*\s*)?\}}|[.|()*+?]");
        Regex::new(&format!(r"^(?:[ \t\r\n]+|#[^\r\n]*|({word}))")).expect("it is valid")
    });
    let (mut words, mut rest) = (Vec::new(), gbnf);
    while !rest.is_empty() {
        let Some(found) = WORD.captures(rest) else {
            let line = 1 + gbnf[..gbnf.len() - rest.len()].matches('\n').count();
            let advice = if rest.starts_with(['<', '!']) { "; write a token as its text, in quotes" } else { "" };
            return Err(format!("cannot be read in line {line}, at {:?}{advice}", format!("{rest:.20}")));
        };
        words.extend(found.get(1).map(|word| word.as_str()));
        rest = &rest[found[0].len()..];
    }
    Ok(words)
}

struct Parser<'a, 'w> {
    words: &'w [&'a str],
    expanded: usize,
}

impl<'a> Parser<'a, '_> {
    fn rules(mut self) -> Result<HashMap<&'a str, Node<'a>>, String> {
        let mut rules = HashMap::new();
        while let [name, "::=", rest @ ..] = self.words {
            self.words = rest;
            rules.insert(*name, self.choice(0)?);
        }
        self.words.first().map_or(Ok(rules), |word| Err(format!("has {word:?} where `name ::=` should start a rule")))
    }

    fn choice(&mut self, depth: usize) -> Result<Node<'a>, String> {
        let (mut choices, mut items) = (Vec::new(), Vec::new());
        loop {
            match self.words {
                [] | [")" | "::=", ..] | [_, "::=", ..] => break,
                ["|", rest @ ..] => {
                    self.words = rest;
                    choices.push(Node::Sequence(std::mem::take(&mut items)));
                }
                [word, rest @ ..] => {
                    self.words = rest;
                    items.push(self.item(word, depth)?);
                }
            }
        }
        choices.push(Node::Sequence(items));
        Ok(Node::Choice(choices))
    }

    /// Parses the item that starts with `word`, including any repetition operators after it.
    fn item(&mut self, word: &'a str, mut depth: usize) -> Result<Node<'a>, String> {
        let mut node = match word {
            "(" => {
                let group = self.choice(deeper(depth)?)?;
                self.words = self.words.strip_prefix(&[")"]).ok_or("has a ( that is not closed")?;
                group
            }
            "\"\"" | "[]" | "[^]" => Node::Sequence(Vec::new()),
            _ if word.starts_with(['"', '[', '.']) => Node::Characters,
            _ if bounds(word).is_some() => return Err(format!("has {word} with nothing before it to repeat")),
            name => Node::Rule(name),
        };
        let mut bytes = word.len();
        while let [word, rest @ ..] = self.words
            && let Some((least, most)) = bounds(word)
        {
            let copies = most.unwrap_or(least);
            if least > copies || copies > MAX_REPEATS {
                return Err(format!("has {word}, but counts must rise, and stay within {MAX_REPEATS}"));
            }
            bytes *= copies.max(1);
            self.expanded += bytes;
            if self.expanded > MAX_EXPANDED_BYTES {
                return Err("repeats too much; lower its counts, or use * and +".to_owned());
            }
            (node, depth, self.words) = (Node::Repeat { item: Box::new(node), least, most }, deeper(depth)?, rest);
        }
        Ok(node)
    }
}

fn bounds(word: &str) -> Option<(usize, Option<usize>)> {
    let count = |digits: &str| digits.trim().parse().unwrap_or(usize::MAX);
    Some(match word {
        "*" => (0, None),
        "+" => (1, None),
        "?" => (0, Some(1)),
        _ => {
            let counts = word.strip_prefix('{')?.strip_suffix('}')?;
            let (least, most) = counts.split_once(',').unwrap_or((counts, counts));
            (count(least), (!most.trim().is_empty()).then(|| count(most)))
        }
    })
}

fn deeper(depth: usize) -> Result<usize, String> {
    if depth < MAX_DEPTH { Ok(depth + 1) } else { Err(format!("is nested over {MAX_DEPTH} levels deep; flatten it")) }
}

#[derive(Clone, Copy)]
struct Start {
    ways: usize,
    may_be_empty: bool,
}

struct Starts<'a> {
    rules: &'a HashMap<&'a str, Node<'a>>,
    /// Cached result for each rule. `None` marks a rule that is still being analysed, which reveals left recursion.
    known: HashMap<&'a str, Option<Start>>,
}

impl<'a> Starts<'a> {
    /// Checks `node` and every node inside it, since the matcher can be positioned at any of them.
    fn throughout(&mut self, node: &Node<'a>) -> Result<(), String> {
        self.of(node, 0)?;
        match node {
            Node::Sequence(items) | Node::Choice(items) => items.iter().try_for_each(|item| self.throughout(item)),
            Node::Repeat { item, .. } => self.throughout(item),
            Node::Characters | Node::Rule(_) => Ok(()),
        }
    }

    fn of(&mut self, node: &Node<'a>, depth: usize) -> Result<Start, String> {
        let mut start = Start { ways: 0, may_be_empty: false };
        match node {
            Node::Characters => start.ways = 1,
            Node::Rule(name) => start = self.of_rule(name, depth)?,
            Node::Sequence(items) => {
                start.may_be_empty = true;
                for item in items {
                    let next = self.of(item, depth)?;
                    start = Start { ways: start.ways + next.ways, ..next };
                    if !start.may_be_empty {
                        break;
                    }
                }
            }
            Node::Choice(choices) => {
                for choice in choices {
                    let Start { ways, may_be_empty } = self.of(choice, deeper(depth)?)?;
                    start = Start { ways: start.ways + ways, may_be_empty: start.may_be_empty || may_be_empty };
                }
            }
            Node::Repeat { item, least, most } => {
                start = self.of(item, deeper(depth)?)?;
                if start.may_be_empty {
                    start.ways *=
                        most.ok_or("repeats something that may be empty without end; take the ? or * off it")?;
                }
                start.may_be_empty |= *least == 0;
            }
        }
        if start.ways > MAX_WAYS {
            return Err(format!("has a place with over {MAX_WAYS} ways to go on; make it less ambiguous"));
        }
        Ok(start)
    }

    fn of_rule(&mut self, name: &'a str, depth: usize) -> Result<Start, String> {
        if let Some(known) = self.known.get(name) {
            return known.ok_or_else(|| format!("is left-recursive in the rule {name}; use * or + there"));
        }
        let body = self.rules.get(name).ok_or_else(|| format!("has no rule {name}; define it"))?;
        self.known.insert(name, None);
        let start = self.of(body, depth)?;
        self.known.insert(name, Some(start));
        Ok(start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matcher::Matcher;

    #[test]
    fn a_grammar_that_would_harm_llama_cpp_is_refused_with_the_reason() {
        let doubling: String = (0..40).map(|n| format!("r{n} ::= r{0} \"x\" | r{0} \"y\"\n", n + 1)).collect();
        for (gbnf, reason) in [
            (r#"root ::= "a"{5,2}"#, "must rise"),
            (r#"root ::= "a"{0,99999999999999999999999}"#, "within 2000"),
            ("root ::= a root \"x\"\na ::= b\nb ::= \"\"", "left-recursive"),
            ("root ::= \"x\" a*\na ::= b\nb ::= \"y\"?", "without end"),
            ("root ::= \"x\" missing", "no rule missing"),
            ("start ::= \"x\"", "no rule root"),
            ("root ::= \"x\"\nnext ::= <[7]>", "line 2"),
            (&format!("root ::= {}", "(".repeat(10_000)), "levels deep"),
            (&format!("root ::= \"{}\"{{2000}}", "a".repeat(10_000)), "repeats too much"),
            (&format!("root ::= \"x\" r0\n{doubling}r40 ::= \"z\""), "less ambiguous"),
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
        assert!(Matcher::new(sums).accepts("1 + (22-3)"));
    }

    #[test]
    fn llama_cpp_can_follow_whatever_passes() {
        let pieces = ["a", "b", "root", "\"x\"", "\"\"", "[y-z]", "|", "(", ")", "*", "+", "?", "{1,2}", "{2,1}"];
        let mut random = fastrand::Rng::with_seed(1);
        let mut passed = 0;
        for _ in 0..10_000 {
            let mut body =
                || (0..random.usize(1..5)).filter_map(|_| random.choice(pieces)).collect::<Vec<_>>().join(" ");
            let gbnf = format!("root ::= ({} )\na ::= ({} )\nb ::= ({} )\n", body(), body(), body());
            if check(&gbnf).is_ok()
                && let Some(matcher) = Matcher::parse(&gbnf)
            {
                assert!(!matcher.accepts("xyxw"), "{gbnf}");
                passed += 1;
            }
        }
        assert!(passed > 100, "{passed}");
    }
}
