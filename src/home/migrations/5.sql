-- The images that came with messages. Goals and jobs name them by their hashes.
CREATE TABLE images (
    -- BLAKE3, in hex.
    hash TEXT PRIMARY KEY,
    bytes BLOB NOT NULL
) STRICT;

CREATE TABLE conversation_images (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    hash TEXT NOT NULL REFERENCES images,
    PRIMARY KEY (conversation, hash)
) STRICT;
CREATE INDEX conversation_images_by_hash ON conversation_images (hash);

-- An image goes with the last conversation that has it.
CREATE TRIGGER free_image AFTER DELETE ON conversation_images BEGIN
    DELETE FROM images WHERE hash = old.hash AND NOT EXISTS (SELECT 1 FROM conversation_images WHERE hash = old.hash);
END;

-- The messages from chats that wait for their photos or voice notes to be fetched, and those that came after them.
CREATE TABLE arrivals (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- SERVICE:ID.
    chat TEXT NOT NULL,
    -- JSON.
    arrival TEXT NOT NULL
) STRICT;
