//! A request to a model, with its tools and sampling settings.

use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::error::Error;
use super::{Content, Field, Image, MAX_IMAGES, Message};

/// A conversation, and the rules for its next turn.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Request {
    pub messages: Vec<Message>,
    /// Text that the reply starts with, and that the model continues.
    pub prefill: String,
    /// A prompt to use instead of `messages`, with no chat template applied.
    pub raw: Option<RawPrompt>,
    pub tools: Vec<ToolSpec>,
    /// Number of tools at the end of `tools` that are described in the messages, and left out of the template's list.
    pub late_tools: usize,
    /// Names of tools that may not be called in this reply. They stay in the prompt, so that it stays cached.
    pub barred_tools: Vec<String>,
    pub tool_choice: ToolChoice,
    /// Allows at most one call in the reply.
    pub single_call: bool,
    /// A JSON Schema that the reply's text must satisfy.
    pub schema: Option<Value>,
    /// A GBNF grammar that the reply's text must match.
    pub grammar: Option<String>,
    pub think: bool,
    /// Maximum number of reasoning tokens. The default is two thirds of the reply's token limit.
    pub reasoning_budget: Option<usize>,
    /// Maximum number of tokens in the whole reply. The default is the rest of the context window.
    pub max_tokens: Option<usize>,
    /// Stop sequences. The reply's text ends before the first one that occurs.
    pub stop: Vec<String>,
    pub sampling: Sampling,
    /// Token ids, each with a bias that is added to its logit. A token with a bias of -100 is never sampled.
    pub logit_bias: Vec<(u32, f32)>,
    /// Requests logprobs for each token of the text, with this many of the most likely alternatives.
    pub logprobs: Option<usize>,
    /// The time that chat templates print. Keeping it fixed for a conversation keeps the prompt's prefix cached.
    #[serde(with = "time_as_text")]
    pub now: Option<DateTime>,
}

impl Request {
    pub fn listed_tools(&self) -> &[ToolSpec] {
        &self.tools[..self.tools.len().saturating_sub(self.late_tools)]
    }

    pub fn callable_tools(&self) -> impl Iterator<Item = &ToolSpec> {
        let barred: std::collections::HashSet<_> = self.barred_tools.iter().collect();
        self.tools.iter().filter(move |tool| !barred.contains(&tool.name))
    }

    /// Returns the images of all messages, in order.
    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.messages.iter().filter_map(Message::content).flat_map(Content::images)
    }

    /// Refuses any image if the model does not see, and more than [`MAX_IMAGES`] if it does.
    pub fn check_images(&self, model_sees: bool) -> Result<(), Error> {
        match self.images().count() {
            1.. if !model_sees => Err(Error::blind()),
            count if count > MAX_IMAGES => Err(Error::InvalidRequest(format!(
                "there are {count} images, but the limit is {MAX_IMAGES}; send fewer"
            ))),
            _ => Ok(()),
        }
    }

    /// Reads `messages` and the tools, and ignores other keys.
    pub fn from_json(body: &Field) -> Result<Self, Error> {
        let request = Self { messages: body.get("messages").each(Message::from_json)?, ..Self::with_tools(body)? };
        if request.messages.is_empty() {
            return Err(body.get("messages").fault("must list at least one message"));
        }
        Ok(request)
    }

    /// Reads `tools`, `tool_choice` and `parallel_tool_calls`, in the form of either Chat Completions or the Responses
    /// API.
    pub fn with_tools(body: &Field) -> Result<Self, Error> {
        let mut tools = body.get("tools").each(tool)?;
        let mut choice = body.get("tool_choice");
        if choice.value["type"] == "allowed_tools" {
            let allowed = choice.get("allowed_tools").or(choice);
            let names = allowed.get("tools").each(|tool| function(tool).get("name").text())?;
            let names: std::collections::HashSet<_> = names.into_iter().collect();
            tools.retain(|tool| names.contains(&tool.name));
            choice = allowed.get("mode");
        }
        let single_call = body.get("parallel_tool_calls").optional()? == Some(false);
        Ok(Self { tools, tool_choice: tool_choice(&choice)?, single_call, ..Self::default() })
    }
}

/// A prompt that the caller has formatted. Control tokens in it are parsed as control tokens.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum RawPrompt {
    Text(String),
    Tokens(Vec<u32>),
    /// A fill-in-the-middle prompt: the texts before and after the gap. Control tokens in them are treated as plain
    /// text.
    Gap {
        before: String,
        after: String,
    },
}

/// A tool, as a model sees it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// The JSON Schema of the arguments; null for a tool that takes none.
    pub parameters: Value,
}

/// Whether the reply may, must or must not call a tool.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum ToolChoice {
    #[default]
    Auto,
    Required,
    Named(String),
    None,
}

