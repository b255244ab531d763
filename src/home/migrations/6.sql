ALTER TABLE conversations ADD COLUMN is_pinned INTEGER NOT NULL DEFAULT 0;
-- Null for the default model.
ALTER TABLE conversations ADD COLUMN model TEXT;
CREATE INDEX conversations_by_rank ON conversations (is_pinned, updated);

-- A conversation is a tree of goals. `goals` has the branch in use, and `replaced_goals` the others. A goal's key is
-- unique in its conversation, is higher for a later goal, and moves with it from one table to the other.
ALTER TABLE goals ADD COLUMN key INTEGER NOT NULL DEFAULT 0;
ALTER TABLE replaced_goals ADD COLUMN key INTEGER NOT NULL DEFAULT 0;
-- The key of the goal that it followed, or 0 for a first goal.
ALTER TABLE replaced_goals ADD COLUMN parent INTEGER NOT NULL DEFAULT 0;

UPDATE replaced_goals SET key = id;
UPDATE goals SET key = number + 1 + (SELECT coalesce(max(id), 0) FROM replaced_goals WHERE conversation = goals.conversation);
-- The goal that it followed was replaced along with it, or later, or is still in use.
UPDATE replaced_goals AS own SET parent = coalesce(
    (SELECT key FROM replaced_goals WHERE conversation = own.conversation AND number = own.number - 1
        AND id >= own.id - 1 ORDER BY id LIMIT 1),
    (SELECT key FROM goals WHERE conversation = own.conversation AND number = own.number - 1),
    0
);
