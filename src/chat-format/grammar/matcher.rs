//! Follows a text through a grammar, as an automaton whose states are built when they are first reached.
//!
//! A state is the set of parser stacks that the text so far allows. Stacks share their frames and are numbered, so
//! equal ones are merged at no cost, and a step that has been taken before is one look-up.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{Grammar, Node, NodeId};

/// The work that a matcher may do at the start, in stacks visited. It is about a tenth of a second. A usual token needs
/// under a hundred, but an ambiguous grammar can double its stacks with each character.
const ALLOWANCE: usize = 1_000_000;
/// The work that each token of the text adds to the allowance.
const ALLOWANCE_A_TOKEN: usize = 5000;
/// Limit on all the work for one text, which bounds the memory at about 300 MB.
const MAX_WORK: usize = 6_000_000;
/// This many classes can be compared with a character in the time that one stack is visited.
const COMPARISONS_A_VISIT: usize = 16;

/// A position in a grammar. It belongs to the [`Matcher`] that returned it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct State(u32);

/// The state after a character that the grammar does not allow.
const DEAD: State = State(0);
/// Marks a step that has not been worked out yet.
const UNKNOWN: State = State(u32::MAX);

type StackId = u32;
/// The stack with nothing left to match.
const DONE: StackId = 0;

/// The top of a stack: a node, how many of its characters, items or copies are matched, and what follows it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Frame {
    node: NodeId,
    at: u32,
    below: StackId,
}

#[derive(Default)]
struct Stacks {
    /// The stacks whose top frame matches one character, sorted by its code point.
    texts: Vec<(u32, StackId)>,
    /// The stacks whose top frame matches a class of characters.
    classes: Vec<StackId>,
    may_end: bool,
    /// The state after each ASCII character. It is empty until one has been tried.
    ascii_steps: Vec<State>,
}

pub struct Matcher {
    grammar: Arc<Grammar>,
    frames: Vec<Frame>,
    stack_ids: HashMap<Frame, StackId>,
    /// For each stack, the state that visited it last.
    visitors: Vec<State>,
    states: Vec<Stacks>,
    /// Each state, by the stacks that a character leaves behind.
    state_ids: HashMap<Vec<StackId>, State>,
    other_steps: HashMap<(State, char), State>,
    start: State,
    work: usize,
    allowance: usize,
    /// The part of the work that went into frames that match no character themselves.
    expansions: usize,
}

impl Matcher {
    pub fn new(grammar: Arc<Grammar>) -> Self {
        let mut matcher = Self {
            frames: vec![Frame::default()],
            stack_ids: HashMap::new(),
            visitors: vec![DEAD],
            states: vec![Stacks::default()],
            state_ids: HashMap::from([(Vec::new(), DEAD)]),
            other_steps: HashMap::new(),
            start: DEAD,
            work: 0,
            allowance: ALLOWANCE,
            expansions: 0,
            grammar,
        };
        let root = matcher.stack(matcher.grammar.root, 0, DONE);
        matcher.start = matcher.state(vec![root]);
        matcher
    }

    pub fn start(&self) -> State {
        self.start
    }

    /// Returns the state after `text`, or `None` if the grammar does not allow it or the matcher is exhausted.
    pub fn after(&mut self, state: State, text: &str) -> Option<State> {
        text.chars().try_fold(state, |state, character| Some(self.step(state, character)).filter(|&it| it != DEAD))
    }

    pub fn may_end(&self, state: State) -> bool {
        self.states[state.0 as usize].may_end
    }

    /// True if the next character can be one of `code_points`.
    pub fn allows_any(&mut self, state: State, code_points: RangeInclusive<u32>) -> bool {
        !self.is_exhausted() && self.matching(state, code_points).next().is_some()
    }

    /// Allows the work for one more token.
    pub fn extend_allowance(&mut self) {
        self.allowance = MAX_WORK.min(self.allowance + ALLOWANCE_A_TOKEN);
    }

    /// True if the grammar has needed more work than it is allowed. Its answers then mean nothing.
    pub fn is_exhausted(&self) -> bool {
        self.work > self.allowance
    }

    pub(super) fn expansions(&self) -> usize {
        self.expansions
    }

    /// Returns the character that the most stacks start with, or `None` if no character can follow.
    pub(super) fn busiest_character(&self, state: State) -> Option<char> {
        let Stacks { texts, classes, .. } = &self.states[state.0 as usize];
        let lowest = |&stack: &StackId| self.ranges(stack).first().map(|&(low, _)| low);
        let mut counts = HashMap::<char, usize>::new();
        let firsts = texts.iter().map(|&(first, _)| first).chain(classes.iter().filter_map(lowest));
        firsts.filter_map(char::from_u32).for_each(|first| *counts.entry(first).or_default() += 1);
        counts.into_iter().max_by_key(|&(character, count)| (count, character)).map(|(character, _)| character)
    }

