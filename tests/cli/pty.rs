//! Runs the real binary on a pseudo-terminal, and keeps the screen that a user would see.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process};

use crate::world::World;

pub const ESC: &str = "\x1b";
pub const CTRL_C: &str = "\x03";
pub const CTRL_D: &str = "\x04";
const ROWS: u16 = 50;
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Pty {
    master: Box<dyn MasterPty + Send>,
    child: Box<dyn Child + Send + Sync>,
    keys: mpsc::Sender<String>,
    display: Arc<Mutex<Display>>,
    /// The terminal's settings before the program started.
    modes: String,
}

struct Display {
    parser: vt100::Parser<CursorReports>,
    output: Vec<u8>,
    is_closed: bool,
}

/// Answers the query for the cursor's position, as a terminal does.
struct CursorReports(mpsc::Sender<String>);

impl vt100::Callbacks for CursorReports {
    fn unhandled_csi(&mut self, screen: &mut vt100::Screen, _: Option<u8>, _: Option<u8>, _: &[&[u16]], command: char) {
        if command == 'n' {
            let (row, column) = screen.cursor_position();
            drop(self.0.send(format!("\x1b[{};{}R", row + 1, column + 1)));
        }
    }
}

impl Pty {
    /// Starts claw with the arguments in `line`, in a window of this width.
    pub fn start(world: &World, line: &str, columns: u16) -> Self {
        Self::spawn(Self::command(world, line), columns)
    }

    /// Returns the command of [`World::claw`], for a terminal with colours.
    pub fn command(world: &World, line: &str) -> CommandBuilder {
        let claw = world.claw(line);
        let mut command = CommandBuilder::new(claw.get_program());
        command.args(claw.get_args());
        command.cwd(world.folder.path());
        command.env_clear();
        claw.get_envs()
            .filter_map(|(name, value)| Some((name, value?)))
            .for_each(|(name, value)| command.env(name, value));
        command.env("TERM", "xterm-256color");
        command.env("PATH", "/usr/bin:/bin");
        command
    }

    pub fn spawn(command: CommandBuilder, columns: u16) -> Self {
        let pair = native_pty_system().openpty(size(columns)).unwrap();
        let modes = modes(pair.master.as_ref());
        let child = pair.slave.spawn_command(command).unwrap();
        let (keys, typed) = mpsc::channel::<String>();
        let mut writer = pair.master.take_writer().unwrap();
        std::thread::spawn(move || typed.iter().try_for_each(|keys| writer.write_all(keys.as_bytes())));

        let parser = vt100::Parser::new_with_callbacks(cells(ROWS), cells(columns), 0, CursorReports(keys.clone()));
        let display = Arc::new(Mutex::new(Display { parser, output: Vec::new(), is_closed: false }));
        let (mut reader, shared) = (pair.master.try_clone_reader().unwrap(), display.clone());
        std::thread::spawn(move || {
            let mut bytes = [0; 16384];
            while let Ok(count @ 1..) = reader.read(&mut bytes) {
                let mut display = shared.lock().unwrap();
                display.parser.process(&bytes[..count]);
                display.output.extend(&bytes[..count]);
            }
            shared.lock().unwrap().is_closed = true;
        });
        Self { master: pair.master, child, keys, display, modes }
    }

    /// Types keys. Enter is `\r`.
    pub fn press(&self, keys: &str) {
        self.keys.send(keys.to_owned()).unwrap();
    }

    pub fn paste(&self, text: &str) {
        self.press(&format!("\x1b[200~{}\x1b[201~", text.replace('\n', "\r")));
    }

    /// Waits for the chat's empty prompt, and then sends a message.
    #[track_caller]
    pub fn send(&self, message: &str) {
        self.wait_for_prompt();
        self.press(message);
        self.wait_until("the message", |screen| !screen.ends_with(">>>"));
        self.press("\r");
    }

    /// Returns the text on the screen, without the spaces and blank rows at its ends.
    pub fn screen(&self) -> String {
        let rows: Vec<_> = self.look(|screen| screen.rows(0, u16::MAX).map(|row| row.trim_end().to_owned()).collect());
        rows.join("\n").trim_end().to_owned()
    }

    pub fn look<T>(&self, look: impl FnOnce(&vt100::Screen) -> T) -> T {
        look(self.display.lock().unwrap().parser.screen())
    }

    /// Returns everything that was written to the terminal, with its escape sequences.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.display.lock().unwrap().output).into_owned()
    }

    /// Waits until the screen holds `text`, and returns it.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        self.wait_until(text, |screen| screen.contains(text))
    }

    #[track_caller]
    pub fn wait_for_prompt(&self) -> String {
        self.wait_until("the prompt", |screen| screen.ends_with(">>>"))
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, test: impl Fn(&str) -> bool) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let is_closed = self.display.lock().unwrap().is_closed;
            let screen = self.screen();
            if test(&screen) {
                return screen;
            }
            assert!(!is_closed && Instant::now() < deadline, "expected {what:?} on this screen:\n{screen}");
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    pub fn resize(&self, columns: u16) {
        self.display.lock().unwrap().parser.set_size(cells(ROWS), cells(columns));
        self.master.resize(size(columns)).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.child.process_id().unwrap().cast_signed()).unwrap(), signal).unwrap();
    }

    /// True if the terminal's settings are those that the program found, and its cursor shows.
    pub fn is_as_found(&self) -> bool {
        modes(self.master.as_ref()) == self.modes && self.look(|it| !it.hide_cursor() && !it.bracketed_paste())
    }

    /// Waits for the program to end, and asserts that it has left the terminal as it found it.
    #[track_caller]
    pub fn exit_code(&mut self) -> u32 {
        self.wait_until("the program's end", |_| self.display.lock().unwrap().is_closed);
        assert!(self.is_as_found(), "the terminal is not restored:\n{}", self.screen());
        self.child.wait().unwrap().exit_code()
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            self.signal(Signal::KILL);
            drop(self.child.wait());
        }
    }
}

fn modes(master: &dyn MasterPty) -> String {
    let modes = master.get_termios().unwrap();
    format!("{:?}", (modes.input_flags, modes.output_flags, modes.local_flags, modes.control_chars))
}

fn size(columns: u16) -> PtySize {
    PtySize { rows: ROWS, cols: columns, ..PtySize::default() }
}

fn cells(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).unwrap()
}
