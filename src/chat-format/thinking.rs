//! How a model family marks its reasoning.

use serde::Deserialize;
use serde_json::{Map, Value};

/// The tags around a family's reasoning block, and the template variables that switch reasoning on and off.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thinking {
    pub open: String,
    pub close: String,
    /// Template variables that switch reasoning on.
    pub on: Map<String, Value>,
    pub off: Map<String, Value>,
}

impl Default for Thinking {
    fn default() -> Self {
        let switch = |on: bool| Map::from_iter([("enable_thinking".to_owned(), on.into())]);
        Self { open: "<think>".to_owned(), close: "</think>".to_owned(), on: switch(true), off: switch(false) }
    }
}