    fn step(&mut self, state: State, character: char) -> State {
        let known = match character.is_ascii() {
            true => self.states[state.0 as usize].ascii_steps.get(character as usize),
            false => self.other_steps.get(&(state, character)),
        };
        match known {
            Some(&next) if next != UNKNOWN => return next,
            _ if self.is_exhausted() => return DEAD,
            _ => {}
        }
        let matching: Vec<_> = self.matching(state, character.into()..=character.into()).collect();
        let left = matching.into_iter().map(|stack| self.after_character(stack)).collect();
        let next = self.state(left);
        if character.is_ascii() {
            let steps = &mut self.states[state.0 as usize].ascii_steps;
            if steps.is_empty() {
                // The table takes the memory of about ten stacks.
                (*steps, self.work) = (vec![UNKNOWN; 128], self.work + 10);
            }
            steps[character as usize] = next;
        } else if next != DEAD {
            self.other_steps.insert((state, character), next);
        }
        next
    }

    /// Returns the stacks of `state` whose top frame matches one of `code_points`.
    fn matching(&mut self, state: State, code_points: RangeInclusive<u32>) -> impl Iterator<Item = StackId> {
        self.work += self.states[state.0 as usize].classes.len() / COMPARISONS_A_VISIT;
        let (matcher, (low, high)) = (&*self, code_points.into_inner());
        let Stacks { texts, classes, .. } = &matcher.states[state.0 as usize];
        let texts = texts[texts.partition_point(|it| it.0 < low)..].iter().take_while(move |it| it.0 <= high);
        let classes = classes.iter().copied().filter(move |&stack| {
            let ranges = matcher.ranges(stack);
            ranges.get(ranges.partition_point(|range| range.1 < low)).is_some_and(|range| range.0 <= high)
        });
        texts.map(|&(_, stack)| stack).chain(classes)
    }

    /// Returns the ranges of the class at the top of `stack`.
    fn ranges(&self, stack: StackId) -> &[(u32, u32)] {
        if let Node::Class(ranges) = self.grammar.node(self.frames[stack as usize].node) { ranges } else { &[] }
    }

    fn after_character(&mut self, head: StackId) -> StackId {
        let Frame { node, at, below } = self.frames[head as usize];
        match self.grammar.node(node) {
            Node::Text(text) if at as usize + 1 < text.len() => self.stack(node, at + 1, below),
            _ => below,
        }
    }

    /// Returns the state that `stacks` lead to without a character.
    fn state(&mut self, mut stacks: Vec<StackId>) -> State {
        stacks.sort_unstable();
        stacks.dedup();
        self.work += stacks.len();
        if let Some(&state) = self.state_ids.get(&stacks) {
            return state;
        }
        let (state, mut reached, mut pending) = (State(self.states.len() as u32), Stacks::default(), stacks.clone());
        let grammar = Arc::clone(&self.grammar);
        while let Some(stack) = pending.pop().filter(|_| !self.is_exhausted()) {
            if std::mem::replace(&mut self.visitors[stack as usize], state) == state {
                continue;
            }
            let frame = self.frames[stack as usize];
            match grammar.node(frame.node) {
                _ if stack == DONE => reached.may_end = true,
                Node::Text(text) => reached.texts.push((text[frame.at as usize].into(), stack)),
                Node::Class(_) => reached.classes.push(stack),
                node => self.expand(node, frame, &mut pending),
            }
        }
        reached.texts.sort_unstable();
        self.states.push(reached);
        self.state_ids.insert(stacks, state);
        state
    }

    /// Adds the stacks that follow from `frame`, whose node is `content`, to `pending`.
    fn expand(&mut self, content: &Node, frame: Frame, pending: &mut Vec<StackId>) {
        let (Frame { node, at, below }, before) = (frame, pending.len());
        match *content {
            Node::Text(_) | Node::Class(_) => {}
            Node::Rule { body, .. } => pending.push(self.stack(body, 0, below)),
            Node::Choice(ref choices) => pending.extend(choices.iter().map(|&choice| self.stack(choice, 0, below))),
            Node::Sequence(ref items) => pending.push(match items[at as usize..] {
                [] => below,
                // The last item takes the sequence's place, so that right recursion does not deepen the stack.
                [last] => self.stack(last, 0, below),
                [item, ..] => {
                    let rest = self.stack(node, at + 1, below);
                    self.stack(item, 0, rest)
                }
            }),
            Node::Repeat { item, least, most } => {
                pending.extend((at >= least).then_some(below));
                if most != Some(at) {
                    let copies = (at + 1).min(most.unwrap_or(least));
                    let rest = if most == Some(copies) { below } else { self.stack(node, copies, below) };
                    pending.push(self.stack(item, 0, rest));
                }
            }
        }
        self.expansions += pending.len() - before;
        self.work += pending.len() - before;
    }

    fn stack(&mut self, node: NodeId, at: u32, below: StackId) -> StackId {
        let frame = Frame { node, at, below };
        *self.stack_ids.entry(frame).or_insert_with(|| {
            self.frames.push(frame);
            self.visitors.push(DEAD);
            (self.frames.len() - 1) as StackId
        })
    }
}
