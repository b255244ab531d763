//! What one reply may look like: as a grammar for the sampler, and as a description for the reader.

use std::collections::HashSet;

use super::custom;
use super::family::Thinking;
use super::gbnf::{Expr, JSON, Rules};
use super::schema::{Notation, Schema};
use super::wire::WireFormat;
use claw_chat::{Error, Request, ToolChoice, ToolSpec};

const MAX_TOOLS: usize = 512;
const MAX_NAME_BYTES: usize = 128;

pub struct Shape {
    pub wire: &'static dyn WireFormat,
    /// `None` where the reply may not reason.
    pub reasoning: Option<Reasoning>,
    /// The tools that may be called.
    pub tools: Vec<Checked>,
    /// The texts that start a call; none where the reply may not call.
    pub openings: Vec<String>,
    pub single_call: bool,
    /// The schema of the reply's text.
    pub answer: Option<Checked>,
    pub stop: Vec<String>,
    /// The text starts with the reply's first byte, be that white space.
    pub verbatim: bool,
    /// GBNF; `None` where anything goes.
    pub grammar: Option<String>,
}

pub struct Reasoning {
    pub open: String,
    pub close: String,
    /// The prompt has opened it already.
    pub is_open: bool,
}

/// A schema that a part of the reply must satisfy.
pub struct Checked {
    pub name: String,
    pub schema: Schema,
    /// The grammar admits nothing that the schema refuses, so the part can be passed on before it is checked.
    pub exact: bool,
}

impl Reasoning {
    /// How a reply to `prompt` may reason. A prompt that closes the block has switched reasoning off.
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
}

/// Whether the reply has to be a call or JSON, and so cannot start with just anything.
fn is_forced(request: &Request) -> bool {
    request.schema.is_some() || matches!(request.tool_choice, ToolChoice::Required | ToolChoice::Named(_))
}

/// Whether the request has its own idea of how the reply's text starts.
pub fn is_verbatim(request: &Request) -> bool {
    request.raw.is_some() || request.grammar.is_some() || !request.prefill.is_empty()
}

/// Refuses two rules for one text.
fn check_rules(request: &Request) -> Result<(), Error> {
    let may_call = !request.tools.is_empty() && request.tool_choice != ToolChoice::None;
    let clash = match &request.grammar {
        Some(_) if may_call || request.schema.is_some() || request.think => {
            "a grammar cannot go with tools, a JSON format or thinking"
        }
        _ if !request.prefill.is_empty() && (is_forced(request) || request.think) => {
            "a last message from the assistant cannot go with a required call, a JSON format or thinking"
        }
        Some(grammar) => return custom::check(grammar).map_err(|reason| Error::field("grammar", reason)),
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
    Ok((Checked { name: name.to_owned(), schema, exact: compiled.exact }, compiled.expr))
}

/// Joins a format's frame, the tools' arguments and the request's choices into one grammar for the whole reply.
pub struct Draft<'a> {
    rules: Rules,
    wire: &'static dyn WireFormat,
    request: &'a Request,
    tools: Vec<Checked>,
    openings: Vec<(String, Expr)>,
    single_call: bool,
    answer: Option<(Checked, Expr)>,
}

impl<'a> Draft<'a> {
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
            // The shared rules mention it, and llama.cpp wants even unused names defined.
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

    /// What the model has to write before its text, unless the prompt holds that.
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

    /// Everything after the reasoning.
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
