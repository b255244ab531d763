//! A program that runs in the sandbox on a pseudo-terminal.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use portable_pty::{PtySize, native_pty_system};
use tokio::process::Child;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use super::screen::{COLUMNS, ROWS, Screen};
use crate::sandbox::{self, Network, PrivateFolder};
use crate::{Sandbox, Workspace};
use claw_util::{locked, os};

/// A program that has printed something and then nothing for this long is taken to be waiting.
const QUIET: Duration = Duration::from_millis(700);
/// The time between two looks at the screen. It bounds the work that a flood of output causes.
const GLANCE: Duration = Duration::from_millis(50);

/// Dropping a session ends its program, and everything that the program has started.
pub struct Session {
    pub command: String,
    pub network: Option<Arc<Network>>,
    screen: Arc<Mutex<Screen>>,
    input: Sender<Vec<u8>>,
    /// Changes with every piece of output, and closes when the program lets go of the terminal.
    output: watch::Receiver<()>,
    child: Mutex<Child>,
    group: Mutex<Option<os::Group>>,
    reserved: Vec<(PathBuf, Option<PathBuf>)>,
    _private_folder: PrivateFolder,
}

impl Session {
    pub fn start(command: &str, sandbox: &Sandbox, workspace: &Workspace) -> io::Result<Self> {
        let size = PtySize { rows: ROWS.get(), cols: COLUMNS.get(), ..PtySize::default() };
        let terminal = native_pty_system().openpty(size).map_err(io::Error::other)?;
        let mut reader = terminal.master.try_clone_reader().map_err(io::Error::other)?;
        let mut writer = terminal.master.take_writer().map_err(io::Error::other)?;
        let reserved = workspace.boundary().reserved();
        let child = sandbox.spawn_on_terminal(command, terminal.master.as_ref())?;

        let (input, typed) = mpsc::channel::<Vec<u8>>();
        std::thread::Builder::new().spawn(move || typed.iter().try_for_each(|bytes| writer.write_all(&bytes)))?;
        let screen = Arc::new(Mutex::new(Screen::new(input.clone())));
        let (shown, (printed, output)) = (Arc::downgrade(&screen), watch::channel(()));
        std::thread::Builder::new().spawn(move || {
            let mut buffer = [0; 4096];
            while let (Ok(count @ 1..), Some(screen)) = (reader.read(&mut buffer), shown.upgrade()) {
                locked(&screen).process(&buffer[..count]);
                printed.send_replace(());
            }
        })?;
        Ok(Self {
            command: command.to_owned(),
            network: child.id().and_then(Network::of).map(Arc::new),
            screen,
            input,
            output,
            group: Mutex::new(child.id().map(os::Group::led_by)),
            child: Mutex::new(child),
            reserved,
            _private_folder: sandbox.private_folder()?,
        })
    }

    pub fn send(&self, keys: Vec<u8>) {
        // An error means that the program has ended, which the next read reports.
        drop(self.input.send(keys));
    }

    /// Waits until the unread output has the text `until`, or without one until the output pauses. Returns false if
    /// that has not happened within `limit`, and the program still runs.
    pub async fn wait(&self, until: Option<&str>, limit: Duration) -> bool {
        let (deadline, mut output) = (Instant::now() + limit, self.output.clone());
        let until = until.map(str::to_lowercase);
        loop {
            tokio::time::sleep(GLANCE).await;
            output.mark_unchanged();
            let unread = locked(&self.screen).unread();
            if until.as_ref().is_some_and(|text| unread.to_lowercase().contains(text)) {
                return true;
            } else if Instant::now() >= deadline {
                return false;
            }
            let may_pause = until.is_none() && !unread.is_empty();
            match timeout_at(if may_pause { Instant::now() + QUIET } else { deadline }, output.changed()).await {
                Ok(Ok(())) => {}
                Ok(Err(_closed)) => return timeout(QUIET, self.end()).await.is_ok(),
                Err(_elapsed) => return may_pause,
            }
        }
    }

    pub fn read(&self) -> String {
        locked(&self.screen).read()
    }

    /// Returns how the program has ended, or `None` if it still runs.
    pub fn status(&self) -> Option<ExitStatus> {
        let status = locked(&self.child).try_wait().ok()??;
        // The group is ended at once, since its id may be given to another.
        locked(&self.group).take();
        Some(status)
    }

    /// Takes back what the program has put where it would run outside the sandbox, and returns a notice for each path.
    pub fn set_aside(&self) -> Vec<String> {
        sandbox::set_aside(&self.reserved)
    }

    async fn end(&self) {
        while self.status().is_none() {
            tokio::time::sleep(GLANCE).await;
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        locked(&self.group).take();
        self.set_aside();
    }
}
