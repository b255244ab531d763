//! Loads the model families from `chat-templates/families.toml`, and detects which one a model belongs to.

use std::sync::LazyLock;

use serde::Deserialize;

use super::thinking::Thinking;
use super::wire::Format;
use claw_gguf::Header;

/// A group of models that share a tool call format, stop tokens and reasoning tags.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Family {
    pub name: String,
    #[serde(default)]
    detect: Vec<Sign>,
    pub wire: Format,
    /// Name of claw's built-in template for the family, used when the model's own template is inadequate.
    #[serde(default = "chatml")]
    pub template: String,
    /// Tokens that end a turn, whether or not the GGUF says so.
    pub stop: Vec<String>,
    pub thinking: Option<Thinking>,
    #[serde(default)]
    pub quirks: Vec<Quirk>,
}

/// One way to recognise a family.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Sign {
    /// The chat template contains all of these strings.
    Template(Vec<String>),
    Architecture(String),
    /// The vocabulary has this token.
    Token(String),
    /// The model's name contains this string, ignoring case.
    Name(String),
}

/// A workaround for input that a family's own template cannot render.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Quirk {
    /// A turn with several tool calls is rendered as several turns.
    OneCallATurn,
    /// The text of a turn with tool calls is rendered as that turn's reasoning.
    TextAsReasoning,
    /// The text of a turn with tool calls is rendered as a separate turn before it.
    TextBeforeCalls,
    /// An empty assistant message is inserted between a tool result and the next user turn. The template counts the
    /// turns, so an empty user turn also follows the text that `TextBeforeCalls` splits off.
    AnswerAfterResults,
    /// An assistant message with neither text nor calls is rendered as one space.
    NoEmptyAnswers,
    /// An argument that is an object or an array is rendered as JSON, where the template would write it as Python does.
    NestedValuesAsJson,
    /// Every parameter is rendered with a single plain `type`, and the rest of its schema goes in its description.
    PlainTypes,
}

fn chatml() -> String {
    "chatml".to_owned()
}

impl Family {
    pub fn all() -> &'static [Self] {
        #[derive(Deserialize)]
        struct File {
            family: Vec<Family>,
        }
        static FILE: LazyLock<File> =
            LazyLock::new(|| toml::from_str(asset!("chat-templates/families.toml")).expect("families.toml is tested"));
        &FILE.family
    }

    /// Returns the tags that are special to the family's models, even if the vocabulary or template does not mark them.
    pub fn tags(&self) -> Vec<&str> {
        let of_calls = self.wire.wire().tags().iter().copied().filter(|tag| !tag.starts_with('{'));
        let common = ["<think>", "</think>", "<tool_response>", "</tool_response>"];
        common.into_iter().chain(of_calls).chain(self.stop.iter().map(String::as_str)).collect()
    }

    /// Detects a model's family: the first whose markers appear in `template`, or else the first that matches the
    /// architecture, vocabulary or name in `header`.
    pub fn of(header: &Header, template: &str) -> &'static Self {
        let name = header.text("general.name").unwrap_or_default().to_lowercase();
        let by_template = |sign: &Sign| matches!(sign, Sign::Template(markers) if markers.iter().all(|marker| template.contains(marker)));
        let by_file = |sign: &Sign| match sign {
            Sign::Template(_) => false,
            Sign::Architecture(architecture) => header.architecture() == architecture,
            Sign::Token(text) => header.list("tokenizer.ggml.tokens").iter().any(|token| token.as_text() == Some(text)),
            Sign::Name(part) => name.contains(part),
        };
        let families = Self::all();
        (families.iter().find(|family| family.detect.iter().any(by_template)))
            .or_else(|| families.iter().find(|family| family.detect.is_empty() || family.detect.iter().any(by_file)))
            .expect("the last family takes every model")
    }
}
