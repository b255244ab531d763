-- The repairs that claw has proposed.
CREATE TABLE proposals (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- JSON.
    proposal TEXT NOT NULL
) STRICT;

-- The commands about repairs that an owner has sent in a chat, and that the server has not carried out yet.
CREATE TABLE repair_requests (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- SERVICE:ID.
    chat TEXT NOT NULL,
    -- JSON.
    command TEXT NOT NULL
) STRICT;
