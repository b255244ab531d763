//! Chooses the file that a task is about, and the files that the model is shown.

use super::Project;
use claw_content::words::keywords;

/// Maximum size of a file that is rewritten whole, which takes about three minutes on a slow CPU.
const DRAFTED_BYTES: usize = 4000;
/// Maximum number of extra stop strings. OpenAI's API accepts four, and the end of the code block uses one.
const MAX_ENDS: usize = 3;

impl Project {
    /// Returns the one small file that a task is about writing, or `None` if the task does not suit a whole-file
    /// rewrite.
    pub(super) async fn target(&self, words: &str) -> Option<String> {
        let found = self.toolbox.workspace.context_for(words);
        let mut files = found.named.into_iter().chain(found.absent).filter(|path| !self.tests.contains(path));
        let (first, is_alone) = (files.next(), files.next().is_none());
        // A plan names a task's file as "In FILE: ...".
        let opening = words.strip_prefix("In ").and_then(|rest| rest.split_once(": ")).map(|(path, _)| path.to_owned());
        let path = opening.filter(|path| !path.contains(' ')).or(first.filter(|_| is_alone));
        let path = path.filter(|path| !self.tests.contains(path))?;
        // A file that contains code fences cannot be told apart from the code block around it.
        let old = self.toolbox.workspace.text(&path).ok()?.unwrap_or_default();
        let is_fit =
            old.len() <= DRAFTED_BYTES && !old.contains("```") && !regex!(r"(?i)\.(?:md|markdown)$").is_match(&path);
        let can_write = is_fit && self.tool_set.registry.get("file_write").is_some();
        (can_write && self.agrees("writes_file", &format!("File: {path}\nTask: {words}")).await).then_some(path)
    }

    /// Returns the opening lines of test suites, as stop strings for a rewrite of `path`. Otherwise a small model goes
    /// on to copy the tests that it was shown.
    pub(super) fn ends_of(&self, path: &str) -> Vec<String> {
        let read = |path: &str| self.workspace.text(path).ok().flatten().unwrap_or_default();
        let tests: String = self.tests.iter().take(MAX_ENDS).map(|path| read(path)).collect();
        let suites = regex!(r"(?im)^(?:class \w+\(.*Test.*|def test\w*\(|describe\()")
            .find_iter(&tests)
            .map(|it| it.as_str().trim_end());
        let old = read(path);
        let ends = suites.filter(|end| !old.contains(end));
        ends.take(MAX_ENDS).map(String::from).collect()
    }

    /// Formats files for a prompt, as many as fit in about a third of the context window. The files that `text` names
    /// have priority, then up to two tests if `with_tests`, then `others`.
    pub(super) fn sources(&self, text: &str, others: &[String], with_tests: bool) -> String {
        self.sources_without(text, others, with_tests, None)
    }

    pub(super) fn sources_without(
        &self,
        text: &str,
        others: &[String],
        with_tests: bool,
        dropped: Option<&str>,
    ) -> String {
        let found = self.toolbox.workspace.context_for(text);
        let wanted = keywords(text);
        let mut tests: Vec<_> = self.tests.iter().filter(|_| with_tests).collect();
        tests.sort_by_key(|path| !keywords(path).iter().any(|word| word != "test" && wanted.contains(word)));
        let (mut room, mut paths) = (self.model.window().min(12_000), Vec::new());
        for path in found
            .named
            .iter()
            .chain(tests.iter().copied().take(2))
            .chain(others)
            .filter(|path| Some(path.as_str()) != dropped)
        {
            let is_short = self.workspace.stamp(path).is_some_and(|stamp| stamp.bytes as usize <= room);
            if let Some(text) = is_short
                .then(|| self.toolbox.workspace.text(path).ok()?)
                .flatten()
                .filter(|_| paths.iter().all(|(it, _)| *it != path))
            {
                room = room.saturating_sub(text.len());
                paths.push((path, text));
            }
        }
        // The tests never change, so they come first, where the prompt cache can reuse them between attempts.
        paths.sort_by_key(|(path, _)| !self.tests.contains(*path));
        paths.iter().map(|(path, text)| format!("{path}:\n{}\n\n", claw_prompts::fenced(text.trim_end()))).collect()
    }
}
