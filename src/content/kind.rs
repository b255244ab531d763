//! The kinds of file, each of which has its own reader.

use super::file::extension;
use super::{code, documents, tables};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    Code,
    Document(documents::Format),
    Table(tables::Format),
    /// A picture, which only a vision model can read.
    Image,
    /// A sound or video file, which only a speech model can read.
    Recording,
}

impl Kind {
    pub fn of(path: &str) -> Self {
        let extension = extension(path);
        let code = code::is_code(&extension).then_some(Self::Code);
        let document = documents::Format::of(&extension).map(Self::Document);
        let other = match extension.as_str() {
            "png" | "jpg" | "jpeg" | "jfif" | "webp" | "gif" | "heic" | "heif" | "avif" => Self::Image,
            "wav" | "mp3" | "m4a" | "m4b" | "aac" | "flac" | "ogg" | "oga" | "opus" | "weba" | "webm" | "mp4"
            | "mka" => Self::Recording,
            _ => Self::Text,
        };
        code.or(document).or(tables::Format::of(&extension).map(Self::Table)).unwrap_or(other)
    }

    /// True if the file has no text until a model has read it.
    pub fn needs_model(self) -> bool {
        matches!(self, Self::Image | Self::Recording)
    }

    /// True if the file's raw bytes cannot be shown or edited as text.
    pub fn is_binary(self) -> bool {
        match self {
            Self::Document(format) => format.is_binary(),
            Self::Table(format) => format.is_binary(),
            Self::Image | Self::Recording => true,
            Self::Text | Self::Code => false,
        }
    }
}
