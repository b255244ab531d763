//! The line editor of the chat.

mod completion;
mod files;
mod history;
mod setup;

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use reedline::{EditCommand, Reedline, Signal};

use crate::device::Stream;
use crate::external_editor;
use crate::input::TypedAhead;
use crate::modes::{self, Restorer, StdoutOnTerminal};
use crate::screen::Screen;
use crate::text::style;
use claw_util::locked;
use completion::Candidates;
pub use completion::Command;
use files::Files;
use history::HistoryFile;
use setup::{FENCE, OPEN_EDITOR, Prompt};

/// The lines of a chat's help that explain the keys.
pub const KEYS: &str = "\
Tab        Complete a /command, its argument, or an @file
Alt-Enter  Start a new line; so does Enter between \"\"\" and \"\"\"
Ctrl-G     Write the message in $EDITOR
Up         Bring back an earlier message; Ctrl-R searches them
Esc        Stop the turn and keep its work; so does Ctrl-C
During a turn, a line that you type goes to the model.";

#[derive(Debug, PartialEq)]
pub enum Typed {
    Line(String),
    /// The user pressed Ctrl-C.
    Interrupted,
    /// The user pressed Ctrl-D.
    Eof,
}

pub struct Editor {
    /// `None` on a terminal that cannot be drawn on, which edits its lines by itself.
    reedline: Option<Reedline>,
    history: HistoryFile,
    candidates: Arc<Mutex<Candidates>>,
    queued: VecDeque<String>,
}

impl Editor {
    pub fn new(history_file: PathBuf) -> Self {
        let history = HistoryFile(history_file);
        let candidates = Arc::<Mutex<Candidates>>::default();
        let reedline = Stream::Err.is_rich().then(|| setup::reedline(history.load(), candidates.clone()));
        Self { reedline, history, candidates, queued: VecDeque::new() }
    }

    pub fn set_commands(&mut self, commands: Vec<Command>) {
        locked(&self.candidates).commands = commands;
    }

    /// Sets the folder whose files complete an `@`.
    pub fn set_folder(&mut self, folder: &Path) {
        locked(&self.candidates).files = Files::new(folder);
    }

    /// Takes what was typed during a turn. The next reads return its messages, and then start with its draft.
    pub fn queue(&mut self, TypedAhead { entered, draft }: TypedAhead) {
        self.queued.extend(entered);
        if let Some(reedline) = self.reedline.as_mut().filter(|_| !draft.is_empty()) {
            reedline.run_edit_commands(&[EditCommand::InsertString(draft)]);
        }
    }

    /// Reads a message. If the future is dropped, the terminal is restored, and the editor must not be used again.
    pub async fn read(&mut self, prompt: &str) -> io::Result<Typed> {
        locked(&self.candidates).files.forget();
        let typed = match self.queued.pop_front() {
            Some(message) => {
                Screen::default().say(&format!("{prompt}{message}"), style::PLAIN);
                self.reedline.iter_mut().for_each(|reedline| history::remember(reedline.history_mut(), &message));
                Typed::Line(message)
            }
            None => match self.read_keys(prompt).await {
                Some(typed) => typed,
                None => {
                    let prompt = prompt.to_owned();
                    tokio::task::spawn_blocking(move || read_lines(&prompt)).await??
                }
            },
        };
        let Typed::Line(line) = typed else { return Ok(typed) };
        let message = setup::unfenced(&line).unwrap_or(&line);
        // The chat also has to work with a read-only home folder.
        drop(self.history.append(message));
        Ok(Typed::Line(message.to_owned()))
    }

    /// Returns `None` if the terminal does not work with the line editor, which is then not tried again.
    async fn read_keys(&mut self, prompt: &str) -> Option<Typed> {
        loop {
            let (mut reedline, prompt) = (self.reedline.take()?, Prompt(prompt.to_owned()));
            let signal;
            (signal, reedline) = {
                let _stdout = StdoutOnTerminal::new().ok()?;
                let _restorer = Restorer;
                tokio::task::spawn_blocking(move || (reedline.read_line(&prompt), reedline)).await.ok()?
            };
            let signal = signal.ok()?;
            let reedline = self.reedline.insert(reedline);
            match signal {
                Signal::Success(line) => return Some(Typed::Line(line)),
                Signal::CtrlD => return Some(Typed::Eof),
                Signal::HostCommand(command) if command == OPEN_EDITOR => edit_outside(reedline).await,
                Signal::HostCommand(_) => modes::suspend(),
                _ => return Some(Typed::Interrupted),
            }
        }
    }
}

async fn edit_outside(reedline: &mut Reedline) {
    match external_editor::edit("message.md", reedline.current_buffer_contents()).await {
        Ok(text) => {
            let text = text.trim_end().replace("\r\n", "\n");
            reedline.run_edit_commands(&[EditCommand::Clear, EditCommand::InsertString(text)]);
        }
        Err(error) => Screen::default().say(&format!("\nerror: {error}"), style::PLAIN),
    }
}

/// Reads a message with the terminal's own line editing.
fn read_lines(prompt: &str) -> io::Result<Typed> {
    let mut text = String::new();
    loop {
        Stream::Err.write(if text.is_empty() { prompt } else { "... " });
        if io::stdin().read_line(&mut text)? == 0 {
            return Ok(Typed::Eof);
        } else if !text.starts_with(FENCE) || setup::unfenced(&text).is_some() {
            return Ok(Typed::Line(text.trim_end_matches(['\r', '\n']).to_owned()));
        }
    }
}
