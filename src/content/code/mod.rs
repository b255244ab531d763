//! Parses source code with tree-sitter to find its definitions, the names that it uses and its syntax errors.

mod languages;
mod mutants;

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use tree_sitter::{Node, ParseOptions, ParseState, Parser, QueryCursor, StreamingIterator, Tree};

use languages::Language;
pub use mutants::{Mutant, mutants};

/// A file larger than this is assumed to be generated, and is treated as plain text.
const MAX_SOURCE_BYTES: usize = 1 << 20;
const PARSE_TIME: Duration = Duration::from_secs(5);
/// Extensions of languages that count as code but have no grammar here.
const OTHER_EXTENSIONS: [&str; 8] = ["kt", "lua", "pl", "r", "rb", "scala", "sh", "swift"];
const MAX_SIGNATURE_CHARACTERS: usize = 120;

/// A parsed source file.
pub struct Source<'a> {
    text: &'a str,
    language: &'static Language,
    tree: Tree,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Definition {
    pub name: String,
    /// The 0-based lines that the definition spans.
    pub lines: Range<usize>,
    /// The 0-based line that contains the name. `signature` is the text of that line.
    pub name_line: usize,
    pub signature: String,
    pub is_function: bool,
}

pub(super) fn is_code(extension: &str) -> bool {
    Language::of(extension).is_some() || OTHER_EXTENSIONS.contains(&extension)
}

/// True if a path looks like a test file, by the conventions of the common test runners.
pub fn is_test(path: &str) -> bool {
    regex!(r"(?i)(?:^|/)(?:(?:tests?|specs?|__tests__)/|test_|(?:conftest|tests?|checks?)\.\w+$)|[._](?:test|spec)\.\w+$|(?-i:Tests?)\.(?:java|cs|php)$")
        .is_match(path)
}

/// Returns the distinct words of a text that could be identifiers.
pub fn names_in(text: &str) -> Vec<&str> {
    let mut known = std::collections::HashSet::new();
    let words = text.split(|sign: char| !sign.is_ascii_alphanumeric() && sign != '_');
    words.filter(|word| word.len() > 1 && known.insert(*word)).collect()
}

/// True if `text` writes `name` the way code is written: `max_size`, `parseDate`, `area()`, `Box.area` or in backticks.
pub fn is_marked(name: &str, text: &str) -> bool {
    let has_hump = name.chars().skip(1).any(|sign| sign.is_ascii_uppercase());
    name.contains('_')
        || has_hump
        || [format!("{name}("), format!(".{name}"), format!("`{name}`")].iter().any(|it| text.contains(it))
}

impl<'a> Source<'a> {
    /// Parses a source file. Returns `None` if its language has no grammar, it is too large, or parsing times out.
    pub fn parse(path: &str, text: &'a str) -> Option<Self> {
        let language = Language::of(&super::extension(path)).filter(|_| text.len() <= MAX_SOURCE_BYTES)?;
        let mut parser = Parser::new();
        parser.set_language(&(language.grammar)()).ok()?;
        let deadline = Instant::now() + PARSE_TIME;
        let mut watch =
            |_: &ParseState| if Instant::now() < deadline { ControlFlow::Continue(()) } else { ControlFlow::Break(()) };
        let mut read = |offset: usize, _| text.as_bytes().get(offset..).unwrap_or_default();
        let tree =
            parser.parse_with_options(&mut read, None, Some(ParseOptions::new().progress_callback(&mut watch)))?;
        Some(Self { text, language, tree })
    }

    /// Returns the number of syntax errors. A valid file may have some, where it uses macros or new syntax.
    pub fn faults(&self) -> usize {
        self.nodes().filter(|node| node.is_error() || node.is_missing() || is_misindented(node)).count()
    }

    /// Returns the definitions in source order, each before those nested in it.
    pub fn definitions(&self) -> Vec<Definition> {
        let query = self.language.query();
        let lines: Vec<_> = self.text.lines().collect();
        let mut cursor = QueryCursor::new();
        let mut matches = cursor.matches(query, self.tree.root_node(), self.text.as_bytes());
        let mut found: BTreeMap<usize, Definition> = BTreeMap::new();
        while let Some(matched) = matches.next() {
            let captured = |start: &str| {
                let mut captures =
                    matched.captures().iter().map(|it| (query.capture_names()[it.index as usize], it.node));
                captures.find(|(label, _)| label.starts_with(start))
            };
            let Some(((_, name), (kind, node))) = captured("name").zip(captured("definition.")) else { continue };
            let signature = lines.get(name.start_position().row).copied().unwrap_or_default().trim_end();
            let definition = found.entry(name.start_byte()).or_insert_with(|| Definition {
                name: self.text_of(name).to_owned(),
                lines: lines_of(with_body(node)),
                name_line: name.start_position().row,
                signature: format!("{signature:.MAX_SIGNATURE_CHARACTERS$}"),
                is_function: false,
            });
            definition.is_function |= kind.ends_with("function") || kind.ends_with("method");
        }
        found.into_values().collect()
    }

    /// Returns each identifier outside comments and strings, with its 0-based line.
    pub fn names(&self) -> impl Iterator<Item = (&'a str, usize)> {
        let is_name =
            |node: &Node| node.child_count() == 0 && (node.kind().contains("identifier") || node.kind() == "name");
        self.nodes().filter(is_name).map(|node| (self.text_of(node), node.start_position().row))
    }

