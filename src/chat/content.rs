//! The content of a user's message or a tool's result: text and images, in order.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Error, Field, Image};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Part {
    Text(String),
    Image(Image),
}

/// A list of parts. Texts that follow each other are joined with a newline, and empty ones are dropped.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Content(Vec<Part>);

impl Part {
    /// Reads a text or an image, in the form of Chat Completions, the Responses API or Anthropic's Messages.
    pub fn from_json(part: &Field) -> Result<Self, Error> {
        let data = match part.value["type"].as_str() {
            Some("image_url" | "input_image") => part.get("image_url").get("url").or(part.get("image_url")),
            Some("image") => part.get("source").get("url").or(part.get("source").get("data")),
            _ => return part.part().map(Self::Text),
        };
        if !data.is_given() {
            return Err(data.fault("is missing; send the image itself, in base64"));
        }
        data.image().map(Self::Image)
    }
}

impl Content {
    /// Returns `images` followed by `text`, the order in which vision models are trained to get them.
    pub fn with_images(images: impl IntoIterator<Item = Image>, text: impl Into<String>) -> Self {
        images.into_iter().map(Part::Image).chain([Part::Text(text.into())]).collect()
    }

    /// Reads a string, or a list of parts, each with `read`.
    pub fn from_json(content: &Field, mut read: impl FnMut(&Field) -> Result<Part, Error>) -> Result<Self, Error> {
        if content.value.is_array() {
            Ok(content.each(|part| read(&part))?.into_iter().collect())
        } else {
            content.text().map(Self::from)
        }
    }

    pub fn parts(&self) -> &[Part] {
        &self.0
    }

    /// Returns the text without the images.
    pub fn text(&self) -> Cow<'_, str> {
        let texts: Vec<_> = self.texts().collect();
        if let [only] = texts[..] { only.into() } else { texts.join("\n").into() }
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|part| if let Part::Text(text) = part { Some(text.as_str()) } else { None })
    }

    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.0.iter_mut().filter_map(|part| if let Part::Text(text) = part { Some(text) } else { None })
    }

    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.0.iter().filter_map(|part| if let Part::Image(image) = part { Some(image) } else { None })
    }

    pub fn has_images(&self) -> bool {
        self.images().next().is_some()
    }

    pub fn push(&mut self, part: Part) {
        match (self.0.last_mut(), part) {
            (_, Part::Text(text)) if text.is_empty() => {}
            (Some(Part::Text(earlier)), Part::Text(text)) => earlier.extend(["\n", &text]),
            (_, part) => self.0.push(part),
        }
    }

    /// Continues the last text, with nothing in between.
    pub fn push_str(&mut self, text: &str) {
        match self.0.last_mut() {
            Some(Part::Text(earlier)) => earlier.push_str(text),
            _ => self.push(Part::Text(text.to_owned())),
        }
    }

    /// Puts what `replace` returns in the place of each image.
    pub fn replace_images(&mut self, mut replace: impl FnMut(Image) -> Part) {
        let parts = std::mem::take(self).into_iter();
        *self = parts.map(|part| if let Part::Image(image) = part { replace(image) } else { part }).collect();
    }
}

impl FromIterator<Part> for Content {
    fn from_iter<I: IntoIterator<Item = Part>>(parts: I) -> Self {
        let mut content = Self::default();
        parts.into_iter().for_each(|part| content.push(part));
        content
    }
}

impl IntoIterator for Content {
    type Item = Part;
    type IntoIter = std::vec::IntoIter<Part>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::from_iter([Part::Text(text)])
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

/// Writes the text without the images.
impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.text())
    }
}

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.has_images() { fmt::Debug::fmt(&self.0, f) } else { fmt::Debug::fmt(&self.text(), f) }
    }
}
