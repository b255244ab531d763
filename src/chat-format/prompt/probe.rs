//! Renders test conversations to find out what a template drops, and picks a template that renders everything.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::{Layout, Markers, Template, TurnOpening};
use crate::family::Family;
use crate::parser::calls_in;
use crate::shape::ShapeBuilder;
use crate::wire::Format;
use claw_chat::{Event, Message, Reply, Request, ToolCall, ToolSpec};

/// Which template a model is prompted with.
#[derive(Debug, Clone, PartialEq)]
pub enum Origin {
    /// The given template, unchanged.
    Given,
    /// The given template for the turns, with tools in the generic format. The string describes the template's flaw.
    Extended(String),
    /// claw's built-in template. The string describes the flaw in the given one.
    Replaced(String),
}

/// Picks the best layout for a model whose template is `source`. If that template is unusable, claw's own replaces it
/// when `replaceable` is true. Otherwise the error describes the flaw.
pub fn choose(
    family: &'static Family,
    source: Option<&str>,
    replaceable: bool,
    tokens: Map<String, Value>,
    markers: &Markers,
) -> Result<(Layout, Origin), String> {
    let probe = Probe { family, tokens, markers };
    let (layout, origin) = best(&probe, source, replaceable)?;
    Ok((Layout { opening: probe.opening(&layout), ..layout }, origin))
}

fn best(probe: &Probe, source: Option<&str>, replaceable: bool) -> Result<(Layout, Origin), String> {
    let given = source
        .ok_or("is missing".to_owned())
        .and_then(|source| probe.plain(Template::new(source).map_err(|error| format!("is broken: {error}"))?));
    let flaw = match given.clone().and_then(|layout| probe.native(layout)) {
        Ok(layout) => return Ok((layout, Origin::Given)),
        Err(flaw) => flaw,
    };
    if !replaceable {
        return Ok((given?, Origin::Extended(flaw)));
    }
    // Prefer the family's native tool call format, since its models were trained on it.
    let own = probe.plain(Template::own(&probe.family.template))?;
    Ok(match (probe.native(own.clone()), given) {
        (Ok(own), _) => (own, Origin::Replaced(flaw)),
        (Err(_), Ok(given)) => (given, Origin::Extended(flaw)),
        (Err(_), Err(_)) => (own, Origin::Replaced(flaw)),
    })
}

struct Probe<'a> {
    family: &'static Family,
    tokens: Map<String, Value>,
    markers: &'a Markers,
}

impl Probe<'_> {
    /// Returns a layout with tools in the generic format. Fails if the template cannot render plain turns.
    fn plain(&self, template: Template) -> Result<Layout, String> {
        let (family, tokens) = (self.family, self.tokens.clone());
        let mut layout =
            Layout { template, family, format: Format::Generic, has_system_role: true, opening: None, tokens };
        let messages = vec![
            Message::System("probe-system".into()),
            Message::User("probe-question".into()),
            Message::Assistant(Reply { text: "probe-answer".into(), ..Reply::default() }),
            Message::User("probe-more".into()),
        ];
        let request = Request { messages, ..Request::default() };
        let parts = ["probe-system", "probe-question", "probe-answer", "probe-more"].map(|part| (part, "messages"));
        layout.has_system_role = self.shows(&layout, &request, &parts).is_ok();
        self.shows(&layout, &request, &parts)?;
        Ok(layout)
    }

    /// Switches `layout` to the family's native format. Fails unless the template renders tools, calls and results in
    /// it.
    fn native(&self, layout: Layout) -> Result<Layout, String> {
        let layout = Layout { format: self.family.wire, ..layout };
        if layout.format == Format::Generic {
            return Err("has no call format that claw knows".to_owned());
        }
        let parameters = json!({"type": "object", "properties": {"probe_key": {"type": "string"}}});
        let call =
            ToolCall { id: "1".into(), name: "probe_tool".into(), arguments: r#"{"probe_key": "probe-value"}"#.into() };
        let request = Request {
            messages: vec![
                Message::System("probe-system".into()),
                Message::User("probe-question".into()),
                Message::Assistant(Reply { calls: vec![call], ..Reply::default() }),
                Message::Tool { call_id: "1".into(), content: "probe-result".into() },
            ],
            tools: vec![ToolSpec { name: "probe_tool".into(), description: "probe-purpose".into(), parameters }],
            ..Request::default()
        };
        let parts = [
            ("probe-purpose", "tools"),
            ("probe-value", "earlier calls"),
            ("probe-result", "tool results"),
            ("probe-system", "the system message beside tools"),
        ];
        let prompt = self.shows(&layout, &request, &parts)?;

        let shape = Arc::new(
            ShapeBuilder::new(layout.format.wire(), &request).map_err(|error| error.to_string())?.finish(None),
        );
        if !calls_in(&shape, &prompt).any(|(_, events, _)| events.contains(&Event::CallEnd)) {
            return Err(format!("does not write calls in the {} format", layout.format.name()));
        }
        Ok(layout)
    }

    /// Finds out how the template opens a turn. Returns `None` if it never writes a reasoning block.
    fn opening(&self, layout: &Layout) -> Option<TurnOpening> {
        let thinking = self.family.thinking.as_ref()?;
        let mut request = Request { messages: vec![Message::User("probe-question".into())], ..Request::default() };
        let unthinking = self.shows(layout, &request, &[]).ok()?;

        let call = ToolCall { id: "1".into(), name: "probe_tool".into(), arguments: "{}".into() };
        let reply = Reply { reasoning: "probe-reasoning".into(), text: String::new(), calls: vec![call] };
        request.messages.push(Message::Assistant(reply));
        request.think = true;
        let reasoned = self.shows(layout, &request, &[]).unwrap_or_default();
        let (_, unthinking) = unthinking.rsplit_once("probe-question")?;
        TurnOpening::new(thinking, unthinking, reasoned.split_once("probe-reasoning"), self.markers)
    }

    /// Renders `request` and checks that the prompt contains the text of each `(text, label)` pair in `parts`. The
    /// error names the label of the first missing text.
    fn shows(&self, layout: &Layout, request: &Request, parts: &[(&str, &str)]) -> Result<String, String> {
        let prompt = layout.render(request, self.markers).map_err(|error| format!("is broken: {error}"))?.to_string();
        match parts.iter().find(|(text, _)| !prompt.contains(text)) {
            Some((_, dropped)) => Err(format!("drops {dropped}")),
            None => Ok(prompt),
        }
    }
}
