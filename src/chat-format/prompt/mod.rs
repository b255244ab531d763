//! Renders a request as the prompt text that a model reads.

mod history;
mod images;
mod markers;
mod probe;
mod python;
mod reasoning;
mod template;
mod tools;

use jiff::civil::DateTime;
use serde_json::{Map, Value, json};

use history::{History, HistoryTurn};
use images::Placeholders;
pub use markers::{Markers, Piece, Prompt};
pub use probe::{Origin, choose};
use reasoning::TurnOpening;
use template::{Template, TemplateError};

use super::family::{Family, Quirk};
use super::wire::Format;
use claw_chat::{Reply, Request};

/// A chat template, with the settings needed to render a whole conversation with it.
#[derive(Clone)]
pub struct Layout {
    template: Template,
    family: &'static Family,
    /// The format in which tool calls are rendered. The generic format is written as text inside plain turns.
    pub format: Format,
    has_system_role: bool,
    /// How the template opens a turn with reasoning, if that is known.
    opening: Option<TurnOpening>,
    /// The template variables `bos_token` and `eos_token`.
    tokens: Map<String, Value>,
}

impl Layout {
    pub fn render(&self, request: &Request, markers: &Markers) -> Result<Prompt, TemplateError> {
        let plain_types = self.format != Format::Generic && self.family.quirks.contains(&Quirk::PlainTypes);
        match self.render_with(request, markers, plain_types) {
            Err(_) if !plain_types && !request.tools.is_empty() => self.render_with(request, markers, true),
            rendered => rendered,
        }
    }

    fn render_with(&self, request: &Request, markers: &Markers, plain_types: bool) -> Result<Prompt, TemplateError> {
        let now = request.now.unwrap_or_else(|| jiff::ZonedDateTime::now().datetime());
        let mut images = Placeholders::new();
        let mut history = History::new(&request.messages, &mut images);
        let mut tools: Vec<_> = request.listed_tools().iter().map(|tool| tools::declare(tool, plain_types)).collect();
        // The grammar enforces the answer's structure, but the model must see the schema to know what belongs in it.
        if let Some(schema) =
            request.schema.as_ref().filter(|_| matches!(history.turns.last(), Some(HistoryTurn::User(_))))
        {
            history.push_user(&format!("Answer in JSON that follows this schema: {schema}"));
        }
        let finished_turns = history.finished_turns();
        if self.format == Format::Generic {
            history = in_plain_turns(history, std::mem::take(&mut tools), now)?;
        } else if self.family.quirks.contains(&Quirk::NestedValuesAsJson) {
            history.write_nested_values_as_json();
        }
        if !self.has_system_role {
            history.move_system_into_first_turn();
        }

        let mut variables = self.tokens.clone();
        let tools = if tools.is_empty() { Value::Null } else { tools.into() };
        for (name, mut value) in [("messages", history.messages(&self.family.quirks).into()), ("tools", tools)] {
            markers.defuse(&mut value);
            variables.insert(name.to_owned(), value);
        }
        variables.insert("add_generation_prompt".to_owned(), true.into());
        if let Some(thinking) = &self.family.thinking {
            variables.extend(if request.think { &thinking.on } else { &thinking.off }.clone());
        }
        let mut prompt = self.template.render(&variables, now)?;
        if let (Some(opening), Value::Array(messages)) = (&self.opening, &variables["messages"]) {
            prompt = opening.restore(prompt, messages, finished_turns, request.think);
        }
        images.resolve(&prompt).ok_or_else(|| TemplateError("it drops an image".to_owned()))
    }
}

/// Rewrites `history` with its tools, calls and results written out as text in the generic format.
fn in_plain_turns(history: History, tools: Vec<Value>, now: DateTime) -> Result<History, TemplateError> {
    let generic = Template::own("generic");
    let part = |name: &str, value: Value| generic.render(&Map::from_iter([(name.to_owned(), value)]), now);
    let mut plain = History { system: history.system, turns: Vec::new() };
    if !tools.is_empty() {
        history::append(&mut plain.system, &part("tools", json!(tools))?);
    }
    for turn in history.turns {
        match turn {
            HistoryTurn::User(text) => plain.push_user(&text),
            HistoryTurn::Assistant { reasoning, text, calls } => {
                let lines = calls.iter().map(|call| part("call", call.call(""))).collect::<Result<Vec<_>, _>>()?;
                let mut reply = Reply { reasoning, text, calls: Vec::new() };
                history::append(&mut reply.text, &lines.join("\n"));
                plain.push_assistant(&reply);
                for call in &calls {
                    plain.push_user(&part("result", call.result(""))?);
                }
            }
        }
    }
    Ok(plain)
}