    /// Returns the line ranges of multi-line comments and docstrings.
    pub fn long_comments(&self) -> Vec<Range<usize>> {
        let is_docstring = |node: &Node| {
            node.kind() == "expression_statement" && node.child(0).is_some_and(|it| it.kind() == "string")
        };
        let stands_alone = |node: &Node| {
            let before = self.text[..node.start_byte()].rsplit('\n').next().unwrap_or_default();
            let after = self.text[node.end_byte()..].lines().next().unwrap_or_default();
            before.trim().is_empty() && after.trim().is_empty()
        };
        let comments = self.nodes().filter(|node| node.kind().contains("comment") || is_docstring(node));
        comments.filter(|node| lines_of(*node).len() > 1 && stands_alone(node)).map(lines_of).collect()
    }

    /// Returns the lines of the largest whole statement that contains `line` and fits in `max_bytes`.
    pub fn statement_around(&self, line: usize, max_bytes: usize) -> Range<usize> {
        let is_around = |node: &Node| node.is_named() && lines_of(*node).contains(&line) && node.parent().is_some();
        let fitting = self.nodes().filter(is_around).find(|node| node.byte_range().len() <= max_bytes);
        fitting.map_or(line..line + 1, lines_of)
    }

    fn text_of(&self, node: Node) -> &'a str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    /// Iterates over all nodes in pre-order. It does not recurse, so deep nesting cannot overflow the stack.
    fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        let mut cursor = Some(self.tree.walk());
        std::iter::from_fn(move || {
            let walker = cursor.as_mut()?;
            let node = walker.node();
            if !walker.goto_first_child() {
                while !walker.goto_next_sibling() {
                    if !walker.goto_parent() {
                        cursor = None;
                        break;
                    }
                }
            }
            Some(node)
        })
    }
}

/// True for an empty Python block, or one with a statement that is indented differently from the first. Python rejects
/// both, but its tree-sitter grammar accepts them.
fn is_misindented(node: &Node) -> bool {
    let is_python = || node.language().name() == Some("python");
    if !matches!(node.kind(), "block" | "module") || !is_python() {
        return false;
    }
    let statements: Vec<_> = node.named_children(&mut node.walk()).filter(|child| !child.is_extra()).collect();
    let is_off = |pair: &[Node]| {
        let start = pair[1].start_position();
        start.row > pair[0].end_position().row && start.column != statements[0].start_position().column
    };
    statements.is_empty() && node.kind() == "block" || statements.windows(2).any(is_off)
}

/// Extends a function's declarator to its whole definition, since the C and C++ queries match only the declarator.
fn with_body(node: Node) -> Node {
    let mut outer = std::iter::successors(Some(node), Node::parent).take(4);
    let whole = outer.find(|it| !it.kind().ends_with("_declarator")).filter(|it| it.kind() == "function_definition");
    whole.unwrap_or(node)
}

fn lines_of(node: Node) -> Range<usize> {
    let (start, end) = (node.start_position(), node.end_position());
    start.row..end.row + usize::from(end.column > 0 || end.row == start.row)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn in_each_language_a_function_is_found_whole_and_so_is_its_use() {
        for (path, text) in [
            ("a.py", "def area(side):\n    x = 1\n    return side\nprint(area(2))"),
            ("a.js", "function area(side) {\n  return side\n}\narea(2)"),
            ("a.ts", "export const area = (side: number) => {\n  return side\n}\narea(2)"),
            ("a.tsx", "function area(side: number) {\n  return <b/>\n}\narea(2)"),
            ("A.java", "class A { int area(int side) {\n  return side;\n}\nint b() { return area(2); } }"),
            ("a.c", "int *area(int side) {\n  return 0;\n}\nvoid b() { area(2); }"),
            ("a.cpp", "int Shape::area(int side) {\n  return side;\n}\nvoid b() { area(2); }"),
            ("a.cs", "class A { int area(int side) {\n  return side;\n}\nint b() { return area(2); } }"),
            ("a.go", "package a; func area(side int) int {\n  return side\n}\nvar x = area(2)"),
            ("a.rs", "fn area(side: u8) -> u8 {\n  side\n}\nfn b() { area(2); }"),
            ("a.php", "<?php function area($side) {\n  return $side;\n}\narea(2);"),
        ] {
            let source = Source::parse(path, text).unwrap();
            let area = source.definitions().into_iter().find(|it| it.name == "area").expect(path);
            assert_eq!((area.lines, area.is_function, source.faults()), (0..3, true, 0), "{path}");
            assert!(source.names().any(|name| name == ("area", 3)), "{path}");
        }
    }

    #[test]
    fn wrong_indentation_is_a_fault_in_python() {
        for text in ["def a():\nreturn 1\n", "def a():\n    x = 1\n      y = 2\n", "x = (1\n"] {
            assert!(Source::parse("a.py", text).unwrap().faults() > 0, "{text}");
        }
    }

    #[test]
    fn a_docstring_is_a_long_comment_and_a_text_in_a_statement_is_not() {
        let text = "def a():\n    \"\"\"One.\n\n    Two.\"\"\"\n    return \"\"\"x\ny\"\"\"\n";
        assert_eq!(Source::parse("a.py", text).unwrap().long_comments(), std::slice::from_ref(&(1..4)));
    }

    #[test]
    fn deep_nesting_does_not_overflow_the_stack() {
        let text = format!("x = {}1{}", "[".repeat(20_000), "]".repeat(20_000));
        assert_eq!(Source::parse("a.py", &text).unwrap().names().count(), 1);
    }
}
