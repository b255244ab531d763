-- Milliseconds since 1970. Turns from before this format have none.
ALTER TABLE turns ADD COLUMN time INTEGER;
-- Null while its changes stand. Otherwise it is higher for a turn that was undone later.
ALTER TABLE turns ADD COLUMN undone INTEGER;
-- The room that its copies take, and that of the large files which it keeps against deletion.
ALTER TABLE turns ADD COLUMN bytes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE turns ADD COLUMN large_bytes INTEGER NOT NULL DEFAULT 0;
UPDATE turns SET bytes = (SELECT coalesce(sum(length(old_bytes) + length(new_bytes)), 0) FROM changes WHERE turn = turns.id);

-- JSON: the date, the owner, the extended attributes, and the object that holds the content in place of the bytes.
ALTER TABLE changes ADD COLUMN old_attributes TEXT NOT NULL DEFAULT '{}';
ALTER TABLE changes ADD COLUMN new_attributes TEXT NOT NULL DEFAULT '{}';

-- The folders that have objects.
CREATE TABLE object_stores (
    folder TEXT PRIMARY KEY,
    used INTEGER NOT NULL,
    -- About how many bytes of its objects nothing refers to any more.
    garbage INTEGER NOT NULL
) STRICT;

-- A folder's latest snapshot. A path's hash picks its part, so that a change rewrites only that part.
CREATE TABLE snapshot_parts (
    folder TEXT NOT NULL,
    number INTEGER NOT NULL,
    -- The sum of its entries' versions.
    digest INTEGER NOT NULL,
    copied_bytes INTEGER NOT NULL,
    has_large_files INTEGER NOT NULL,
    -- JSON.
    entries TEXT NOT NULL,
    PRIMARY KEY (folder, number)
) STRICT;

-- The goals that an edit or a retry has taken out of their conversations, each with the number that it had.
CREATE TABLE replaced_goals (
    id INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    number INTEGER NOT NULL,
    goal TEXT NOT NULL
) STRICT;
CREATE INDEX replaced_goals_by_conversation ON replaced_goals (conversation);
