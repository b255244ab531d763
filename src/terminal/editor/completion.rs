//! Completes `/commands`, their arguments and `@files`.

use std::sync::{Arc, Mutex};

use reedline::{CompletionResult, Span, Suggestion};

use super::files::Files;
use crate::fuzzy;
use crate::text::{Line, style};
use claw_util::{locked, regex};

const MOST_FILES: usize = 12;

#[derive(Debug, Clone, Default)]
pub struct Command {
    /// The name without its slash.
    pub name: String,
    pub about: String,
    /// The values that complete its argument.
    pub arguments: Vec<String>,
}

#[derive(Default)]
pub struct Candidates {
    pub commands: Vec<Command>,
    pub files: Files,
}

pub struct Completer(pub Arc<Mutex<Candidates>>);

impl reedline::Completer for Completer {
    fn complete(&mut self, line: &str, cursor: usize) -> CompletionResult {
        CompletionResult::fresh(locked(&self.0).suggestions(line.get(..cursor).unwrap_or(line)))
    }
}

impl Candidates {
    /// Returns what could replace the last word of `typed`.
    fn suggestions(&mut self, typed: &str) -> Vec<Suggestion> {
        let replacing = |word: &str, value: &str| Suggestion {
            value: shown(value),
            span: Span::new(typed.len() - word.len(), typed.len()),
            append_whitespace: !value.ends_with('/'),
            ..Suggestion::default()
        };
        if let Some(parts) = regex!(r#"(?:^|\s)(@(?:"([^"\n]*)|([^\s"]*)))$"#).captures(typed) {
            let path = parts.get(2).or(parts.get(3)).map_or("", |path| path.as_str());
            let paths = self.files.matching(path, MOST_FILES);
            return paths.iter().map(|path| replacing(&parts[1], &mention(path))).collect();
        }
        let Some(command) = typed.strip_prefix('/') else { return Vec::new() };
        match command.split_once(' ') {
            None => {
                let names: Vec<_> = self.commands.iter().map(|it| it.name.as_str()).collect();
                let suggestion = |Command { name, about, .. }: &Command| Suggestion {
                    description: Some(shown(about)),
                    ..replacing(typed, &format!("/{name}"))
                };
                best(command, &names).into_iter().map(|index| suggestion(&self.commands[index])).collect()
            }
            Some((name, argument)) => {
                let command = self.commands.iter().find(|it| it.name.eq_ignore_ascii_case(name));
                let values: Vec<_> = command.iter().flat_map(|it| &it.arguments).map(String::as_str).collect();
                let argument = argument.trim_start();
                best(argument, &values).into_iter().map(|index| replacing(argument, values[index])).collect()
            }
        }
    }
}

/// Returns the positions of the words that start with `typed`, or else of its fuzzy matches.
fn best(typed: &str, words: &[&str]) -> Vec<usize> {
    let starting: Vec<_> = (0..words.len()).filter(|&index| words[index].starts_with(typed)).collect();
    if starting.is_empty() { fuzzy::rank(typed, words) } else { starting }
}

/// A path with spaces is quoted. The quote stays open after a folder, so that its files can be completed next.
fn mention(path: &str) -> String {
    match (path.contains(char::is_whitespace), path.ends_with('/')) {
        (false, _) => format!("@{path}"),
        (true, true) => format!("@\"{path}"),
        (true, false) => format!("@\"{path}\""),
    }
}

fn shown(text: &str) -> String {
    Line::new(text, style::PLAIN).text()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the line after each suggestion has been taken.
    fn completed(candidates: &mut Candidates, typed: &str) -> Vec<String> {
        candidates.suggestions(typed).iter().map(|it| format!("{}{}", &typed[..it.span.start], it.value)).collect()
    }

    #[test]
    fn commands_and_arguments_match_by_their_start_or_else_fuzzily() {
        let arguments = vec!["qwen3:4b".to_owned(), "smollm3:3b".to_owned()];
        let command = |name: &str| Command { name: name.into(), about: String::new(), arguments: arguments.clone() };
        let mut candidates =
            Candidates { commands: ["model", "memory"].map(command).to_vec(), files: Files::default() };
        assert_eq!(completed(&mut candidates, "/mo"), ["/model"]);
        assert_eq!(completed(&mut candidates, "/mry"), ["/memory"]);
        assert_eq!(completed(&mut candidates, "/model sm3"), ["/model smollm3:3b"]);
        assert!(completed(&mut candidates, "model").is_empty());
    }

    #[test]
    fn files_match_fuzzily_and_a_name_with_spaces_is_quoted() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(folder.path().join("a/b/c")).unwrap();
        for name in ["a/b/c/Größe 2024.csv", ".gitignore", "ignored 24.csv"] {
            std::fs::write(folder.path().join(name), "ignored*").unwrap();
        }
        let mut candidates = Candidates { commands: Vec::new(), files: Files::new(folder.path()) };
        let found = (0..500).find_map(|_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            Some(completed(&mut candidates, "Sum @24csv")).filter(|found| !found.is_empty())
        });
        assert_eq!(found.unwrap(), ["Sum @\"a/b/c/Größe 2024.csv\""]);
        assert_eq!(completed(&mut candidates, "@.giti"), ["@.gitignore"]);
        assert!(completed(&mut candidates, "me@a").is_empty());
    }
}
