//! The windows of an X server: their list and focus by EWMH, keys by XTEST, and their pixels.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use x11rb::connection::Connection;
use x11rb::protocol::xproto::{
    AtomEnum, ClientMessageEvent, ConnectionExt, EventMask, GetPropertyReply, ImageFormat, ImageOrder, KEY_PRESS_EVENT,
    KEY_RELEASE_EVENT,
};
use x11rb::protocol::xtest::ConnectionExt as _;
use x11rb::rust_connection::RustConnection;
use x11rb::wrapper::ConnectionExt as _;

use crate::keys::{Chord, Key};
use claw_chat::Image;

const GLANCE: Duration = Duration::from_millis(20);
const FOCUS_GLANCES: usize = 100;
const MAX_PROPERTY_WORDS: u32 = 4096;
/// The source of a request that the user has asked for, which a window manager does not second-guess.
const PAGER: u32 = 2;

pub struct Display {
    connection: RustConnection,
    root: u32,
}

pub struct Client {
    pub id: u32,
    pub title: String,
    pub class: String,
    pub process: Option<u32>,
}

impl Display {
    pub fn open() -> anyhow::Result<Self> {
        let (connection, screen) = RustConnection::connect(None)?;
        Ok(Self { root: connection.setup().roots.get(screen).context("the display has no screen")?.root, connection })
    }

    pub fn windows(&self) -> anyhow::Result<Vec<Client>> {
        let client = |id| -> anyhow::Result<Client> {
            let title = Some(self.text(id, "_NET_WM_NAME")?).filter(|title| !title.is_empty());
            Ok(Client {
                id,
                title: title.map_or_else(|| self.text(id, "WM_NAME"), Ok)?,
                class: self.text(id, "WM_CLASS")?.split('\0').next().unwrap_or_default().to_owned(),
                process: self.numbers(id, "_NET_WM_PID")?.first().copied(),
            })
        };
        Ok(self.numbers(self.root, "_NET_CLIENT_LIST")?.into_iter().filter_map(|id| client(id).ok()).collect())
    }

    pub fn focus(&self, window: u32) -> anyhow::Result<()> {
        let request = ClientMessageEvent::new(32, window, self.atom("_NET_ACTIVE_WINDOW")?, [PAGER, 0, 0, 0, 0]);
        let mask = EventMask::SUBSTRUCTURE_REDIRECT | EventMask::SUBSTRUCTURE_NOTIFY;
        self.connection.send_event(false, self.root, mask, request)?;
        for _ in 0..FOCUS_GLANCES {
            if self.has_focus(window)? {
                return Ok(());
            }
            std::thread::sleep(GLANCE);
        }
        bail!("the window does not get the focus")
    }

    /// Presses the keys in the window. It stops if another window gets the focus, since the keys would go there.
    pub fn press(&self, window: u32, chords: &[Chord]) -> anyhow::Result<()> {
        let (first, last) = (self.connection.setup().min_keycode, self.connection.setup().max_keycode);
        let mapping = self.connection.get_keyboard_mapping(first, last - first + 1)?.reply()?;
        let layout: Vec<_> =
            (first..=last).zip(mapping.keysyms.chunks(mapping.keysyms_per_keycode.max(1).into())).collect();
        let code_at =
            |level: usize, key: Key| layout.iter().find(|(_, symbols)| symbols.get(level) == Some(&keysym(key)));
        let spare = layout.iter().rev().find(|(_, symbols)| symbols.iter().all(|&symbol| symbol == 0)).map(|it| it.0);
        self.focus(window)?;
        for Chord { held, key } in chords {
            ensure!(self.has_focus(window)?, "another window has taken the focus, so not all keys were pressed");
            let shift = (code_at(0, *key).is_none() && code_at(1, *key).is_some()).then_some(Key::Shift);
            let codes: Option<Vec<_>> = held.iter().copied().chain(shift).map(|key| Some(code_at(0, key)?.0)).collect();
            let mut codes = codes.context("the keyboard lacks that modifier")?;
            match code_at(0, *key).or(code_at(1, *key)) {
                Some((code, _)) => self.strike(&[codes, vec![*code]].concat())?,
                // A character that the layout lacks is put on an unused key for a moment.
                None => {
                    let spare = spare.context("the keyboard lacks one of the characters")?;
                    codes.push(spare);
                    self.connection.change_keyboard_mapping(1, spare, 2, &[keysym(*key); 2])?;
                    self.strike(&codes)?;
                    std::thread::sleep(GLANCE * 3);
                    self.connection.change_keyboard_mapping(1, spare, 2, &[0; 2])?.check()?;
                }
            }
        }
        Ok(())
    }

