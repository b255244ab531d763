//! Parses GBNF. Each error text is worded to follow the word "grammar".

use std::collections::HashMap;

use super::{Grammar, Node, NodeId};

/// Maximum nesting depth of brackets and repetitions.
const MAX_DEPTH: usize = 200;
/// Largest repetition count, as in llama.cpp.
const MAX_REPEATS: u32 = 2000;
const LAST_CODE_POINT: u32 = char::MAX as u32;
/// The body of a rule that has been named but not yet defined.
const UNDEFINED: NodeId = NodeId::MAX;

struct Parser<'a> {
    gbnf: &'a str,
    rest: &'a str,
    nodes: Vec<Node>,
    rules: HashMap<&'a str, NodeId>,
}

pub fn parse(gbnf: &str) -> Result<Grammar, String> {
    let mut parser = Parser { gbnf, rest: gbnf, nodes: Vec::new(), rules: HashMap::new() };
    let root = parser.rule("root");
    parser.skip_space();
    while !parser.rest.is_empty() {
        parser.definition()?;
    }
    match parser.nodes.iter().find(|node| matches!(node, Node::Rule { body: UNDEFINED, .. })) {
        Some(Node::Rule { name, .. }) => Err(format!("has no rule {name}; define it")),
        _ => Ok(Grammar { nodes: parser.nodes, root }),
    }
}

impl<'a> Parser<'a> {
    fn definition(&mut self) -> Result<(), String> {
        let name = self.name();
        if name.is_empty() || !self.eat("::=") {
            return Err(self.unreadable("; a rule starts with `name ::=`"));
        }
        let (rule, body) = (self.rule(name), self.choice(0)?);
        self.nodes[rule as usize] = Node::Rule { name: name.to_owned(), body };
        Ok(())
    }

    fn choice(&mut self, depth: usize) -> Result<NodeId, String> {
        let mut choices = vec![self.sequence(depth)?];
        while self.eat("|") {
            choices.push(self.sequence(depth)?);
        }
        Ok(if let [only] = choices[..] { only } else { self.add(Node::Choice(choices)) })
    }

