//! Generates mutants: variants of code that each undo one common mistake. Tests can check many of them in the time that
//! a model needs to write one fix.

use std::collections::BTreeSet;
use std::ops::Range;

use tree_sitter::Node;

use super::Source;

const MAX_OTHER_NAMES: usize = 6;
/// Pairs of operators that are mistaken for each other, in either direction.
const OPERATORS: [(&str, &str); 22] = [
    ("<", "<="),
    (">", ">="),
    ("<", ">"),
    ("<=", ">="),
    ("==", "!="),
    ("===", "!=="),
    ("is", "is not"),
    ("in", "not in"),
    ("and", "or"),
    ("&&", "||"),
    ("+", "-"),
    ("*", "/"),
    ("*", "//"),
    ("/", "//"),
    ("%", "//"),
    ("+", "*"),
    ("&", "|"),
    ("<<", ">>"),
    ("+=", "-="),
    ("*=", "/="),
    ("++", "--"),
    ("+=", "="),
];
const OPPOSITES: [(&str, &str); 14] = [
    ("True", "False"),
    ("true", "false"),
    ("break", "continue"),
    ("min", "max"),
    ("any", "all"),
    ("some", "every"),
    ("floor", "ceil"),
    ("lower", "upper"),
    ("toLowerCase", "toUpperCase"),
    ("startswith", "endswith"),
    ("startsWith", "endsWith"),
    ("lstrip", "rstrip"),
    ("append", "extend"),
    ("keys", "values"),
];

/// One small change to a source text.
#[derive(Debug, Clone, PartialEq)]
pub struct Mutant {
    /// The 0-based line of the change.
    pub line: usize,
    bytes: Range<usize>,
    replacement: String,
    /// How unlikely the change is to be the fix: 0 for an operator, 1 for a negation or argument order, 2 for a number,
    /// and 3 for a different variable.
    pub cost: u8,
}

impl Mutant {
    pub fn applied_to(&self, text: &str) -> String {
        [&text[..self.bytes.start], &self.replacement, &text[self.bytes.end..]].concat()
    }
}

pub fn mutants(source: &Source, lines: &Range<usize>) -> Vec<Mutant> {
    let mut mutants = Vec::new();
    let variables = variables(source, lines);
    for node in source.nodes().filter(|node| lines.contains(&node.start_position().row)) {
        let mutant = |(replacement, cost)| Mutant {
            line: node.start_position().row,
            bytes: node.byte_range(),
            replacement,
            cost,
        };
        mutants.extend(replacements(source, node).into_iter().map(mutant));
        let is_read = node.kind() == "identifier" && !is_binding(node) && variables.contains(source.text_of(node));
        let others = variables.iter().filter(|&&other| is_read && other != source.text_of(node));
        mutants.extend(others.take(MAX_OTHER_NAMES).map(|&other| mutant((other.to_owned(), 3))));
    }
    mutants
}

/// Returns the names of the parameters and local variables in these lines.
fn variables<'a>(source: &Source<'a>, lines: &Range<usize>) -> BTreeSet<&'a str> {
    let bound = source
        .nodes()
        .filter(|node| lines.contains(&node.start_position().row) && node.kind() == "identifier" && is_binding(*node));
    bound.map(|node| source.text_of(node)).filter(|name| !matches!(*name, "self" | "cls" | "_")).collect()
}

fn replacements(source: &Source, node: Node) -> Vec<(String, u8)> {
    let text = source.text_of(node);
    let partners = |pairs: &[(&str, &str)]| {
        let both_ways = pairs.iter().flat_map(|&(one, other)| [(one, other), (other, one)]);
        both_ways.filter(|&(from, _)| from == text).map(|(_, to)| (to.to_owned(), 0)).collect::<Vec<_>>()
    };
    let parent = node.parent().map_or("", |parent| parent.kind());
    let is_operator = !node.is_named()
        && ["binary", "comparison", "boolean", "augmented", "compound", "update"].iter().any(|it| parent.contains(it));
    let operands: Vec<_> = node.named_children(&mut node.walk()).take(3).collect();
    match (node.kind(), &operands[..]) {
        _ if is_operator => partners(&OPERATORS),
        (_, []) if parent.contains("string") || node.is_extra() => Vec::new(),
        (_, []) => match text.parse::<u32>() {
            Ok(number) => {
                [number.checked_sub(1), number.checked_add(1)].iter().flatten().map(|it| (it.to_string(), 2)).collect()
            }
            Err(_) => partners(&OPPOSITES),
        },
        ("not_operator" | "unary_expression" | "unary_operator", [operand]) => {
            vec![(source.text_of(*operand).to_owned(), 1)]
        }
        ("binary_operator" | "binary_expression", [left, right]) if source.text_of(*right) == "1" => {
            vec![(source.text_of(*left).to_owned(), 1)]
        }
        ("argument_list" | "arguments", [first, second]) if !second.kind().contains("keyword") => {
            vec![(format!("({}, {})", source.text_of(*second), source.text_of(*first)), 1)]
        }
        ("if_statement" | "elif_clause", [condition, ..]) => negated(source, node, *condition).into_iter().collect(),
        _ => Vec::new(),
    }
}

/// Returns the statement with its condition negated. Returns `None` for a comparison or a negation, which the
/// operator mutants already invert.
fn negated(source: &Source, statement: Node, condition: Node) -> Option<(String, u8)> {
    let is_python = statement.language().name() == Some("python");
    let is_wrapped = condition.kind() == "parenthesized_expression" && !is_python;
    let inner = if is_wrapped { condition.named_child(0)? } else { condition };
    if ["operator", "binary", "unary"].iter().any(|kind| inner.kind().contains(kind)) {
        return None;
    }
    let mut text = source.text_of(statement).to_owned();
    text.insert_str(inner.start_byte() - statement.start_byte(), if is_python { "not " } else { "!" });
    Some((text, 1))
}

/// True if the name is assigned or declared here rather than read.
fn is_binding(name: Node) -> bool {
    name.parent().is_some_and(|parent| {
        let is_target = ["left", "name", "pattern"].iter().any(|field| parent.child_by_field_name(field) == Some(name));
        let binds = ["assignment", "declarat", "for_", "parameter"].iter().any(|kind| parent.kind().contains(kind));
        is_target && binds || parent.kind().ends_with("parameters") || parent.kind().ends_with("pattern_list")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variants(path: &str, text: &str) -> Vec<String> {
        mutants(&Source::parse(path, text).unwrap(), &(0..9)).iter().map(|it| it.applied_to(text)).collect()
    }

    #[test]
    fn mutants_undo_common_mistakes() {
        for (path, wrong, right) in [
            ("a.py", "x = a < b", "x = a <= b"),
            ("a.py", "x = a is not b", "x = a is b"),
            ("a.py", "x = a[n + 1]", "x = a[n]"),
            ("a.py", "x = min(a)", "x = max(a)"),
            ("a.py", "if done(a):\n    b", "if not done(a):\n    b"),
            ("a.js", "if (done) f(b, a)", "if (!done) f(b, a)"),
            ("a.py", "def f(a, b):\n    return a", "def f(a, b):\n    return b"),
            ("a.js", "f(b, a)", "f(a, b)"),
            ("a.rs", "fn f() { x = !a && b[2]; }", "fn f() { x = !a && b[1]; }"),
        ] {
            assert!(variants(path, wrong).contains(&right.to_owned()), "{wrong}");
        }
    }

    #[test]
    fn comments_and_strings_are_not_mutated() {
        assert_eq!(variants("a.py", "x = 'min'  # a < 1"), [""; 0]);
    }
}
