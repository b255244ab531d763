//! claw's built-in prompts, and the overrides that a project can supply for them.

mod choices;
mod examples;
mod fences;
mod plain;

use std::collections::BTreeMap;
use std::sync::Arc;

use minijinja::Environment;

pub use choices::{Choice, Question};
pub use fences::{fence_for, fenced, first_block};
pub use plain::PlainModel;

macro_rules! files {
    ($($name:literal),* $(,)?) => { [$(($name, include_str!($name))),*] };
}

/// The built-in prompts, as pairs of file name and text.
pub const BUILT_IN: [(&str, &str); 34] = files![
    "system.md",
    "free.md",
    "demonstrations.toml",
    "choices.toml",
    "examples.toml",
    "input.md",
    "file-ask.md",
    "file-sum.md",
    "file-explained.md",
    "file-locate.md",
    "file-create.md",
    "file-line.md",
    "file-change.md",
    "file-notes.md",
    "file-transform.md",
    "file-extract.md",
    "file-each.md",
    "file-repair.md",
    "image-text.md",
    "image-describe.md",
    "git-message.md",
    "repair-code.md",
    "repair-rewrite.md",
    "repair-value.md",
    "draft.md",
    "advisor-plan.md",
    "advisor-rescue.md",
    "project-plan.md",
    "project-task.md",
    "project-verdict.md",
    "project-split.md",
    "project-review.md",
    "project-next.md",
    "project-question.md",
];
/// Instruction limit for rendering a template. It is far more than any prompt needs, and stops an endless loop.
const FUEL: u64 = 1_000_000;

/// The prompts in use: the built-in ones, with any overrides applied.
#[derive(Debug, Clone, Default)]
pub struct Prompts(Arc<BTreeMap<&'static str, String>>);

impl Prompts {
    /// Overrides the built-in prompt `name` with `text`. Fails if the name is unknown or the template does not parse.
    pub fn with(mut self, name: &str, text: &str) -> Result<Self, String> {
        let known = BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let (name, _) = known.ok_or("there is no prompt of that name; `claw prompts list` has them")?;
        if name.ends_with(".md") {
            Environment::new().template_from_str(text).map_err(|error| error.to_string())?;
        }
        Arc::make_mut(&mut self.0).insert(name, text.replace("\r\n", "\n"));
        Ok(self)
    }

    pub fn text(&self, name: &str) -> &str {
        let built_in = || BUILT_IN.iter().find(|(known, _)| *known == name).expect("claw asks only for its own").1;
        self.0.get(name).map_or_else(built_in, String::as_str).trim()
    }

    /// Renders the template `name` with `values`. A value is inserted as plain text, and never evaluated as a template.
    pub fn fill(&self, name: &str, values: &serde_json::Value) -> Result<String, String> {
        let mut environment = Environment::new();
        environment.set_fuel(Some(FUEL));
        let text = environment.render_str(self.text(name), minijinja::Value::from(minijinja::value::Serde(values)));
        text.map(|text| text.trim().to_owned()).map_err(|error| format!("the prompt {name} fails: {error}"))
    }
}
