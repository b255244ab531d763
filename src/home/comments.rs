//! Keeping the comments of a TOML file. An editor of its syntax tree drops those that hang on what it replaces.

use similar::TextDiff;
use toml_parser::Source;
use toml_parser::lexer::TokenKind;

/// The `new` text with each comment that only the `old` one has, on a line of its own where it stood.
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
    // Inside a text of several lines, a comment would become a part of it.
    match merged.parse::<toml::Table>().ok() == new.parse().ok() {
        true => merged,
        false => lost.iter().fold(new.to_owned(), |text, (_, comment)| format!("{text}{comment}\n")),
    }
}

/// Each with the index of its line.
fn comments(text: &str) -> Vec<(usize, &str)> {
    let tokens = Source::new(text).lex().filter(|token| token.kind() == TokenKind::Comment);
    let located = |span: toml_parser::Span| {
        (text[..span.start()].matches('\n').count(), text[span.start()..span.end()].trim_end())
    };
    tokens.map(|token| located(token.span())).collect()
}
