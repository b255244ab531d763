//! The information about a workspace that a model gets before its first step. Gathering it takes a few seconds at most,
//! however large the tree is.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex::Regex;

use super::overview::listed;
use super::{Found, Workspace, base_name};
use crate::budget::Budget;
use crate::text::hit;
use crate::workspace::Walk;
use claw_content::Kind;
use claw_content::code::{is_marked, names_in};
use claw_content::index::Place;
use claw_content::words::{normalized, query_terms};

const MAP_BYTES: usize = 1200;
const HITS: usize = 3;
/// Minimum score of a hit, as a fraction of the best hit's score.
const MIN_SHARE: f32 = 0.6;
/// Factor by which a passage's score is raised if it defines a name that occurs in the goal.
const DEFINITION_GAIN: f32 = 1.3;
const WALK_TIME: Duration = Duration::from_millis(400);
/// Time allowed for indexing new files before a goal starts. Embedding new passages gets the same time again.
const INDEXING_TIME: Duration = Duration::from_secs(2);
const MAX_MENTIONS: usize = 8;
const INSTRUCTIONS: &str = "AGENTS.md";
/// Size limit for `AGENTS.md`. It is low because the model reads the file at the start of every conversation.
const MAX_INSTRUCTION_BYTES: usize = 4000;

/// Matches a word that looks like a file name or path, in that it ends with an extension.
static FILE_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[\w./-]*\w\w\.[[:alpha:]][[:alnum:]]{0,4}\b(?:[@(]|\.\w)?").expect("it is valid"));

/// Matches the name of a product or a website, such as `Node.js`. It counts as a file name only if that file exists.
static NO_FILE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[A-Z][a-z]+\.js$|^[^/]*\.(?:com|org|net|io)$").expect("it is valid"));

/// The workspace's file listing, and the files that a goal mentions.
#[derive(Debug, Clone, Default)]
pub struct WorkspaceContext {
    /// The file listing: one path per line, shallow paths first, with a footer if some are left out.
    pub files: String,
    /// Existing files that the goal names.
    pub named: Vec<String>,
    /// Files that the goal names but that do not exist.
    pub absent: Vec<String>,
    all: Vec<String>,
    is_complete: bool,
}

/// A line of a file that matches a goal. Showing such lines with the goal saves a small model its first search.
pub struct Lead {
    /// The line, formatted as `path:12| text`.
    pub text: String,
    /// True if the line is unlikely to match by chance, even if the goal is about something else.
    pub is_strong: bool,
    pub path: String,
    /// True if the line is just one row of a table.
    pub is_row: bool,
}

impl WorkspaceContext {
    pub fn names_a_file(&self) -> bool {
        !self.named.is_empty() || !self.absent.is_empty()
    }
}

/// Finds what in the workspace bears on a goal.
#[derive(Clone, Copy)]
pub struct ContextFinder<'a> {
    pub(crate) workspace: &'a Workspace,
}

