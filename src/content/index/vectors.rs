//! Embeddings of passages, for semantic search.

use std::time::Instant;

use rusqlite::{Connection, params};

use super::files::{Role, is_within};

/// Vectors are scaled to this length and stored with one signed byte per component.
const LENGTH: f32 = 127.0;
/// Number of passages that are embedded between checks of the deadline.
const BATCH: usize = 4;
/// Number of passages embedded per table. Its rows are alike, so the first passages represent it.
const DATA_PASSAGES: u32 = 2;

/// A model that turns texts into vectors.
pub trait Embedding: Send + Sync {
    /// Returns the name that identifies this model's vectors in the index.
    fn name(&self) -> String;

    /// Returns a [`packed`] vector for each text, or `None` if the model failed.
    fn embed(&self, texts: Vec<String>) -> Option<Vec<Vec<u8>>>;
}

/// Normalizes a vector and quantizes each component to a signed byte.
pub fn packed(vector: &[f32]) -> Vec<u8> {
    let length = vector.iter().map(|number| number * number).sum::<f32>().sqrt();
    vector.iter().map(|number| ((number / length * LENGTH).round() as i8).cast_unsigned()).collect()
}

/// Returns the cosine similarity of two packed vectors.
pub fn likeness(one: &[u8], other: &[u8]) -> f32 {
    let product = |(one, other): (&u8, &u8)| i32::from(one.cast_signed()) * i32::from(other.cast_signed());
    one.iter().zip(other).map(product).sum::<i32>() as f32 / (LENGTH * LENGTH)
}

/// Embeds the passages in `scope` until the deadline, and returns the number that remain.
///
/// The first passages of all files are embedded before later ones, so that every file can be found early.
pub fn embed(
    connection: &mut Connection,
    model: &dyn Embedding,
    scope: &str,
    deadline: Instant,
) -> rusqlite::Result<usize> {
    let name = model.name();
    if connection.query_one("SELECT model FROM embedding", [], |row| row.get::<_, String>(0)).ok() != Some(name.clone())
    {
        let transaction = connection.transaction()?;
        transaction.execute_batch("DELETE FROM vectors; DELETE FROM embedding")?;
        transaction.execute("INSERT INTO embedding VALUES (?)", [name])?;
        transaction.commit()?;
    }
    let sql = "SELECT passages.id, path FROM passages JOIN files ON files.id = file
        WHERE passages.id NOT IN (SELECT passage FROM vectors) AND role != ?1 AND (role != ?2 OR place < ?3) ORDER BY place, role";
    let mut statement = connection.prepare(sql)?;
    let rows = statement
        .query_map(params![Role::Test as u8, Role::Data as u8, DATA_PASSAGES], |row| <(i64, String)>::try_from(row))?;
    let missing: Vec<_> = rows.flatten().filter(|(_, path)| is_within(path, scope)).map(|(id, _)| id).collect();
    let mut left = missing.len();
    for ids in missing.chunks(BATCH).take_while(|_| Instant::now() < deadline) {
        let text = |id: &i64| connection.query_one("SELECT text FROM passages WHERE id = ?", [id], |row| row.get(0));
        let texts: Vec<String> = ids.iter().map(text).collect::<Result<_, _>>()?;
        let Some(vectors) = model.embed(texts.clone()) else { break };
        // Check the text too, since another process may have reused the id for a different passage.
        let insertion = "REPLACE INTO vectors SELECT id, ? FROM passages WHERE id = ? AND text = ?";
        for ((id, text), vector) in ids.iter().zip(texts).zip(vectors) {
            connection.execute(insertion, params![vector, id, text])?;
        }
        left -= ids.len();
    }
    Ok(left)
}
