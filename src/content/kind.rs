//! The kinds of file, each of which has its own reader.

use super::file::extension;
use super::{code, documents, tables};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    Code,
    Document(documents::Format),
    Table(tables::Format),
}

impl Kind {
    pub fn of(path: &str) -> Self {
        let extension = extension(path);
        let code = code::is_code(&extension).then_some(Self::Code);
        let document = documents::Format::of(&extension).map(Self::Document);
        code.or(document).or(tables::Format::of(&extension).map(Self::Table)).unwrap_or(Self::Text)
    }

    /// True if the file's raw bytes cannot be shown or edited as text.
    pub fn is_binary(self) -> bool {
        match self {
            Self::Document(format) => format.is_binary(),
            Self::Table(format) => format.is_binary(),
            Self::Text | Self::Code => false,
        }
    }
}