impl ContextFinder<'_> {
    pub fn context_for(&self, request: &str) -> WorkspaceContext {
        let mut walk = Walk::new(self.workspace, ".", Budget::within(WALK_TIME));
        let files: Vec<String> = walk.by_ref().collect();
        let (mut named, mut absent) = (Vec::new(), Vec::new());
        let local = without_urls(request);
        for mention in mentions(&local).take(MAX_MENTIONS) {
            let namesakes: Vec<_> =
                files.iter().filter(|it| base_name(it).eq_ignore_ascii_case(base_name(mention))).collect();
            match (self.workspace.paths().resolve(mention), &namesakes[..]) {
                (Ok(Found::File(path)), _) => named.push(path),
                (Ok(Found::Missing(_)), [only]) if !mention.contains('/') => named.push((*only).clone()),
                (Ok(Found::Missing(path)), others)
                    if walk.is_complete()
                        && (others.is_empty() || path.contains('/'))
                        && !NO_FILE.is_match(mention) =>
                {
                    absent.push(path)
                }
                _ => {}
            }
        }
        // A name such as `.gitignore`, `a.txt` or `Tax return 2024.pdf` can only be recognized from the file list.
        let request = normalized(&local).to_lowercase();
        let is_named = |path: &&String| {
            let name = normalized(base_name(path)).to_lowercase();
            let is_irregular = name.find('.').is_some_and(|dot| dot < 2 || name.contains(' ') || !name.is_ascii());
            let is_part = |sign: char| sign.is_ascii_alphanumeric() || sign == '_';
            let stands_alone = |(at, _): (usize, &str)| {
                !request[..at].ends_with(is_part) && !request[at + name.len()..].starts_with(is_part)
            };
            is_irregular && request.match_indices(&name).any(stands_alone)
        };
        for path in files.iter().filter(is_named) {
            absent.retain(|part: &String| !normalized(path).to_lowercase().ends_with(&normalized(part).to_lowercase()));
            named.extend((!named.contains(path)).then(|| path.clone()));
        }
        let is_complete = walk.is_complete();
        WorkspaceContext { files: listed(".", &files, is_complete, MAP_BYTES), named, absent, all: files, is_complete }
    }

    /// True if `request` names the file at `path`. The tree is walked only if the goal could name it.
    pub fn is_named(&self, path: &str, request: &str) -> bool {
        let has_name = normalized(request).to_lowercase().contains(&normalized(base_name(path)).to_lowercase());
        let is_path =
            |mention: &str| self.workspace.paths().resolve(mention).is_ok_and(|it| it == Found::File(path.to_owned()));
        let local = without_urls(request);
        mentions(&local).take(MAX_MENTIONS).any(is_path)
            || has_name && self.context_for(request).named.iter().any(|it| it == path)
    }

    /// Returns the lines that best match a goal: first the definitions of names in the goal, then hits from the index.
    pub fn leads(
        &self,
        request: &str,
        WorkspaceContext { named, absent, all, is_complete, .. }: &WorkspaceContext,
    ) -> Vec<Lead> {
        if query_terms(request).is_empty() {
            return Vec::new();
        }
        // If the goal names files, lines from other files would only lead the model away from them.
        let is_open = named.is_empty() || !absent.is_empty();
        let files = if is_open { all } else { named };
        drop(self.workspace.index().index_files(
            ".",
            files,
            is_open && *is_complete,
            Instant::now() + INDEXING_TIME,
            INDEXING_TIME,
        ));
        let by_meaning = is_open && all.len() > 1;
        if by_meaning {
            drop(self.workspace.index().embed(".", Instant::now() + INDEXING_TIME));
        }
        let scopes = if is_open { &[".".to_owned()][..] } else { named };
        let mut hits: Vec<_> = scopes
            .iter()
            .flat_map(|scope| self.workspace.index().search(request, scope, by_meaning).unwrap_or_default())
            .collect();
        let mut places: Vec<_> = scopes.iter().flat_map(|scope| self.named_definitions(request, scope)).collect();
        let defines = |found: &claw_content::index::Hit, place: &Place| {
            found.path == place.path && (found.line..found.line + found.text.lines().count()).contains(&place.line)
        };
        // A value such as a category occurs in many rows of a table, and can still be the subject of the goal.
        let has_telling = hits.iter().any(|found| found.is_telling);
        hits.retain(|found| {
            found.is_telling || !has_telling && found.has_word && matches!(Kind::of(&found.path), Kind::Table(_))
        });
        for found in hits.iter_mut().filter(|found| places.iter().any(|place| defines(found, place))) {
            found.score *= DEFINITION_GAIN;
        }
        hits.sort_by(|one, other| other.score.total_cmp(&one.score));
        let floor = hits.first().map_or(0.0, |best| best.score * MIN_SHARE);

        let marked: Vec<_> = places.extract_if(.., |place| is_marked(&place.name, request)).collect();
        let definition = |place: &Place| Lead {
            text: hit(&place.path, place.line as u64 + 1, place.signature.trim(), 0),
            is_strong: true,
            path: place.path.clone(),
            is_row: false,
        };
        let mut leads: Vec<_> = marked.iter().take(HITS - 1).map(definition).collect();
        let mut tables = Vec::new();
        for found in hits.iter().take_while(|found| found.score >= floor) {
            let is_table =
                matches!(Kind::of(&found.path), Kind::Table(_)) && self.workspace.reader().is_table(&found.path);
            let (line, text, focus) = found.best_line();
            let lead = match places.iter().find(|place| defines(found, place)).filter(|_| !found.is_strong) {
                Some(place) => Lead { is_strong: false, ..definition(place) },
                None => Lead {
                    text: hit(&found.path, line as u64 + 1, text, focus),
                    is_strong: found.is_strong || is_table && found.is_telling,
                    path: found.path.clone(),
                    is_row: is_table,
                },
            };
            // One row is enough to show that a table is relevant. The model would mistake several for all matching
            // rows.
            if !tables.contains(&&found.path) && leads.iter().all(|known| known.text != lead.text) {
                leads.push(lead);
            }
            tables.extend(is_table.then_some(&found.path));
            if leads.len() == HITS {
                break;
            }
        }
        leads
    }

    /// Returns the definitions of the names in a request. Names that the request marks as code come first.
    pub(crate) fn named_definitions(&self, request: &str, scope: &str) -> Vec<Place> {
        let mut names = names_in(request);
        names.retain(|name| is_marked(name, request) || name.len() > 3 && !query_terms(name).is_empty());
        let mut places =
            self.workspace.index().with_index(|index| index.definitions(&names, scope)).unwrap_or_default();
        places
            .retain(|place| names.contains(&place.name.as_str()) && self.workspace.file_version(&place.path).is_some());
        places.sort_by_key(|place| !is_marked(&place.name, request));
        places
    }

    /// Returns the files that `text` names or, if it names none, the files in the first folder or glob that it names.
    pub(crate) fn named_sources(&self, text: &str) -> Vec<String> {
        let mut named = self.context_for(text).named;
        let mut known = std::collections::HashSet::new();
        named.retain(|path| known.insert(path.clone()));
        let words = text.split_whitespace().map(|word| word.trim_matches(|sign: char| ",;:.!?'\"`()".contains(sign)));
        let mut groups = words.filter(|word| word.len() > 1 && (word.contains('*') || self.workspace.dir.is_dir(word)));
        if named.is_empty() {
            groups.find_map(|word| self.workspace.reader().files_at(word).ok()).unwrap_or_default()
        } else {
            named
        }
    }

    /// Returns the start of `AGENTS.md`, with a warning if it was truncated. The file is only text for the model, so it
    /// cannot grant any permission.
    pub fn instructions(&self) -> Option<(String, Option<String>)> {
        let mut names =
            self.workspace.dir.entries().ok()?.map_while(Result::ok).take(10_000).map(|entry| entry.file_name());
        let name = names.find(|name| name.eq_ignore_ascii_case(INSTRUCTIONS))?;
        let (mut lines, mut text) =
            (self.workspace.reader().lines(&self.workspace.file_behind(name.to_str()?)?).ok()?, String::new());
        while let Ok(Some(piece)) = lines.next_piece() {
            text.extend([&piece.text, "\n"]);
            if text.len() > MAX_INSTRUCTION_BYTES {
                text.truncate(text.floor_char_boundary(MAX_INSTRUCTION_BYTES));
                let warning = format!(
                    "the model gets only the first {MAX_INSTRUCTION_BYTES} bytes of {INSTRUCTIONS}; shorten it"
                );
                return Some((text + "\n(there is more)", Some(warning)));
            }
        }
        Some((text.trim().to_owned(), None)).filter(|(text, _)| !text.is_empty())
    }
}

