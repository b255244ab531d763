//! Asks the user to choose from a list, or between yes and no.

use std::io;
use std::time::Duration;

use crossterm::event::{Event, KeyCode};

use crate::device::{self, Features, Stream};
use crate::fuzzy;
use crate::input::{edit, is_control, is_enter, is_stop, with_cursor};
use crate::keyboard::next_event;
use crate::live::LiveRows;
use crate::modes::{self, Restorer};
use crate::screen::Screen;
use crate::text::{Line, spaces, style};

const SHOWN_ITEMS: usize = 10;
const POLL_TIME: Duration = Duration::from_millis(15);

#[derive(Debug, Clone)]
pub struct Item {
    pub label: String,
    pub detail: String,
}

/// Returns the answer to a question of yes or no, or `None` if there is no terminal to ask on.
pub async fn confirm(question: &str, default: bool) -> Option<bool> {
    let answer = Screen::default().ask(question, if default { "Y/n" } else { "y/N" }).await?;
    // Ctrl-D gives no newline, and never means yes.
    let is_default = answer.trim().is_empty() && !answer.is_empty();
    Some(if is_default { default } else { matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") })
}

/// Returns the position of the item that the user chooses, or `None` if they choose none.
pub async fn pick(title: &str, items: &[Item]) -> Option<usize> {
    if !Stream::Err.is_rich() {
        return pick_by_number(title, items).await;
    }
    let mut picker = Picker { title, items, query: String::new(), matches: (0..items.len()).collect(), selected: 0 };
    picker.run().await.ok().flatten()
}

async fn pick_by_number(title: &str, items: &[Item]) -> Option<usize> {
    let mut screen = Screen::default();
    for (index, Item { label, detail }) in items.iter().enumerate() {
        screen.print(Stream::Err, &[Line::new(&format!("{:3}. {label}  {detail}", index + 1), style::PLAIN)]);
    }
    let number: usize = screen.ask(title, "a number").await?.trim().parse().ok()?;
    number.checked_sub(1).filter(|&index| index < items.len())
}

struct Picker<'a> {
    title: &'a str,
    items: &'a [Item],
    query: String,
    /// The positions of the items that match the query.
    matches: Vec<usize>,
    /// A position in `matches`.
    selected: usize,
}

impl Picker<'_> {
    async fn run(&mut self) -> io::Result<Option<usize>> {
        let _restorer = Restorer;
        let mut live = LiveRows::new(Features::detect());
        loop {
            modes::take_keys()?;
            live.show(&self.rows());
            let event = loop {
                match next_event(Duration::ZERO)? {
                    Some(event) => break event,
                    None => tokio::time::sleep(POLL_TIME).await,
                }
            };
            if is_stop(&event) || is_control(&event, 'd') {
                return Ok(None);
            } else if is_enter(&event) && !self.matches.is_empty() {
                return Ok(Some(self.matches[self.selected]));
            } else if is_control(&event, 'z') {
                live.show(&[]);
                modes::suspend();
            } else {
                self.take(&event);
            }
        }
    }

    fn take(&mut self, event: &Event) {
        let last = self.matches.len().saturating_sub(1);
        self.selected = match event.as_key_event().map(|key| key.code) {
            Some(KeyCode::Up | KeyCode::BackTab) => self.selected.checked_sub(1).unwrap_or(last),
            Some(KeyCode::Down | KeyCode::Tab) => (self.selected + 1) % (last + 1),
            Some(KeyCode::PageUp) => self.selected.saturating_sub(SHOWN_ITEMS),
            Some(KeyCode::PageDown) => (self.selected + SHOWN_ITEMS).min(last),
            _ if event.is_resize() => self.selected,
            _ => {
                edit(&mut self.query, event);
                let texts = self.items.iter().map(|Item { label, detail }| format!("{label} {detail}"));
                self.matches = fuzzy::rank(&self.query, texts);
                0
            }
        };
    }

    fn rows(&self) -> Vec<Line> {
        let count = SHOWN_ITEMS.min(device::height().saturating_sub(3)).max(1);
        let label = |index: usize| Line::new(&self.items[index].label, style::PLAIN).clipped(device::width() * 2 / 3);
        let shown = self.matches.iter().enumerate().skip(self.selected / count * count).take(count);
        let label_width = shown.clone().map(|(_, &index)| label(index).width()).fold(0, usize::max);
        let row = |(position, &index): (usize, &usize)| {
            let padding = spaces(label_width - label(index).width() + 2);
            let line = match position == self.selected {
                true => Line::new("> ", style::PLAIN).then(&label(index)).restyled(|_| style::CYAN.bold()),
                false => spaces(2).then(&label(index)),
            };
            line.then(&padding).with(&self.items[index].detail, style::DIM)
        };
        let query = Line::new(&format!("{}: ", self.title), style::BOLD).then(&with_cursor(&self.query));
        let help =
            format!("{} of {} · type to search · Enter takes · Esc leaves", self.matches.len(), self.items.len());
        query.wrapped(device::width()).into_iter().chain(shown.map(row)).chain([Line::new(&help, style::DIM)]).collect()
    }
}
