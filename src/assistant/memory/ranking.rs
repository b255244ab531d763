//! Merges search results by reciprocal rank fusion, and selects from them by maximal marginal relevance.

use std::collections::{BTreeMap, HashSet};

use super::note::Note;
use claw_content::words::keywords;

/// The constant of reciprocal rank fusion. The lists are short, so it is below the usual 60, which spreads the top
/// ranks further apart.
const RANK_OFFSET: f32 = 10.0;
/// Weight of relevance, as opposed to being different from the notes that are already selected.
const RELEVANCE: f32 = 0.6;

struct Candidate {
    note: Note,
    score: f32,
    words: HashSet<String>,
    /// Similarity to the most similar of the notes that are already selected.
    likeness: f32,
}

pub fn best<const N: usize>(query: &str, lists: [Vec<Note>; N], most: usize) -> Vec<Note> {
    let (query, mut joined) = (query.trim().to_lowercase(), BTreeMap::new());
    for (rank, note) in lists.into_iter().flat_map(|list| list.into_iter().enumerate()) {
        // A note that contains the exact query gets a bonus, since keywords alone cannot tell `C#` from `C++`.
        let score = f32::from(note.text.to_lowercase().contains(&query)) / RANK_OFFSET;
        let words = keywords(&note.text).into_iter().collect();
        joined.entry(note.id).or_insert(Candidate { note, score, words, likeness: 0.0 }).score +=
            1.0 / (RANK_OFFSET + rank as f32);
    }
    let top = joined.values().map(|it| it.score).fold(0.0, f32::max);
    let worth = |it: &Candidate| RELEVANCE * it.score / top - (1.0 - RELEVANCE) * it.likeness;
    let pick = || {
        let id = joined.values().max_by(|one, other| worth(one).total_cmp(&worth(other)))?.note.id;
        let picked = joined.remove(&id)?;
        for other in joined.values_mut() {
            let [shared, all] =
                [other.words.intersection(&picked.words).count(), other.words.union(&picked.words).count()];
            other.likeness = other.likeness.max(shared as f32 / all.max(1) as f32);
        }
        Some(picked.note)
    };
    std::iter::from_fn(pick).take(most).collect()
}
