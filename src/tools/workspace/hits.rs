//! The lines that best match a goal. Shown with it, they spare a small model its first search.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use regex::Regex;

use super::Workspace;
use super::walk::is_hidden;
use crate::tools::budget::Budget;
use crate::tools::text::{figures, hit, keywords, words};

const MAX_FILE_BYTES: usize = 512 << 10;
/// Longer lines are generated or minified, and contain every word.
const MAX_LINE_BYTES: usize = 2000;
/// A word on at most this many lines is a lead by itself.
const RARE_LINES: usize = 5;
const SHORT_WORD_BYTES: usize = 3;
const SHORT_LINE_BYTES: usize = 100;

/// With the name that a line of code defines.
static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*(?:\w+ ){0,2}(?:def|fn|func|function|class|struct|type|interface) (?:\([^)]*\) )?(\w+)")
        .expect("it is valid")
});

pub struct Hit {
    /// As `path:12| text`.
    pub text: String,
    /// How many of the goal's words the line and its file's name have.
    pub shared_words: u32,
}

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
    /// The first hits, with their places in the walk, by the words in the line, in the file's name and in what the
    /// line defines. Lines with the same words score the same, so later ones can never win.
    hits: HashMap<(WordSet, WordSet, WordSet), Vec<(usize, String)>>,
}

impl Workspace {
    /// At most `count` lines of the files under a folder, best first.
    pub(in crate::tools) fn search(&self, folder: &str, request: &str, count: usize) -> Vec<String> {
        let files: Vec<_> = self.walk(folder, Budget::glance()).collect();
        self.best_hits(request, &files, count, &Budget::glance()).into_iter().map(|hit| hit.text).collect()
    }

    /// At most `count` lines of `files`, best first; none where nothing matches well.
    pub(super) fn best_hits(&self, goal: &str, files: &[String], count: usize, budget: &Budget) -> Vec<Hit> {
        let mut survey = Survey::new(goal);
        if survey.words.is_empty() {
            return Vec::new();
        }
        // There may be no time for all, so those whose names match come first.
        let mut files: Vec<_> = files.iter().filter(|path| !is_hidden(path)).collect();
        let stems = AhoCorasick::builder().ascii_case_insensitive(true).build(&survey.words);
        files.sort_by_cached_key(|path| Reverse(stems.as_ref().map_or(0, |stems| stems.find_iter(path).count())));
        for path in files.into_iter().take_while(|_| !budget.is_over()) {
            // A symlink would repeat its target's lines, or show those of a hidden file.
            if self.dir.symlink_metadata(path).is_ok_and(|facts| facts.is_file()) {
                survey.read(self, path, count);
            }
        }
        survey.best(count)
    }
}

impl Survey {
    fn new(goal: &str) -> Self {
        let figures: Vec<_> = figures(goal).filter(|figure| words(figure).count() > 1).collect();
        let mut chosen = [figures, keywords(goal)].concat();
        chosen.truncate(WordSet::BITS as usize);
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
        // A figure such as `1.0.1` is no single word.
        for (index, wanted) in
            self.words.iter().enumerate().filter(|(_, it)| it.contains(|sign: char| !sign.is_alphanumeric()))
        {
            if let Some(start) = text.find(wanted) {
                set |= 1 << index;
                first.get_or_insert(start);
            }
        }
        // In any language, a long line of prose has the short words of the goal by chance.
        if text.len() > SHORT_LINE_BYTES {
            set = members(set).filter(|&index| !self.is_short(index)).fold(0, |set, index| set | 1 << index);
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
            // The first line stands for a file that matches by its name.
            if in_line != 0 || in_name != 0 && piece.line == 1 {
                members(in_line).for_each(|index| self.frequency[index] += 1);
                let defined = DEFINITION.captures(&piece.text).map_or(0, |found| self.shared_with(&found[1]).0);
                let hits = self.hits.entry((in_line, in_name, defined)).or_default();
                if hits.len() < count {
                    hits.push((self.lines, hit(path, piece.line, &piece.text, first)));
                }
            }
        }
    }

