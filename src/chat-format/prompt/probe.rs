//! Tries a template on a small conversation, to learn what it really shows, and picks one that shows everything.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::{Layout, Markers, Template};
use crate::family::Family;
use crate::parser::calls_in;
use crate::shape::Draft;
use crate::wire::Format;
use claw_chat::{Event, Message, Reply, Request, ToolCall, ToolSpec};

/// Which template a model is prompted with.
#[derive(Debug, Clone, PartialEq)]
pub enum Origin {
    /// The one that was given, as it is.
    Given,
    /// The given one for the turns, with tools in the generic format, since by itself it has this flaw.
    Extended(String),
    /// claw's own, since the given one has this flaw.
    Replaced(String),
}

/// The best layout for a model with this template. Only a template that can be `replaced` may be unusable.
pub fn choose(
    family: &'static Family,
    source: Option<&str>,
    replaceable: bool,
    tokens: Map<String, Value>,
    markers: &Markers,
) -> Result<(Layout, Origin), String> {
    let probe = Probe { family, tokens, markers };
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
    // A family's own format comes first, since that is what its models were trained on.
    let own = probe.plain(Template::own(&family.template))?;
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
    /// A layout with tools in the generic format, if the template shows plain turns.
    fn plain(&self, template: Template) -> Result<Layout, String> {
        let (family, tokens) = (self.family, self.tokens.clone());
        let mut layout = Layout { template, family, format: Format::Generic, has_system_role: true, tokens };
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

    /// The same layout in the family's format, if the template shows tools, calls and results in it.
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

        let shape =
            Arc::new(Draft::new(layout.format.wire(), &request).map_err(|error| error.to_string())?.finish(None));
        if !calls_in(&shape, &prompt).any(|(_, events, _)| events.contains(&Event::CallEnd)) {
            return Err(format!("does not write calls in the {} format", layout.format.name()));
        }
        Ok(layout)
    }

    /// The prompt, if it holds each of these texts; otherwise what the missing one stands for.
    fn shows(&self, layout: &Layout, request: &Request, parts: &[(&str, &str)]) -> Result<String, String> {
        let prompt = layout.render(request, self.markers).map_err(|error| format!("is broken: {error}"))?.to_string();
        match parts.iter().find(|(text, _)| !prompt.contains(text)) {
            Some((_, dropped)) => Err(format!("drops {dropped}")),
            None => Ok(prompt),
        }
    }
}
