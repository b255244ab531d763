//! macOS and Windows, through their own accessibility interfaces.

use std::time::Duration;

use anyhow::{Context, ensure};
use xa11y::{App, AppExt, Toggled};

use crate::keys::{Chord, Key};
use crate::view::{Element, MAX_ELEMENTS};
use claw_chat::Image;

#[derive(Clone)]
pub struct Window {
    pub application: String,
    pub title: String,
    root: Node,
}

#[derive(Clone)]
pub struct Node(xa11y::Element);

pub async fn windows() -> anyhow::Result<Vec<Window>> {
    let windows_of = |application: App| {
        let roots = application.windows().unwrap_or_default().into_iter();
        roots.map(move |root| Window {
            application: application.name.clone(),
            title: root.name.clone().unwrap_or_default(),
            root: Node(root),
        })
    };
    Ok(App::list()?.into_iter().flat_map(windows_of).collect())
}

impl Window {
    pub fn is_same(&self, other: &Self) -> bool {
        self.root.is_same(&other.root)
    }

    pub async fn elements(&self) -> anyhow::Result<Vec<Element>> {
        let (mut elements, mut pending) = (Vec::new(), self.root.0.children()?);
        pending.reverse();
        while let Some(node) = pending.pop().filter(|_| elements.len() < MAX_ELEMENTS) {
            if node.states.visible {
                pending.extend(node.children().unwrap_or_default().into_iter().rev());
                elements.push(Element {
                    role: node.role.to_snake_case().replace('_', " "),
                    name: node.name.clone().unwrap_or_default(),
                    value: node.value.clone().unwrap_or_default(),
                    is_checked: node.states.checked == Some(Toggled::On),
                    is_editable: node.states.enabled && node.states.editable,
                    is_clickable: node.states.enabled && node.actions.iter().any(|action| action == "press"),
                    node: Node(node),
                });
            }
        }
        Ok(elements)
    }

    pub fn focus(&self) -> anyhow::Result<()> {
        self.root.0.activate()?;
        let front = App::foreground(Duration::from_secs(2))?;
        ensure!(front.pid.is_some() && front.pid == self.root.0.pid(), "the window does not get the focus");
        Ok(())
    }

    pub fn press(&self, Chord { held, key }: &Chord) -> anyhow::Result<()> {
        self.focus()?;
        Ok(xa11y::input_sim()?.keyboard().chord(native(*key), &Vec::from_iter(held.iter().copied().map(native)))?)
    }

    pub fn type_text(&self, text: &str) -> anyhow::Result<()> {
        self.focus()?;
        Ok(xa11y::input_sim()?.keyboard().type_text(text)?)
    }

    pub fn screenshot(&self) -> anyhow::Result<Image> {
        let shot = xa11y::screenshot_element(&self.root.0).context("the window cannot be captured")?;
        let rgb = shot.pixels.chunks_exact(4).flat_map(|pixel| [pixel[0], pixel[1], pixel[2]]).collect();
        Ok(Image::from_rgb(shot.width, shot.height, rgb)?)
    }
}

impl Node {
    /// These systems have no lasting ids, so an element is known by its process, role and place.
    pub fn is_same(&self, other: &Self) -> bool {
        (self.0.pid(), self.0.role, self.0.bounds) == (other.0.pid(), other.0.role, other.0.bounds)
    }

    pub async fn click(&self) -> anyhow::Result<()> {
        Ok(self.0.press()?)
    }

    pub async fn fill(&self, text: &str) -> anyhow::Result<()> {
        Ok(self.0.set_value(text)?)
    }
}

fn native(key: Key) -> xa11y::Key {
    match key {
        Key::Character(' ') => xa11y::Key::Space,
        Key::Character(character) => xa11y::Key::Char(character),
        Key::Function(number) => xa11y::Key::F(number),
        Key::Shift => xa11y::Key::Shift,
        Key::Control => xa11y::Key::Ctrl,
        Key::Alt => xa11y::Key::Alt,
        Key::Meta => xa11y::Key::Meta,
        Key::Enter => xa11y::Key::Enter,
        Key::Escape => xa11y::Key::Escape,
        Key::Backspace => xa11y::Key::Backspace,
        Key::Tab => xa11y::Key::Tab,
        Key::Delete => xa11y::Key::Delete,
        Key::Up => xa11y::Key::ArrowUp,
        Key::Down => xa11y::Key::ArrowDown,
        Key::Left => xa11y::Key::ArrowLeft,
        Key::Right => xa11y::Key::ArrowRight,
        Key::Home => xa11y::Key::Home,
        Key::End => xa11y::Key::End,
        Key::PageUp => xa11y::Key::PageUp,
        Key::PageDown => xa11y::Key::PageDown,
    }
}
