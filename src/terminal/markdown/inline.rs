//! Renders the emphasis, code and links within one line.

use std::ops::Range;

use nu_ansi_term::Style;
use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};

use crate::text::{Line, style};

/// A word before the text makes the parser read it as a paragraph, and never as HTML or a link's definition, which it
/// would hide.
const LEAD: &str = "x ";

/// What an open element does when it ends.
struct Element {
    outer_style: Style,
    ending: Line,
}

pub fn inline(text: &str, mut current: Style, has_color: bool) -> Line {
    // The parser would take a carriage return for the end of the line.
    let source = format!("{LEAD}{}", text.trim().replace('\r', r"\r"));
    let mut line = Line::default();
    let mut open: Vec<Element> = Vec::new();
    for (event, range) in Parser::new_ext(&source, Options::ENABLE_STRIKETHROUGH).into_offset_iter() {
        match event {
            Event::Start(Tag::Paragraph) | Event::End(TagEnd::Paragraph) => {}
            Event::Start(tag) => {
                let mut element = Element { outer_style: current, ending: Line::default() };
                match (literal_marks(&tag, &source, range), tag) {
                    (Some(marks), _) => {
                        line.push(marks, current);
                        element.ending.push(marks, current);
                    }
                    (_, Tag::Emphasis) => current = current.italic(),
                    (_, Tag::Strong) => current = current.bold(),
                    (_, Tag::Strikethrough) => current = current.strikethrough(),
                    // The address is always shown, so that a link cannot pass for another.
                    (_, Tag::Link { link_type: LinkType::Inline, dest_url, .. } | Tag::Image { dest_url, .. }) => {
                        current = current.underline();
                        element.ending.push(&format!(" ({dest_url})"), style::DIM);
                    }
                    _ => {}
                }
                open.push(element);
            }
            Event::End(_) => {
                let Some(Element { outer_style, ending }) = open.pop() else { continue };
                current = outer_style;
                line = line.then(&ending);
            }
            Event::Text(text) if range.start == 0 => line.push(text.get(LEAD.len()..).unwrap_or_default(), current),
            // An escape that precedes a name, as in `C:\Users\.config`, is more likely a path's separator.
            Event::Text(text) if is_path_separator(&source, range.start) => line.push(&format!("\\{text}"), current),
            Event::Text(text) => line.push(&text, current),
            Event::Code(code) if has_color => line.push(&code, Style { foreground: style::CYAN.foreground, ..current }),
            _ => line.push(&source[range], current),
        }
    }
    line
}

fn is_path_separator(source: &str, at: usize) -> bool {
    let after = source[at..].strip_prefix('.');
    source[..at].ends_with('\\') && after.is_some_and(|after| after.starts_with(char::is_alphabetic))
}

/// Returns the marks around an element if they are part of the text, as in `2*3*4`, `__init__` and `~5~`.
fn literal_marks<'a>(tag: &Tag, source: &'a str, range: Range<usize>) -> Option<&'a str> {
    let element = &source[range.clone()];
    let is_in_word = source[..range.start].ends_with(|it: char| it.is_ascii_alphanumeric() || it == ')');
    match tag {
        Tag::Emphasis if is_in_word => element.get(..1),
        Tag::Strong if is_in_word || element.starts_with('_') && !element.contains(' ') => element.get(..2),
        Tag::Strikethrough if !element.starts_with("~~") => element.get(..1),
        _ => None,
    }
}
