//! Describes what one reply may contain, as a grammar for the sampler and as settings for the parser.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use serde_json::json;

use super::gbnf::{Expr, JSON, Rules};
use super::grammar;
use super::schema::{Notation, Schema};
use super::thinking::Thinking;
use super::wire::WireFormat;
use claw_chat::{Error, Request, ToolChoice, ToolSpec};

const MAX_TOOLS: usize = 512;
const MAX_NAME_BYTES: usize = 128;

/// The constraints on one reply: its reasoning block, tool calls, answer schema and stop strings.
pub struct Shape {
    pub wire: &'static dyn WireFormat,
    /// The tags of the reasoning block, or `None` if the reply may not reason.
    pub reasoning: Option<Reasoning>,
    /// The tools that may be called.
    pub tools: Vec<Checked>,
    /// The strings that open a tool call. Empty if the reply may not call tools.
    pub openings: Vec<String>,
    pub single_call: bool,
    /// The schema of the reply's text.
    pub answer: Option<Checked>,
    pub stop: Vec<String>,
    /// True if the text starts at the reply's first byte, so that leading white space is kept.
    pub verbatim: bool,
    /// The GBNF grammar, or `None` if the reply is unconstrained.
    pub grammar: Option<String>,
}

#[derive(Clone)]
pub struct Reasoning {
    pub open: String,
    pub close: String,
    /// True if the prompt has already opened the reasoning block.
    pub is_open: bool,
}

/// A schema that a part of the reply must satisfy.
pub struct Checked {
    pub name: String,
    pub schema: Arc<Schema>,
    /// True if the grammar admits only values that satisfy the schema, so the part can be streamed before validation.
    pub exact: bool,
}

impl Reasoning {
    /// Returns the reasoning block for a reply to `prompt`, or `None` if the reply may not reason. A prompt that ends
    /// by closing the block has switched reasoning off.
    pub fn after(prompt: &str, thinking: &Thinking, request: &Request) -> Option<Self> {
        let is_open = prompt.trim_end().ends_with(&thinking.open);
        let is_closed = !request.think && prompt.trim_end().ends_with(&thinking.close);
        let allowed = is_open || request.think || (!is_closed && !is_forced(request));
        allowed.then(|| Self { open: thinking.open.clone(), close: thinking.close.clone(), is_open })
    }
}

impl Shape {
    pub fn tool(&self, name: &str) -> Option<&Checked> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    /// Returns this shape without its grammar, and with schemas that admit everything.
    pub fn outline(&self) -> Self {
        static ANYTHING: LazyLock<Arc<Schema>> =
            LazyLock::new(|| Arc::new(Schema::new(&json!({})).expect("it is a valid schema")));
        let unchecked = |it: &Checked| Checked { name: it.name.clone(), schema: Arc::clone(&ANYTHING), exact: true };
        Self {
            reasoning: self.reasoning.clone(),
            tools: self.tools.iter().map(unchecked).collect(),
            openings: self.openings.clone(),
            answer: self.answer.as_ref().map(unchecked),
            stop: self.stop.clone(),
            grammar: None,
            ..*self
        }
    }
}

/// True if the reply must be a tool call or JSON, and so cannot start with free text.
fn is_forced(request: &Request) -> bool {
    request.schema.is_some() || matches!(request.tool_choice, ToolChoice::Required | ToolChoice::Named(_))
}

/// True if the request controls how the reply's text starts, through a raw prompt, a grammar or an assistant prefill.
pub fn is_verbatim(request: &Request) -> bool {
    request.raw.is_some() || request.grammar.is_some() || !request.prefill.is_empty()
}

/// Rejects a request that puts conflicting constraints on the reply, or whose custom grammar is invalid.
fn check_rules(request: &Request) -> Result<(), Error> {
    let may_call = !request.tools.is_empty() && request.tool_choice != ToolChoice::None;
    let clash = match &request.grammar {
        Some(_) if may_call || request.schema.is_some() || request.think => {
            "a grammar cannot go with tools, a JSON format or thinking"
        }
        _ if !request.prefill.is_empty() && (is_forced(request) || request.think) => {
            "a last message from the assistant cannot go with a required call, a JSON format or thinking"
        }
        Some(gbnf) => return grammar::check(gbnf).map_err(|reason| Error::field("grammar", reason)),
        None => return Ok(()),
    };
    Err(Error::InvalidRequest(format!("{clash}; leave one of them out")))
}

fn offered_tools(request: &Request) -> Result<Vec<&ToolSpec>, Error> {
    let refuse = |reason: String| Err(Error::InvalidRequest(reason));
    if request.tools.len() > MAX_TOOLS {
        return refuse(format!("there are {} tools, and the limit is {MAX_TOOLS}; offer fewer", request.tools.len()));
    }
    let mut names = HashSet::new();
    for ToolSpec { name, .. } in &request.tools {
        // Several formats write the name bare, between their own punctuation.
        let is_plain = name.chars().all(|character| character.is_alphanumeric() || "_-.:/".contains(character));
        if !is_plain || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            return refuse(format!(
                "the tool name {name:?} must be 1 to {MAX_NAME_BYTES} letters, digits or _ - . : /"
            ));
        }
        if !names.insert(name) {
            return refuse(format!("two tools are named {name:?}; rename one"));
        }
    }
    match &request.tool_choice {
        ToolChoice::Required if request.callable_tools().next().is_none() => {
            Err(Error::field("tool_choice", "requires a call, but no tool is declared"))
        }
        ToolChoice::Named(name) if !names.contains(name) => {
            Err(Error::field("tool_choice", format!("names {name:?}, which is not declared")))
        }
        ToolChoice::Named(name) => Ok(request.tools.iter().filter(|tool| tool.name == *name).collect()),
        _ => Ok(request.callable_tools().collect()),
    }
}

