//! The `web_search` tool, which tries the configured search providers in order.

use std::sync::Arc;

use serde_json::Value;

use super::providers::{Hit, RESULTS, Service};
use super::text::flat;
use claw_chat::ToolSpec;
use claw_tools::arguments::{Parameter, spec, text};
use claw_tools::{Action, Effect, Outgoing, Tool, ToolError};

/// Limits on the length of a query. They are Brave's, which are the lowest of all providers.
const MAX_QUERY_WORDS: usize = 50;
const MAX_QUERY_CHARACTERS: usize = 400;

pub struct WebSearch {
    pub providers: Arc<[Service]>,
    pub max_bytes: usize,
}

impl Tool for WebSearch {
    fn spec(&self) -> ToolSpec {
        spec("web_search", "Search the web.", r#"query="tide times Dover""#, &[Parameter::Text("query")])
    }

    fn effect(&self) -> Effect {
        Effect::Fetch
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let query = text(arguments, "query")?.trim().to_owned();
        if !(1..=MAX_QUERY_WORDS).contains(&query.split_whitespace().count())
            || query.chars().count() > MAX_QUERY_CHARACTERS
        {
            return Err(ToolError::Argument { name: "query", expected: "a few words" });
        }
        let (providers, max_bytes) = (Arc::clone(&self.providers), self.max_bytes);
        let action = Action::new(None, async move {
            let mut faults = Vec::new();
            for service in providers.iter() {
                match service.search(&query).await {
                    Ok(hits) => return Ok(listing(&hits, max_bytes)),
                    Err(fault) => faults.push(format!("{:?}: {fault}", service.provider)),
                }
            }
            Err(ToolError::Other(format!("No search worked. Tell the user why: {}.", faults.join("; "))))
        });
        Ok(action.sending(Some(Outgoing::Query)))
    }
}

fn listing(hits: &[Hit], mut max_bytes: usize) -> String {
    let entry = |hit: &Hit| format!("{}\n{}\n{}", flat(&hit.title, 100), flat(&hit.url, 300), flat(&hit.snippet, 240));
    let fits = |entry: &String| max_bytes.checked_sub(entry.len() + 2).map(|left| max_bytes = left).is_some();
    let entries: Vec<_> = hits.iter().filter(|hit| !hit.url.is_empty()).map(entry).filter(fits).take(RESULTS).collect();
    if entries.is_empty() { "Nothing was found.".to_owned() } else { entries.join("\n\n") }
}
