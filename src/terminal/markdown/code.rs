//! Highlights a fenced block of code, line by line.

use std::sync::LazyLock;

use nu_ansi_term::Style;
use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use crate::text::{Line, style};
use claw_util::regex;

/// A longer line ends the highlighting of its block, since the grammars' patterns can be very slow on it.
const LONGEST_LINE_BYTES: usize = 1000;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_newlines);

/// The style of each kind of token. The first match counts.
static STYLES: LazyLock<Vec<(Scope, Style)>> = LazyLock::new(|| {
    let styles = [
        ("comment", style::DIM),
        ("string", style::GREEN),
        ("constant", style::CYAN),
        ("keyword.operator", style::PLAIN),
        ("keyword", style::MAGENTA),
        ("storage", style::MAGENTA),
        ("entity.name", style::BOLD),
        ("support", style::CYAN),
        ("markup.inserted", style::GREEN),
        ("markup.deleted", style::RED),
        ("markup.heading", style::BOLD),
    ];
    styles.map(|(name, style)| (Scope::new(name).expect("the scope is valid"), style)).to_vec()
});

pub struct CodeBlock {
    fence: String,
    /// The fence's indentation, as within a list. It is not part of the code.
    indent: usize,
    parser: Option<(ParseState, ScopeStack)>,
}

impl CodeBlock {
    pub fn opened_by(line: &str) -> Option<Self> {
        let parts = regex!(r"^( *)(`{3,}|~{3,})\s*([\w+#-]*)[^`]*$").captures(line)?;
        let language = parts[3].to_lowercase();
        let language = match language.as_str() {
            "ts" | "tsx" | "typescript" | "jsx" => "js",
            "shell" | "console" => "sh",
            "csharp" => "cs",
            language => language,
        };
        let syntax = if language.is_empty() { None } else { SYNTAXES.find_syntax_by_token(language) };
        let parser = syntax.map(|syntax| (ParseState::new(syntax), ScopeStack::new()));
        Some(Self { fence: parts[2].to_owned(), indent: parts[1].len(), parser })
    }

    pub fn is_closed_by(&self, line: &str) -> bool {
        let rest = line.trim().strip_prefix(&self.fence);
        indent(line) < self.indent + 4 && rest.is_some_and(|rest| rest.chars().all(|mark| self.fence.contains(mark)))
    }

    pub fn highlight(&mut self, line: &str) -> Line {
        let code = &line[indent(line).min(self.indent)..];
        self.parse(code).unwrap_or_else(|| {
            self.parser = None;
            Line::new(code, style::PLAIN)
        })
    }

    fn parse(&mut self, code: &str) -> Option<Line> {
        let (parser, scopes) = self.parser.as_mut().filter(|_| code.len() <= LONGEST_LINE_BYTES)?;
        let code = format!("{code}\n");
        let operations = parser.parse_line(&code, &SYNTAXES).ok()?;
        let mut line = Line::default();
        for (token, operation) in ScopeRegionIterator::new(&operations, &code) {
            scopes.apply(operation).ok()?;
            line.push(token.trim_end_matches('\n'), style_of(scopes));
        }
        Some(line)
    }
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

/// Returns the style of the innermost scope that has one.
fn style_of(scopes: &ScopeStack) -> Style {
    let styled = |&scope: &Scope| STYLES.iter().find(|(kind, _)| kind.is_prefix_of(scope));
    scopes.as_slice().iter().rev().find_map(styled).map_or(style::PLAIN, |&(_, style)| style)
}
