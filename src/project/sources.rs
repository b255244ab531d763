//! Chooses the file that a task is about, and the files that the model is shown.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Project;
use claw_assistant::Toolbox;
use claw_chat::Model;
use claw_content::words::keywords;
use claw_tools::Workspace;

/// Maximum number of extra stop strings. OpenAI's API accepts four, and the end of the code block uses one.
const MAX_ENDS: usize = 3;

/// Chooses the files that the model is shown.
pub struct Sources<'a> {
    model: &'a Arc<dyn Model>,
    workspace: &'a Workspace,
    toolbox: &'a Toolbox,
    tests: &'a BTreeSet<String>,
}

impl<'a> Sources<'a> {
    pub fn new(project: &'a Project) -> Self {
        let Project { model, workspace, toolbox, tests, .. } = project;
        Self { model, workspace, toolbox, tests }
    }

    /// Returns the opening lines of test suites, as stop strings for a rewrite of `path`. Otherwise a small model goes
    /// on to copy the tests that it was shown.
    pub fn ends_of(&self, path: &str) -> Vec<String> {
        let read = |path: &str| self.workspace.editor().text(path).ok().flatten().unwrap_or_default();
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
    pub fn sources(&self, text: &str, others: &[String], with_tests: bool) -> String {
        self.sources_without(text, others, with_tests, None)
    }

    pub fn sources_without(&self, text: &str, others: &[String], with_tests: bool, dropped: Option<&str>) -> String {
        let found = self.toolbox.workspace.context().context_for(text);
        let wanted = keywords(text);
        let mut tests: Vec<_> = self.tests.iter().filter(|_| with_tests).collect();
        tests.sort_by_key(|path| !keywords(path).iter().any(|word| word != "test" && wanted.contains(word)));
        let (mut bytes_left, mut paths) = (self.model.window().min(12_000), Vec::new());
        for path in found
            .named
            .iter()
            .chain(tests.iter().copied().take(2))
            .chain(others)
            .filter(|path| Some(path.as_str()) != dropped)
        {
            let is_short =
                self.workspace.file_version(path).is_some_and(|version| version.bytes as usize <= bytes_left);
            if let Some(text) = is_short
                .then(|| self.toolbox.workspace.editor().text(path).ok()?)
                .flatten()
                .filter(|_| paths.iter().all(|(it, _)| *it != path))
            {
                bytes_left = bytes_left.saturating_sub(text.len());
                paths.push((path, text));
            }
        }
        // The tests never change, so they come first, where the prompt cache can reuse them between attempts.
        paths.sort_by_key(|(path, _)| !self.tests.contains(*path));
        paths.iter().map(|(path, text)| format!("{path}:\n{}\n\n", claw_prompts::fenced(text.trim_end()))).collect()
    }
}
