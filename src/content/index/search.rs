//! Hybrid search, which finds passages by keywords (BM25) and by embedding similarity.

use std::collections::HashMap;

use rusqlite::Connection;
use unicode_segmentation::UnicodeSegmentation;

use super::files::Role;
use super::likeness;
use crate::words::{query_terms, terms};

/// Number of candidate passages from each of the two search methods.
const CANDIDATES: usize = 30;
/// A term that occurs in more passages than this, in a large folder, is slow to rank by and carries little information.
const COMMON_PASSAGES: u32 = 5000;
/// A term that occurs in at most this many passages is enough to make a hit relevant.
const RARE_PASSAGES: u32 = 3;
/// Cosine similarity that most texts on the same subject exceed.
const RELATED: f32 = 0.35;
const CLOSE: f32 = 0.5;
/// Weight of embedding similarity in a passage's score. Keyword matches contribute up to 1.
const EMBEDDING_WEIGHT: f32 = 0.75;
/// Factor for the scores of tests and documentation when source code is among the best matches.
const BESIDE_SOURCE: f32 = 0.6;
const IN_SCOPE: &str = "(?1 = '.' OR files.path = ?1 OR substr(files.path, 1, length(?1) + 1) = ?1 || '/')";

pub struct Query<'a> {
    pub text: &'a str,
    /// Where to search: a file, a folder, or `.` for everything.
    pub scope: &'a str,
    pub vector: Option<&'a [u8]>,
}

#[derive(Debug, Clone)]
pub struct Hit {
    pub path: String,
    /// The file's version when it was indexed.
    pub version: String,
    pub text: String,
    /// The 0-based first line of the passage. `page` is the page that it is on.
    pub line: usize,
    pub page: Option<usize>,
    /// Index of the passage within its file.
    pub place: u32,
    /// Byte offset in `text` of the line or sentence that matches best.
    pub focus: usize,
    /// True if the best line or the file's path contains any query term.
    pub has_word: bool,
    /// True if the hit is likely to be relevant: it has a rare query term, several terms in one line, a term in its
    /// path, or a similar embedding.
    pub is_telling: bool,
    /// True if the hit has several query terms in one line, or a very similar embedding.
    pub is_strong: bool,
    pub score: f32,
    role: u8,
}

struct Term {
    text: String,
    passages: u32,
    weight: f32,
}

impl Hit {
    /// Returns the best-matching line: its 0-based number, its text, and the byte offset of the match in it.
    pub fn best_line(&self) -> (usize, &str, usize) {
        let start = self.text[..self.focus].rfind('\n').map_or(0, |end| end + 1);
        let number = self.line + self.text[..start].matches('\n').count();
        (number, self.text[start..].lines().next().unwrap_or_default(), self.focus - start)
    }
}

/// Returns the passages that match a query, best first.
pub fn search(connection: &Connection, query: &Query) -> rusqlite::Result<Vec<Hit>> {
    let wanted = weighted(connection, query.text)?;
    let by_words = scores_by_words(connection, &wanted, query.scope)?;
    let by_meaning =
        query.vector.map(|vector| scores_by_meaning(connection, vector, query.scope)).transpose()?.unwrap_or_default();
    let mut nearest: Vec<_> = by_meaning.iter().filter(|(_, likeness)| **likeness > RELATED / 2.0).collect();
    nearest.sort_by(|one, other| other.1.total_cmp(one.1).then(one.0.cmp(other.0)));
    let mut ids: Vec<_> = by_words.keys().chain(nearest.iter().take(CANDIDATES).map(|(id, _)| *id)).copied().collect();
    ids.sort_unstable();
    ids.dedup();

    let total_weight = wanted.iter().map(|term| term.weight).sum::<f32>().max(f32::EPSILON);
    let best_rank = by_words.values().copied().fold(f32::EPSILON, f32::max);
    let mut hits = Vec::new();
    for id in &ids {
        let (mut hit, line_weight, passage_weight) = load_hit(connection, *id, &wanted)?;
        // A passage that has no embedding yet is assumed to have a medium similarity.
        let likeness = by_meaning.get(id).copied().unwrap_or(if by_meaning.is_empty() { 0.0 } else { RELATED * 0.8 });
        let rank = by_words.get(id).map_or(0.0, |rank| rank / best_rank);
        // The share of the query that matches distinguishes a real match from the best of several poor ones.
        let words = (line_weight + passage_weight) / total_weight * 0.4 + rank * 0.2;
        hit.score = words + EMBEDDING_WEIGHT * likeness.max(0.0);
        hit.is_telling |= likeness >= RELATED;
        hit.is_strong |= likeness >= CLOSE;
        hits.push(hit);
    }
    let best_of = |role: Option<Role>| {
        let others = hits.iter().filter(|hit| role.is_none_or(|role| hit.role == role as u8));
        others.map(|hit| hit.score).fold(0.0, f32::max)
    };
    if best_of(Some(Role::Source)) >= best_of(None) * BESIDE_SOURCE {
        let is_aside = |hit: &&mut Hit| {
            hit.role == Role::Test as u8 || hit.role == Role::Prose as u8 && is_documentation(&hit.path)
        };
        hits.iter_mut().filter(is_aside).for_each(|hit| hit.score *= BESIDE_SOURCE);
    }
    hits.sort_by(|one, other| other.score.total_cmp(&one.score));
    Ok(hits)
}

