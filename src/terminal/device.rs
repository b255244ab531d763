//! What the terminal can do, and the streams that lead to it.

use std::io::{self, IsTerminal, Write};

use base64::prelude::{BASE64_STANDARD, Engine};

use claw_util::variable;

const DEFAULT_ROWS_AND_COLUMNS: (u16, u16) = (24, 80);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

impl Stream {
    pub fn is_terminal(self) -> bool {
        match self {
            Self::Out => io::stdout().is_terminal(),
            Self::Err => io::stderr().is_terminal(),
        }
    }

    /// True if the stream leads to a terminal that understands escape sequences.
    pub fn is_rich(self) -> bool {
        self.is_terminal() && variable("TERM").map_or(cfg!(windows), |name| name != "dumb")
    }

    /// Writes the text as it is. Errors are ignored, so that a closed pipe does not leave the work half done.
    pub(crate) fn write(self, text: &str) {
        let _ = match self {
            Self::Out => io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()),
            Self::Err => io::stderr().write_all(text.as_bytes()),
        };
    }
}

/// The decorations that a terminal shows, beyond bold, dim and the like.
#[derive(Debug, Clone, Copy)]
pub struct Features {
    pub has_color: bool,
    pub has_links: bool,
}

impl Features {
    pub fn detect() -> Self {
        // A terminal without links ignores them, except Linux's console, which prints a part of the address.
        Self { has_color: console::colors_enabled_stderr(), has_links: variable("TERM").as_deref() != Some("linux") }
    }
}

fn size() -> (u16, u16) {
    console::Term::stderr().size_checked().unwrap_or(DEFAULT_ROWS_AND_COLUMNS)
}

/// Returns the window's current width, in columns.
pub fn width() -> usize {
    size().1.into()
}

pub fn height() -> usize {
    size().0.into()
}

/// Asks the terminal to put `text` on the clipboard (OSC 52), which also works over SSH. A terminal does not say
/// whether it has done so.
pub fn copy(text: &str) -> io::Result<()> {
    if !Stream::Err.is_rich() {
        return Err(io::Error::other("this terminal has no clipboard"));
    }
    write!(io::stderr(), "\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text))
}
