//! The terminal as a running job uses it: the result goes to stdout, progress to stderr, and keys are read meanwhile.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use nu_ansi_term::Style;
use tokio_util::sync::CancellationToken;

use crate::device::{self, Stream};
use crate::input::TypedAhead;
use crate::keyboard::Keyboard;
use crate::status::{Pace, Status};
use crate::surface::Surface;
use crate::text::{Line, style};
use crate::{external_editor, modes};
use claw_util::{escape_control_chars, locked, os};

const FRAME_TIME: Duration = Duration::from_millis(50);
/// Where a status cannot be drawn over, it is printed only after this long without output.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

pub struct Screen {
    surface: Arc<Mutex<Surface>>,
    work: Option<Work>,
    keyboard: Option<Keyboard>,
    pace: Pace,
}

struct Work {
    started: Instant,
    stop: CancellationToken,
}

impl Default for Screen {
    fn default() -> Self {
        let surface = Arc::new(Mutex::new(Surface::new()));
        if Stream::Err.is_rich() {
            let surface = Arc::downgrade(&surface);
            std::thread::spawn(move || {
                while surface.upgrade().map(|surface| locked(&surface).redraw()).is_some() {
                    std::thread::sleep(FRAME_TIME);
                }
            });
        }
        Self { surface, work: None, keyboard: None, pace: Pace::default() }
    }
}

impl Screen {
    /// True if both streams lead to a terminal that can be drawn on, so that a result may be rendered.
    pub fn is_rich() -> bool {
        Stream::Out.is_rich() && Stream::Err.is_rich()
    }

    fn surface(&self) -> MutexGuard<'_, Surface> {
        locked(&self.surface)
    }

    /// Starts the status line's clock. If `takes_keys`, also reads keys, and Esc or Ctrl-C cancels the returned token.
    pub fn begin_work(&mut self, takes_keys: bool) -> CancellationToken {
        let stop = CancellationToken::new();
        self.work = Some(Work { started: Instant::now(), stop: stop.clone() });
        // A pager at the other end of a pipe owns the keyboard.
        if takes_keys && Self::is_rich() && modes::is_foreground() {
            self.open_keyboard();
        }
        stop
    }

    /// Gives the terminal back as it was.
    pub fn end_work(&mut self) {
        self.close_keyboard();
        self.clear_status();
        self.surface().input.question = None;
        self.lend(false);
        self.surface().end_text();
        self.work = None;
    }

    fn open_keyboard(&mut self) {
        // Without a keyboard, the terminal's own line editing and Ctrl-C still work.
        self.keyboard = self.work.as_ref().and_then(|it| Keyboard::open(self.surface.clone(), it.stop.clone()).ok());
        self.surface().is_listening = self.keyboard.is_some();
    }

    fn close_keyboard(&mut self) {
        self.surface().is_listening = false;
        self.keyboard = None;
    }

    /// Says what is going on.
    pub fn status(&mut self, activity: &str) {
        self.show_status(activity, None);
    }

    /// Says what is going on and about how long is left, given that `done` of its `total` units are done.
    pub fn progress(&mut self, activity: &str, done: usize, total: usize) {
        let due = self.pace.due(Instant::now(), done, total);
        self.show_status(activity, due);
    }

    fn show_status(&mut self, activity: &str, due: Option<Instant>) {
        let mut surface = self.surface();
        if Stream::Err.is_rich() {
            let since = self.work.as_ref().map(|work| work.started).or(surface.status.as_ref().map(|it| it.since));
            surface.status =
                Some(Status { activity: activity.to_owned(), since: since.unwrap_or_else(Instant::now), due });
        } else if surface.last_output.elapsed() >= LOG_INTERVAL {
            surface.print(Stream::Err, &[Line::new(activity, style::PLAIN)]);
        }
    }

    pub fn clear_status(&mut self) {
        let mut surface = self.surface();
        surface.status = None;
        surface.redraw();
    }

    /// Prints lines as they are.
    pub fn print(&mut self, stream: Stream, lines: &[Line]) {
        let mut surface = self.surface();
        // Outside work, whoever prints next knows nothing of a status.
        if self.work.is_none() {
            surface.status = None;
        }
        surface.print(stream, lines);
    }

    /// Prints a message on stderr. On a terminal it wraps at words.
    pub fn say(&mut self, text: &str, style: Style) {
        let lines = text.strip_suffix('\n').unwrap_or(text).split('\n').map(|line| Line::new(line, style));
        let rows = |line: Line| if Stream::Err.is_rich() { line.wrapped(device::width()) } else { vec![line] };
        self.print(Stream::Err, &lines.flat_map(rows).collect::<Vec<_>>());
    }

    /// Continues a text, which is rendered if the terminal allows it. On stderr it is dimmed.
    pub fn push_markdown(&mut self, stream: Stream, text: &str) {
        if stream.is_rich() && Stream::Err.is_rich() {
            self.surface().push_markdown(stream, text);
        } else {
            self.push_plain(stream, text);
        }
    }

    /// Continues a text that is not rendered. Only a pipe or a file on stdout gets its control characters unescaped.
    pub fn push_plain(&mut self, stream: Stream, text: &str) {
        let is_data = stream == Stream::Out && !stream.is_terminal();
        self.surface().push_plain(stream, &if is_data { text.to_owned() } else { escape_control_chars(text) });
    }

    /// Ends the text that is being continued, if any.
    pub fn end_text(&mut self) {
        self.surface().end_text();
    }

    pub fn ring(&mut self) {
        if Stream::Err.is_terminal() {
            Stream::Err.write("\x07");
        }
    }

    /// Returns the answer to a question, or `None` if there is no terminal to ask on. Keys that were typed before the
    /// question never answer it.
    pub async fn ask(&mut self, question: &str, choices: &str) -> Option<String> {
        self.end_text();
        let prompt = Line::new(question, style::BOLD).with(&format!(" [{choices}] "), style::PLAIN);
        if self.keyboard.is_some() {
            let answer = self.surface().input.ask(prompt);
            return answer.await.ok();
        }
        // What the question is about was shown on stderr.
        if !Stream::Err.is_terminal() {
            return None;
        }
        self.clear_status();
        self.collect_lines();
        Some(String::from_utf8_lossy(&os::typed_line(&prompt.text()).await.ok()?).into_owned())
    }

    /// Removes and returns those of the messages typed during the work that pass `test`.
    pub fn take_entered(&mut self, test: impl Fn(&str) -> bool) -> Vec<String> {
        self.collect_lines();
        self.surface().input.typed.entered.extract_if(.., |message| test(message)).collect()
    }

    /// Removes and returns everything that was typed during the work.
    pub fn take_typed(&mut self) -> TypedAhead {
        std::mem::take(&mut self.surface().input.typed)
    }

    /// Takes the lines that wait in the terminal's own buffer, when keys are not read one by one.
    fn collect_lines(&mut self) {
        if self.keyboard.is_none() {
            let typed = os::typed_ahead();
            let lines = typed.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned);
            self.surface().input.typed.entered.extend(lines);
        }
    }

    /// Opens `text` in the user's editor, as a file with the extension of `name`, and returns what was saved.
    pub async fn edit(&mut self, name: &str, text: &str) -> io::Result<String> {
        let had_keyboard = self.keyboard.is_some();
        self.close_keyboard();
        self.lend(true);
        let edited = external_editor::edit(name, text).await;
        self.lend(false);
        if had_keyboard {
            self.open_keyboard();
        }
        edited
    }

    fn lend(&mut self, is_lent: bool) {
        let mut surface = self.surface();
        surface.is_lent = is_lent;
        surface.redraw();
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.end_work();
    }
}
