//! Key combinations, as a model writes them.

use claw_tools::ToolError;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Key {
    Character(char),
    Function(u8),
    Shift,
    Control,
    Alt,
    Meta,
    Enter,
    Escape,
    Backspace,
    Tab,
    Delete,
    Up,
    Down,
    Left,
    Right,
    Home,
    End,
    PageUp,
    PageDown,
}

/// A key, and the modifiers that are held while it is pressed.
#[derive(Debug, Clone, PartialEq)]
pub struct Chord {
    pub held: Vec<Key>,
    pub key: Key,
}

impl Chord {
    /// Parses a combination such as `ctrl+shift+s`, in any letter case.
    pub fn parse(text: &str) -> Result<Self, ToolError> {
        let unknown =
            || ToolError::Argument { name: "keys", expected: "one key or combination, such as Enter or ctrl+s" };
        let keys: Option<Vec<_>> = text.split('+').map(|name| Key::named(&name.trim().to_lowercase())).collect();
        let mut held = keys.ok_or_else(unknown)?;
        let key = held.pop().ok_or_else(unknown)?;
        let are_modifiers = held.iter().all(|key| matches!(key, Key::Shift | Key::Control | Key::Alt | Key::Meta));
        are_modifiers.then_some(Self { held, key }).ok_or_else(unknown)
    }
}

impl Key {
    fn named(name: &str) -> Option<Self> {
        Some(match name.replace(['_', ' '], "").trim_start_matches("arrow") {
            "shift" => Self::Shift,
            "ctrl" | "control" => Self::Control,
            "alt" | "option" => Self::Alt,
            "meta" | "cmd" | "command" | "super" | "win" => Self::Meta,
            "enter" | "return" => Self::Enter,
            "esc" | "escape" => Self::Escape,
            "backspace" => Self::Backspace,
            "tab" => Self::Tab,
            "del" | "delete" => Self::Delete,
            "up" => Self::Up,
            "down" => Self::Down,
            "left" => Self::Left,
            "right" => Self::Right,
            "home" => Self::Home,
            "end" => Self::End,
            "pageup" => Self::PageUp,
            "pagedown" => Self::PageDown,
            "space" => Self::Character(' '),
            "plus" => Self::Character('+'),
            _ if let Ok(character) = name.parse() => Self::Character(character),
            _ => Self::Function(name.strip_prefix('f')?.parse().ok().filter(|number| (1..=12).contains(number))?),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_combination_is_modifiers_and_then_one_key() {
        let save = Chord { held: vec![Key::Control, Key::Shift], key: Key::Character('s') };
        assert_eq!(Chord::parse("Ctrl + SHIFT+S"), Ok(save));
        assert_eq!(Chord::parse("F5").map(|chord| chord.key), Ok(Key::Function(5)));
        assert_eq!(["", "a+b", "ctrl+", "f99", "hello"].into_iter().find(|text| Chord::parse(text).is_ok()), None);
    }
}
