//! A terminal emulator that turns a program's output into plain text.

use std::num::NonZeroU16;
use std::sync::mpsc::Sender;

pub const ROWS: NonZeroU16 = NonZeroU16::new(40).unwrap();
pub const COLUMNS: NonZeroU16 = NonZeroU16::new(120).unwrap();
/// The most rows that are kept above the screen between two reads.
const SCROLLBACK_ROWS: usize = 500;

pub struct Screen {
    parser: vt100::Parser<Replies>,
    /// The lines that were on the screen at the last read.
    seen: Vec<String>,
}

/// Answers a program that asks where the cursor is, as line editors do before they show a prompt.
struct Replies(Sender<Vec<u8>>);

impl Screen {
    /// Creates a screen that sends its replies to the program through `input`.
    pub fn new(input: Sender<Vec<u8>>) -> Self {
        Self {
            parser: vt100::Parser::new_with_callbacks(ROWS, COLUMNS, SCROLLBACK_ROWS, Replies(input)),
            seen: Vec::new(),
        }
    }

    pub fn process(&mut self, output: &[u8]) {
        self.parser.process(output);
    }

    /// Returns the text from the first line that has changed since the last read. For a full-screen program, it returns
    /// the whole screen if any of it has changed.
    pub fn unread(&mut self) -> String {
        let lines = self.lines();
        let same = lines.iter().zip(&self.seen).take_while(|(now, before)| now == before).count();
        let is_redrawn = self.parser.screen().alternate_screen() && lines != self.seen;
        lines[if is_redrawn { 0 } else { same }..].join("\n")
    }

    /// Returns the [unread](Self::unread) text, and marks it as read.
    pub fn read(&mut self) -> String {
        let text = self.unread();
        self.parser.screen_mut().clear_scrollback();
        self.seen = self.lines();
        text
    }

    /// Returns the lines of the scrollback and the screen. Rows that were wrapped are joined.
    fn lines(&mut self) -> Vec<String> {
        let (screen, mut text) = (self.parser.screen_mut(), String::new());
        for offset in (0..=screen.scrollback_len()).rev() {
            screen.set_scrollback(offset);
            let count = if offset == 0 { ROWS.get() } else { 1 };
            for (number, row) in (0..count).zip(screen.rows(0, COLUMNS.get())) {
                text += &row;
                text.extend((!screen.row_wrapped(number)).then_some('\n'));
            }
        }
        text.trim_end().lines().map(|line| line.trim_end().to_owned()).collect()
    }
}

impl vt100::Callbacks for Replies {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        mark: Option<u8>,
        _: Option<u8>,
        values: &[&[u16]],
        end: char,
    ) {
        if let (None, [[6]], 'n') = (mark, values, end) {
            let (row, column) = screen.cursor_position();
            drop(self.0.send(format!("\x1b[{};{}R", row + 1, column + 1).into_bytes()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_has_only_what_is_new_as_it_was_last_drawn() {
        let mut screen = Screen::new(std::sync::mpsc::channel().0);
        screen.process(b"\x1b[31mone\x1b[0m\r\n10%\r99%\r\nName: ");
        assert_eq!(screen.read(), "one\n99%\nName:");
        assert_eq!(screen.read(), "");
        let (long, numbers) = ("x".repeat(300), Vec::from_iter((0..100).map(|number| number.to_string())));
        screen.process(format!("Ann\r\n{long}\r\n{}\r\n", numbers.join("\r\n")).as_bytes());
        assert_eq!(screen.read(), format!("Name: Ann\n{long}\n{}", numbers.join("\n")));
    }

    #[test]
    fn a_program_learns_where_the_cursor_is() {
        let (input, replies) = std::sync::mpsc::channel();
        Screen::new(input).process(b"\r\n> \x1b[6n");
        assert_eq!(replies.try_recv().unwrap(), b"\x1b[2;3R");
    }
}
