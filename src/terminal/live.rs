//! The rows below the printed text, which are drawn over again.
//!
//! The cursor rests at their start. So they are erased without counting rows, which would go wrong whenever the
//! terminal rewraps them for a new width.

use crate::device::{self, Features, Stream};
use crate::text::Line;

const ERASE_BELOW: &str = "\r\x1b[J";
/// Between these, a terminal holds back its picture, so that the rows do not flicker.
const HOLD_PICTURE: &str = "\x1b[?2026h";
const SHOW_PICTURE: &str = "\x1b[?2026l";
/// Terminals disagree on the width of some emoji. With wrapping off, a row stays one row all the same.
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

pub struct LiveRows {
    features: Features,
    shown: String,
}

impl LiveRows {
    pub fn new(features: Features) -> Self {
        Self { features, shown: String::new() }
    }

    /// Shows `rows` in place of the present ones. If there are too many for the window, the last are shown.
    pub fn show(&mut self, rows: &[Line]) {
        let frame = self.frame(rows);
        if frame != self.shown {
            Stream::Err.write(&format!("{HOLD_PICTURE}{ERASE_BELOW}{frame}{SHOW_PICTURE}"));
            self.shown = frame;
        }
    }

    /// Prints `text` for good, and shows `rows` below it.
    pub fn print(&mut self, stream: Stream, text: &str, rows: &[Line]) {
        let frame = self.frame(rows);
        if self.shown.is_empty() && frame.is_empty() {
            return stream.write(text);
        }
        Stream::Err.write(&format!("{HOLD_PICTURE}{ERASE_BELOW}"));
        stream.write(text);
        Stream::Err.write(&format!("{frame}{SHOW_PICTURE}"));
        self.shown = frame;
    }

    fn frame(&self, rows: &[Line]) -> String {
        if rows.is_empty() {
            return String::new();
        }
        let (width, most) = (device::width(), device::height().saturating_sub(1).max(1));
        let rows = &rows[rows.len().saturating_sub(most)..];
        let painted: Vec<_> = rows.iter().map(|row| row.clipped(width).painted(self.features)).collect();
        let up = if rows.len() > 1 { format!("\x1b[{}A", rows.len() - 1) } else { String::new() };
        format!("{WRAP_OFF}{}\r{up}{WRAP_ON}", painted.join("\r\n"))
    }
}

impl Drop for LiveRows {
    fn drop(&mut self) {
        self.show(&[]);
    }
}
