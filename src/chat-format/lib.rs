//! Chat formats for each model family: prompt rendering, grammars for constrained decoding, and reply parsing.

#[macro_use]
extern crate claw_util;

mod attempt;
pub mod child;
mod family;
pub mod gbnf;
pub mod grammar;
#[cfg(test)]
mod matcher;
mod parser;
mod prompt;
mod schema;
mod shape;
#[cfg(test)]
mod tests;
mod thinking;
mod wire;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use attempt::ReplyPlan;
use family::Family;
pub use parser::{Fault, ReplyParser, without_fence};
use prompt::{Layout, Markers, Origin};
pub use prompt::{Piece, Prompt};
use schema::{Notation, Schema, SchemaError};
pub use schema::{close_if_safe, trial as schema_trial};
use shape::{Reasoning, ShapeBuilder, is_verbatim};

use claw_chat::{Error, Request, ToolCall, ToolSpec};
use claw_gguf::Header;
use claw_home::{HomeError, read_text};

pub const MAX_MESSAGES: usize = 10_000;

/// One model's chat template and tool call format. It is derived from the GGUF header alone, so the model need not be
/// loaded.
pub struct ChatFormat {
    family: &'static Family,
    layout: Layout,
    origin: Origin,
    markers: Markers,
    template_file: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum ChatFormatError {
    #[error(transparent)]
    File(#[from] HomeError),
    #[error("the template {file} {flaw}; mend it, or leave out --template")]
    Template { file: String, flaw: String },
    #[error("the vocabulary cannot be used: {0}")]
    Vocabulary(#[from] aho_corasick::BuildError),
}

/// Checks that `schema` can be compiled to a grammar, so that a caller can reject it before a model is loaded.
pub fn check_schema(schema: &serde_json::Value) -> Result<(), SchemaError> {
    Schema::new(schema)?.compile(&mut gbnf::Rules::default(), &Notation::Json).map(drop)
}

/// Checks that the tool's parameter schema can be compiled to a grammar.
pub fn check_tool(tool: &ToolSpec) -> Result<(), SchemaError> {
    Schema::arguments(&tool.parameters)?.compile(&mut gbnf::Rules::default(), &Notation::Json).map(drop)
}

/// Validates a tool call that was not generated under one of claw's grammars. The error says why it must not run.
pub fn check_call(call: &ToolCall, tools: &[ToolSpec]) -> Result<(), String> {
    let tool = tools.iter().find(|tool| tool.name == call.name).ok_or("there is no such tool")?;
    Schema::arguments(&tool.parameters).map_err(|error| error.to_string())?.check(&call.arguments)
}

/// Validates an answer that was not generated under one of claw's grammars. The error says how it violates `schema`.
pub fn check_answer(text: &str, schema: &serde_json::Value) -> Result<(), String> {
    Schema::new(schema).map_err(|error| error.to_string())?.check(text)
}

impl ChatFormat {
    /// Detects the chat format from a GGUF header. `template_file`, if given, overrides the embedded template.
    pub fn new(header: &Header, template_file: Option<&Path>) -> Result<Self, ChatFormatError> {
        let from_file = template_file.map(read_text).transpose()?;
        let embedded = header.text("tokenizer.chat_template.tool_use").or(header.text("tokenizer.chat_template"));
        let source =
            from_file.as_deref().or(embedded).filter(|source| from_file.is_some() || !source.trim().is_empty());
        let family = Family::of(header, source.unwrap_or_default());

        let markers = Markers::new(header, source.unwrap_or_default(), &family.tags())?;

        let token = |name: &str| {
            let id = header.count(&format!("tokenizer.ggml.{name}_id"));
            let token = id.and_then(|id| header.list("tokenizer.ggml.tokens").get(usize::try_from(id).ok()?));
            (name.to_owned(), token.and_then(|token| token.as_text()).unwrap_or_default().into())
        };
        let tokens = [token("bos_token"), token("eos_token")].into_iter().collect();
        let (layout, origin) =
            prompt::choose(family, source, from_file.is_none(), tokens, &markers).map_err(|flaw| {
                ChatFormatError::Template {
                    file: template_file.unwrap_or(Path::new(&family.template)).display().to_string(),
                    flaw,
                }
            })?;
        Ok(Self { family, layout, origin, markers, template_file: template_file.map(Path::to_owned) })
    }

    /// If `wanted`, switches to the generic tool call format, which is written as text inside the template's plain
    /// turns.
    #[must_use]
    pub fn with_generic_calls(mut self, wanted: bool) -> Self {
        if wanted {
            self.layout.format = wire::Format::Generic;
        }
        self
    }

    /// Validates `request`, renders its prompt and compiles the grammar for its reply.
    pub fn prepare(&self, request: Request) -> Result<ReplyPlan, Error> {
        if request.messages.len() > MAX_MESSAGES {
            return Err(Error::InvalidRequest(format!("there are over {MAX_MESSAGES} messages; send fewer")));
        }
        // Compile the schemas first, which rejects those that are too deep or too large to render.
        let builder = ShapeBuilder::new(self.layout.format.wire(), &request)?;
        let mut prompt = if request.raw.is_some() { Prompt::default() } else { self.render(&request)? };
        let mut reasoning = self.family.thinking.as_ref().and_then(|it| Reasoning::after(prompt.tail(), it, &request));
        if is_verbatim(&request) {
            // The model's first token must belong to the text, so anything that precedes the text goes into the prompt.
            let close = reasoning.take().filter(|reasoning| reasoning.is_open).map(|reasoning| reasoning.close);
            let header = self.layout.format.wire().answer_header().unwrap_or_default();
            prompt.extend(&(close.unwrap_or_default() + header), &request.prefill, &self.markers);
        }
        let shape = Arc::new(builder.finish(reasoning));
        Ok(ReplyPlan { request, prompt, shape })
    }

    fn render(&self, request: &Request) -> Result<Prompt, Error> {
        self.layout.render(request, &self.markers).map_err(|error| {
            Error::InvalidRequest(format!("the chat template refuses this conversation: {error}; try --template FILE"))
        })
    }

    /// Builds a prompt from `text` alone, with no chat template. Control tokens in the text stay plain text.
    pub fn plain(&self, text: &str) -> Prompt {
        let mut prompt = Prompt::default();
        prompt.extend("", text, &self.markers);
        prompt
    }

    /// Counts the control tokens and tags in `text`.
    pub fn markers_in(&self, text: &str) -> usize {
        self.markers.count(text)
    }

    pub fn can_think(&self) -> bool {
        self.family.thinking.is_some()
    }

    /// Whether this token ends the model's turn.
    pub fn is_stop(&self, token: &str) -> bool {
        self.family.stop.iter().any(|stop| stop == token)
    }

    /// True if this control token is part of the tool call format or the reasoning tags, so that a reply may need it.
    pub fn uses(&self, token: &str) -> bool {
        let thinking = self.family.thinking.iter().flat_map(|thinking| [thinking.open.as_str(), &thinking.close]);
        self.layout.format.wire().tags().iter().copied().chain(thinking).any(|tag| tag.contains(token))
    }

    pub fn family(&self) -> &str {
        &self.family.name
    }

    pub fn format(&self) -> String {
        self.layout.format.name()
    }

    /// Describes to the user which template is in use, and why.
    pub fn template(&self) -> String {
        let given = self.template_file.as_ref().map_or("the model's own".to_owned(), |file| file.display().to_string());
        match &self.origin {
            Origin::Given => given,
            Origin::Extended(flaw) => format!("{given}, with claw's generic.jinja for tools, because it {flaw}"),
            Origin::Replaced(flaw) => format!("claw's {}.jinja, because {given} {flaw}", self.family.template),
        }
    }
}
