//! Compiles object schemas: which keys may appear, and what value each may have.

use std::collections::{BTreeSet, HashMap};

use jsonschema::canonical::{CanonicalKind, CanonicalSchema, ObjectView};
use serde_json::Value;

use super::compiler::Compiler;
use super::dfa::Dfa;
use super::members::{MAX_FREE_WHEN_LARGE, Members};
use super::notation::Notation;
use super::patterns;
use super::shape::{Form, Shape, Union, counts};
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

impl Compiler<'_> {
    /// Compiles the object shapes among `shapes`, and ignores the others.
    pub fn objects(&mut self, hint: &str, shapes: &[Shape], notation: Notation) -> Option<Expr> {
        if notation == Notation::Json && shapes.contains(&Shape::Object(None)) {
            self.exact = false;
            return Some(Expr::rule("object"));
        }
        let members = |shape: &Shape| match shape {
            Shape::Object(Some(view)) => self.members(view, notation),
            Shape::Object(None) => {
                let others = Vec::from_iter(self.free_member(Dfa::anything(), &None, notation));
                Some(Members { others, ..Members::default() })
            }
            Shape::Literal(Value::Object(object)) => self.literal_members(object, notation),
            _ => None,
        };
        let branches = shapes.iter().filter_map(members).collect();
        self.any_order(hint, branches, &notation.brackets("{", "}"))
    }

    fn members(&mut self, view: &ObjectView, notation: Notation) -> Option<Members> {
        let mut members = Members::default();
        self.exact &= view.violations.is_empty();
        (members.min, members.max) = counts(&view.min_properties, &view.max_properties);

        let keys = Keys::of(view);
        let (listed, free) = self.key_names(&view.property_names);
        let mut named: BTreeSet<&str> = view.properties.keys().chain(&view.required).map(String::as_str).collect();
        named.extend(listed.iter().map(String::as_str));
        let required: BTreeSet<&str> = view.required.iter().map(String::as_str).collect();
        let order_matters = required.len() > MAX_FREE_WHEN_LARGE;
        for key in if order_matters { self.in_order(&named, notation) } else { named.iter().copied().collect() } {
            let (form, exact) = keys.value_of(key);
            self.exact &= exact;
            let is_allowed = listed.contains(key) || free.matches(key);
            let value = is_allowed.then(|| self.member_value(key, &form, notation)).flatten();
            match value.map(|value| self.member(key, value, notation)) {
                Some(member) if required.contains(key) => members.required.push(member),
                Some(member) => members.optional.push(member),
                None if required.contains(key) => {
                    self.impossible_key.get_or_insert(key.to_owned());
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
                members.others.extend(self.free_member(keys, &form, notation));
            }
        }
        Some(members)
    }

    /// Returns the keys that `propertyNames` lists literally, and an automaton for the other keys that it allows.
    fn key_names(&mut self, names: &Form) -> (BTreeSet<String>, Dfa) {
        let (mut listed, mut free) = (BTreeSet::new(), Dfa::default());
        let union = Union::of(names);
        self.exact &= union.exact;
        for shape in union.shapes {
            match shape {
                Shape::Literal(Value::String(name)) => listed.extend([name]),
                Shape::String(None) => free = Dfa::anything(),
                Shape::String(Some(view)) => {
                    let (min, max) = counts(&view.min_length, &view.max_length);
                    let content = self.content(&view).unwrap_or_else(Dfa::anything);
                    let either = free.or(&self.within_lengths(content, min, max));
                    self.exact &= either.is_some();
                    free = either.unwrap_or_else(Dfa::anything);
                }
                _ => {}
            }
        }
        (listed, free)
    }

    /// Sorts `keys` into the order that the model saw. Gemma's template sorts keys, and others keep the schema's order.
    fn in_order<'k>(&self, keys: &BTreeSet<&'k str>, notation: Notation) -> Vec<&'k str> {
        let mut ordered: Vec<&str> = keys.iter().copied().collect();
        let overlap = |order: &&Vec<String>| order.iter().filter(|key| keys.contains(key.as_str())).count();
        if notation == Notation::Gemma {
            ordered.sort_by_cached_key(|key| key.to_lowercase());
        } else if let Some(order) =
            self.schema.key_orders.iter().max_by_key(|order| (overlap(order), usize::MAX - order.len()))
        {
            let places: HashMap<&str, usize> = order.iter().map(String::as_str).zip(0..).collect();
            ordered.sort_by_key(|key| places.get(key).unwrap_or(&usize::MAX));
        }
        ordered
    }

    fn member_value(&mut self, hint: &str, form: &Form, notation: Notation) -> Option<Expr> {
        let Notation::Tagged { after_value, .. } = notation else {
            return if form.is_some() { self.value(hint, form) } else { self.any_value() };
        };
        let shapes = self.union(form);
        self.tagged_value(hint, &shapes, after_value)
    }

    /// Matches a member whose key the model chooses from `keys`.
    fn free_member(&mut self, keys: Dfa, form: &Form, notation: Notation) -> Option<Expr> {
        let value = self.member_value("other", form, notation)?;
        let (quotes, gap) = notation.key_quotes();
        let keys = if notation == Notation::Json { keys } else { self.narrow(notation.free_keys()?, Some(keys)) };
        let keys = self.writable(keys, quotes);
        Some(Expr::seq([self.spell("key", &keys, quotes)?, gap, value]))
    }
}
