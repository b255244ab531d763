//! A window as the model reads it: its texts, and a number for each element that can be operated.

use super::system::{Node, Window};

/// The most elements that are read of one window, which bounds the time that a huge list takes.
pub const MAX_ELEMENTS: usize = 1500;
const MAX_NAME_CHARACTERS: usize = 200;
const MAX_VALUE_CHARACTERS: usize = 1000;

#[derive(Clone)]
pub struct Element {
    pub role: String,
    pub name: String,
    pub value: String,
    pub is_checked: bool,
    pub is_editable: bool,
    pub is_clickable: bool,
    pub node: Node,
}

/// The window that was read last. The numbers in a call refer to it.
#[derive(Clone)]
pub struct View {
    pub window: Window,
    pub elements: Vec<Element>,
}

impl Element {
    pub fn label(&self) -> String {
        let role = if self.is_editable { "text field" } else { &self.role };
        if self.name.is_empty() {
            role.to_owned()
        } else {
            format!("{role} {}", quoted(&self.name, MAX_NAME_CHARACTERS))
        }
    }

    fn is_operable(&self) -> bool {
        self.is_editable || self.is_clickable
    }
}

impl Window {
    pub fn label(&self) -> String {
        format!(
            "{} ({:.60})",
            quoted(&self.title, MAX_NAME_CHARACTERS),
            self.application.replace(char::is_control, " ")
        )
    }
}

impl View {
    pub fn element(&self, number: usize) -> Option<&Element> {
        self.elements.iter().filter(|element| element.is_operable()).nth(number.checked_sub(1)?)
    }

    pub fn text(&self, max_bytes: usize) -> String {
        let (mut text, mut number) = (format!("Window {}", self.window.label()), 0);
        for element @ Element { name, value, .. } in &self.elements {
            let shown = if value.is_empty() { name } else { value };
            let line = if element.is_operable() {
                number += 1;
                let has_value = element.is_editable || !value.is_empty() && value != name;
                let value =
                    if has_value { format!(" = {}", quoted(value, MAX_VALUE_CHARACTERS)) } else { String::new() };
                format!("[{number}] {}{value}{}", element.label(), if element.is_checked { " (checked)" } else { "" })
            } else if shown.is_empty() {
                continue;
            } else {
                quoted(shown, MAX_VALUE_CHARACTERS)
            };
            if text.len() + line.len() >= max_bytes {
                return text + "\n(The window has more than is shown.)";
            }
            text = text + "\n" + &line;
        }
        text
    }
}

/// Quotes a text from the screen, so that it cannot pose as another element.
pub fn quoted(text: &str, max_characters: usize) -> String {
    serde_json::Value::from(format!("{text:.max_characters$}")).to_string()
}
