//! Asks the person at the terminal, also while stdin is a pipe.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::termios::{QueueSelector, tcflush};

/// A thread that is blocked on the terminal cannot be cancelled, and would take the next line from the chat.
const POLL_INTERVAL: Duration = Duration::from_millis(30);

#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    Once,
    Always,
    No,
    Never,
}

/// `None` where there is nobody to ask.
pub async fn ask(question: &str, can_remember: bool) -> Option<Answer> {
    // What is to be approved was shown on stderr, so that must be the terminal too.
    if !io::stderr().is_terminal() {
        return None;
    }
    let mut keyboard = File::from(rustix::fs::open("/dev/tty", OFlags::RDONLY | OFlags::NONBLOCK, Mode::empty()).ok()?);
    // Keys that were pressed before the question are no answer to it.
    tcflush(&keyboard, QueueSelector::IFlush).ok()?;
    write!(io::stderr(), "{question} [{}] ", if can_remember { "y/N/always/never" } else { "y/N" }).ok()?;
    let mut line = [0; 4096];
    loop {
        match keyboard.read(&mut line) {
            Ok(length) => {
                return Some(match &line[..length].trim_ascii().to_ascii_lowercase()[..] {
                    b"y" | b"yes" => Answer::Once,
                    b"a" | b"always" => Answer::Always,
                    b"never" => Answer::Never,
                    _ => Answer::No,
                });
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => tokio::time::sleep(POLL_INTERVAL).await,
            Err(_) => return None,
        }
    }
}
