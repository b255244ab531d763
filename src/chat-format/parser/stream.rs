//! The input stream from which parsers read a reply, left to right, while it is being generated.
//!
//! A parser is an `async fn` that awaits this stream, so it reads like the grammar and works with any chunk boundaries.
//! No async runtime is involved: [`Parser`] polls it once per chunk.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_util::future::LocalBoxFuture;

use crate::schema::Schema;
use crate::shape::Shape;
use claw_chat::Event;

/// The unparsed text of a reply, and the events that the parser has emitted for it.
pub struct Stream {
    pub shape: Arc<Shape>,
    unread: RefCell<String>,
    ended: Cell<bool>,
    events: RefCell<Vec<Event>>,
    calls_opened: Cell<usize>,
    is_in_call: Cell<bool>,
}

/// Runs an async parser by polling it once for each chunk of text.
pub struct Parser<T> {
    stream: Rc<Stream>,
    reading: LocalBoxFuture<'static, T>,
    outcome: Option<T>,
}

impl<T> Parser<T> {
    pub fn new(shape: Arc<Shape>, read: impl AsyncFnOnce(&Stream) -> T + 'static) -> Self {
        let stream = Rc::new(Stream {
            shape,
            unread: RefCell::default(),
            ended: false.into(),
            events: Vec::new().into(),
            calls_opened: 0.into(),
            is_in_call: false.into(),
        });
        let shared = Rc::clone(&stream);
        Self { stream, reading: Box::pin(async move { read(&shared).await }), outcome: None }
    }

    pub fn push(&mut self, text: &str) -> Vec<Event> {
        if self.outcome.is_none() {
            self.stream.unread.borrow_mut().push_str(text);
            if let Poll::Ready(outcome) = self.reading.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                self.outcome = Some(outcome);
            }
        }
        self.stream.events.take()
    }

    /// Signals the end of the input and returns the remaining events. The parser has an outcome afterwards.
    pub fn end(&mut self) -> Vec<Event> {
        self.stream.ended.set(true);
        self.push("")
    }

    pub fn outcome(&self) -> Option<&T> {
        self.outcome.as_ref()
    }
}

/// Methods that read the input.
impl Stream {
    /// Runs `attempt` on the unread text after each chunk until it returns `Some`, which it must do once the input
    /// ends.
    async fn wait<T>(&self, mut attempt: impl FnMut(&mut String, bool) -> Option<T>) -> T {
        poll_fn(|_| attempt(&mut self.unread.borrow_mut(), self.ended.get()).map_or(Poll::Pending, Poll::Ready)).await
    }

    /// Whether `literal` comes next.
    pub async fn sees(&self, literal: &str) -> bool {
        self.wait(|unread, ended| {
            let undecided = !ended && unread.len() < literal.len() && literal.starts_with(unread.as_str());
            (!undecided).then(|| unread.starts_with(literal))
        })
        .await
    }

    pub async fn sees_any(&self, literals: &[impl AsRef<str>]) -> bool {
        for literal in literals {
            if self.sees(literal.as_ref()).await {
                return true;
            }
        }
        false
    }

    /// Returns at least the next `bytes` bytes, or all that is left, without consuming them.
    pub async fn peek(&self, bytes: usize) -> String {
        self.wait(|unread, ended| {
            (ended || unread.len() >= bytes).then(|| unread[..unread.ceil_char_boundary(bytes)].into())
        })
        .await
    }

    /// Consumes `seen`, which the caller has just found at the start of the unread text.
    pub fn skip(&self, seen: &str) {
        self.unread.borrow_mut().drain(..seen.len());
    }

    /// Consumes white space and returns it.
    pub async fn space(&self) -> String {
        let mut space = String::new();
        self.wait(|unread, ended| {
            let length = unread.len() - unread.trim_ascii_start().len();
            space.extend(unread.drain(..length));
            (ended || !unread.is_empty()).then_some(())
        })
        .await;
        space
    }

    /// Consumes white space, and then `literal` if it comes next. Returns true if it did come next.
    pub async fn eat(&self, literal: &str) -> bool {
        self.space().await;
        let seen = self.sees(literal).await;
        if seen {
            self.skip(literal);
        }
        seen
    }

    pub async fn expect(&self, literal: &str) -> Option<()> {
        self.eat(literal).await.then_some(())
    }

    pub async fn expect_each(&self, literals: &[&str]) -> Option<()> {
        for literal in literals {
            self.expect(literal).await?;
        }
        Some(())
    }

    /// Passes text to `sink` up to the first marker to be completed, and returns that marker's index without consuming
    /// it. Returns `None` if the input ends first.
    pub async fn until(&self, markers: &[impl AsRef<str>], mut sink: impl FnMut(&str)) -> Option<usize> {
        let markers = || markers.iter().map(AsRef::as_ref);
        self.wait(|unread, ended| {
            let spans = markers()
                .enumerate()
                .filter_map(|(index, marker)| unread.find(marker).map(|start| (start + marker.len(), start, index)));
            let (length, found) = match spans.min() {
                Some((_, start, index)) => (start, Some(Some(index))),
                None if ended => (unread.len(), Some(None)),
                None => {
                    let mut starts = unread.char_indices().map(|(start, _)| start);
                    let begun = starts.find(|&start| markers().any(|marker| marker.starts_with(&unread[start..])));
                    (begun.unwrap_or(unread.len()), None)
                }
            };
            if length > 0 {
                sink(unread.drain(..length).as_str());
            }
            found
        })
        .await
    }

    /// Passes text to `sink` up to and including the first character that `is_last` accepts. Returns `None` if the
    /// input ends first.
    pub async fn through(&self, mut is_last: impl FnMut(char) -> bool, mut sink: impl FnMut(&str)) -> Option<()> {
        self.wait(|unread, ended| {
            let last = unread.char_indices().find(|&(_, character)| is_last(character));
            let length = last.map_or(unread.len(), |(start, character)| start + character.len_utf8());
            sink(unread.drain(..length).as_str());
            (last.is_some() || ended).then_some(last.map(drop))
        })
        .await
    }

    /// Consumes and returns the text before the first of `ends`, which stays unread.
    pub async fn word(&self, ends: &[&str]) -> Option<String> {
        let mut word = String::new();
        self.until(ends, |text| word.push_str(text)).await?;
        Some(word)
    }

    /// Returns the text before `end`, and consumes both.
    pub async fn field(&self, end: &str) -> Option<String> {
        let field = self.word(&[end]).await?;
        self.skip(end);
        Some(field)
    }
}

/// Methods that emit events.
impl Stream {
    pub fn emit(&self, event: Event) {
        self.events.borrow_mut().push(event);
    }

    /// Emits the start of a tool call and returns the tool's schema. Returns `None` if `name` is not a declared tool.
    pub fn open_call(&self, name: &str) -> Option<&Schema> {
        let tool = self.shape.tool(name)?;
        let id: String = std::iter::repeat_with(fastrand::alphanumeric).take(24).collect();
        self.emit(Event::CallStart { id: format!("call_{id}"), name: name.to_owned() });
        self.calls_opened.update(|count| count + 1);
        self.is_in_call.set(true);
        Some(&tool.schema)
    }

    pub fn calls_opened(&self) -> usize {
        self.calls_opened.get()
    }

    pub fn write_arguments(&self, json: &str) {
        if !json.is_empty() {
            self.emit(Event::CallArguments(json.to_owned()));
        }
    }

    pub fn close_call(&self) -> Option<()> {
        if self.is_in_call.take() {
            self.emit(Event::CallEnd);
        }
        Some(())
    }
}