    fn sequence(&mut self, depth: usize) -> Result<NodeId, String> {
        let mut items = Vec::new();
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) && !self.is_at_definition() {
            let item = self.item(depth)?;
            items.push(self.repetitions(item, depth)?);
        }
        Ok(if let [only] = items[..] { only } else { self.add(Node::Sequence(items)) })
    }

    fn item(&mut self, depth: usize) -> Result<NodeId, String> {
        if self.eat("(") {
            let group = self.choice(deeper(depth)?)?;
            return if self.eat(")") { Ok(group) } else { Err("has a ( that is not closed".to_owned()) };
        }
        let node = match self.rest.chars().next() {
            Some('"') => self.text()?,
            Some('[') => self.class()?,
            Some('.') => {
                self.rest = &self.rest[1..];
                Node::Class(vec![(0, LAST_CODE_POINT)])
            }
            Some('<' | '!') => return Err(self.unreadable("; write a token as its text, in quotes")),
            Some('*' | '+' | '?' | '{') => return Err(self.unreadable("; nothing before it can be repeated")),
            _ => {
                let name = self.name();
                return if name.is_empty() { Err(self.unreadable("")) } else { Ok(self.rule(name)) };
            }
        };
        self.skip_space();
        Ok(self.add(node))
    }

    fn repetitions(&mut self, mut item: NodeId, mut depth: usize) -> Result<NodeId, String> {
        while let Some((least, most)) = self.bounds()? {
            depth = deeper(depth)?;
            item = self.add(Node::Repeat { item, least, most });
        }
        Ok(item)
    }

    fn bounds(&mut self) -> Result<Option<(u32, Option<u32>)>, String> {
        for (operator, bounds) in [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))] {
            if self.eat(operator) {
                return Ok(Some(bounds));
            }
        }
        if !self.eat("{") {
            return Ok(None);
        }
        let least = self.count().ok_or_else(|| self.unreadable("; a count belongs here"))?;
        let most = if self.eat(",") { self.count() } else { Some(least) };
        if !self.eat("}") {
            return Err(self.unreadable("; a } belongs here"));
        }
        if !(least..=MAX_REPEATS).contains(&most.unwrap_or(least)) {
            return Err(format!(
                "repeats in line {}, but counts must rise, and stay within {MAX_REPEATS}",
                self.line()
            ));
        }
        Ok(Some((least, most)))
    }

    fn text(&mut self) -> Result<Node, String> {
        self.rest = &self.rest[1..];
        let mut text = Vec::new();
        while !self.take('"') {
            // A code point that is no character can never be written, and neither can NUL.
            text.push(char::from_u32(self.code_point()?).unwrap_or('\0'));
        }
        Ok(if text.is_empty() { Node::Sequence(Vec::new()) } else { Node::Text(text) })
    }

    fn class(&mut self) -> Result<Node, String> {
        self.rest = &self.rest[1..];
        let (is_negated, mut ranges) = (self.take('^'), Vec::new());
        while !self.take(']') {
            let low = self.code_point()?;
            let is_range = !self.rest.starts_with("-]") && self.take('-');
            ranges.push((low, if is_range { self.code_point()? } else { low }));
        }
        Ok(match is_negated {
            _ if ranges.is_empty() => Node::Sequence(Vec::new()),
            true => Node::Class(complement(ranges)),
            false => Node::Class(complement(complement(ranges))),
        })
    }

    /// Reads one character of a text or a class, which may be an escape.
    fn code_point(&mut self) -> Result<u32, String> {
        let mut characters = self.rest.chars();
        let hex = |digits: usize| {
            let digits = self.rest.get(2..2 + digits).filter(|it| it.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
            Some((u32::from_str_radix(digits, 16).ok()?, 2 + digits.len()))
        };
        let read = match (characters.next(), characters.next()) {
            (Some('\\'), Some('x')) => hex(2),
            (Some('\\'), Some('u')) => hex(4),
            (Some('\\'), Some('U')) => hex(8),
            (Some('\\'), Some('t')) => Some(('\t'.into(), 2)),
            (Some('\\'), Some('r')) => Some(('\r'.into(), 2)),
            (Some('\\'), Some('n')) => Some(('\n'.into(), 2)),
            (Some('\\'), Some(sign @ ('\\' | '"' | '[' | ']' | '-'))) => Some((sign.into(), 2)),
            (Some('\\' | '\0'), _) => None,
            (Some(character), _) => Some((character.into(), character.len_utf8())),
            (None, _) => return Err("ends inside a text or a class; close it".to_owned()),
        };
        let (code_point, bytes) = read.ok_or_else(|| self.unreadable("; that is no escape"))?;
        self.rest = &self.rest[bytes..];
        Ok(code_point)
    }

    fn name(&mut self) -> &'a str {
        self.word(|sign| sign.is_ascii_alphanumeric() || sign == '-')
    }

    fn count(&mut self) -> Option<u32> {
        let digits = self.word(|sign| sign.is_ascii_digit());
        (!digits.is_empty()).then(|| digits.parse().unwrap_or(u32::MAX))
    }

    fn word(&mut self, is_part: fn(char) -> bool) -> &'a str {
        let word;
        (word, self.rest) = self.rest.split_at(self.rest.find(|sign| !is_part(sign)).unwrap_or(self.rest.len()));
        self.skip_space();
        word
    }

    fn is_at_definition(&mut self) -> bool {
        let start = self.rest;
        let is_definition = !self.name().is_empty() && self.rest.starts_with("::=");
        self.rest = start;
        is_definition
    }

    /// Consumes `sign` if it comes next.
    fn take(&mut self, sign: char) -> bool {
        self.rest.strip_prefix(sign).inspect(|rest| self.rest = rest).is_some()
    }

    /// Consumes `operator` and the space after it, if it comes next.
    fn eat(&mut self, operator: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(operator) else { return false };
        self.rest = rest;
        self.skip_space();
        true
    }

    fn skip_space(&mut self) {
        self.rest = self.rest.trim_ascii_start();
        while self.rest.starts_with('#') {
            self.rest = self.rest.trim_start_matches(|sign| sign != '\r' && sign != '\n').trim_ascii_start();
        }
    }

    fn rule(&mut self, name: &'a str) -> NodeId {
        self.rules.get(name).copied().unwrap_or_else(|| {
            let rule = self.add(Node::Rule { name: name.to_owned(), body: UNDEFINED });
            self.rules.insert(name, rule);
            rule
        })
    }

    fn add(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        (self.nodes.len() - 1) as NodeId
    }

    fn line(&self) -> usize {
        1 + self.gbnf[..self.gbnf.len() - self.rest.len()].matches('\n').count()
    }

    fn unreadable(&self, advice: &str) -> String {
        format!("cannot be read in line {}, at {:?}{advice}", self.line(), format!("{:.20}", self.rest))
    }
}

fn deeper(depth: usize) -> Result<usize, String> {
    if depth < MAX_DEPTH { Ok(depth + 1) } else { Err(format!("is nested over {MAX_DEPTH} levels deep; flatten it")) }
}

/// Returns the code points that are in none of `ranges`, as sorted ranges that do not overlap.
fn complement(mut ranges: Vec<(u32, u32)>) -> Vec<(u32, u32)> {
    ranges.retain(|&(low, high)| low <= high && low <= LAST_CODE_POINT);
    ranges.sort_unstable();
    let (mut gaps, mut next) = (Vec::new(), 0);
    for (low, high) in ranges {
        gaps.extend((next < low).then(|| (next, low - 1)));
        next = next.max(high.saturating_add(1));
    }
    gaps.extend((next <= LAST_CODE_POINT).then_some((next, LAST_CODE_POINT)));
    gaps
}
