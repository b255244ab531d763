//! Compiles lists whose members may come in any order, each at most once: an object's keys, or a set's items.
//!
//! A grammar has no memory, so each set of members already written needs a rule of its own. The branches of a union
//! share those rules. If they did not, each branch would keep a llama.cpp stack alive through every member that they
//! have in common, and the stacks would multiply with each level of nesting.

use std::collections::{BTreeMap, HashMap};

use super::compiler::Compiler;
use super::notation::{Brackets, choice};
use crate::gbnf::{Expr, Step};

/// Maximum number of members that are tracked in any order. Tracking n members costs 2^n rules.
pub const MAX_FREE: usize = 8;
/// Replaces `MAX_FREE` once the grammar is large, whether because of this schema or of other tools.
pub const MAX_FREE_WHEN_LARGE: usize = 6;
const LARGE_GRAMMAR: usize = 10_000;
const MAX_ORDERED: usize = 100;
const MAX_STATES: usize = 2048;
/// Maximum number of union branches that share one automaton.
const MAX_BRANCHES: usize = 64;

#[derive(Default)]
pub struct Members {
    /// Members that must appear. After the first few, they must come in the order given.
    pub required: Vec<Expr>,
    pub optional: Vec<Expr>,
    /// Members that may come any number of times.
    pub others: Vec<Expr>,
    pub min: usize,
    pub max: Option<usize>,
}

/// Matches the members of any one of `branches`, enclosed in `brackets`.
pub fn any_order(compiler: &mut Compiler, hint: &str, branches: Vec<Members>, brackets: &Brackets) -> Option<Expr> {
    let lists = branches.into_iter().map(|members| plan(compiler, members));
    let lists: Vec<List> = lists.filter(|list| list.can_finish(Written::default())).collect();
    let may_be_empty = lists.iter().any(|list| list.is_complete(Written::default()));
    let content =
        choice(lists.chunks(MAX_BRANCHES).flat_map(|lists| follow(compiler, hint, lists, &brackets.separator)));
    brackets.around(content, may_be_empty)
}

/// Decides which of the constraints on `members` the grammar can afford to enforce.
fn plan(compiler: &mut Compiler, members: Members) -> List {
    let Members { mut required, mut optional, mut others, min, max } = members;
    let limit = match compiler.rules.count() < LARGE_GRAMMAR {
        _ if !compiler.afford(1) => 0,
        true => MAX_FREE,
        false => MAX_FREE_WHEN_LARGE,
    };
    let min = if min > required.len() { min } else { 0 };
    let max = max.filter(|&max| !others.is_empty() || max < required.len() + optional.len());
    if required.len() + optional.len() > limit {
        others.append(&mut optional);
    }
    others.extend(required.drain(required.len().min(limit + MAX_ORDERED)..));
    let ordered = required.split_off(required.len().min(limit));
    // The grammar cannot prevent a member of `others` from repeating, so validation has to catch that.
    compiler.exact &= others.is_empty();

    let sets: usize = (1 << (required.len() + optional.len())) + ordered.len();
    let counts = if others.is_empty() { 1 } else { max.unwrap_or(min).saturating_add(1) };
    let can_count = sets.saturating_mul(counts) <= MAX_STATES / 2;
    let (min, max) = if can_count { (min, max) } else { (min.min(1), None) };
    compiler.spend(if can_count { sets * counts } else { sets });
    let must_come = (1 << required.len()) - 1;
    required.append(&mut optional);
    List { free: required, must_come, ordered, others, min, max }
}

/// Builds one automaton for all of `lists`, or one per list if that would be too large. Each matches at least one
/// member.
fn follow(compiler: &mut Compiler, hint: &str, lists: &[List], separator: &Expr) -> Vec<Expr> {
    let kinds = kinds(lists).into_iter().map(|(roles, alike)| (roles, compiler.rules.add(hint, Expr::one_of(alike))));
    match states(lists, &kinds.collect::<Vec<_>>(), separator) {
        Some(states) if states[0].is_empty() => Vec::new(),
        Some(states) => vec![compiler.rules.automaton(hint, states)],
        None => lists.chunks(1).flat_map(|list| follow(compiler, hint, list, separator)).collect(),
    }
}

