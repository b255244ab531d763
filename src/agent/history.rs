//! Stores conversations in the database, and reads them back.

use jiff::Timestamp;
use rusqlite::{OptionalExtension, Transaction, params};
use serde_json::json;

use super::branches::{self, NEW_KEY};
use super::forgetting::forget;
use super::stored::Stored;
use super::{Conversation, Goal, StoredImage, stored_image};
use claw_chat::Image;
use claw_home::{Database, HomeError, json_column};
use claw_util::now;

const DAMAGED: &str = "(this turn is damaged, and cannot be read)";

/// The stored conversations in a home's database.
#[derive(Clone)]
pub struct History(pub Database);

/// A handle that saves one conversation to the database as it progresses.
pub struct Log {
    database: Database,
    folder: String,
    /// The conversation's id and revision, once it has been saved.
    place: Option<(i64, i64)>,
}

impl History {
    /// Returns a log that continues the stored conversation `from`, or else starts a new one, in `folder`.
    pub fn log(&self, folder: String, from: Option<&Stored>) -> Log {
        Log { database: self.0.clone(), folder, place: from.map(|stored| (stored.id, stored.revision)) }
    }

    /// Returns the ids of the conversations in `folder`, or in all folders, most recently updated first.
    pub fn ids(&self, folder: Option<&str>) -> Result<Vec<i64>, HomeError> {
        self.listed(folder, true)
    }

    /// Like [`Self::ids`], but without the conversations of background jobs.
    pub fn own_ids(&self, folder: Option<&str>) -> Result<Vec<i64>, HomeError> {
        self.listed(folder, false)
    }

    fn listed(&self, folder: Option<&str>, with_background: bool) -> Result<Vec<i64>, HomeError> {
        let query = "SELECT id FROM conversations WHERE (?1 IS NULL OR folder = ?1) AND (?2 OR NOT is_background) \
            ORDER BY updated DESC, id DESC";
        self.0.read(|it| it.prepare(query)?.query_map(params![folder, with_background], |row| row.get(0))?.collect())
    }

    pub fn get(&self, id: i64) -> Result<Option<Stored>, HomeError> {
        self.0.read(|database| {
            let read = |query: &str| -> rusqlite::Result<Vec<Goal>> {
                let damaged = || Goal { words: DAMAGED.to_owned(), is_damaged: true, ..Goal::default() };
                database
                    .prepare_cached(query)?
                    .query_map([id], |row| Ok(json_column(row, 0).unwrap_or_else(|_| damaged())))?
                    .collect()
            };
            let goals = read("SELECT goal FROM goals WHERE conversation = ? ORDER BY number")?;
            let replaced = read("SELECT goal FROM replaced_goals WHERE conversation = ? ORDER BY id")?;
            let query =
                "SELECT folder, updated, revision, cuts, title, model, is_pinned FROM conversations WHERE id = ?";
            let (keys, nodes) = (Self::keys(database, id)?, branches::nodes(database, id)?);
            let stored = database.prepare_cached(query)?.query_row([id], |row| {
                let updated = Timestamp::from_millisecond(row.get(1)?).unwrap_or_default();
                let conversation = Conversation { goals, cuts: json_column(row, 3).unwrap_or_default() };
                let (folder, title) = (row.get(0).unwrap_or_default(), row.get(4).unwrap_or_default());
                let (revision, model, is_pinned) = (row.get(2)?, row.get(5)?, row.get(6)?);
                Ok(Stored {
                    id,
                    folder,
                    title,
                    model,
                    is_pinned,
                    updated,
                    revision,
                    conversation,
                    keys,
                    replaced,
                    nodes,
                })
            });
            stored.optional()
        })
    }

    /// Returns the image with this hash, if a conversation has it.
    pub fn image(&self, hash: &str) -> Result<Option<Image>, HomeError> {
        self.0.read(|database| stored_image::read(database, hash))
    }

    /// Reads a conversation's images too, so that its JSON and Markdown include them.
    pub fn with_images(&self, mut stored: Stored) -> Result<Stored, HomeError> {
        let mut images = stored.conversation.goals.iter_mut().chain(&mut stored.replaced).flat_map(|it| &mut it.images);
        self.0.read(|database| images.try_for_each(|image| image.load(database)))?;
        Ok(stored)
    }

    /// Creates an empty conversation and returns its id.
    pub fn create(database: &Transaction, folder: &str, is_background: bool) -> rusqlite::Result<i64> {
        let id = insert(database, folder, "{}")?;
        database.execute("UPDATE conversations SET is_background = ? WHERE id = ?", params![is_background, id])?;
        Ok(id)
    }

    /// Pins or unpins the goal with this key.
    pub fn pin(&self, id: i64, key: i64, is_pinned: bool) -> Result<(), HomeError> {
        let update =
            "UPDATE goals SET goal = json_set(goal, '$.is_pinned', json(?)) WHERE conversation = ? AND key = ?";
        self.0.write(|it| it.execute(update, params![is_pinned.to_string(), id, key]).map(drop))
    }

    pub fn delete(&self, ids: &[i64]) -> Result<(), HomeError> {
        self.0.write(|database| {
            ids.iter().try_for_each(|id| database.execute("DELETE FROM conversations WHERE id = ?", [id]).map(drop))
        })
    }