fn compile(
    name: &str,
    schema: Result<Schema, super::schema::SchemaError>,
    rules: &mut Rules,
    notation: &Notation,
) -> Result<(Checked, Expr), Error> {
    let unusable = |error| Error::InvalidRequest(format!("the schema of {name} cannot be used: {error}"));
    let schema = schema.map_err(unusable)?;
    let compiled = schema.compile(rules, notation).map_err(unusable)?;
    Ok((Checked { name: name.to_owned(), schema: schema.into(), exact: compiled.exact }, compiled.expr))
}

/// Builds one grammar for the whole reply from a format's frame, the tools' schemas and the request's options.
pub struct ShapeBuilder<'a> {
    rules: Rules,
    wire: &'static dyn WireFormat,
    request: &'a Request,
    tools: Vec<Checked>,
    openings: Vec<(String, Expr)>,
    single_call: bool,
    answer: Option<(Checked, Expr)>,
}

impl<'a> ShapeBuilder<'a> {
    /// Compiles the request's schemas.
    pub fn new(wire: &'static dyn WireFormat, request: &'a Request) -> Result<Self, Error> {
        check_rules(request)?;
        let mut rules = Rules::default();
        rules.include(JSON);
        rules.include(asset!("grammars/reply.gbnf"));
        let (tools, arguments): (Vec<_>, Vec<_>) = offered_tools(request)?
            .into_iter()
            .map(|tool| compile(&tool.name, Schema::arguments(&tool.parameters), &mut rules, &wire.notation()))
            .collect::<Result<_, _>>()?;
        let answer = (request.schema.as_ref())
            .map(|schema| compile("the answer", Schema::new(schema), &mut rules, &Notation::Json))
            .transpose()?;

        let single_call = request.single_call || !wire.allows_several();
        let named: Vec<_> = tools.iter().map(|tool| tool.name.as_str()).zip(arguments).collect();
        let mut openings = Vec::new();
        if named.is_empty() {
            // The shared rules refer to `tool`, and llama.cpp requires even unused names to be defined.
            rules.define("tool", Expr::text(""));
        } else {
            openings = wire.openings(&named);
            let tool = |(name, arguments)| Expr::seq([Expr::text(name), Expr::rule("after-name"), arguments]);
            rules.include(wire.frame());
            rules.define("tool", Expr::one_of(named.into_iter().map(tool)));
            rules.define("more", if single_call { Expr::text("") } else { Expr::rule("another").any_number() });
        }
        Ok(Self { rules, wire, request, tools, openings, single_call, answer })
    }

    pub fn finish(mut self, reasoning: Option<Reasoning>) -> Shape {
        let (answer, json) = self.answer.take().unzip();
        let is_free = self.tools.is_empty() && answer.is_none() && self.answer_header().is_none();
        let grammar =
            self.request.grammar.clone().or_else(|| (!is_free).then(|| self.grammar(json, reasoning.as_ref())));
        let may_call = self.request.tool_choice != ToolChoice::None;
        Shape {
            wire: self.wire,
            reasoning,
            tools: self.tools,
            openings: self.openings.into_iter().map(|(text, _)| text).filter(|_| may_call).collect(),
            single_call: self.single_call,
            answer,
            stop: self.request.stop.iter().filter(|stop| !stop.is_empty()).cloned().collect(),
            verbatim: is_verbatim(self.request),
            grammar,
        }
    }

    /// Returns the header that the model must write before its text, unless the prompt already contains it.
    fn answer_header(&self) -> Option<&'static str> {
        self.wire.answer_header().filter(|_| !is_verbatim(self.request))
    }

    fn grammar(&mut self, answer: Option<Expr>, reasoning: Option<&Reasoning>) -> String {
        let body = self.body(answer);
        let body = self.rules.add("body", body);
        let root = match reasoning {
            None => body,
            Some(Reasoning { open, close, is_open }) => {
                let exit = (close.clone(), Expr::seq([Expr::rule("gap"), body.clone()]));
                let thought = self.rules.until("thought", vec![exit], !is_forced(self.request));
                if *is_open { thought } else { Expr::one_of([Expr::seq([Expr::text(open), thought]), body]) }
            }
        };
        self.rules.define("root", root);
        self.rules.to_string()
    }

    /// Builds the expression for everything after the reasoning block.
    fn body(&mut self, answer: Option<Expr>) -> Expr {
        let may_call = match self.request.tool_choice {
            ToolChoice::Required | ToolChoice::Named(_) => return Expr::rule("calls"),
            ToolChoice::Auto => !self.openings.is_empty(),
            ToolChoice::None => false,
        };
        let header = self.answer_header();
        let text = match answer {
            Some(json) => json,
            None if header.is_some() => {
                self.rules.without("prose", &self.wire.tags().iter().map(|&tag| tag.to_owned()).collect::<Vec<_>>())
            }
            None if may_call => return self.rules.until("prose", self.openings.clone(), true),
            None => {
                self.rules.without("prose", &self.openings.iter().map(|(text, _)| text.clone()).collect::<Vec<_>>())
            }
        };
        let answer = Expr::seq([Expr::text(header.unwrap_or_default()), text]);
        if may_call { Expr::one_of([Expr::rule("calls"), answer]) } else { answer }
    }
}
