//! Coordinates the status line, progress on stderr and the answer on stdout, so that they do not garble each other.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use console::Style;
use indicatif::{ProgressBar, ProgressStyle};

use crate::cli::escape_control_chars;

const TICK: Duration = Duration::from_millis(120);
/// When stderr is not a terminal, a status is printed only after this long without output.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

pub struct Screen {
    status: Option<ProgressBar>,
    last_output: Instant,
    /// The stream whose last line has no newline yet, if any.
    open: Option<Stream>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stream {
    Out,
    Err,
}

impl Screen {
    pub fn new() -> Self {
        Self { status: None, last_output: Instant::now(), open: None }
    }

    /// Shows a status message until something else is written.
    pub fn status(&mut self, text: String) {
        if !io::stderr().is_terminal() {
            if self.last_output.elapsed() >= LOG_INTERVAL {
                self.line(&text, &Style::new());
            }
            return;
        }
        self.end_line();
        let status = self.status.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{spinner} {wide_msg:.dim}").expect("the template is valid");
            let status = ProgressBar::new_spinner().with_style(style);
            status.enable_steady_tick(TICK);
            status
        });
        status.set_message(text);
    }

    /// Writes progress text to stderr on its own line.
    pub fn line(&mut self, text: &str, style: &Style) {
        self.end_line();
        self.aside(text, style);
        self.end_line();
    }

    /// Writes progress text to stderr, continuing the current line.
    pub fn aside(&mut self, text: &str, style: &Style) {
        self.write(Stream::Err, &style.clone().for_stderr().apply_to(escape_control_chars(text)).to_string());
    }

    /// Writes more of the result to stdout. Control characters are escaped only on a terminal.
    pub fn out(&mut self, text: &str) {
        self.write(Stream::Out, &if io::stdout().is_terminal() { escape_control_chars(text) } else { text.to_owned() });
    }

    pub fn end_line(&mut self) {
        if let Some(stream) = self.open {
            self.write(stream, "\n");
        }
    }

    pub fn clear_status(&mut self) {
        self.status.take().inspect(ProgressBar::finish_and_clear);
    }

    fn write(&mut self, stream: Stream, text: &str) {
        self.clear_status();
        if self.open != Some(stream) {
            self.end_line();
        }
        // Write errors are ignored, so that a closed pipe does not leave the work half done.
        let _ = match stream {
            Stream::Out => io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()),
            Stream::Err => io::stderr().write_all(text.as_bytes()),
        };
        self.open = (!text.ends_with('\n')).then_some(stream);
        self.last_output = Instant::now();
    }
}
