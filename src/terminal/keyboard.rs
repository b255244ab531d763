//! Reads keys on a thread of its own while work goes on.

use std::io;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use crossterm::event::{self, Event};
use tokio_util::sync::CancellationToken;

use crate::device::Stream;
use crate::input::{is_control, is_stop};
use crate::modes::{self, Restorer};
use crate::surface::Surface;
use claw_util::locked;

const POLL_TIME: Duration = Duration::from_millis(30);
/// On a terminal that has closed, a read never returns, so the thread is awaited only this long.
const PATIENCE: Duration = Duration::from_secs(1);

/// Holds the terminal in raw mode, and reads its keys until it is dropped.
pub struct Keyboard {
    closing: CancellationToken,
    /// Disconnects when the thread has ended.
    thread: mpsc::Receiver<()>,
    _restorer: Restorer,
}

impl Keyboard {
    /// Passes keys to the surface's input. Esc and Ctrl-C cancel `stop`.
    pub fn open(surface: Arc<Mutex<Surface>>, stop: CancellationToken) -> io::Result<Self> {
        let (is_running, thread) = mpsc::channel();
        let keyboard = Self { closing: CancellationToken::new(), thread, _restorer: Restorer };
        modes::take_keys()?;
        event::poll(Duration::ZERO)?;
        let closing = keyboard.closing.clone();
        std::thread::Builder::new().name("keyboard".to_owned()).spawn(move || {
            let _is_running = is_running;
            // Keys that follow a stop are left for the next prompt.
            while !closing.is_cancelled() && !stop.is_cancelled() {
                if read_key(&surface, &stop).is_err() {
                    stop.cancel();
                }
            }
        })?;
        Ok(keyboard)
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        self.closing.cancel();
        let _ = self.thread.recv_timeout(PATIENCE);
    }
}

fn read_key(surface: &Mutex<Surface>, stop: &CancellationToken) -> io::Result<()> {
    if !modes::is_foreground() {
        std::thread::sleep(POLL_TIME);
        return Ok(());
    }
    // After Ctrl-Z and `fg`, the terminal is as the shell has left it.
    modes::take_keys()?;
    let Some(event) = next_event(POLL_TIME)? else {
        let mut surface = locked(surface);
        surface.input.catch_up(Instant::now());
        if surface.input.is_asking() {
            surface.redraw();
        }
        return Ok(());
    };
    let mut surface = locked(surface);
    if is_stop(&event) {
        stop.cancel();
    } else if is_control(&event, 'z') {
        surface.erase();
        modes::suspend();
    } else if let Some(answered) = surface.input.take(&event, Instant::now()) {
        surface.print(Stream::Err, &answered.wrapped(crate::width()));
    } else if !event::poll(Duration::ZERO)? {
        surface.redraw();
    }
    Ok(())
}

/// Waits up to `time` for a key, a paste or a resize. The release of a key, which Windows reports, is skipped.
pub fn next_event(time: Duration) -> io::Result<Option<Event>> {
    while event::poll(time)? {
        let event = event::read()?;
        if !event.is_key_release() {
            return Ok(Some(event));
        }
    }
    Ok(None)
}