    /// Replaces each of `texts` with a placeholder in every goal that quotes it and for which `is_due` returns true.
    pub fn scrub(&self, texts: &[String], is_due: impl Fn(&Goal, &str) -> bool) -> Result<(), HomeError> {
        self.0.write(|database| {
            for (table, text) in
                ["goals", "replaced_goals"].into_iter().flat_map(|it| texts.iter().map(move |text| (it, text)))
            {
                let quoted = json!(text).to_string();
                let mut query = database.prepare(&format!("SELECT goal, rowid FROM {table} WHERE instr(goal, ?)"))?;
                let row = |row: &rusqlite::Row| Ok((json_column::<Goal>(row, 0).ok(), row.get::<_, i64>(1)?));
                let rows: Vec<_> = query.query_map([&quoted[1..quoted.len() - 1]], row)?.collect::<Result<_, _>>()?;
                for (mut goal, id) in
                    rows.into_iter().filter_map(|(goal, id)| Some((goal.filter(|it| is_due(it, text))?, id)))
                {
                    forget(&mut goal, text);
                    let update = format!("UPDATE {table} SET goal = ? WHERE rowid = ?");
                    database.execute(&update, params![json!(goal).to_string(), id])?;
                }
            }
            Ok(())
        })
    }
}

impl Log {
    pub fn id(&self) -> Option<i64> {
        self.place.map(|(id, _)| id)
    }

    pub(super) fn load(&self, image: &mut StoredImage) -> Result<(), HomeError> {
        self.database.read(|database| image.load(database))
    }

    /// Updates the stored copy of the last goal, unless another process has continued the conversation.
    pub(super) fn amend(&self, Conversation { goals, .. }: &Conversation) -> Result<(), HomeError> {
        let Some(((id, revision), goal)) = self.place.zip(goals.last()) else { return Ok(()) };
        let update = "UPDATE goals SET goal = ? WHERE number = ?
            AND conversation = (SELECT id FROM conversations WHERE id = ? AND revision = ?)";
        let values = params![json!(goal).to_string(), goals.len() as i64 - 1, id, revision];
        self.database.write(|database| database.execute(update, values).map(drop))
    }

    /// Saves the conversation. If another process has continued or deleted it, it is saved as a new conversation.
    pub(super) fn save(&mut self, Conversation { goals, cuts }: &Conversation) -> Result<(), HomeError> {
        if goals.is_empty() {
            return Ok(());
        }
        let (now, cuts) = (now(), json!(cuts).to_string());
        let claim = |database: &Transaction, (id, revision): (i64, i64)| {
            let update = "UPDATE conversations SET updated = ?, revision = revision + 1, cuts = ?, folder = ? WHERE id = ? AND revision = ?";
            Ok::<_, rusqlite::Error>(
                (database.execute(update, params![now, cuts, self.folder, id, revision])? == 1)
                    .then_some((id, revision + 1)),
            )
        };
        let place = self.database.write(|database| {
            let (place, first) = match self.place.map(|place| claim(database, place)).transpose()?.flatten() {
                // Only the last goal ever changes, but the one before it may have an unsaved step that was cut off.
                Some(place) => (place, goals.len().saturating_sub(2)),
                None => ((insert(database, &self.folder, &cuts)?, 0), 0),
            };
            for (number, goal) in (0_i64..).zip(goals).skip(first) {
                goal.images.iter().try_for_each(|image| image.store(database, place.0))?;
                // A damaged row is not overwritten, since part of it may still be readable.
                let on_conflict = if goal.is_damaged { "NOTHING" } else { "UPDATE SET goal = ?3" };
                database.execute(
                    &format!("INSERT INTO goals VALUES (?1, ?2, ?3, {NEW_KEY}) ON CONFLICT DO {on_conflict}"),
                    params![place.0, number, json!(goal).to_string()],
                )?;
            }
            Ok(place)
        })?;
        self.place = Some(place);
        Ok(())
    }
}

fn insert(database: &Transaction, folder: &str, cuts: &str) -> rusqlite::Result<i64> {
    let insertion = "INSERT INTO conversations (folder, updated, revision, cuts) VALUES (?, ?, 0, ?)";
    database.execute(insertion, params![folder, now(), cuts])?;
    Ok(database.last_insert_rowid())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Goal;
    use claw_home::Home;

    fn said(words: &[&str]) -> Conversation {
        let goals = words.iter().map(|words| Goal { words: (*words).into(), ..Goal::default() }).collect();
        Conversation { goals, ..Conversation::default() }
    }

    #[test]
    fn two_writers_that_continue_one_conversation_lose_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let history = History(Home::at(folder.path()).database().unwrap());
        let mut first = history.log("here".into(), None);
        first.save(&said(&["a", "b"])).unwrap();
        let mut second = history.log("here".into(), history.get(1).unwrap().as_ref());
        first.save(&said(&["a", "b", "mine"])).unwrap();
        second.save(&said(&["a", "b", "theirs"])).unwrap();
        let all =
            history.ids(Some("here")).unwrap().into_iter().map(|id| history.get(id).unwrap().unwrap().conversation);
        assert_eq!(all.collect::<Vec<_>>(), [said(&["a", "b", "theirs"]), said(&["a", "b", "mine"])]);
        assert!(history.ids(Some("there")).unwrap().is_empty());
    }

    #[test]
    fn a_goal_of_format_1_opens_whole() {
        let stored = json!({
            "words": "w", "input": "i", "files": "f", "hits": ["h"], "absent": ["a"], "tools": ["t"],
            "steps": [{"reasoning": "r", "name": "n", "arguments": {"k": 1}, "outcome": "not_run", "result": "x"}],
            "answer": "y", "is_pinned": true,
        });
        assert_eq!(json!(serde_json::from_value::<Goal>(stored.clone()).unwrap()), stored);
    }
}
