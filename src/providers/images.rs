//! Decides whether a remote model sees, and prepares images for it.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

use claw_chat::{Error, Image, MAX_IMAGES, Message, Part};
use claw_util::locked;

/// Anthropic's limits, which are the lowest: 2000 pixels in a request with many images, and 5 MB in base64.
const MAX_SIDE: u32 = 2000;
const MAX_PNG_BYTES: usize = 3_500_000;

pub struct Images {
    model_sees: AtomicBool,
    /// The copies that have been sent, by the hashes of their originals. Every request repeats the earlier images.
    copies: Mutex<HashMap<blake3::Hash, Image>>,
}

/// Returns what a server's list of models says about a model's sight, in the form of OpenRouter and claw, of Mistral,
/// or of Anthropic.
pub fn stated_sight(entry: &Value) -> Option<bool> {
    let inputs = entry["architecture"]["input_modalities"].as_array();
    let capabilities = &entry["capabilities"];
    let by_inputs = inputs.map(|inputs| inputs.iter().any(|input| input == "image"));
    by_inputs.or(capabilities["vision"].as_bool()).or(capabilities["image_input"]["supported"].as_bool())
}

impl Images {
    pub fn new(model_sees: bool) -> Self {
        Self { model_sees: model_sees.into(), copies: Mutex::default() }
    }

    pub fn model_sees(&self) -> bool {
        self.model_sees.load(Ordering::Relaxed)
    }

    /// True if `refusal`, the answer to a request with images, says that the model takes none. That is remembered.
    pub fn learn_blindness(&self, refusal: &str) -> bool {
        let lack = regex!(r"(?i)\b(?:not|no|only|doesn't)\b.{0,40}(?:support|multi-?modal)|unknown variant");
        let is_blind = lack.is_match(refusal) && regex!(r"(?i)image|vision|multi-?modal").is_match(refusal);
        self.model_sees.fetch_and(!is_blind, Ordering::Relaxed);
        is_blind
    }

    /// Returns the messages with a copy in the place of each image. The copy is upright and within every provider's
    /// limits, and lacks the metadata, which may tell where a photo was taken.
    pub async fn sendable(&self, messages: &[Message]) -> Result<Vec<Message>, Error> {
        let mut messages = messages.to_vec();
        for content in messages.iter_mut().filter_map(Message::content_mut).filter(|it| it.has_images()) {
            for part in std::mem::take(content) {
                content.push(match part {
                    Part::Image(image) => Part::Image(self.copy(image).await?),
                    text => text,
                });
            }
        }
        Ok(messages)
    }

    async fn copy(&self, image: Image) -> Result<Image, Error> {
        let hash = image.hash();
        if let Some(copy) = locked(&self.copies).get(&hash) {
            return Ok(copy.clone());
        }
        let copy = tokio::task::spawn_blocking(move || image.reduced(MAX_SIDE, MAX_PNG_BYTES)).await;
        let copy = copy.map_err(|error| Error::Failed(format!("cannot decode an image: {error}")))?;
        let copy = copy.map_err(|error| Error::InvalidRequest(format!("an attachment {error}")))?;
        let mut copies = locked(&self.copies);
        if copies.len() >= 2 * MAX_IMAGES {
            copies.clear();
        }
        copies.insert(hash, copy.clone());
        Ok(copy)
    }
}