struct List {
    free: Vec<Expr>,
    /// Bit mask of the members of `free` that are required.
    must_come: usize,
    ordered: Vec<Expr>,
    others: Vec<Expr>,
    min: usize,
    max: Option<usize>,
}

/// How a list tracks a member: in any order, at a fixed position, or not at all.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Free(usize),
    Ordered(usize),
    Other,
}

/// A member's role in each list.
type Roles = Vec<Option<Role>>;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Written {
    /// Bit mask of the free members written so far.
    free: usize,
    ordered: usize,
    /// Number of members written so far. If the list has no maximum, the count stops at the minimum.
    count: usize,
}

impl List {
    fn roles(&self) -> impl Iterator<Item = (&Expr, Role)> {
        let free = self.free.iter().zip((0..).map(Role::Free));
        let ordered = self.ordered.iter().zip((0..).map(Role::Ordered));
        free.chain(ordered).chain(self.others.iter().map(|member| (member, Role::Other)))
    }

    fn after(&self, mut written: Written, role: Role) -> Option<Written> {
        match role {
            Role::Free(bit) if written.free & (1 << bit) == 0 => written.free |= 1 << bit,
            Role::Ordered(index) if written.free == self.must_come && written.ordered == index => written.ordered += 1,
            Role::Other => {}
            _ => return None,
        }
        written.count = if self.max.is_some() { written.count + 1 } else { self.min.min(written.count + 1) };
        self.can_finish(written).then_some(written)
    }

    fn missing(&self, written: Written) -> usize {
        (self.must_come & !written.free).count_ones() as usize + self.ordered.len() - written.ordered
    }

    fn can_finish(&self, written: Written) -> bool {
        let has_enough = !self.others.is_empty() || self.free.len() + self.ordered.len() >= self.min;
        has_enough && self.max.is_none_or(|max| written.count + self.missing(written) <= max)
    }

    fn is_complete(&self, written: Written) -> bool {
        self.missing(written) == 0 && written.count >= self.min
    }
}

/// Groups the members that have the same role in every list.
fn kinds(lists: &[List]) -> BTreeMap<Roles, Vec<Expr>> {
    let mut members: BTreeMap<String, (&Expr, Roles)> = BTreeMap::new();
    for (index, list) in lists.iter().enumerate() {
        for (member, role) in list.roles() {
            members.entry(member.to_string()).or_insert((member, vec![None; lists.len()])).1[index] = Some(role);
        }
    }
    let mut kinds: BTreeMap<Roles, Vec<Expr>> = BTreeMap::new();
    for (member, roles) in members.into_values() {
        kinds.entry(roles).or_default().push(member.clone());
    }
    kinds
}

/// Builds the automaton's states, each of which records what has been written for every list that still matches.
/// Returns `None` if there are too many states, which never happens for a single list.
fn states(lists: &[List], kinds: &[(Roles, Expr)], separator: &Expr) -> Option<Vec<Vec<Step>>> {
    let mut found: Vec<Vec<(usize, Written)>> = vec![(0..lists.len()).map(|list| (list, Written::default())).collect()];
    // The first state is left out of this map, because it alone has no separator and cannot end the list.
    let mut indexes = HashMap::new();
    let mut states = Vec::new();
    while let Some(state) = found.get(states.len()).cloned() {
        if found.len() > MAX_STATES && lists.len() > 1 {
            return None;
        }
        let separator = (!states.is_empty()).then_some(separator);
        let mut steps = Vec::new();
        for (roles, member) in kinds {
            let step = |&(list, written): &(usize, Written)| Some((list, lists[list].after(written, roles[list]?)?));
            let next: Vec<_> = state.iter().filter_map(step).collect();
            if !next.is_empty() {
                let next = *indexes.entry(next).or_insert_with_key(|next| {
                    found.push(next.clone());
                    found.len() - 1
                });
                steps.push((Expr::seq(separator.into_iter().chain([member]).cloned()), Some(next)));
            }
        }
        if separator.is_some() && state.iter().any(|&(list, written)| lists[list].is_complete(written)) {
            steps.push((Expr::text(""), None));
        }
        states.push(steps);
    }
    Some(states)
}
