//! Compiles literals: the values of `const` and `enum`, and the keys that a schema names.

use serde_json::{Map, Value};

use super::compiler::Compiler;
use super::members::Members;
use super::notation::{GEMMA_QUOTE, Notation, Quotes, choice};
use super::shape::Shape;
use super::{SchemaError, tagged};
use crate::gbnf::Expr;

/// Maximum number of alternatives that are listed flat instead of as a prefix tree. llama.cpp keeps a stack for each
/// alternative that still matches, and compares the stacks pairwise.
const MAX_FLAT_CHOICES: usize = 24;
const MAX_FORKS: usize = 16;

/// Returns every way to write `value`, which must be neither an array nor an object.
pub fn spellings(compiler: &mut Compiler, value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![quote(compiler, text, compiler.notation.quotes())],
        // Gemma's template prints null as `None`, like Python.
        Value::Null if compiler.notation == Notation::Gemma => vec!["null".to_owned(), "None".to_owned()],
        _ => vec![value.to_string()],
    }
}

pub fn literal_array(compiler: &mut Compiler, hint: &str, items: &[Value]) -> Option<Expr> {
    let brackets = compiler.notation.brackets("[", "]");
    let parts = items.iter().map(|item| compiler.shapes(hint, &[Shape::Literal(item.clone())]));
    let parts = parts.collect::<Option<Vec<_>>>()?;
    let content = parts.into_iter().reduce(|list, part| Expr::seq([list, brackets.separator.clone(), part]));
    brackets.around(content, items.is_empty())
}

pub fn literal_members(compiler: &mut Compiler, object: &Map<String, Value>, notation: Notation) -> Option<Members> {
    let member = |(key, value): (&String, &Value)| {
        let shapes = [Shape::Literal(value.clone())];
        let value = match notation {
            Notation::Tagged { after_value, .. } => tagged::tagged_value(compiler, key, &shapes, after_value),
            _ => compiler.shapes(key, &shapes),
        };
        Some(member(compiler, key, value?, notation))
    };
    Some(Members { required: object.iter().map(member).collect::<Option<_>>()?, ..Members::default() })
}

/// Returns a reference to the rule for a named key followed by its value.
pub fn member(compiler: &mut Compiler, key: &str, value: Expr, notation: Notation) -> Expr {
    let cannot_stand_bare = key.is_empty() || key.contains(':') || key.starts_with(['}', '<']) || key.trim() != key;
    let (quotes, gap) = match notation {
        Notation::Gemma if cannot_stand_bare => {
            (Quotes::Raw { open: GEMMA_QUOTE, close: GEMMA_QUOTE }, Expr::text(":"))
        }
        Notation::Python if key.is_empty() || !key.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) => {
            (Quotes::Json, Expr::text("="))
        }
        _ => notation.key_quotes(),
    };
    let quoted = Expr::text(&quote(compiler, key, quotes));
    compiler.rules.add(key, Expr::seq([quoted, gap, value]))
}

pub fn quote(compiler: &mut Compiler, text: &str, quotes: Quotes) -> String {
    let Quotes::Raw { open, close } = quotes else {
        compiler.exact &= compiler.marker.is_none_or(|marker| !text.contains(marker));
        return Value::from(text).to_string();
    };
    if format!("{text}{close}").find(close) != Some(text.len()) || text.contains('\0') {
        compiler.fault = Some(SchemaError::Uncarried { text: super::check::shorten(text), marker: close });
    }
    format!("{open}{text}{close}")
}

pub fn one_word_of(mut words: Vec<String>) -> Option<Expr> {
    words.sort_unstable();
    words.dedup();
    tree(&words.iter().map(String::as_str).collect::<Vec<_>>(), 0)
}

/// Matches one of the sorted `words`. A long list becomes a prefix tree, so that shared prefixes are written once.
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
