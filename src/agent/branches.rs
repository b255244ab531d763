//! The branches of a stored conversation. An edit or a retry starts a new branch, and keeps the old one.

use rusqlite::{OptionalExtension, Transaction, params};

use super::History;
use claw_home::HomeError;
use claw_util::now;

/// SQL for the key of a new goal in the conversation `?1`.
pub(super) const NEW_KEY: &str = "1 + max((SELECT coalesce(max(key), 0) FROM goals WHERE conversation = ?1),
    (SELECT coalesce(max(key), 0) FROM replaced_goals WHERE conversation = ?1))";

/// The place of a goal in its conversation's tree.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Node {
    /// Names the goal within its conversation. It never changes, and is higher for a later goal.
    pub key: i64,
    /// The key of the goal before it, or 0 for a first goal.
    pub parent: i64,
}

impl History {
    /// Keeps the first `goals` goals, and sets the rest aside as a branch. It also resets compaction, so that the kept
    /// goals return to the context window in full.
    pub fn rewind(&self, id: i64, goals: u32) -> Result<(), HomeError> {
        self.0.write(|database| set_aside(database, id, goals))
    }

    /// Returns the keys of the goals in use, in order.
    pub fn keys(database: &Transaction, id: i64) -> rusqlite::Result<Vec<i64>> {
        let mut query = database.prepare_cached("SELECT key FROM goals WHERE conversation = ? ORDER BY number")?;
        query.query_map([id], |row| row.get(0))?.collect()
    }

    /// Puts the goal with this key in place of its version in use, with the goals that last followed it. Returns false
    /// if it does not follow a goal in use.
    pub fn switch_branch(database: &Transaction, id: i64, key: i64) -> rusqlite::Result<bool> {
        let keys = Self::keys(database, id)?;
        let query = "SELECT number, parent FROM replaced_goals WHERE conversation = ? AND key = ?";
        let place: Option<(u32, i64)> = database.query_row(query, [id, key], |row| row.try_into()).optional()?;
        let Some((number, _)) = place.filter(|(number, parent)| *number == 0 || keys.contains(parent)) else {
            return Ok(keys.contains(&key));
        };
        set_aside(database, id, number)?;
        let (row, mut next) = ("FROM replaced_goals WHERE conversation = ? AND key = ?", Some(key));
        while let Some(key) = next {
            database.execute(&format!("INSERT INTO goals SELECT conversation, number, goal, key {row}"), [id, key])?;
            database.execute(&format!("DELETE {row}"), [id, key])?;
            let child = "SELECT key FROM replaced_goals WHERE conversation = ? AND parent = ? ORDER BY id DESC LIMIT 1";
            next = database.query_row(child, [id, key], |row| row.get(0)).optional()?;
        }
        database.execute("UPDATE conversations SET updated = ? WHERE id = ?", [now(), id])?;
        Ok(true)
    }
}

pub(super) fn nodes(database: &Transaction, id: i64) -> rusqlite::Result<Vec<Node>> {
    let query = "SELECT key, parent FROM replaced_goals WHERE conversation = ? ORDER BY id";
    database.prepare_cached(query)?.query_map([id], |row| Ok(Node { key: row.get(0)?, parent: row.get(1)? }))?.collect()
}

fn set_aside(database: &Transaction, id: i64, from: u32) -> rusqlite::Result<()> {
    let later = "FROM goals AS own WHERE conversation = ? AND number >= ?";
    let parent =
        "coalesce((SELECT key FROM goals WHERE conversation = own.conversation AND number = own.number - 1), 0)";
    let keep = format!(
        "INSERT INTO replaced_goals SELECT NULL, conversation, number, goal, key, {parent} {later} ORDER BY number"
    );
    database.execute(&keep, params![id, from])?;
    database.execute(&format!("DELETE {later}"), params![id, from])?;
    database.execute("UPDATE conversations SET cuts = '{}', revision = revision + 1 WHERE id = ?", [id]).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Goal;
    use claw_home::Home;

    fn say(history: &History, words: &str) {
        let stored = history.get(1).unwrap();
        let mut log = history.log("here".into(), stored.as_ref());
        let mut conversation = stored.map(|stored| stored.conversation).unwrap_or_default();
        conversation.goals.push(Goal { words: words.into(), ..Goal::default() });
        log.save(&conversation).unwrap();
    }

    fn words(history: &History) -> String {
        history.get(1).unwrap().unwrap().conversation.goals.into_iter().map(|goal| goal.words).collect()
    }

    /// Switches to the `nth` version of the goal at `number`.
    fn switch(history: &History, number: usize, nth: usize) -> String {
        let key = history.get(1).unwrap().unwrap().versions(number)[nth];
        assert!(history.0.write(|database| History::switch_branch(database, 1, key)).unwrap());
        words(history)
    }

    #[test]
    fn each_branch_comes_back_as_it_was_left() {
        let folder = tempfile::tempdir().unwrap();
        let history = History(Home::at(folder.path()).database().unwrap());
        ["a", "b", "c"].into_iter().for_each(|words| say(&history, words));
        history.rewind(1, 2).unwrap();
        say(&history, "C");
        history.rewind(1, 1).unwrap();
        say(&history, "B");
        say(&history, "d");
        assert_eq!(switch(&history, 1, 0), "abC");
        assert_eq!(switch(&history, 2, 0), "abc");
        let inner = history.get(1).unwrap().unwrap().versions(2)[1];
        assert_eq!(switch(&history, 1, 1), "aBd");
        assert!(!history.0.write(|database| History::switch_branch(database, 1, inner)).unwrap());
        assert_eq!(switch(&history, 1, 0), "abc");
    }

    #[test]
    fn the_replaced_goals_of_format_4_become_branches() {
        let folder = tempfile::tempdir().unwrap();
        let old = concat!(
            include_str!("../home/migrations/1.sql"),
            include_str!("../home/migrations/2.sql"),
            include_str!("../home/migrations/3.sql"),
            include_str!("../home/migrations/4.sql"),
            r#"
            INSERT INTO conversations VALUES (1, 'here', 0, 9, '{}', NULL, 0);
            INSERT INTO goals VALUES (1, 0, '{"words": "a"}'), (1, 1, '{"words": "B"}');
            INSERT INTO replaced_goals VALUES
                (1, 1, 2, '{"words": "c"}'), (2, 1, 1, '{"words": "b"}'), (3, 1, 2, '{"words": "C"}');
            PRAGMA user_version = 4;"#
        );
        rusqlite::Connection::open(folder.path().join("claw.db")).unwrap().execute_batch(old).unwrap();
        let history = History(Home::at(folder.path()).database().unwrap());
        assert_eq!(words(&history), "aB");
        assert_eq!(switch(&history, 1, 0), "abC");
        assert_eq!(switch(&history, 2, 0), "abc");
        assert_eq!(switch(&history, 1, 1), "aB");
    }
}
