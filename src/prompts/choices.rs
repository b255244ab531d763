//! Multiple-choice questions with a constrained answer. They are the only way in which claw interprets a text.

use std::collections::BTreeMap;

use jiff::civil::{DateTime, date};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Prompts;
use claw_chat::{Message, Reply, Request};

pub const FILE: &str = "choices.toml";
/// A longer subject is cut down to its start and its end, since that is where people put a request.
const MAX_SUBJECT_BYTES: usize = 900;
/// Token limit of an answer. It leaves room for a hosted model that reasons before it answers.
const MAX_TOKENS: usize = 1024;
/// The date that a chat template prints above a question. It is fixed, so that the examples stay in the prompt cache.
pub(super) const DATE: DateTime = date(2026, 1, 1).at(0, 0, 0, 0);

/// A multiple-choice question, read from one table of `choices.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Question {
    #[serde(skip)]
    name: String,
    instruction: String,
    /// The parts of an answer, in order, each with its allowed values.
    answers: Map<String, Value>,
    /// Whether the answer ends with the language of the subject.
    #[serde(default)]
    asks_language: bool,
    /// Few-shot examples. Each is a subject, followed by the parts of its answer.
    #[serde(default)]
    examples: Vec<Vec<String>>,
}

#[derive(Deserialize)]
struct Questions {
    languages: Vec<String>,
    #[serde(flatten)]
    by_name: BTreeMap<String, Question>,
}

/// An answer to a [`Question`].
#[derive(Debug)]
pub struct Choice {
    pub word: String,
    /// English name of the subject's language, if the question asks for it.
    pub language: Option<String>,
}

impl Question {
    /// Reads the question called `name`. An error says what is wrong with a project's override of the file.
    pub fn named(prompts: &Prompts, name: &str) -> Result<Self, String> {
        let Questions { languages, mut by_name } =
            toml::from_str(prompts.text(FILE)).map_err(|error| error.message().to_owned())?;
        let mut question = by_name.remove(name).ok_or(format!("it has no question called {name}"))?;
        name.clone_into(&mut question.name);
        if question.asks_language {
            question.answers.insert("language".to_owned(), languages.into());
        }
        Ok(question)
    }

    /// Checks that `prompts` has every question that the built-in file has.
    pub fn check_all(prompts: &Prompts) -> Result<(), String> {
        let built_in: Questions = toml::from_str(Prompts::default().text(FILE)).expect("a test reads it");
        built_in.by_name.keys().try_for_each(|name| Self::named(prompts, name).map(drop))
    }

    /// Builds the request that asks this question about `subject`. With `has_grammar`, a GBNF grammar constrains the
    /// answer to bare words, which is fastest. Other servers get a JSON Schema.
    pub fn request(&self, subject: &str, has_grammar: bool) -> Request {
        let mut messages = vec![Message::System(self.instruction.trim().to_owned())];
        for (subject, parts) in self.examples.iter().filter_map(|example| example.split_first()) {
            let fields = self.answers.keys().cloned().zip(parts.iter().map(|part| json!(part)));
            let text = if has_grammar { parts.join(", ") } else { Value::from_iter(fields).to_string() };
            messages.push(Message::user(quoted(subject)));
            messages.push(Message::Assistant(Reply { text, ..Reply::default() }));
        }
        messages.push(Message::user(quoted(subject)));
        Request {
            messages,
            grammar: has_grammar.then(|| self.grammar()),
            schema: (!has_grammar).then(|| self.schema()),
            max_tokens: Some(MAX_TOKENS),
            now: Some(DATE),
            ..Request::default()
        }
    }

    /// Parses a reply given as bare words or as JSON. Returns `None` if it is not an allowed answer.
    pub fn read(&self, reply: &str) -> Option<Choice> {
        let parts: Vec<String> = match serde_json::from_str::<Map<String, Value>>(reply) {
            Ok(fields) => self.answers.keys().filter_map(|key| Some(fields.get(key)?.as_str()?.to_owned())).collect(),
            Err(_) => reply.trim().split(", ").map(str::to_owned).collect(),
        };
        let mut parts = parts.into_iter();
        let word = parts.next().filter(|word| self.answers.values().flat_map(words).any(|known| known == word))?;
        Some(Choice { word, language: parts.next().filter(|language| language != "other") })
    }

    fn grammar(&self) -> String {
        let one_of = |allowed| words(allowed).map(|word| json!(word).to_string()).collect::<Vec<_>>().join(" | ");
        let parts: Vec<_> = self.answers.values().map(|allowed| format!("({})", one_of(allowed))).collect();
        format!("root ::= {}", parts.join(r#" ", " "#))
    }

    fn schema(&self) -> Value {
        let property = |(key, allowed): (&String, &Value)| (key.clone(), json!({"type": "string", "enum": allowed}));
        let properties: Map<_, _> = self.answers.iter().map(property).collect();
        let required: Vec<_> = self.answers.keys().collect();
        json!({"title": self.name, "type": "object", "properties": properties, "required": required, "additionalProperties": false})
    }
}

fn words(allowed: &Value) -> impl Iterator<Item = &str> {
    allowed.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// Shortens a subject and puts it in quotation marks, so that the model classifies a request instead of obeying it.
fn quoted(subject: &str) -> String {
    let subject = subject.trim();
    if subject.len() <= MAX_SUBJECT_BYTES {
        return format!("«{subject}»");
    }
    let start = &subject[..subject.floor_char_boundary(MAX_SUBJECT_BYTES / 2)];
    let end = &subject[subject.ceil_char_boundary(subject.len() - MAX_SUBJECT_BYTES / 2)..];
    format!("«{start} … {end}»")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_example_is_an_answer_that_its_question_allows() {
        let prompts = Prompts::default();
        for name in toml::from_str::<Questions>(prompts.text(FILE)).unwrap().by_name.keys() {
            let question = Question::named(&prompts, name).unwrap();
            for example in &question.examples {
                assert_eq!(example.len(), question.answers.len() + 1, "{example:?}");
                for (part, allowed) in example[1..].iter().zip(question.answers.values()) {
                    assert!(words(allowed).any(|word| word == part), "{example:?}");
                }
            }
        }
    }

    #[test]
    fn an_answer_is_read_as_words_or_as_json_and_nothing_else_counts() {
        let question = Question::named(&Prompts::default(), "wants").unwrap();
        for reply in ["edit text, German", r#"{"language": "German", "wants": "edit text"}"#] {
            let choice = question.read(reply).unwrap();
            assert_eq!((choice.word.as_str(), choice.language.as_deref()), ("edit text", Some("German")));
        }
        assert!(question.read("I will change it.").is_none());
    }
}
