//! Preserves the comments of a TOML file across edits. Editing the syntax tree drops the comments that are attached to
//! replaced nodes.

use similar::TextDiff;
use toml_parser::Source;
use toml_parser::lexer::TokenKind;

/// Returns the `new` text with each comment that only `old` has put back, on its own line at its former position.
pub fn carried_over(old: &str, new: &str) -> String {
    let mut lost = comments(old);
    for (_, kept) in comments(new) {
        lost.iter().position(|(_, comment)| *comment == kept).map(|index| lost.remove(index));
    }
    let lines: Vec<_> = new.split_inclusive('\n').collect();
    let mut merged = String::new();
    for change in TextDiff::from_lines(old, new).ops() {
        let here = lost.iter().filter(|(line, _)| change.old_range().contains(line));
        here.for_each(|(_, comment)| merged.extend([comment, "\n"]));
        merged.extend(lines[change.new_range()].iter().copied());
    }
    // A comment inserted into a multi-line string would change the value. In that case the comments go at the end.
    match merged.parse::<toml::Table>().ok() == new.parse().ok() {
        true => merged,
        false => lost.iter().fold(new.to_owned(), |text, (_, comment)| format!("{text}{comment}\n")),
    }
}

/// Returns the comments in a TOML text, each with its zero-based line number.
fn comments(text: &str) -> Vec<(usize, &str)> {
    let tokens = Source::new(text).lex().filter(|token| token.kind() == TokenKind::Comment);
    let located = |span: toml_parser::Span| {
        (text[..span.start()].matches('\n').count(), text[span.start()..span.end()].trim_end())
    };
    tokens.map(|token| located(token.span())).collect()
}