/// Returns the query's terms, weighted by inverse document frequency. A term that occurs in no passage still has a
/// weight, which lowers the score of every match.
fn weighted(connection: &Connection, text: &str) -> rusqlite::Result<Vec<Term>> {
    let total: u32 = connection.query_one("SELECT count(*) FROM passages", [], |row| row.get(0))?;
    let mut frequency = connection.prepare("SELECT coalesce((SELECT doc FROM frequencies WHERE term = ?), 0)")?;
    let term = |text: String| {
        let passages: u32 = frequency.query_one([&text], |row| row.get(0))?;
        let weight = (1.0 + total as f32 / passages.max(1) as f32).ln();
        Ok(Term { text, passages, weight: if passages == 0 { weight / 2.0 } else { weight } })
    };
    query_terms(text).into_iter().map(term).collect()
}

/// Returns BM25 scores by passage id. The FTS query consists only of quoted terms, so no user text is read as
/// syntax.
fn scores_by_words(connection: &Connection, wanted: &[Term], scope: &str) -> rusqlite::Result<HashMap<i64, f32>> {
    let present = wanted.iter().filter(|term| term.passages > 0);
    let Some(rarest) = present.clone().map(|term| term.passages).min() else { return Ok(HashMap::new()) };
    let used = present.filter(|term| term.passages <= COMMON_PASSAGES.max(rarest));
    let expression = used.map(|term| format!("\"{}\"", term.text)).collect::<Vec<_>>().join(" OR ");
    let sql = format!(
        "SELECT words.rowid, -bm25(words, 1, 0.5) AS score FROM words CROSS JOIN passages ON passages.id = words.rowid
        CROSS JOIN files ON files.id = file WHERE words MATCH ?2 AND {IN_SCOPE} ORDER BY score DESC LIMIT {CANDIDATES}"
    );
    connection.prepare(&sql)?.query_map([scope, &expression], |row| row.try_into())?.collect()
}

fn scores_by_meaning(connection: &Connection, vector: &[u8], scope: &str) -> rusqlite::Result<HashMap<i64, f32>> {
    let scoped = format!("SELECT passages.id FROM files JOIN passages ON file = files.id WHERE {IN_SCOPE}");
    let sql = format!("SELECT passage, vector FROM vectors WHERE ?1 = '.' OR passage IN ({scoped})");
    let scored = |row: &rusqlite::Row| Ok((row.get(0)?, likeness(row.get_ref(1)?.as_blob()?, vector)));
    connection.prepare(&sql)?.query_map([scope], scored)?.collect()
}

/// Loads a passage as a hit. Also returns the total weight of the query terms in its best line, and of those
/// anywhere in the passage.
fn load_hit(connection: &Connection, id: i64, wanted: &[Term]) -> rusqlite::Result<(Hit, f32, f32)> {
    let sql = "SELECT path, version, text, line, page, place, role FROM passages JOIN files ON files.id = file WHERE passages.id = ?";
    let row = |row: &rusqlite::Row| <(String, String, String, u32, Option<u32>, u32, u8)>::try_from(row);
    let (path, version, text, line, page, place, role) = connection.prepare_cached(sql)?.query_one([id], row)?;
    let found_in = |text: &str| {
        let present = terms(text);
        wanted.iter().map(|term| present.contains(&term.text)).collect::<Vec<_>>()
    };
    let in_path = found_in(&path);
    // A term in the path applies to every line of the file equally, so it counts for less than one in the line.
    let weight = |found: &[bool]| {
        let share =
            |(index, term): (usize, &Term)| term.weight * f32::from(found[index]).max(f32::from(in_path[index]) * 0.7);
        wanted.iter().enumerate().map(share).sum::<f32>()
    };
    let units = text.split_sentence_bound_indices().filter(|(_, unit)| !unit.trim().is_empty());
    let units: Vec<_> = units.map(|(start, unit)| (start, found_in(unit))).collect();
    let best = units.iter().rev().max_by(|one, other| weight(&one.1).total_cmp(&weight(&other.1)));
    let (focus, in_line) = best.cloned().unwrap_or((0, in_path.clone()));
    let in_passage: Vec<_> = (0..wanted.len()).map(|index| units.iter().any(|(_, found)| found[index])).collect();

    // In any language, prose contains a query's short words by chance, so those are ignored.
    let shared = wanted.iter().enumerate().filter(|&(index, _)| in_line[index] || in_path[index]).map(|(_, term)| term);
    let is_short = |term: &Term| term.text.len() <= 3 && !term.text.contains(|sign: char| sign.is_ascii_digit());
    let is_prose = text.len() > 100 * text.lines().count();
    let shared: Vec<_> = shared.filter(|term| !(is_prose && is_short(term))).collect();
    let is_lead = |term: &&Term| {
        term.passages <= RARE_PASSAGES && (term.text.len() > 3 || term.text.starts_with(char::is_alphabetic))
    };
    let is_telling = shared.len() > 1
        || shared.iter().any(is_lead)
        || wanted.iter().zip(&in_path).any(|(term, &is)| is && !is_short(term));
    let (line, page) = (line as usize, page.map(|page| page as usize));
    let hit = Hit {
        path,
        version,
        text,
        line,
        page,
        place,
        focus,
        is_strong: shared.len() > 1,
        has_word: !shared.is_empty(),
        is_telling,
        score: 0.0,
        role,
    };
    Ok((hit, weight(&in_line), weight(&in_passage)))
}

/// True if a prose file is documentation rather than configuration, judged by its extension.
fn is_documentation(path: &str) -> bool {
    matches!(crate::extension(path).as_str(), "md" | "rst" | "txt" | "adoc" | "")
}