/// Sampling settings. An unset value falls back to the next source of settings, and finally to the engine's default.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sampling {
    pub temperature: Option<f32>,
    pub top_k: Option<u32>,
    pub top_p: Option<f32>,
    pub min_p: Option<f32>,
    /// Subtracted once from the logit of each token that occurs in the reply so far.
    pub presence_penalty: Option<f32>,
    /// Subtracted from a token's logit once for each time that it occurs in the reply so far.
    pub frequency_penalty: Option<f32>,
    /// Penalises the last 64 tokens: a positive logit is divided by it, and a negative one multiplied.
    pub repeat_penalty: Option<f32>,
    pub seed: Option<u64>,
}

impl Sampling {
    /// Returns these settings with unset values filled from `defaults`.
    #[must_use]
    pub fn or(self, defaults: Self) -> Self {
        Self {
            temperature: self.temperature.or(defaults.temperature),
            top_k: self.top_k.or(defaults.top_k),
            top_p: self.top_p.or(defaults.top_p),
            min_p: self.min_p.or(defaults.min_p),
            presence_penalty: self.presence_penalty.or(defaults.presence_penalty),
            frequency_penalty: self.frequency_penalty.or(defaults.frequency_penalty),
            repeat_penalty: self.repeat_penalty.or(defaults.repeat_penalty),
            seed: self.seed.or(defaults.seed),
        }
    }
}

/// Returns a tool's function definition. Chat Completions nests it under `function`, and the Responses API does not.
fn function(tool: Field) -> Field {
    tool.get("function").or(tool)
}

fn tool(tool: Field) -> Result<ToolSpec, Error> {
    if let Some(kind) = tool.get("type").optional::<&str>()?.filter(|&kind| kind != "function") {
        return Err(tool.get("type").fault(format!("is {kind:?}, but claw has only functions; leave this tool out")));
    }
    let function = function(tool);
    let (name, description) = (function.get("name").required()?, function.get("description").text()?);
    Ok(ToolSpec { name, description, parameters: function.get("parameters").value.clone() })
}

fn tool_choice(choice: &Field) -> Result<ToolChoice, Error> {
    match (choice.value.as_str(), function(choice.clone()).get("name").optional()?) {
        _ if !choice.is_given() => Ok(ToolChoice::Auto),
        (Some("auto"), _) => Ok(ToolChoice::Auto),
        (Some("required"), _) => Ok(ToolChoice::Required),
        (Some("none"), _) => Ok(ToolChoice::None),
        (_, Some(name)) => Ok(ToolChoice::Named(name)),
        _ => Err(choice.fault("must be auto, required, none or a function with its name")),
    }
}

mod time_as_text {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    use super::DateTime;

    pub fn serialize<S: Serializer>(time: &Option<DateTime>, serializer: S) -> Result<S::Ok, S::Error> {
        time.map(|time| time.to_string()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<DateTime>, D::Error> {
        Option::<String>::deserialize(deserializer)?.map(|text| text.parse().map_err(de::Error::custom)).transpose()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn messages(message: Value) -> Result<Vec<Message>, String> {
        let request = Request::from_json(&Field::root(&json!({"messages": [message]})));
        request.map(|request| request.messages).map_err(|error| error.to_string())
    }

    #[test]
    fn content_is_the_same_in_every_form() {
        let plain = messages(json!({"role": "assistant", "content": ""})).unwrap();
        assert_eq!(messages(json!({"role": "assistant"})).unwrap(), plain);
        for content in [json!(null), json!([]), json!([{"type": "text", "text": ""}])] {
            assert_eq!(messages(json!({"role": "assistant", "content": content})).unwrap(), plain);
        }
        let parts = json!([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]);
        assert_eq!(messages(json!({"role": "developer", "content": parts})).unwrap(), [Message::System("a\nb".into())]);
    }

    #[test]
    fn an_image_is_the_same_in_every_form() {
        let image = Image::from_rgb(1, 1, vec![0; 3]).unwrap();
        let (url, data) = (image.to_data_url(), image.to_base64());
        let expected = [Message::User(Content::with_images([image], "What?"))];
        for part in [
            json!({"type": "image_url", "image_url": {"url": url}}),
            json!({"type": "input_image", "image_url": url}),
            json!({"type": "image", "source": {"type": "base64", "data": data}}),
        ] {
            let content = json!([part, {"type": "text", "text": "What?"}]);
            assert_eq!(messages(json!({"role": "user", "content": content})).unwrap(), expected);
        }
        assert_eq!(messages(json!({"role": "user", "content": "What?", "images": [data]})).unwrap(), expected);
    }

    #[test]
    fn an_address_is_refused_with_its_place() {
        let part = json!({"type": "image_url", "image_url": {"url": "https://example.com/a.png"}});
        let error = messages(json!({"role": "user", "content": [part]})).unwrap_err();
        assert!(error.starts_with("messages[0].content[0].image_url.url is an address"), "{error}");
    }
}
