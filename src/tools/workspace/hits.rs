//! The lines that best match a goal. Shown with it, they spare a small model its first search.

use std::collections::HashMap;

use super::Workspace;
use super::walk::is_hidden;
use crate::tools::budget::Budget;
use crate::tools::text::hit;

const MAX_FILES: usize = 2000;
const MAX_FILE_BYTES: usize = 512 << 10;
const MAX_TOTAL_BYTES: usize = 8 << 20;
/// Longer lines are generated or minified, and contain every word.
const MAX_LINE_BYTES: usize = 2000;
/// A word on at most this many lines is a lead by itself...
const RARE_LINES: usize = 5;
/// ...unless the goal has more words than this, when one match is likely chance.
const SHORT_GOAL_WORDS: usize = 4;

/// Words that say how to work, not what on.
const FILLER: &str = "about add after all also an and any append are as at be before but by can change contain could \
    create did do does each edit file find fix folder for from get give had has have her his how if in into is it its \
    just line make many me much my need new no not of on only or our out please read replace say set should show so \
    tell than that the their them then there these they this to txt up update us use want was we were what when where \
    which who why will with would write you your";

/// A set of the goal's words, one bit each.
type WordSet = u64;

/// What the files read so far have in common with the goal.
#[derive(Default)]
struct Survey {
    words: Vec<String>,
    /// For each word, the number of lines that have it.
    frequency: Vec<usize>,
    lines: usize,
    bytes: usize,
    /// The first hits, with their places in the walk, for each pair of words in the line and in the file's name.
    /// Lines with the same pair score the same, so later ones can never win.
    hits: HashMap<(WordSet, WordSet), Vec<(usize, String)>>,
}

impl Workspace {
    /// At most `count` lines as `path:12| text`, best first; none where nothing matches well.
    pub fn best_hits(&self, goal: &str, count: usize) -> Vec<String> {
        let mut survey = Survey::new(goal);
        if survey.words.is_empty() {
            return Vec::new();
        }
        let budget = Budget::glance();
        for path in self.walk(".", budget.clone()).filter(|path| !is_hidden(path)).take(MAX_FILES) {
            if survey.bytes > MAX_TOTAL_BYTES || budget.is_over() {
                break;
            }
            // A symlink would repeat its target's lines, or show those of a hidden file.
            if self.file_behind(&path).as_ref() == Some(&path) {
                survey.read(self, &path, count);
            }
        }
        survey.best(count)
    }
}

impl Survey {
    fn new(goal: &str) -> Self {
        let filler: Vec<String> = words(FILLER).map(|(_, word)| word).collect();
        let mut chosen = Vec::new();
        for (_, word) in words(goal) {
            if word.len() > 1
                && chosen.len() < WordSet::BITS as usize
                && !filler.contains(&word)
                && !chosen.contains(&word)
            {
                chosen.push(word);
            }
        }
        Self { frequency: vec![0; chosen.len()], words: chosen, ..Self::default() }
    }

    /// The goal's words that `text` has, and where the first of them starts.
    fn shared_with(&self, text: &str) -> (WordSet, usize) {
        let (mut set, mut first) = (0, None);
        for (start, word) in words(text) {
            if let Some(index) = self.words.iter().position(|wanted| *wanted == word) {
                set |= 1 << index;
                first.get_or_insert(start);
            }
        }
        (set, first.unwrap_or(0))
    }

    fn read(&mut self, workspace: &Workspace, path: &str, count: usize) {
        let Ok(mut lines) = workspace.lines(path) else { return };
        let (in_name, _) = self.shared_with(path);
        let stop = self.bytes + MAX_FILE_BYTES;
        while self.bytes < stop
            && let Ok(Some(piece)) = lines.next_piece()
        {
            self.bytes += piece.text.len() + 1;
            if piece.column > 0 || piece.text.len() > MAX_LINE_BYTES {
                continue;
            }
            self.lines += 1;
            let (in_line, first) = self.shared_with(&piece.text);
            if in_line != 0 {
                members(in_line).for_each(|index| self.frequency[index] += 1);
                let hits = self.hits.entry((in_line, in_name)).or_default();
                if hits.len() < count {
                    hits.push((self.lines, hit(path, piece.line, &piece.text, first)));
                }
            }
        }
    }