    pub fn screenshot(&self, window: u32) -> anyhow::Result<Image> {
        let size = self.connection.get_geometry(window)?.reply()?;
        let pixels =
            self.connection.get_image(ImageFormat::Z_PIXMAP, window, 0, 0, size.width, size.height, !0)?.reply();
        let pixels = pixels.ok().context("the window is not wholly on the screen")?.data;
        let is_bgrx = self.connection.setup().image_byte_order == ImageOrder::LSB_FIRST
            && pixels.len() == usize::from(size.width) * usize::from(size.height) * 4;
        ensure!(is_bgrx, "the display does not have 24 bits of colour");
        let rgb = pixels.chunks_exact(4).flat_map(|pixel| [pixel[2], pixel[1], pixel[0]]).collect();
        Ok(Image::from_rgb(size.width.into(), size.height.into(), rgb)?)
    }

    /// Presses the keys in order, and lets them go in reverse.
    fn strike(&self, codes: &[u8]) -> anyhow::Result<()> {
        let presses = codes.iter().map(|&code| (KEY_PRESS_EVENT, code));
        for (kind, code) in presses.chain(codes.iter().rev().map(|&code| (KEY_RELEASE_EVENT, code))) {
            self.connection.xtest_fake_input(kind, code, 0, self.root, 0, 0, 0)?;
        }
        Ok(self.connection.sync()?)
    }

    fn has_focus(&self, window: u32) -> anyhow::Result<bool> {
        Ok(self.numbers(self.root, "_NET_ACTIVE_WINDOW")?.first() == Some(&window))
    }

    fn numbers(&self, window: u32, name: &str) -> anyhow::Result<Vec<u32>> {
        Ok(self.property(window, name)?.value32().into_iter().flatten().collect())
    }

    fn text(&self, window: u32, name: &str) -> anyhow::Result<String> {
        Ok(String::from_utf8_lossy(&self.property(window, name)?.value).into_owned())
    }

    fn property(&self, window: u32, name: &str) -> anyhow::Result<GetPropertyReply> {
        Ok(self
            .connection
            .get_property(false, window, self.atom(name)?, AtomEnum::ANY, 0, MAX_PROPERTY_WORDS)?
            .reply()?)
    }

    fn atom(&self, name: &str) -> anyhow::Result<u32> {
        Ok(self.connection.intern_atom(false, name.as_bytes())?.reply()?.atom)
    }
}

pub fn chord_for(character: char) -> Chord {
    let key = match character {
        '\n' => Key::Enter,
        '\t' => Key::Tab,
        other => Key::Character(other),
    };
    Chord { held: Vec::new(), key }
}

fn keysym(key: Key) -> u32 {
    match key {
        Key::Character(character @ (' '..='~' | '\u{a0}'..='\u{ff}')) => character.into(),
        Key::Character(character) => 0x0100_0000 + u32::from(character),
        Key::Function(number) => 0xffbd + u32::from(number),
        Key::Backspace => 0xff08,
        Key::Tab => 0xff09,
        Key::Enter => 0xff0d,
        Key::Escape => 0xff1b,
        Key::Home => 0xff50,
        Key::Left => 0xff51,
        Key::Up => 0xff52,
        Key::Right => 0xff53,
        Key::Down => 0xff54,
        Key::PageUp => 0xff55,
        Key::PageDown => 0xff56,
        Key::End => 0xff57,
        Key::Shift => 0xffe1,
        Key::Control => 0xffe3,
        Key::Alt => 0xffe9,
        Key::Meta => 0xffeb,
        Key::Delete => 0xffff,
    }
}
