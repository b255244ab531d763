//! Compiles object schemas: which keys may appear, and what value each may have.

use std::collections::{BTreeSet, HashMap};

use jsonschema::canonical::{CanonicalKind, CanonicalSchema, ObjectView};
use serde_json::Value;

use super::compiler::Compiler;
use super::dfa::Dfa;
use super::members::{self, MAX_FREE_WHEN_LARGE, Members};
use super::notation::Notation;
use super::shape::{Form, Shape, Union, counts};
use super::{literals, patterns, strings, tagged};
use crate::gbnf::Expr;

/// Maximum number of key groups, since n overlapping patterns split the keys into up to 2^n groups.
const MAX_KEY_GROUPS: usize = 16;

/// An object schema's constraints on keys, with its `patternProperties` compiled to automata.
pub struct Keys<'a> {
    view: &'a ObjectView,
    patterns: Vec<(Option<Dfa>, &'a CanonicalSchema)>,
}

impl<'a> Keys<'a> {
    pub fn of(view: &'a ObjectView) -> Self {
        let patterns = view.pattern_properties.iter().map(|(pattern, value)| (patterns::language(pattern), value));
        Self { view, patterns: patterns.collect() }
    }

    /// Returns the schema for the value of `key`, and whether that schema captures every constraint on the value.
    pub fn value_of(&self, key: &str) -> (Form, bool) {
        let matching = self.patterns.iter().filter(|(keys, _)| keys.as_ref().is_some_and(|keys| keys.matches(key)));
        self.value(self.view.properties.get(key).into_iter().chain(matching.map(|(_, value)| *value)).collect())
    }

    /// Intersects `schemas`, or uses `additionalProperties` if there are none. Also returns whether the result is
    /// exact.
    fn value(&self, schemas: Vec<&CanonicalSchema>) -> (Form, bool) {
        let patterns_are_known = self.patterns.iter().all(|(keys, _)| keys.is_some());
        let Some((&first, rest)) = schemas.split_first() else {
            return (self.view.additional_properties.clone().filter(|_| patterns_are_known), patterns_are_known);
        };
        match rest.iter().try_fold(first.clone(), |all, one| all.intersect(one)) {
            Ok(all) => (Some(all), patterns_are_known),
            Err(_) => (Some(first.clone()), false),
        }
    }

    /// Splits `keys` by the patterns that they match.
    fn groups(&self, keys: Dfa) -> Option<Vec<(Dfa, Form)>> {
        let mut groups = vec![(keys, Vec::new())];
        for (pattern, value) in &self.patterns {
            let Some(pattern) = pattern else { continue };
            for (keys, schemas) in std::mem::take(&mut groups) {
                groups.push((keys.and(pattern)?, [&schemas[..], &[*value]].concat()));
                groups.push((keys.minus(pattern)?, schemas));
            }
            groups.retain(|(keys, _)| !keys.is_empty());
            if groups.len() > MAX_KEY_GROUPS {
                return None;
            }
        }
        Some(groups.into_iter().map(|(keys, schemas)| (keys, self.value(schemas).0)).collect())
    }
}

/// Compiles the object shapes among `shapes`, and ignores the others.
pub fn objects(compiler: &mut Compiler, hint: &str, shapes: &[Shape], notation: Notation) -> Option<Expr> {
    if notation == Notation::Json && shapes.contains(&Shape::Object(None)) {
        compiler.exact = false;
        return Some(Expr::rule("object"));
    }
    let members = |shape: &Shape| match shape {
        Shape::Object(Some(view)) => members(compiler, view, notation),
        Shape::Object(None) => {
            let others = Vec::from_iter(free_member(compiler, Dfa::anything(), &None, notation));
            Some(Members { others, ..Members::default() })
        }
        Shape::Literal(Value::Object(object)) => literals::literal_members(compiler, object, notation),
        _ => None,
    };
    let branches = shapes.iter().filter_map(members).collect();
    members::any_order(compiler, hint, branches, &notation.brackets("{", "}"))
}