/// Returns the words in a goal that look like file names, other than email addresses, URLs, calls and numbers.
fn mentions(request: &str) -> impl Iterator<Item = &str> {
    let words = request.split_whitespace().filter(|word| !word.contains('@') && !word.contains("://"));
    words.filter_map(|word| FILE_NAME.find(word)).map(|found| found.as_str()).filter(|name| !name.ends_with('('))
}

/// Removes the URLs from a goal, because the end of a URL looks like a file name.
fn without_urls(request: &str) -> std::borrow::Cow<'_, str> {
    regex!(r"(?i)\b(?:https?://|www\.)\S+").replace_all(request, "")
}

#[cfg(test)]
mod tests {
    use crate::testing::{Scratch, utf16};

    #[test]
    fn the_files_that_a_goal_names_are_found_or_known_to_be_absent() {
        let scratch = Scratch::with(&[("docs/Plan.md", ""), ("a/mod.rs", ""), ("b/mod.rs", "")]);
        let found = scratch
            .workspace
            .context()
            .context_for("Copy plan.md, mod.rs and 'old/notes.txt', e.g. to ann@mail.org by os.exit(1.25).");
        assert_eq!((found.named, found.absent), (vec!["docs/Plan.md".to_owned()], vec!["old/notes.txt".to_owned()]));
    }