    fn best(&self, count: usize) -> Vec<String> {
        let mut ranked = Vec::new();
        for (&(in_line, in_name), hits) in &self.hits {
            if self.is_telling(in_line | in_name) {
                // A name vouches for every line of its file alike, so it counts for less than a word in the line.
                let score = self.weight(in_line) + self.weight(in_name) / 2.0;
                ranked.extend(hits.iter().map(|(place, hit)| (score, place, hit)));
            }
        }
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
        let floor = ranked.first().map_or(0.0, |best| best.0 / 2.0);
        ranked.into_iter().take(count).filter(|&(score, ..)| score >= floor).map(|(.., hit)| hit.clone()).collect()
    }

    fn is_telling(&self, set: WordSet) -> bool {
        let is_lead =
            |index: usize| self.frequency[index] <= RARE_LINES && self.words[index].starts_with(char::is_alphabetic);
        set.count_ones() > 1 || self.words.len() <= SHORT_GOAL_WORDS && members(set).any(is_lead)
    }

    fn weight(&self, set: WordSet) -> f64 {
        members(set).map(|index| (self.lines as f64 / self.frequency[index].max(1) as f64).ln_1p()).sum()
    }
}

fn members(set: WordSet) -> impl Iterator<Item = usize> {
    (0..WordSet::BITS as usize).filter(move |index| set >> index & 1 == 1)
}

/// The words of prose or code with their offsets, in lower case and singular: `maxRetries` is `max`, `retry`.
fn words(text: &str) -> impl Iterator<Item = (usize, String)> {
    let mut start = 0;
    std::iter::from_fn(move || {
        start += text[start..].find(char::is_alphanumeric)?;
        let word = first_word(&text[start..]);
        start += word.len();
        Some((start - word.len(), singular(word.to_lowercase())))
    })
}

fn first_word(text: &str) -> &str {
    let mut letters = text.char_indices().peekable();
    let mut previous = letters.next().map_or(' ', |(_, letter)| letter);
    while let Some((offset, letter)) = letters.next() {
        let before_lower = letters.peek().is_some_and(|(_, next)| next.is_lowercase());
        let is_hump = letter.is_uppercase() && (!previous.is_uppercase() || before_lower);
        if !letter.is_alphanumeric() || is_hump || is_unspaced(letter) || is_unspaced(previous) {
            return &text[..offset];
        }
        previous = letter;
    }
    text
}

/// Chinese and Japanese put no spaces between words, so each of their characters stands for one.
fn is_unspaced(letter: char) -> bool {
    ('\u{3040}'..='\u{9fff}').contains(&letter)
}

fn singular(mut word: String) -> String {
    if word.len() > 4 && word.ends_with("ies") {
        word.replace_range(word.len() - 3.., "y");
    } else if word.len() > 3 && word.ends_with('s') && !word.ends_with("ss") {
        word.pop();
    }
    word
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::testing::Scratch;

    #[test]
    fn identifiers_are_split_into_words() {
        let found: Vec<String> = words("maxRetries HTTPServer API_KEYS größe 端口").map(|(_, word)| word).collect();
        assert_eq!(found, ["max", "retry", "http", "server", "api", "key", "größe", "端", "口"]);
    }

    #[test]
    fn rare_words_weigh_more() {
        let common = "server limit\n".repeat(20);
        let scratch = Scratch::with(&[("a.txt", &common), ("src/b.js", "// settings\nconst RETRY_LIMIT = 3;\n")]);
        let hits = scratch.workspace.best_hits("What is the server's retry limit?", 3);
        assert_eq!(hits, ["src/b.js:2| const RETRY_LIMIT = 3;"]);
    }

    #[test]
    fn the_file_that_the_goal_names_wins() {
        let scratch = Scratch::with(&[("dev.ini", "port = 1\n"), ("staging.ini", "host = x\nport = 2\n")]);
        assert_eq!(scratch.workspace.best_hits("Which port does staging use?", 1), ["staging.ini:2| port = 2"]);
    }

    #[test]
    fn chance_matches_and_hidden_files_give_nothing() {
        let scratch = Scratch::with(&[("a.txt", "what is the long way, 17\n"), (".env", "API_KEY=1\n")]);
        scratch.put(".config/keys", "api key\n");
        scratch.link("env", ".env");
        for goal in ["What is the API key?", "What is 17 * 23?", "Write a long, sad poem about autumn rain", ""] {
            assert_eq!(scratch.workspace.best_hits(goal, 3), [""; 0], "{goal}");
        }
    }
}
