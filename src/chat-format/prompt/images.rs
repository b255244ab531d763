//! Carries images through a chat template, which sees only text.
//!
//! An image goes in as a placeholder with a random number that is new for each prompt and never leaves this module. So
//! no text can pose as an image, and a template may order the messages as it likes.

use super::markers::Prompt;
use claw_chat::{Content, Image, Part};

pub struct Placeholders {
    /// What stands on both sides of an image's index.
    fence: String,
    images: Vec<Image>,
}

impl Placeholders {
    pub fn new() -> Self {
        Self { fence: format!("@{}@", fastrand::u128(..)), images: Vec::new() }
    }

    /// Returns the text of `content`, with a placeholder for each image.
    pub fn text_of(&mut self, content: &Content) -> String {
        let mut text = String::new();
        for part in content.parts() {
            match part {
                Part::Text(more) => text.push_str(more),
                Part::Image(image) => {
                    text.extend([&*self.fence, &self.images.len().to_string(), &self.fence]);
                    self.images.push(image.clone());
                }
            }
        }
        text
    }

    /// Puts the images in the place of their placeholders. Returns `None` if the template has dropped one.
    pub fn resolve(self, rendered: &str) -> Option<Prompt> {
        let mut sections = rendered.split(&self.fence);
        let (mut prompt, mut is_shown) = (Prompt::default(), vec![false; self.images.len()]);
        prompt.push_markup(sections.next()?);
        while let Some(index) = sections.next() {
            let index: usize = index.parse().ok()?;
            prompt.push_image(self.images.get(index)?.clone());
            prompt.push_markup(sections.next()?);
            is_shown[index] = true;
        }
        (!is_shown.contains(&false)).then_some(prompt)
    }
}
