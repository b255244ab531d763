//! What a projector's header tells before the file is loaded.

use std::path::Path;

use super::recent;
use crate::{Cause, whole_weights};
use claw_gguf::{Header, Value};

/// Memory for the encoder's buffers and the scaled pixels, with an image of the most tokens.
const WORKING_BYTES: u64 = 256 << 20;

/// Returns the memory that the projector at `path` takes once it is in use. Fails if the file is truncated, or is not a
/// projector for images.
pub fn memory_for(path: &Path) -> Result<u64, Cause> {
    let header = Header::read(path)?;
    if header.metadata.get("clip.has_vision_encoder") != Some(&Value::Bool(true)) {
        return Err(Cause::Projector { path: path.to_owned(), reason: "it has no vision encoder".to_owned() });
    }
    Ok(whole_weights(path, &header)? + WORKING_BYTES + recent::MAX_BYTES as u64)
}
