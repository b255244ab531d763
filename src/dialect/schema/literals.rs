//! The values of `const` and `enum`, and the keys that a schema names.

use serde_json::Value;

use super::SchemaError;
use super::compiler::{Compiler, choice};
use super::notation::{GEMMA_QUOTE, Notation, Quotes};
use super::shape::Shape;
use crate::dialect::gbnf::Expr;

/// llama.cpp keeps a stack for each choice that still fits, and compares them in pairs.
const MAX_FLAT_CHOICES: usize = 24;
const MAX_FORKS: usize = 16;

impl Compiler<'_> {
    /// The ways to write a value that is neither an array nor an object.
    pub fn scalar(&mut self, value: &Value) -> Vec<String> {
        match value {
            Value::String(text) => vec![self.quote(text, self.notation.quotes())],
            _ => vec![value.to_string()],
        }
    }

    pub fn composite_literal(&mut self, shape: &Shape, notation: Notation) -> Option<Expr> {
        let literal = |value: &Value| [Shape::Literal(value.clone())];
        let (brackets, parts): (_, Option<Vec<Expr>>) = match shape {
            Shape::Literal(Value::Array(items)) => {
                (notation.brackets("[", "]"), items.iter().map(|item| self.shapes("item", &literal(item))).collect())
            }
            Shape::Literal(Value::Object(members)) => {
                let member = |(key, value): (&String, _)| {
                    let value = match notation {
                        Notation::Tagged { after_value, .. } => self.tagged_value(key, &literal(value), after_value),
                        _ => self.shapes(key, &literal(value)),
                    };
                    Some(Expr::seq([self.key(key, notation), value?]))
                };
                (notation.brackets("{", "}"), members.iter().map(member).collect())
            }
            _ => return None,
        };
        let content = parts?.into_iter().reduce(|list, part| Expr::seq([list, brackets.separator.clone(), part]));
        let is_empty = content.is_none();
        brackets.around(content, is_empty)
    }

    /// A key, and all that comes before its value.
    pub fn key(&mut self, key: &str, notation: Notation) -> Expr {
        let cannot_stand_bare = key.is_empty() || key.contains(':') || key.starts_with(['}', '<']) || key.trim() != key;
        let (quotes, gap) = match notation {
            Notation::Gemma if cannot_stand_bare => {
                (Quotes::Raw { open: GEMMA_QUOTE, close: GEMMA_QUOTE }, Expr::text(":"))
            }
            _ => notation.key_quotes(),
        };
        Expr::seq([Expr::text(&self.quote(key, quotes)), gap])
    }

    pub fn quote(&mut self, text: &str, quotes: Quotes) -> String {
        let Quotes::Raw { open, close } = quotes else {
            self.exact &= self.marker.is_none_or(|marker| !text.contains(marker));
            return Value::from(text).to_string();
        };
        if format!("{text}{close}").find(close) != Some(text.len()) || text.contains('\0') {
            self.fault = Some(SchemaError::Uncarried { text: super::check::shorten(text), marker: close });
        }
        format!("{open}{text}{close}")
    }
}

pub fn one_word_of(mut words: Vec<String>) -> Option<Expr> {
    words.sort_unstable();
    words.dedup();
    tree(&words.iter().map(String::as_str).collect::<Vec<_>>(), 0)
}

/// Writes what the sorted `words` start with only once, where there are many.
fn tree(words: &[&str], forks: usize) -> Option<Expr> {
    if words.len() <= MAX_FLAT_CHOICES || forks == MAX_FORKS {
        return choice(words.iter().map(|word| Expr::text(word)));
    }
    let branch = |group: &[&str]| {
        let shared = group[0].chars().zip(group[group.len() - 1].chars()).take_while(|(a, b)| a == b);
        let shared = shared.map(|(c, _)| c.len_utf8()).sum();
        let rests: Vec<&str> = group.iter().map(|word| &word[shared..]).collect();
        Some(Expr::seq([Expr::text(&group[0][..shared]), tree(&rests, forks + 1)?]))
    };
    choice(words.chunk_by(|a, b| a.chars().next() == b.chars().next()).filter_map(branch))
}