    #[test]
    fn instructions_are_read_however_they_were_saved_and_are_bounded() {
        let scratch = Scratch::with(&[]);
        assert_eq!(scratch.workspace.context().instructions(), None);
        scratch.put("agents.md", utf16("Use tabs.\r\nBe brief.\r\n", u16::to_le_bytes));
        assert_eq!(scratch.workspace.context().instructions().unwrap().0, "Use tabs.\nBe brief.");
        scratch.put("agents.md", "é".repeat(1 << 20));
        let (text, warning) = scratch.workspace.context().instructions().unwrap();
        assert!(text.len() < 4100 && warning.is_some());
    }

    #[test]
    fn a_name_with_spaces_is_found_whole() {
        let found = Scratch::with(&[("docs/Tax return 2024.txt", "")])
            .workspace
            .context()
            .context_for("Sum up tax return 2024.txt");
        assert_eq!((found.named, found.absent), (vec!["docs/Tax return 2024.txt".to_owned()], vec![]));
    }

    fn leads(scratch: &Scratch, request: &str) -> Vec<String> {
        scratch
            .workspace
            .context()
            .leads(request, &scratch.workspace.context().context_for(request))
            .into_iter()
            .map(|lead| lead.text)
            .collect()
    }

    #[test]
    fn rare_words_weigh_more() {
        let common = "server limit\n".repeat(400);
        let scratch = Scratch::with(&[("a.txt", &common), ("src/b.js", "// settings\nconst RETRY_LIMIT = 3;\n")]);
        assert_eq!(leads(&scratch, "What is the server's retry limit?"), ["src/b.js:2| const RETRY_LIMIT = 3;"]);
    }

    #[test]
    fn the_file_that_the_goal_names_wins() {
        let scratch = Scratch::with(&[("dev.ini", "port = 1\n"), ("staging.ini", "host = x\nport = 2\n")]);
        assert_eq!(leads(&scratch, "Which port does staging use?")[0], "staging.ini:2| port = 2");
    }

    #[test]
    fn one_rare_word_is_a_lead() {
        let scratch = Scratch::with(&[("a.txt", "heron\n")]);
        assert_eq!(leads(&scratch, "A bird called 'heron' got mentioned last spring, right?"), ["a.txt:1| heron"]);
    }

    #[test]
    fn a_value_that_many_rows_have_leads_to_its_table() {
        let scratch = Scratch::with(&[("a.csv", &format!("kind,sum\n{}", "Fuel,1\nFood,2\n".repeat(3000)))]);
        assert!(leads(&scratch, "What did we spend on fuel?")[0].ends_with("| Fuel,1"));
        assert!(leads(&scratch, "What did we spend on rent?").is_empty());
    }

    #[test]
    fn a_definition_comes_before_its_uses() {
        let scratch = Scratch::with(&[("a.py", "print(area(2))\n"), ("b.py", "def area(side):\n    pass\n")]);
        assert_eq!(leads(&scratch, "area is wrong")[0], "b.py:1| def area(side):");
    }

    #[test]
    fn chance_matches_and_hidden_files_give_nothing() {
        let scratch = Scratch::with(&[("a.txt", "what is the long way, 17\n"), (".env", "API_KEY=1\n")]);
        scratch.put(".config/keys", "api key\n");
        scratch.link("env", ".env");
        for request in ["What is the API key?", "What is 17 * 23?", "Write a sad poem about autumn rain", ""] {
            assert_eq!(leads(&scratch, request), [""; 0], "{request}");
        }
    }
}
