//! Lists whose members may come in any order, each at most once: an object's keys, or a set's items.
//!
//! A grammar has no memory, so each set of members already written needs a rule of its own.

use std::collections::HashMap;

use super::compiler::{Compiler, choice};
use super::notation::Brackets;
use crate::dialect::gbnf::{Expr, Rules};

/// How many members are tracked in any order, at a cost of 2^n rules.
pub const MAX_FREE: usize = 8;
/// The same once the grammar is large, from this schema or from other tools.
const MAX_FREE_WHEN_LARGE: usize = 6;
const LARGE_GRAMMAR: usize = 12_000;
const MAX_ORDERED: usize = 100;
const MAX_COUNTED: usize = 100;
const MAX_STATES: usize = 2048;

pub struct Members {
    /// Beyond the first few, these must come in the order given.
    pub required: Vec<Expr>,
    pub optional: Vec<Expr>,
    /// Members that may come any number of times.
    pub others: Vec<Expr>,
    pub min: usize,
    pub max: Option<usize>,
}

impl Compiler<'_> {
    pub fn any_order(&mut self, hint: &str, members: Members, brackets: &Brackets) -> Option<Expr> {
        let Members { mut required, mut optional, mut others, min, max } = members;
        let limit = if self.rules.count() < LARGE_GRAMMAR { MAX_FREE } else { MAX_FREE_WHEN_LARGE };
        let min = if min > required.len() { min } else { 0 };
        let max = max.filter(|&max| !others.is_empty() || max < required.len() + optional.len());

        if required.len() + optional.len() > limit {
            others.append(&mut optional);
        }
        others.extend(required.drain(required.len().min(limit + MAX_ORDERED)..));
        let ordered = required.split_off(required.len().min(limit));
        // A repeated key among the others is only found by the check.
        self.exact &= others.is_empty();

        let sets = (1 << (required.len() + optional.len())) + ordered.len();
        let counted = if others.is_empty() { 1 } else { max.unwrap_or(min).max(1) };
        let can_count = counted <= MAX_COUNTED && sets * counted <= MAX_STATES;
        let (min, max) = if can_count { (min, max) } else { (min.min(1), None) };
        // Overspending here is bounded, and stops the next value from being compiled.
        self.spend(if can_count { sets * counted } else { sets });

        let other = choice(others).map(|other| self.rules.add(hint, other));
        let mut list = List {
            required: (1 << required.len()) - 1,
            free: required.into_iter().chain(optional).collect(),
            ordered,
            other,
            min,
            max,
            separator: &brackets.separator,
            hint,
            rules: self.rules,
            rests: HashMap::new(),
        };
        brackets.around(list.next_member(Written::default(), true), list.is_complete(Written::default()))
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Written {
    /// One bit for each free member.
    free: usize,
    ordered: usize,
    /// Stops at the minimum if there is no maximum.
    count: usize,
}

struct List<'a> {
    free: Vec<Expr>,
    /// The bits of the free members that must come.
    required: usize,
    ordered: Vec<Expr>,
    other: Option<Expr>,
    min: usize,
    max: Option<usize>,
    separator: &'a Expr,
    hint: &'a str,
    rules: &'a mut Rules,
    rests: HashMap<Written, Option<Expr>>,
}

impl List<'_> {
    fn is_complete(&self, written: Written) -> bool {
        written.free & self.required == self.required
            && written.ordered == self.ordered.len()
            && written.count >= self.min
    }

    /// One more member, and all that may follow it.
    fn next_member(&mut self, written: Written, with_other: bool) -> Option<Expr> {
        let count = match self.max {
            Some(max) => (written.count < max).then_some(written.count + 1)?,
            None => self.min.min(written.count + 1),
        };
        let next = Written { count, ..written };
        let unwritten = self.free.iter().enumerate().filter(|(bit, _)| written.free & (1 << bit) == 0);
        let mut moves: Vec<(Expr, Written)> =
            unwritten.map(|(bit, member)| (member.clone(), Written { free: next.free | (1 << bit), ..next })).collect();
        if let Some(member) = self.ordered.get(written.ordered).filter(|_| written.free == self.required) {
            moves.push((member.clone(), Written { ordered: next.ordered + 1, ..next }));
        }
        moves.extend(self.other.clone().filter(|_| with_other).map(|other| (other, next)));
        choice(moves.into_iter().filter_map(|(member, next)| Some(Expr::seq([member, self.rest(next)?]))))
    }

    /// All that may follow a member.
    fn rest(&mut self, written: Written) -> Option<Expr> {
        if let Some(known) = self.rests.get(&written) {
            return known.clone();
        }
        // Where nothing is left to count, other members change no state and are a plain repetition.
        let is_counting = self.max.is_some() || written.count < self.min;
        let others = self.other.clone().filter(|_| !is_counting);
        let others =
            others.map(|other| self.rules.add(self.hint, Expr::seq([self.separator.clone(), other]).any_number()));
        let more = self.next_member(written, is_counting).map(|more| Expr::seq([self.separator.clone(), more]));
        let ending = choice(more.into_iter().chain(self.is_complete(written).then(|| Expr::text(""))));
        let rest = ending.map(|ending| self.rules.add(self.hint, Expr::seq(others.into_iter().chain([ending]))));
        self.rests.insert(written, rest.clone());
        rest
    }
}
