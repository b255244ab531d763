//! One note in the memory.

use std::fmt;

pub const MAX_NOTE_BYTES: usize = 1000;

/// A note, which is one line of a memory file.
#[derive(Debug, Clone, PartialEq)]
pub struct Note {
    /// The note's id in the index. A note that was indexed later has a higher id.
    pub id: i64,
    /// Path of the note's file, relative to the home.
    pub path: String,
    pub text: String,
}

/// Formats a note with its day or month, so that a model can tell which of two notes is newer.
impl fmt::Display for Note {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = crate::text::start_of(&self.text, MAX_NOTE_BYTES);
        match regex!(r"\b\d{4}-\d\d(?:-\d\d)?\b").find(&self.path) {
            Some(date) => write!(formatter, "{text} ({})", date.as_str()),
            None => formatter.write_str(text),
        }
    }
}
