//! Applies a quirk from `providers.toml`: a change to a request that some servers need.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::request::{instruct, schema_instruction};
use super::table::{Pattern, TABLE};
use claw_home::Api;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Quirk {
    pub name: String,
    /// The APIs whose requests the quirk changes.
    #[serde(default = "usual_apis")]
    apis: Vec<Api>,
    /// The words of a refusal that calls for the quirk. Without them, it is a refusal of the dropped or renamed field.
    pub refusal: Option<Pattern>,
    /// The models of a listing provider that have the quirk from the start. The default is all of them.
    pub models: Option<Pattern>,
    /// A JSON pointer to a part that the request must have.
    when: Option<String>,
    #[serde(default, rename = "in")]
    place: Place,
    drop: Option<String>,
    rename: Option<(String, String)>,
    #[serde(default)]
    set: Map<String, Value>,
    /// Fields that are set only where they are absent.
    #[serde(default)]
    fill: Map<String, Value>,
    /// True if the schema in `response_format` is put into the system prompt.
    #[serde(default)]
    describes_schema: bool,
    /// The text of an assistant message that goes between a tool result and a user message.
    reply_after_results: Option<String>,
}

fn usual_apis() -> Vec<Api> {
    vec![Api::OpenAi]
}

/// The objects of a request whose fields a quirk changes.
#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Place {
    #[default]
    Request,
    /// Each assistant message.
    Replies,
    /// The first tool call of each assistant message.
    FirstCalls,
}

impl Quirk {
    pub fn suits(&self, model: &str) -> bool {
        self.models.as_ref().is_none_or(|models| models.is_match(model))
    }

    /// True if the quirk weakens a constraint or adds turns, which harms a server that does not need it.
    pub fn is_costly(&self) -> bool {
        self.describes_schema || self.set.contains_key("tool_choice") || self.reply_after_results.is_some()
    }

    /// True if `refusal`, a server's answer to `body`, calls for this quirk, and the quirk would change `body`.
    pub fn answers(&self, refusal: &str, api: Api, body: &Value) -> bool {
        let is_named = |field: &String| regex!(r"\w+").find_iter(refusal).any(|word| word.as_str() == field);
        let is_called_for = match &self.refusal {
            Some(words) => words.is_match(refusal),
            None => {
                let field = self.drop.as_ref().or(self.rename.as_ref().map(|(field, _)| field));
                field.is_some_and(is_named) && TABLE.refused_field.is_match(refusal)
            }
        };
        is_called_for && self.apply(api, body.clone()) != *body
    }

    pub fn apply(&self, api: Api, mut body: Value) -> Value {
        if !self.apis.contains(&api) || self.when.as_ref().is_some_and(|part| body.pointer(part).is_none()) {
            return body;
        }
        let schema = body.pointer("/response_format/json_schema/schema").filter(|_| self.describes_schema);
        let instruction = schema.map(schema_instruction);
        if let Some(messages) = body["messages"].as_array_mut() {
            if let Some(instruction) = instruction {
                instruct(messages, &instruction);
            }
            if let Some(text) = &self.reply_after_results {
                separate_results_from_user(messages, text);
            }
        }
        for object in self.place.objects(&mut body) {
            self.edit(object);
        }
        body
    }

    fn edit(&self, object: &mut Map<String, Value>) {
        if let Some(field) = &self.drop {
            object.shift_remove(field);
        }
        if let Some((old, new)) = &self.rename
            && let Some(value) = object.shift_remove(old)
        {
            object.insert(new.clone(), value);
        }
        object.extend(self.set.clone());
        for (field, value) in &self.fill {
            object.entry(field).or_insert_with(|| value.clone());
        }
    }
}

impl Place {
    fn objects<'a>(&self, body: &'a mut Value) -> Vec<&'a mut Map<String, Value>> {
        let pointer = match self {
            Self::Request => return Vec::from_iter(body.as_object_mut()),
            Self::Replies => "",
            Self::FirstCalls => "/tool_calls/0",
        };
        let messages = body["messages"].as_array_mut().into_iter().flatten();
        let replies = messages.filter(|message| message["role"] == "assistant");
        replies.filter_map(|reply| reply.pointer_mut(pointer)?.as_object_mut()).collect()
    }
}

fn separate_results_from_user(messages: &mut Vec<Value>, text: &str) {
    for message in std::mem::take(messages) {
        if message["role"] == "user" && messages.last().is_some_and(|last| last["role"] == "tool") {
            messages.push(json!({"role": "assistant", "content": text}));
        }
        messages.push(message);
    }
}
