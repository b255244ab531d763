//! A line of styled text, which holds no control character but the tab.

use std::fmt::Write;

use nu_ansi_term::Style;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::device::Features;
use claw_util::escape_control_chars;

const TAB: &str = "    ";

/// The styles in use. Their colours are those of the terminal's own palette that can be read on both light and dark
/// backgrounds.
pub mod style {
    use nu_ansi_term::{Color, Style};

    pub const PLAIN: Style = Style {
        foreground: None,
        background: None,
        is_bold: false,
        is_dimmed: false,
        is_italic: false,
        is_underline: false,
        is_blink: false,
        is_reverse: false,
        is_hidden: false,
        is_strikethrough: false,
        prefix_with_reset: false,
    };
    pub const BOLD: Style = PLAIN.bold();
    pub const DIM: Style = PLAIN.dimmed();
    pub const GREEN: Style = PLAIN.fg(Color::Green);
    pub const RED: Style = PLAIN.fg(Color::Red);
    pub const CYAN: Style = PLAIN.fg(Color::Cyan);
    pub const MAGENTA: Style = PLAIN.fg(Color::Purple);
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Line {
    spans: Vec<Span>,
}

#[derive(Debug, Clone, PartialEq)]
struct Span {
    text: String,
    style: Style,
    link: Option<String>,
}

/// One character as a reader sees it, such as a letter with its accents, or an emoji.
#[derive(Clone, Copy)]
pub(crate) struct Cell<'a> {
    pub text: &'a str,
    pub width: usize,
    span: &'a Span,
}

impl Line {
    pub fn new(text: &str, style: Style) -> Self {
        Self::default().with(text, style)
    }

    /// Creates a line that links to `url`, where the terminal has links.
    pub fn link(text: &str, style: Style, url: &str) -> Self {
        let mut line = Self::new(text, style);
        let url = url.bytes().all(|byte| byte.is_ascii_graphic()).then(|| url.to_owned());
        line.spans.iter_mut().for_each(|span| span.link.clone_from(&url));
        line
    }

    /// Appends text. A newline becomes a space, and other control characters are spelled out.
    pub fn push(&mut self, text: &str, style: Style) {
        self.push_escaped(&escape_control_chars(text).replace('\n', " "), style, None);
    }

    pub fn with(mut self, text: &str, style: Style) -> Self {
        self.push(text, style);
        self
    }

    pub fn then(mut self, next: &Self) -> Self {
        next.spans.iter().for_each(|span| self.push_escaped(&span.text, span.style, span.link.as_ref()));
        self
    }

    fn push_escaped(&mut self, text: &str, style: Style, link: Option<&String>) {
        match self.spans.last_mut() {
            _ if text.is_empty() => {}
            Some(last) if last.style == style && last.link.as_ref() == link => last.text += text,
            _ => self.spans.push(Span { text: text.to_owned(), style, link: link.cloned() }),
        }
    }

    pub(crate) fn restyled(mut self, change: impl Fn(Style) -> Style) -> Self {
        self.spans.iter_mut().for_each(|span| span.style = change(span.style));
        self
    }

    /// Returns the line's cells, in which a tab has become spaces.
    pub(crate) fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        self.spans.iter().flat_map(|span| {
            let texts = span.text.graphemes(true).map(|text| if text == "\t" { TAB } else { text });
            texts.map(move |text| Cell { text, width: text.width(), span })
        })
    }

    pub(crate) fn with_cells<'a>(mut self, cells: impl IntoIterator<Item = Cell<'a>>) -> Self {
        cells.into_iter().for_each(|Cell { text, span, .. }| self.push_escaped(text, span.style, span.link.as_ref()));
        self
    }

    /// Returns the number of columns that the line takes.
    pub fn width(&self) -> usize {
        self.cells().map(|cell| cell.width).sum()
    }

    /// Cuts the line to `width` columns, and marks a cut with an ellipsis.
    pub fn clipped(&self, width: usize) -> Self {
        let within = |most: usize| {
            self.cells().scan(0, move |used, cell| {
                *used += cell.width;
                (*used <= most).then_some(cell)
            })
        };
        match self.cells().nth(within(width).count()) {
            None => Self::default().with_cells(self.cells()),
            Some(cut) => Self::default().with_cells(within(width.saturating_sub(1))).with("…", cut.span.style),
        }
    }

    /// Returns the text without its styles.
    pub fn text(&self) -> String {
        self.spans.iter().map(|span| span.text.as_str()).collect()
    }

    /// Returns the text with the escape sequences for its styles.
    pub(crate) fn painted(&self, features: Features) -> String {
        let mut painted = String::new();
        for Span { text, style, link } in &self.spans {
            let style = Style { foreground: style.foreground.filter(|_| features.has_color), ..*style };
            let _ = match link.as_ref().filter(|_| features.has_links) {
                Some(url) => write!(painted, "\x1b]8;;{url}\x1b\\{}\x1b]8;;\x1b\\", style.paint(text)),
                None => write!(painted, "{}", style.paint(text)),
            };
        }
        painted
    }

    /// Returns the pieces of text whose style passes `test`.
    #[cfg(test)]
    pub(crate) fn pieces(&self, test: impl Fn(Style) -> bool) -> Vec<&str> {
        self.spans.iter().filter(|span| test(span.style)).map(|span| span.text.as_str()).collect()
    }
}

pub(crate) fn spaces(count: usize) -> Line {
    Line::new(&" ".repeat(count), style::PLAIN)
}

#[cfg(test)]
pub(crate) fn texts(lines: &[Line]) -> Vec<String> {
    lines.iter().map(Line::text).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL: Features = Features { has_color: true, has_links: true };

    #[test]
    fn neither_text_nor_a_link_can_hold_a_control_sequence() {
        let line = Line::link("a\x1b[2J\u{9b}\n", style::PLAIN, "file:///\x1b\\\x1b[2J");
        assert_eq!(line.painted(ALL), r"a\u{1b}[2J\u{9b} ");
    }

    #[test]
    fn without_colour_the_other_styles_stay() {
        let line = Line::new("a", style::RED.bold());
        assert_eq!(line.painted(Features { has_color: false, ..ALL }), "\x1b[1ma\x1b[0m");
    }

    #[test]
    fn a_cut_never_splits_a_wide_character() {
        let line = Line::new("日本語", style::PLAIN);
        assert_eq!([4, 5, 6].map(|width| line.clipped(width).text()), ["日…", "日本…", "日本語"]);
    }
}
