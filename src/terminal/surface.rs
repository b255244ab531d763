//! Keeps the printed text, the streaming text, the status and the user's typing from garbling each other.

use std::time::Instant;

use crate::device::{self, Features, Stream};
use crate::input::Input;
use crate::live::LiveRows;
use crate::markdown::Markdown;
use crate::modes;
use crate::status::Status;
use crate::text::Line;

const STOP_HINT: &str = " · Esc stops";

pub struct Surface {
    pub status: Option<Status>,
    pub input: Input,
    /// True while keys are read, and so have to be shown.
    pub is_listening: bool,
    /// True while another program has the terminal.
    pub is_lent: bool,
    pub last_output: Instant,
    features: Features,
    live: LiveRows,
    /// The Markdown that is streaming in. On stderr it is dimmed.
    streaming: Option<(Stream, Markdown)>,
    /// The stream whose last line has no newline yet.
    open: Option<Stream>,
}

impl Surface {
    pub fn new() -> Self {
        let features = Features::detect();
        Self {
            status: None,
            input: Input::default(),
            is_listening: false,
            is_lent: false,
            last_output: Instant::now(),
            features,
            live: LiveRows::new(features),
            streaming: None,
            open: None,
        }
    }

    /// Prints whole lines, after ending any text that is streaming.
    pub fn print(&mut self, stream: Stream, lines: &[Line]) {
        self.end_text();
        self.print_lines(stream, lines);
    }

    /// Continues a text that is written as it is.
    pub fn push_plain(&mut self, stream: Stream, text: &str) {
        if self.open != Some(stream) {
            self.end_text();
        }
        self.open = (!text.ends_with('\n')).then_some(stream);
        self.write(stream, text);
    }

    /// Continues a text that is rendered as Markdown.
    pub fn push_markdown(&mut self, stream: Stream, text: &str) {
        if self.streaming.as_ref().is_none_or(|streaming| streaming.0 != stream) {
            self.end_text();
        }
        let (_, markdown) = self.streaming.get_or_insert_with(|| (stream, Markdown::new(self.features.has_color)));
        let lines = markdown.push(text, device::width());
        self.print_lines(stream, &dimmed_on(stream, lines));
    }

    pub fn end_text(&mut self) {
        if let Some((stream, markdown)) = self.streaming.take() {
            self.print_lines(stream, &dimmed_on(stream, markdown.finish(device::width())));
        }
        if let Some(stream) = self.open.take() {
            self.write(stream, "\n");
        }
    }

    pub fn redraw(&mut self) {
        let rows = self.rows();
        self.live.show(&rows);
    }

    pub fn erase(&mut self) {
        self.live.show(&[]);
    }

    fn print_lines(&mut self, stream: Stream, lines: &[Line]) {
        if !lines.is_empty() {
            let is_rich = stream.is_rich();
            let text = |line: &Line| (if is_rich { line.painted(self.features) } else { line.text() }) + "\n";
            self.write(stream, &lines.iter().map(text).collect::<String>());
        }
    }

    fn write(&mut self, stream: Stream, text: &str) {
        // The program at the other end of a pipe may print to this terminal, where a status would be in its way.
        if !stream.is_terminal() {
            self.status = None;
        }
        let rows = self.rows();
        self.live.print(stream, text, &rows);
        self.last_output = Instant::now();
    }

    fn rows(&self) -> Vec<Line> {
        if self.open.is_some() || self.is_lent || !Stream::Err.is_rich() || !modes::is_foreground() {
            return Vec::new();
        }
        let width = device::width();
        let preview = self.streaming.as_ref().map(|(stream, markdown)| dimmed_on(*stream, markdown.preview(width)));
        let mut rows = preview.unwrap_or_default();
        let hint = if self.is_listening { STOP_HINT } else { "" };
        let status = self.status.as_ref().filter(|_| !self.input.is_asking());
        rows.extend(status.map(|status| status.line(Instant::now(), hint, width)));
        if self.is_listening {
            rows.extend(self.input.rows(width));
        }
        rows
    }
}

fn dimmed_on(stream: Stream, lines: Vec<Line>) -> Vec<Line> {
    match stream {
        Stream::Out => lines,
        Stream::Err => lines.into_iter().map(|line| line.restyled(|it| it.dimmed())).collect(),
    }
}
