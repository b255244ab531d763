//! Few-shot examples for the prompts whose reply has a fixed form, such as SQL.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Prompts;
use super::choices::DATE;
use super::fences::fenced;
use claw_chat::{Message, Reply, Request};

const FILE: &str = "examples.toml";

/// An instruction and its examples, read from one table of `examples.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Examples {
    instruction: String,
    /// Pairs of a user message and the content of the code block that answers it.
    examples: Vec<(String, String)>,
}

impl Examples {
    /// Reads the examples called `name`. An error says what is wrong with a project's override of the file.
    pub fn named(prompts: &Prompts, name: &str) -> Result<Self, String> {
        let mut all: BTreeMap<String, Self> =
            toml::from_str(prompts.text(FILE)).map_err(|error| format!("{FILE}: {}", error.message()))?;
        all.remove(name).ok_or(format!("{FILE} has no examples called {name}"))
    }

    /// Builds a request from the examples, followed by the messages in `own`. The examples never change, so they are
    /// prefilled only once.
    pub fn request(&self, own: Vec<Message>, max_tokens: usize) -> Request {
        self.request_with(fenced, own, max_tokens)
    }

    /// Builds a request whose reply has to satisfy `schema`. The examples' replies stand without a code block.
    pub fn json_request(&self, message: String, schema: Option<serde_json::Value>, max_tokens: usize) -> Request {
        Request { schema, ..self.request_with(str::to_owned, vec![Message::user(message)], max_tokens) }
    }

    fn request_with(&self, reply: fn(&str) -> String, own: Vec<Message>, max_tokens: usize) -> Request {
        let mut messages = vec![Message::System(self.instruction.trim().to_owned())];
        for (message, block) in &self.examples {
            messages.push(Message::user(message.trim()));
            messages.push(Message::Assistant(Reply { text: reply(block.trim()), ..Reply::default() }));
        }
        messages.extend(own);
        Request { messages, max_tokens: Some(max_tokens), now: Some(DATE), ..Request::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sql_of_every_example_runs_on_the_tables_that_it_describes() {
        for name in ["query", "change"] {
            for (message, sql) in Examples::named(&Prompts::default(), name).unwrap().examples {
                let mut tables = claw_content::tables::Tables::new().unwrap();
                let mut last = (String::new(), String::new());
                for table in message.split("Table ").skip(1) {
                    let columns: Vec<_> =
                        table.lines().filter_map(|line| line.strip_prefix("- ")?.split(' ').next()).collect();
                    last = (
                        format!("{}.csv", table.split([',', ' ']).next().unwrap()),
                        format!("{}\n", columns.join(",")),
                    );
                    tables.add_bytes(&last.0, last.1.as_bytes()).unwrap();
                }
                let fault = match name {
                    "query" => tables.query(&sql, 1).err(),
                    _ => claw_content::tables::edit(&last.0, last.1.as_bytes(), &sql).err(),
                };
                assert!(
                    fault.as_ref().is_none_or(|fault| fault.0.starts_with("That changes nothing")),
                    "{sql}: {fault:?}"
                );
            }
        }
    }
}
