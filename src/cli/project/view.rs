//! Runs the full-screen view of a project, drawing it and handling keys on a separate thread.

use std::io::{self, stdout};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use ratatui::crossterm::event::{
    self, DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture, Event, KeyCode,
    KeyEvent, KeyEventKind, KeyModifiers, MouseEventKind,
};
use ratatui::crossterm::execute;
use tokio_util::sync::CancellationToken;

use super::screen::{Mode, Screen};
use claw_project::Control;

const FRAME: Duration = Duration::from_millis(100);
const PAGE: isize = 10;

/// Handle to the running view. The terminal is restored when it is dropped, and on a panic.
pub struct View {
    closing: CancellationToken,
    thread: Option<JoinHandle<()>>,
}

struct Restorer;

impl View {
    pub fn open(control: Arc<Control>) -> io::Result<Self> {
        let (restorer, mut terminal, closing) = (Restorer, ratatui::try_init()?, CancellationToken::new());
        execute!(stdout(), EnableMouseCapture, EnableBracketedPaste)?;
        let is_closing = closing.clone();
        let thread = std::thread::spawn(move || {
            // The guard quits the run when this thread ends, since nobody could steer or stop it without the view.
            let (_restorer, _quit, mut screen) = (restorer, control.quit.clone().drop_guard(), Screen::default());
            let mut frame = || {
                terminal.draw(|frame| screen.draw(frame, &control.status()))?;
                if event::poll(FRAME)? {
                    handle(event::read()?, &mut screen, &control);
                }
                io::Result::Ok(())
            };
            while !is_closing.is_cancelled() && frame().is_ok() {}
        });
        Ok(Self { closing, thread: Some(thread) })
    }
}

impl Drop for View {
    fn drop(&mut self) {
        self.closing.cancel();
        self.thread.take().map(JoinHandle::join);
    }
}

impl Drop for Restorer {
    fn drop(&mut self) {
        drop(execute!(stdout(), DisableMouseCapture, DisableBracketedPaste));
        drop(ratatui::try_restore());
    }
}

fn handle(event: Event, screen: &mut Screen, control: &Control) {
    match (event, &mut screen.mode) {
        (Event::Key(key), _) if key.kind != KeyEventKind::Release => press(key, screen, control),
        (Event::Paste(text), Mode::Typing(typed)) => *typed += &text.replace(char::is_control, " "),
        (Event::Mouse(mouse), _) if mouse.kind == MouseEventKind::ScrollUp => screen.scroll(3),
        (Event::Mouse(mouse), _) if mouse.kind == MouseEventKind::ScrollDown => screen.scroll(-3),
        _ => {}
    }
}

fn press(KeyEvent { code, modifiers, .. }: KeyEvent, screen: &mut Screen, control: &Control) {
    let task = control.status().task.clone();
    if modifiers.contains(KeyModifiers::CONTROL) {
        return if code == KeyCode::Char('c') {
            control.quit.cancel()
        };
    }
    match (std::mem::take(&mut screen.mode), code) {
        (Mode::Typing(text), KeyCode::Enter) => drop(control.queue(&text)),
        (Mode::Typing(_), KeyCode::Esc) | (Mode::Help, _) => {}
        (Mode::Typing(mut text), _) => {
            match code {
                KeyCode::Backspace => drop(text.pop()),
                _ => text.extend(code.as_char()),
            }
            screen.mode = Mode::Typing(text);
        }
        // Cancel only if the confirmed task is still the current one, since it may have finished meanwhile.
        (Mode::Confirming(meant), KeyCode::Char('y' | 'Y')) if task.as_ref() == Some(&meant) => control.cancel_task(),
        (Mode::Confirming(_), _) => {}
        (Mode::Watching, code) => match code {
            KeyCode::Char('q') => control.quit.cancel(),
            KeyCode::Char('p') => screen.mode = Mode::Typing(String::new()),
            KeyCode::Char('?') => screen.mode = Mode::Help,
            KeyCode::Char(' ') => {
                let is_paused = control.status().is_paused;
                control.pause(!is_paused);
            }
            KeyCode::Char(key @ ('y' | 'n')) => drop(control.answer(key == 'y')),
            KeyCode::Esc => screen.mode = task.map_or(Mode::Watching, Mode::Confirming),
            KeyCode::Up => screen.scroll(1),
            KeyCode::Down => screen.scroll(-1),
            KeyCode::PageUp => screen.scroll(PAGE),
            KeyCode::PageDown => screen.scroll(-PAGE),
            KeyCode::Home => screen.scroll(isize::MAX),
            KeyCode::End => screen.scroll(isize::MIN),
            _ => {}
        },
    }
}

#[cfg(test)]
mod tests {
    use ratatui::Terminal;
    use ratatui::backend::TestBackend;

    use super::*;
    use claw_project::{LogLevel, Plan};

    const PLAN: &str = "## Goal\nA word counter\n## Phase 1\n- [x] Read the input\n- [ ] Count the words\n  - [ ] Split ж 字\n\
        ## Phase 2\n- [ ] Publish it (blocked: no key)";

    /// Set `CLAW_SNAPSHOTS=write` to regenerate the snapshots.
    #[test]
    fn the_screens_match_their_snapshots() {
        let (control, mut screen, mut seen) =
            (Control::new(None, true, Default::default()), Screen::default(), String::new());
        (1..=12).for_each(|number| control.log(LogLevel::Plain, &format!("Line {number}")));
        control.log(LogLevel::Bad, "A line that is far too long for its pane, and \x1b[2J holds an escape");
        let steps = [("", 100, 12), ("↑↑↑ ", 60, 16), ("pAdd a README", 60, 10), ("\n?", 60, 14), ("x", 9, 3)];
        for (keys, width, height) in steps {
            for key in keys.chars() {
                let code = [('↑', KeyCode::Up), ('\n', KeyCode::Enter)]
                    .into_iter()
                    .find(|it| it.0 == key)
                    .map_or(KeyCode::Char(key), |it| it.1);
                handle(Event::Key(code.into()), &mut screen, &control);
            }
            let mut status = control.status().clone();
            (status.plan, status.task) = (Plan::parse(PLAN), Some(("Split ж 字".into(), 0)));
            (status.activity, status.tokens_a_second) = ("writing".into(), Some(7.25));
            let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
            terminal.draw(|frame| screen.draw(frame, &status)).unwrap();
            seen += &format!("After {keys:?}:\n{}\n", terminal.backend());
        }
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/src/cli/project/screens.txt");
        if std::env::var("CLAW_SNAPSHOTS").is_ok_and(|it| it == "write") {
            std::fs::write(path, &seen).unwrap();
        }
        assert!(seen == std::fs::read_to_string(path).unwrap(), "{seen}");
        assert!(control.status().is_paused && control.status().prompts == ["Add a README"]);
    }
}
