//! Linux: AT-SPI for the elements, on X11 and Wayland, and X11 for focus, keys and screenshots. Both are spoken over
//! their sockets, so claw links no desktop library.

mod atspi;
mod x11;

use anyhow::{Context, bail};

use crate::keys::Chord;
use crate::view::Element;
pub use atspi::Node;
use claw_chat::Image;
use x11::Display;

#[derive(Clone)]
pub struct Window {
    pub application: String,
    pub title: String,
    /// The root of its accessibility tree, if it has one.
    root: Option<Node>,
    /// Its id, if it is on an X server.
    id: Option<u32>,
}

pub async fn windows() -> anyhow::Result<Vec<Window>> {
    let (accessible, listed) = match (atspi::windows().await, Display::open().and_then(|display| display.windows())) {
        (Err(_), Err(_)) => bail!("there is no desktop here, with neither an accessibility bus nor an X server"),
        (accessible, listed) => (accessible.unwrap_or_default(), listed.unwrap_or_default()),
    };
    let mut listed: Vec<_> = listed;
    let mut windows = Vec::new();
    for atspi::Frame { application, title, process, root } in accessible {
        // A page can give its window any title, so keys go only to a window of the same process.
        let twin = listed.iter().position(|it| it.title == title && it.process.is_some() && it.process == process);
        windows.push(Window { application, title, root: Some(root), id: twin.map(|at| listed.remove(at).id) });
    }
    windows.extend(listed.into_iter().map(|it| Window {
        application: it.class,
        title: it.title,
        root: None,
        id: Some(it.id),
    }));
    Ok(windows)
}

impl Window {
    pub fn is_same(&self, other: &Self) -> bool {
        self.root
            .as_ref()
            .zip(other.root.as_ref())
            .map_or(self.id.is_some() && self.id == other.id, |(a, b)| a.is_same(b))
    }

    pub async fn elements(&self) -> anyhow::Result<Vec<Element>> {
        match &self.root {
            Some(root) => root.elements().await,
            None => Ok(Vec::new()),
        }
    }

    pub fn focus(&self) -> anyhow::Result<()> {
        let id = self.x11_id()?;
        Display::open()?.focus(id)
    }

    pub fn press(&self, chord: &Chord) -> anyhow::Result<()> {
        let id = self.x11_id()?;
        Display::open()?.press(id, std::slice::from_ref(chord))
    }

    pub fn type_text(&self, text: &str) -> anyhow::Result<()> {
        let id = self.x11_id()?;
        Display::open()?.press(id, &Vec::from_iter(text.chars().map(x11::chord_for)))
    }

    pub fn screenshot(&self) -> anyhow::Result<Image> {
        let id = self.x11_id()?;
        Display::open()?.screenshot(id)
    }

    fn x11_id(&self) -> anyhow::Result<u32> {
        self.id.context("this window is not on X11, so it takes only window_read, window_click and window_fill")
    }
}
