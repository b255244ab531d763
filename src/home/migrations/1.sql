CREATE TABLE conversations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    folder TEXT NOT NULL,
    -- Milliseconds since 1970.
    updated INTEGER NOT NULL,
    -- Counts the saves, so that two processes never write over each other.
    revision INTEGER NOT NULL,
    -- JSON: what is left out of the model's window.
    cuts TEXT NOT NULL
) STRICT;

CREATE TABLE goals (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    number INTEGER NOT NULL,
    -- JSON: the user's words, the steps and the answer.
    goal TEXT NOT NULL,
    PRIMARY KEY (conversation, number)
) STRICT;

-- The goals in which file tools changed something.
CREATE TABLE turns (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    folder TEXT NOT NULL,
    label TEXT NOT NULL
) STRICT;

CREATE TABLE changes (
    id INTEGER PRIMARY KEY,
    turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    path TEXT NOT NULL,
    -- A kind is absent, file, folder or link. A mode is null where the system chose it.
    old_kind TEXT NOT NULL,
    old_mode INTEGER,
    old_bytes BLOB NOT NULL,
    new_kind TEXT NOT NULL,
    new_mode INTEGER,
    new_bytes BLOB NOT NULL
) STRICT;
CREATE INDEX changes_by_turn ON changes (turn);

-- What the user has always, or never, approved in a folder.
CREATE TABLE approvals (
    folder TEXT NOT NULL,
    subject TEXT NOT NULL,
    is_allowed INTEGER NOT NULL,
    PRIMARY KEY (folder, subject)
) STRICT;

-- What `claw eval` and `claw probe` have measured, as JSON.
CREATE TABLE findings (
    model TEXT NOT NULL,
    topic TEXT NOT NULL,
    finding TEXT NOT NULL,
    PRIMARY KEY (model, topic)
) STRICT;