    fn best(&self, count: usize) -> Vec<Hit> {
        let mut ranked = Vec::new();
        for (&(in_line, in_name, defined), hits) in &self.hits {
            if self.is_telling(in_line | in_name) || in_line == 0 {
                // A name vouches for every line of its file alike, so it counts for less than a word in the line.
                let score = self.weight(in_line) + self.weight(in_name) / 2.0 + self.weight(defined);
                let shared_words = (in_line | in_name).count_ones();
                ranked
                    .extend(hits.iter().map(|(place, text)| (score, place, Hit { text: text.clone(), shared_words })));
            }
        }
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
        let floor = ranked.first().map_or(0.0, |best| best.0 / 2.0);
        ranked.into_iter().take(count).filter(|&(score, ..)| score >= floor).map(|(.., hit)| hit).collect()
    }

    fn is_short(&self, word: usize) -> bool {
        self.words[word].len() <= SHORT_WORD_BYTES && self.words[word].bytes().all(|byte| byte.is_ascii_alphabetic())
    }

    fn is_telling(&self, set: WordSet) -> bool {
        let is_lead = |index: usize| {
            self.frequency[index] <= RARE_LINES
                && (self.words[index].len() > 3 || self.words[index].starts_with(char::is_alphabetic))
        };
        set.count_ones() > 1 || members(set).any(is_lead)
    }

    fn weight(&self, set: WordSet) -> f64 {
        members(set).map(|index| (self.lines as f64 / self.frequency[index].max(1) as f64).ln_1p()).sum()
    }
}

fn members(set: WordSet) -> impl Iterator<Item = usize> {
    (0..WordSet::BITS as usize).filter(move |index| set >> index & 1 == 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::testing::Scratch;

    fn hits(scratch: &Scratch, goal: &str) -> Vec<String> {
        scratch.workspace.orient(goal).hits
    }

    #[test]
    fn identifiers_are_split_into_words() {
        let found: Vec<String> = words("maxRetries HTTPServer API_KEYS größe 端口").map(|(_, word)| word).collect();
        assert_eq!(found, ["max", "retry", "http", "server", "api", "key", "größe", "端", "口"]);
    }

    #[test]
    fn rare_words_weigh_more() {
        let common = "server limit\n".repeat(20);
        let scratch = Scratch::with(&[("a.txt", &common), ("src/b.js", "// settings\nconst RETRY_LIMIT = 3;\n")]);
        let found = hits(&scratch, "What is the server's retry limit?");
        assert_eq!(found, ["src/b.js:2| const RETRY_LIMIT = 3;"]);
    }

    #[test]
    fn the_file_that_the_goal_names_wins() {
        let scratch = Scratch::with(&[("dev.ini", "port = 1\n"), ("staging.ini", "host = x\nport = 2\n")]);
        assert_eq!(hits(&scratch, "Which port does staging use?")[0], "staging.ini:2| port = 2");
    }

    #[test]
    fn one_rare_word_is_a_lead() {
        let scratch = Scratch::with(&[("a.txt", "heron\n")]);
        assert_eq!(hits(&scratch, "A bird called 'heron' got mentioned last spring, right?"), ["a.txt:1| heron"]);
    }

    #[test]
    fn a_definition_comes_before_its_uses() {
        let scratch = Scratch::with(&[("a.py", "print(area(2))\n"), ("b.py", "def area(side):\n")]);
        assert_eq!(hits(&scratch, "area is wrong")[0], "b.py:1| def area(side):");
    }

    #[test]
    fn chance_matches_and_hidden_files_give_nothing() {
        let scratch = Scratch::with(&[("a.txt", "what is the long way, 17\n"), (".env", "API_KEY=1\n")]);
        scratch.put(".config/keys", "api key\n");
        scratch.link("env", ".env");
        for goal in ["What is the API key?", "What is 17 * 23?", "Write a sad poem about autumn rain", ""] {
            assert_eq!(hits(&scratch, goal), [""; 0], "{goal}");
        }
    }
}
