//! What the user types while work goes on: messages for later, and the answers to questions.

use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use tokio::sync::oneshot;
use unicode_segmentation::UnicodeSegmentation;

use crate::text::{Line, spaces, style};

/// A question takes no keys from someone who is in the middle of a message, until they pause for this long.
const PAUSE: Duration = Duration::from_millis(1500);
const SHOWN_MESSAGES: usize = 3;
const SHOWN_BYTES: usize = 400;

/// Text that was typed during the work, and that nothing has read yet.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct TypedAhead {
    /// The messages that were ended with Enter.
    pub entered: Vec<String>,
    pub draft: String,
}

impl TypedAhead {
    /// Turns the entered messages back into a draft, so that they are not sent unless the user presses Enter again.
    pub fn hold_back(&mut self) {
        self.entered.push(std::mem::take(&mut self.draft));
        self.draft = std::mem::take(&mut self.entered).join("\n").trim_end_matches('\n').to_owned();
    }
}

#[derive(Default)]
pub struct Input {
    pub typed: TypedAhead,
    pub question: Option<Question>,
    last_key: Option<Instant>,
}

pub struct Question {
    prompt: Line,
    /// The answer so far. It is `None` until the question is shown, and until then keys go to the draft.
    answer: Option<String>,
    reply: oneshot::Sender<String>,
}

impl Input {
    pub fn ask(&mut self, prompt: Line) -> oneshot::Receiver<String> {
        let (reply, answer) = oneshot::channel();
        self.question = Some(Question { prompt, answer: None, reply });
        answer
    }

    /// Notes that every key so far has been read. Only now may a question be shown, so that no key that was typed
    /// before it can answer it.
    pub fn catch_up(&mut self, now: Instant) {
        let is_typing = !self.typed.draft.is_empty() && self.last_key.is_some_and(|at| now - at < PAUSE);
        if let Some(question) = self.question.as_mut().filter(|_| !is_typing) {
            question.answer.get_or_insert_default();
        }
    }

    pub fn is_asking(&self) -> bool {
        self.question.as_ref().is_some_and(|question| question.answer.is_some())
    }

    /// Takes a key or a paste. Once a question is answered, returns it with its answer, to be printed.
    pub fn take(&mut self, event: &Event, now: Instant) -> Option<Line> {
        self.last_key = Some(now);
        let Some(answer) = self.question.as_mut().and_then(|question| question.answer.as_mut()) else {
            edit(&mut self.typed.draft, event);
            if is_enter(event) {
                let message = std::mem::take(&mut self.typed.draft);
                self.typed.entered.extend(Some(message.trim().to_owned()).filter(|it| !it.is_empty()));
            }
            return None;
        };
        edit(answer, event);
        if !(is_enter(event) || answer.is_empty() && is_control(event, 'd')) {
            return None;
        }
        let Question { prompt, answer, reply } = self.question.take()?;
        let line = prompt.with(answer.as_deref()?, style::PLAIN);
        drop(reply.send(answer?));
        Some(line)
    }

    pub fn rows(&self, width: usize) -> Vec<Line> {
        if let Some(Question { prompt, answer: Some(answer), .. }) = &self.question {
            return prompt.clone().then(&with_cursor(answer)).wrapped(width);
        }
        let TypedAhead { entered, draft } = &self.typed;
        let waiting = |message: &String| Line::new("next: ", style::DIM).with(&tail(message), style::DIM);
        let mut rows: Vec<_> = entered[entered.len().saturating_sub(SHOWN_MESSAGES)..].iter().map(waiting).collect();
        if !draft.is_empty() {
            rows.extend(with_cursor(draft).hanging(&Line::new(">>> ", style::BOLD), &spaces(4), width));
        }
        rows
    }
}

/// Returns the end of a text that is being typed, with a block where the cursor would be.
pub fn with_cursor(text: &str) -> Line {
    Line::new(&tail(text), style::PLAIN).with("█", style::DIM)
}

fn tail(text: &str) -> String {
    let start = text.ceil_char_boundary(text.len().saturating_sub(SHOWN_BYTES));
    format!("{}{}", if start > 0 { "…" } else { "" }, text[start..].replace('\n', "↵"))
}

/// Applies a key or a paste to the end of `text`.
pub fn edit(text: &mut String, event: &Event) {
    let (code, modifiers) = match event {
        Event::Key(KeyEvent { code, modifiers, .. }) => (*code, modifiers.difference(KeyModifiers::SHIFT)),
        Event::Paste(pasted) => return text.push_str(&pasted.replace("\r\n", "\n").replace('\r', "\n")),
        _ => return,
    };
    match (modifiers, code) {
        (KeyModifiers::NONE, KeyCode::Backspace) | (KeyModifiers::CONTROL, KeyCode::Char('h')) => {
            text.truncate(text.grapheme_indices(true).next_back().map_or(0, |(start, _)| start));
        }
        (KeyModifiers::CONTROL, KeyCode::Char('w')) => {
            text.truncate(text.trim_end().trim_end_matches(|it: char| !it.is_whitespace()).len());
        }
        (KeyModifiers::CONTROL, KeyCode::Char('u')) => text.clear(),
        (KeyModifiers::ALT, KeyCode::Enter) => text.push('\n'),
        (KeyModifiers::CONTROL | KeyModifiers::ALT, _) => {}
        // Windows reports AltGr as Ctrl and Alt together.
        (_, KeyCode::Char(character)) => text.push(character),
        _ => {}
    }
}

/// An Enter that was typed before raw mode began arrives as Ctrl-J.
pub fn is_enter(event: &Event) -> bool {
    matches!(event, Event::Key(KeyEvent { code: KeyCode::Enter, modifiers: KeyModifiers::NONE, .. }))
        || is_control(event, 'j')
}

pub fn is_control(event: &Event, letter: char) -> bool {
    matches!(event, Event::Key(key) if key.modifiers == KeyModifiers::CONTROL && key.code == KeyCode::Char(letter))
}

/// True for Esc and Ctrl-C.
pub fn is_stop(event: &Event) -> bool {
    matches!(event, Event::Key(KeyEvent { code: KeyCode::Esc, .. })) || is_control(event, 'c')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn press(input: &mut Input, keys: &str, now: Instant) {
        for key in keys.chars() {
            let code = if key == '\r' { KeyCode::Enter } else { KeyCode::Char(key) };
            input.take(&Event::Key(code.into()), now);
        }
    }

    #[test]
    fn keys_that_were_waiting_when_a_question_came_do_not_answer_it() {
        let (mut input, now) = (Input::default(), Instant::now());
        let mut answer = input.ask(Line::default());
        press(&mut input, "y\r", now);
        input.catch_up(now);
        press(&mut input, "n\r", now);
        assert_eq!(answer.try_recv().unwrap(), "n");
        assert_eq!(input.typed.entered, ["y"]);
    }

    #[test]
    fn a_question_waits_for_a_pause_in_a_message() {
        let (mut input, now) = (Input::default(), Instant::now());
        press(&mut input, "do it toda", now);
        let _answer = input.ask(Line::default());
        input.catch_up(now);
        press(&mut input, "y", now);
        input.catch_up(now + PAUSE);
        assert!(input.is_asking());
        assert_eq!(input.typed.draft, "do it today");
    }

    #[test]
    fn a_pasted_newline_does_not_answer() {
        let (mut input, now) = (Input::default(), Instant::now());
        let mut answer = input.ask(Line::default());
        input.catch_up(now);
        input.take(&Event::Paste("y\r".into()), now);
        assert!(answer.try_recv().is_err());
    }
}