pub(super) fn members(compiler: &mut Compiler, view: &ObjectView, notation: Notation) -> Option<Members> {
    let mut members = Members::default();
    compiler.exact &= view.violations.is_empty();
    (members.min, members.max) = counts(&view.min_properties, &view.max_properties);

    let keys = Keys::of(view);
    let (listed, free) = key_names(compiler, &view.property_names);
    let mut named: BTreeSet<&str> = view.properties.keys().chain(&view.required).map(String::as_str).collect();
    named.extend(listed.iter().map(String::as_str));
    let required: BTreeSet<&str> = view.required.iter().map(String::as_str).collect();
    let order_matters = required.len() > MAX_FREE_WHEN_LARGE;
    for key in if order_matters { in_order(compiler, &named, notation) } else { named.iter().copied().collect() } {
        let (form, exact) = keys.value_of(key);
        compiler.exact &= exact;
        let is_allowed = listed.contains(key) || free.matches(key);
        let value = is_allowed.then(|| member_value(compiler, key, &form, notation)).flatten();
        match value.map(|value| literals::member(compiler, key, value, notation)) {
            Some(member) if required.contains(key) => members.required.push(member),
            Some(member) => members.optional.push(member),
            None if required.contains(key) => {
                compiler.impossible_key.get_or_insert(key.to_owned());
                return None;
            }
            None => {}
        }
    }

    let is_closed = view.additional_properties.as_ref().is_some_and(|value| value.kind() == CanonicalKind::False);
    let admits_others = !is_closed || !view.pattern_properties.is_empty();
    if admits_others && !free.is_empty() {
        let unnamed = Dfa::of_words(named).and_then(|named| free.minus(&named)).unwrap_or(free);
        for (keys, form) in keys.groups(unnamed.clone()).unwrap_or_else(|| vec![(unnamed, None)]) {
            members.others.extend(free_member(compiler, keys, &form, notation));
        }
    }
    Some(members)
}

/// Returns the keys that `propertyNames` lists literally, and an automaton for the other keys that it allows.
fn key_names(compiler: &mut Compiler, names: &Form) -> (BTreeSet<String>, Dfa) {
    let (mut listed, mut free) = (BTreeSet::new(), Dfa::default());
    let union = Union::of(names);
    compiler.exact &= union.exact;
    for shape in union.shapes {
        match shape {
            Shape::Literal(Value::String(name)) => listed.extend([name]),
            Shape::String(None) => free = Dfa::anything(),
            Shape::String(Some(view)) => {
                let (min, max) = counts(&view.min_length, &view.max_length);
                let content = strings::content(compiler, &view).unwrap_or_else(Dfa::anything);
                let either = free.or(&strings::within_lengths(compiler, content, min, max));
                compiler.exact &= either.is_some();
                free = either.unwrap_or_else(Dfa::anything);
            }
            _ => {}
        }
    }
    (listed, free)
}

/// Sorts `keys` into the order that the model saw. Gemma's template sorts keys, and others keep the schema's order.
fn in_order<'k>(compiler: &Compiler, keys: &BTreeSet<&'k str>, notation: Notation) -> Vec<&'k str> {
    let mut ordered: Vec<&str> = keys.iter().copied().collect();
    let overlap = |order: &&Vec<String>| order.iter().filter(|key| keys.contains(key.as_str())).count();
    if notation == Notation::Gemma {
        ordered.sort_by_cached_key(|key| key.to_lowercase());
    } else if let Some(order) =
        compiler.key_orders.iter().max_by_key(|order| (overlap(order), usize::MAX - order.len()))
    {
        let places: HashMap<&str, usize> = order.iter().map(String::as_str).zip(0..).collect();
        ordered.sort_by_key(|key| places.get(key).unwrap_or(&usize::MAX));
    }
    ordered
}

fn member_value(compiler: &mut Compiler, hint: &str, form: &Form, notation: Notation) -> Option<Expr> {
    let Notation::Tagged { after_value, .. } = notation else {
        let json = if form.is_some() { compiler.value(hint, form) } else { compiler.any_value() };
        return if notation == Notation::Python {
            Some(tagged::or_python(json?, &Union::of(form).shapes))
        } else {
            json
        };
    };
    let shapes = compiler.union(form);
    tagged::tagged_value(compiler, hint, &shapes, after_value)
}

/// Matches a member whose key the model chooses from `keys`.
fn free_member(compiler: &mut Compiler, keys: Dfa, form: &Form, notation: Notation) -> Option<Expr> {
    let value = member_value(compiler, "other", form, notation)?;
    let (quotes, gap) = notation.key_quotes();
    let keys =
        if notation == Notation::Json { keys } else { strings::narrow(compiler, notation.free_keys()?, Some(keys)) };
    let keys = strings::writable(compiler, keys, quotes);
    Some(Expr::seq([strings::spell(compiler, "key", &keys, quotes)?, gap, value]))
}
