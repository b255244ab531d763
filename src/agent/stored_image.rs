//! The images of a conversation. Goals and jobs hold only their hashes, and the database holds each image once.

use rusqlite::{OptionalExtension, Transaction, params};
use serde::{Deserialize, Serialize};

use claw_chat::Image;

/// An image that came with a goal. It is serialized as its hash.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct StoredImage {
    /// The BLAKE3 hash of the image's file, in hex.
    pub hash: String,
    /// The image itself. It is read from the database only when it is needed.
    #[serde(skip)]
    pub(super) loaded: Option<Image>,
    /// True if the model gets the image in this run.
    #[serde(skip)]
    pub(super) is_shown: bool,
}

impl StoredImage {
    /// Makes the image one of the conversation's, so that it is kept for as long as the conversation is.
    pub fn store(&self, database: &Transaction, conversation: i64) -> rusqlite::Result<()> {
        if let Some(image) = &self.loaded
            && !database.prepare_cached("SELECT 1 FROM images WHERE hash = ?")?.exists([&self.hash])?
        {
            database.execute("INSERT INTO images VALUES (?, ?)", params![self.hash, image.bytes()])?;
        }
        let link = "INSERT OR IGNORE INTO conversation_images SELECT ?, hash FROM images WHERE hash = ?";
        database.execute(link, params![conversation, self.hash]).map(drop)
    }

    pub(super) fn load(&mut self, database: &Transaction) -> rusqlite::Result<()> {
        if self.loaded.is_none() {
            self.loaded = read(database, &self.hash)?;
        }
        Ok(())
    }

    pub(super) fn shown(&self) -> Option<Image> {
        self.loaded.clone().filter(|_| self.is_shown)
    }
}

/// Returns the image with this hash, or `None` if it is absent or damaged.
pub(super) fn read(database: &Transaction, hash: &str) -> rusqlite::Result<Option<Image>> {
    let bytes = database.query_row("SELECT bytes FROM images WHERE hash = ?", [hash], |row| row.get::<_, Vec<u8>>(0));
    Ok(bytes.optional()?.and_then(|bytes| Image::new(bytes).ok()))
}

impl From<Image> for StoredImage {
    fn from(image: Image) -> Self {
        Self { hash: image.hash().to_string(), loaded: Some(image), is_shown: false }
    }
}

impl PartialEq for StoredImage {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}
