//! Converts the tools of a Responses request to plain functions, and remembers what each stood for.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use crate::api::fields::{ToolList, is_version_of};
use claw_chat::{Error, Field, Request, ToolChoice, ToolSpec};

pub const TOOL_SEARCH: &str = "tool_search";
/// The types of the tools that only OpenAI's servers can run, without their dates.
const HOSTED_TOOLS: [&str; 10] = [
    "web_search",
    "web_search_preview",
    "file_search",
    "code_interpreter",
    "image_generation",
    "mcp",
    "clock",
    "video_read",
    "programmatic_tool_calling",
    TOOL_SEARCH,
];
/// The only parameter of the function that stands for a custom tool.
pub const INPUT: &str = "input";
/// The namespace of a tool that names none.
const DEFAULT_NAMESPACE: &str = "functions";
/// Limit on a namespace's name, which is repeated in the name of each of its tools.
const MAX_NAMESPACE_BYTES: usize = 128;

/// A tool as the client knows it.
#[derive(Clone, PartialEq)]
pub struct Origin {
    pub kind: ToolKind,
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ToolKind {
    Function,
    /// A tool that takes one text instead of JSON.
    Custom,
    /// The search for further tools, which the client runs.
    Search,
}

/// The origin of each tool, by the name that the model calls.
pub type Origins = HashMap<String, Origin>;

#[derive(Default)]
pub struct Tools {
    list: ToolList,
    origins: Origins,
}

impl Tools {
    /// Adds tools to the template's list.
    pub fn declare(&mut self, tools: &Field) -> Result<(), Error> {
        for tool in self.read(tools)? {
            self.list.declare(tool);
        }
        Ok(())
    }

    /// Adds tools to the template's list, in place of any that have their names.
    pub fn redeclare(&mut self, tools: &Field) -> Result<(), Error> {
        self.load(tools).map(|_| self.list.list_all())
    }

    /// Adds tools in the course of the conversation, and returns the text that describes them to the model.
    pub fn load(&mut self, tools: &Field) -> Result<String, Error> {
        let texts: Vec<_> = self.read(tools)?.into_iter().map(|tool| self.list.load(tool)).collect();
        Ok(texts.join("\n"))
    }

    /// Returns a request with these tools and the body's rules for calling them.
    pub fn into_request(self, body: &Field) -> Result<(Request, Origins), Error> {
        let (mut choice, mut allowed) = (body.get("tool_choice"), None);
        if choice.value["type"] == "allowed_tools" {
            let rule = choice.get("allowed_tools").or(choice);
            let names = rule.get("tools").each(|tool| chosen_name(&tool))?;
            allowed = Some(names.into_iter().flatten().collect::<HashSet<_>>());
            choice = rule.get("mode");
        }
        let is_allowed = |name: &str| {
            let namespace = self.origins.get(name).and_then(|origin| origin.namespace.as_ref());
            allowed.as_ref().is_none_or(|all| all.contains(name) || namespace.is_some_and(|it| all.contains(it)))
        };
        let request = Request {
            tool_choice: tool_choice(&choice)?,
            single_call: body.get("parallel_tool_calls").optional()? == Some(false),
            ..self.list.into_request(is_allowed)
        };
        Ok((request, self.origins))
    }

    fn read(&mut self, tools: &Field) -> Result<Vec<ToolSpec>, Error> {
        let groups = tools.each(|tool| {
            if tool.value["type"] != "namespace" {
                return Ok(Vec::from_iter(self.function(&tool, None)?));
            }
            let namespace: &str = tool.get("name").required()?;
            if namespace.len() > MAX_NAMESPACE_BYTES {
                return Err(tool.get("name").fault(format!("is over {MAX_NAMESPACE_BYTES} bytes; shorten it")));
            }
            let members = tool.get("tools").each(|member| self.function(&member, Some(namespace)))?;
            let mut members: Vec<_> = members.into_iter().flatten().collect();
            // The namespace's description is given once, with its first tool.
            if let Some(first) = members.first_mut() {
                first.description = paragraphs(&tool.get("description").text()?, &first.description);
            }
            Ok(members)
        })?;
        Ok(groups.into_iter().flatten().collect())
    }

    /// Converts one tool, or returns `None` for a hosted one, which only OpenAI's servers can run.
    fn function(&mut self, tool: &Field, namespace: Option<&str>) -> Result<Option<ToolSpec>, Error> {
        let kind = match tool.get("type").optional()?.unwrap_or("function") {
            "function" => ToolKind::Function,
            "custom" => ToolKind::Custom,
            TOOL_SEARCH if tool.value["execution"] == "client" => ToolKind::Search,
            kind if is_version_of(kind, &HOSTED_TOOLS) => return Ok(None),
            kind => {
                return Err(tool.get("type").fault(format!("is {kind:?}, which claw lacks here; declare a function")));
            }
        };
        let tool = tool.get("function").or(tool.clone());
        let name = if kind == ToolKind::Search { TOOL_SEARCH } else { tool.get("name").required()? };
        let description = tool.get("description").text()?;
        let parameters = match kind {
            ToolKind::Custom => text_parameter(&tool.object("format")?)?,
            _ => tool.get("parameters").value.clone(),
        };
        let origin = Origin { kind, namespace: namespace.map(String::from), name: name.to_owned() };
        let flat = flat_name(namespace, name);
        if self.origins.insert(flat.clone(), origin).is_some_and(|earlier| earlier.name != name) {
            return Err(tool.get("name").fault(format!("makes a second tool named {flat:?}; rename one")));
        }
        Ok(Some(ToolSpec { name: flat, description, parameters }))
    }
}

/// Returns the name under which the model knows a tool.
pub fn flat_name(namespace: Option<&str>, name: &str) -> String {
    match namespace {
        None | Some("" | DEFAULT_NAMESPACE) => name.to_owned(),
        Some(namespace) => format!("{namespace}.{name}"),
    }
}

/// Returns the schema of a function that stands for a custom tool. The model is shown the tool's grammar, if it has
/// one, but is not held to it.
fn text_parameter(format: &Field) -> Result<Value, Error> {
    let mut input = json!({"type": "string"});
    if let Some(definition) = format.get("definition").optional::<&str>()? {
        let syntax = format.get("syntax").text()?;
        input["description"] = format!("Text that matches this {syntax} grammar:\n{definition}").into();
    }
    Ok(json!({"type": "object", "properties": {INPUT: input}, "required": [INPUT], "additionalProperties": false}))
}

fn paragraphs(first: &str, second: &str) -> String {
    format!("{first}\n\n{second}").trim().to_owned()
}

/// Returns the flat name of the tool that an entry of `tool_choice` means, or `None` for a hosted tool.
fn chosen_name(choice: &Field) -> Result<Option<String>, Error> {
    let name = choice.get("function").or(choice.clone()).get("name").optional()?;
    let namespace = choice.get("namespace").optional()?;
    let name = name.or((choice.value["type"] == TOOL_SEARCH).then_some(TOOL_SEARCH));
    Ok(name.map(|name| flat_name(namespace, name)))
}

fn tool_choice(choice: &Field) -> Result<ToolChoice, Error> {
    match (choice.value.as_str(), chosen_name(choice)?) {
        _ if !choice.is_given() => Ok(ToolChoice::Auto),
        (Some("auto"), _) => Ok(ToolChoice::Auto),
        (Some("required"), _) => Ok(ToolChoice::Required),
        (Some("none"), _) => Ok(ToolChoice::None),
        (_, Some(name)) => Ok(ToolChoice::Named(name)),
        _ => Err(choice.fault("must be auto, required, none, or a function or custom tool with its name")),
    }
}
