//! Switches the terminal to raw keys, and back to how it was found.

use std::io;

use crossterm::terminal::{disable_raw_mode, enable_raw_mode, is_raw_mode_enabled};

use crate::device::Stream;

pub use os::{StdoutOnTerminal, is_foreground, suspend};

const PASTE_MARKS_ON_CURSOR_OFF: &str = "\x1b[?2004h\x1b[?25l";
const PASTE_MARKS_OFF_CURSOR_ON: &str = "\x1b[?2004l\x1b[?25h";

/// Restores the terminal when it is dropped, which also happens after a panic, or when a signal cancels a future.
pub struct Restorer;

impl Drop for Restorer {
    fn drop(&mut self) {
        restore();
    }
}

/// Turns off the echo and the terminal's own line editing, hides the cursor, and has pasted text marked as such.
pub fn take_keys() -> io::Result<()> {
    if !has_keys() {
        enable_raw_mode()?;
        Stream::Err.write(PASTE_MARKS_ON_CURSOR_OFF);
        os::keep_newlines()?;
    }
    Ok(())
}

pub fn has_keys() -> bool {
    is_raw_mode_enabled().unwrap_or(false)
}

pub fn restore() {
    if has_keys() {
        Stream::Err.write(PASTE_MARKS_OFF_CURSOR_ON);
        // This fails only if the terminal has closed.
        let _ = disable_raw_mode();
    }
}

#[cfg(unix)]
mod os {
    use std::io;
    use std::os::fd::{AsFd, OwnedFd};
    use std::time::Duration;

    use rustix::process::{Signal, getpgrp, kill_current_process_group};
    use rustix::stdio::dup2_stdout;
    use rustix::termios::{OptionalActions, OutputModes, tcgetattr, tcgetpgrp, tcsetattr};

    /// Another thread may be the one to receive the signal, so this one runs on for a moment.
    const TIME_TO_STOP: Duration = Duration::from_millis(200);

    /// Raw mode also stops a newline from returning the cursor, which logs and a panic's message rely on.
    pub fn keep_newlines() -> io::Result<()> {
        let mut modes = tcgetattr(io::stderr())?;
        modes.output_modes |= OutputModes::OPOST;
        Ok(tcsetattr(io::stderr(), OptionalActions::Now, &modes)?)
    }

    /// False for a shell's background job, which would be stopped if it read keys.
    pub fn is_foreground() -> bool {
        tcgetpgrp(io::stderr()) == Ok(getpgrp())
    }

    /// Does what Ctrl-Z does outside raw mode, and returns once the shell has continued the job.
    pub fn suspend() {
        super::restore();
        if kill_current_process_group(Signal::TSTP).is_ok() {
            std::thread::sleep(TIME_TO_STOP);
        }
    }

    /// Leads stdout to the terminal until it is dropped. The line editor sends its queries to stdout, even in a pipe.
    pub struct StdoutOnTerminal(OwnedFd);

    impl StdoutOnTerminal {
        pub fn new() -> io::Result<Self> {
            let original = io::stdout().as_fd().try_clone_to_owned()?;
            dup2_stdout(io::stderr())?;
            Ok(Self(original))
        }
    }

    impl Drop for StdoutOnTerminal {
        fn drop(&mut self) {
            let _ = dup2_stdout(&self.0);
        }
    }
}

/// Windows has no job control, and its console is queried without stdout.
#[cfg(not(unix))]
mod os {
    use std::io;

    pub fn keep_newlines() -> io::Result<()> {
        Ok(())
    }

    pub fn is_foreground() -> bool {
        true
    }

    pub fn suspend() {}

    pub struct StdoutOnTerminal;

    impl StdoutOnTerminal {
        pub fn new() -> io::Result<Self> {
            Ok(Self)
        }
    }
}
