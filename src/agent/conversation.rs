//! Renders a conversation as chat messages, and compacts it. Until the context window is full, messages are only
//! appended, so that the KV cache can reuse the prefix.

use serde_json::Value;

use super::prompt::{self, GoalContext};
use super::record::{Call, Compaction, Goal, Outcome, Step};
use super::undone;
use claw_chat::{Message, ToolSpec};

const LEFT_OUT: &str = "(left out to save room)";
/// Compaction keeps texts up to this length, since removing them would save too little.
const SHORT_BYTES: usize = 120;
const STOPPED: &str = "I was stopped before I had finished.";

/// The goals of one conversation, and how far they have been compacted.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Conversation {
    /// The goals, oldest first. The last one is in progress unless it has an answer.
    pub goals: Vec<Goal>,
    pub cuts: Compaction,
}

/// Settings and shared texts for rendering a conversation that has tools.
pub struct PromptContext<'a> {
    /// Contents of the workspace's AGENTS.md, if any.
    pub instructions: Option<&'a str>,
    pub examples: Vec<Message>,
    /// True if the model answers by calling `finish`.
    pub finishes: bool,
    /// True if each goal is preceded by a line that says what kind of request it is.
    pub has_headings: bool,
    /// The tools that were loaded on demand. The first goal that comes with one includes its description.
    pub loaded_tools: &'a [ToolSpec],
    /// Maximum size of the summary of earlier goals.
    pub summary_bytes: usize,
}

/// The file list, notes, skill and task reports that the model was last shown, so that unchanged ones are not repeated.
#[derive(Default)]
struct ShownContext<'a>([Option<&'a str>; 4]);

impl<'a> ShownContext<'a> {
    fn news(&mut self, goal: &'a Goal) -> GoalContext<'a> {
        let texts = [&goal.files, &goal.brief.notes, &goal.brief.skill, &goal.brief.tasks];
        let [files, notes, skill, tasks] =
            std::array::from_fn(|at| texts[at].as_deref().filter(|&now| self.0[at].replace(now) != Some(now)));
        GoalContext { files, notes, skill, tasks, ..GoalContext::default() }
    }
}

impl Conversation {
    pub(super) fn current(&self) -> &Goal {
        self.goals.last().expect("the agent is asked before it runs")
    }

    pub(super) fn current_mut(&mut self) -> &mut Goal {
        self.goals.last_mut().expect("the agent is asked before it runs")
    }

    pub(super) fn last_step(&mut self) -> &mut Step {
        self.current_mut().steps.last_mut().expect("a step is stored before it is worked on")
    }

    /// Returns the current goal's steps whose results are still in the context window.
    pub(super) fn visible_steps(&self) -> &[Step] {
        let (goal, step) = self.cuts.shrunk.max(self.cuts.dropped);
        let steps = &self.current().steps;
        if goal + 1 == self.goals.len() { steps.get(step..).unwrap_or_default() } else { steps }
    }

    /// Returns the names of the tools that were loaded on demand and are still described in the context window.
    pub(super) fn loaded_tools(&self) -> Vec<&String> {
        let names = self.shown().flat_map(|(number, goal)| {
            let kept = goal.steps.iter().enumerate().filter(move |&(index, _)| (number, index) >= self.cuts.dropped);
            goal.tools.iter().chain(kept.flat_map(|(_, step)| &step.loaded))
        });
        names.collect()
    }

    pub(super) fn has_earlier_goals(&self) -> bool {
        self.cuts.summarised + 1 < self.goals.len()
    }

    /// True if this tool call was interrupted the last time it was started, so that it may already have run. Within the
    /// current goal, an interrupted call of the same tool counts even if its arguments differ.
    pub(super) fn is_doubtful(&self, call: &Call) -> bool {
        let is_started = |step: &&Step| step.outcome != Outcome::NotRun;
        let same = self.goals.iter().flat_map(|goal| &goal.steps).filter(is_started).rfind(|step| step.call == *call);
        let alike = self.current().steps.iter().filter(is_started).rfind(|step| step.call.name == call.name);
        same.into_iter().chain(alike).any(|step| step.outcome == Outcome::Doubtful)
    }

    pub fn unfinished(&self) -> Option<&Goal> {
        self.goals.last().filter(|goal| goal.answer.is_none())
    }

    /// Returns the lineage of the agent that owns this conversation: its id, after the ids of the agents that spawned
    /// it. Continuing the conversation gives no more permissions than that agent has.
    pub fn agents(&self) -> Vec<String> {
        self.goals.last().map(|goal| goal.agents.clone()).unwrap_or_default()
    }

    /// Appends a goal. If the previous goal has no steps and no answer, it stays stored, but is left out of the context
    /// window if it is larger than `max_bytes`.
    pub(super) fn begin(&mut self, goal: Goal, max_bytes: usize) {
        if let Some(last) = self.goals.last_mut().filter(|last| last.answer.is_none() && last.steps.is_empty()) {
            let bytes = last.words.len() + last.digest.as_ref().or(last.input.as_ref()).map_or(0, String::len);
            last.is_left_out |= bytes > max_bytes && last.fragment().is_none() && !last.is_pinned;
        }
        self.goals.push(goal);
    }

    /// Returns the goals that the model sees, with their indexes.
    pub(super) fn shown(&self) -> impl Iterator<Item = (usize, &Goal)> {
        let goals = self.goals.iter().enumerate().filter(|(_, goal)| !goal.is_left_out && !goal.is_damaged);
        goals.filter(|(number, goal)| *number >= self.cuts.summarised || goal.is_pinned)
    }

    pub(super) fn with_tools(&self, context: &PromptContext) -> Vec<Message> {
        let mut messages = if self.cuts.examples { Vec::new() } else { context.examples.clone() };
        let summary = self.summary(context.summary_bytes);
        let (mut opening, mut told, mut described) =
            ([context.instructions, summary.as_deref()], ShownContext::default(), Vec::new());
        for (number, goal) in self.shown() {
            let [instructions, summary] = std::mem::take(&mut opening);
            let is_new = |tool: &&ToolSpec| goal.tools.contains(&tool.name) && !described.contains(tool);
            let tools: Vec<_> = context.loaded_tools.iter().filter(is_new).collect();
            let has_heading = context.has_headings;
            let undone = self.undone_news(number);
            let undone = undone.as_deref();
            let surroundings =
                GoalContext { instructions, summary, undone, tools: &tools, has_heading, ..told.news(goal) };
            messages.push(prompt::goal(goal, &surroundings));
            described.extend(tools);
            self.add_steps(number, context.finishes, &mut messages);
            messages
                .extend(self.answer(number).into_iter().flat_map(|answer| prompt::answer(&answer, context.finishes)));
        }
        messages
    }

    /// Says what the user has undone or redone between the goal at `number` and the last one that is shown before it.
    fn undone_news(&self, number: usize) -> Option<String> {
        let before = self.shown().take_while(|(earlier, _)| *earlier < number).last();
        let told = before.map(|(_, goal)| goal.undone.as_slice()).unwrap_or_default();
        undone::news(&self.goals[..number], told, &self.goals[number].undone)
    }

    /// Appends a goal's steps to `messages`, with the advice and the remarks that came between them.
    fn add_steps(&self, number: usize, finishes: bool, messages: &mut Vec<Message>) {
        let goal = &self.goals[number];
        let mut reply = Vec::new();
        for done in 0..=goal.steps.len() {
            let step = goal.steps.get(done);
            if !reply.is_empty() && !step.is_some_and(|step| step.is_parallel) {
                messages.extend(prompt::exchange(&std::mem::take(&mut reply)));
            }
            for advice in goal.advisor_replies.iter().filter(|advice| advice.after == done) {
                prompt::advise(messages.last_mut(), &advice.text);
            }
            for remark in goal.remarks.iter().filter(|remark| remark.after == done) {
                messages.extend(remark.answer.iter().flat_map(|answer| prompt::answer(answer, finishes)));
                messages.push(Message::user(remark.text.clone()));
            }
            let kept = step.filter(|_| (number, done) >= self.cuts.dropped);
            reply.extend(kept.map(|step| if (number, done) < self.cuts.shrunk { shrunk(step) } else { step.clone() }));
        }
    }

    /// Renders the conversation as plain chat without tool calls. The current goal's tool results are included as text.
    pub(super) fn without_tools(&self, summary_bytes: usize) -> Vec<Message> {
        let (mut summary, mut told, mut messages) = (self.summary(summary_bytes), ShownContext::default(), Vec::new());
        for (number, goal) in self.shown() {
            let steps = if number + 1 == self.goals.len() { self.visible_steps() } else { &[] };
            let finding = |step: &Step| {
                step.evidence.clone().unwrap_or(format!("{}:\n{}", step.call.summary_line(), step.result))
            };
            let findings: String =
                steps.iter().filter(|step| !step.is_repeat).map(|step| finding(step) + "\n\n").collect();
            let words = findings + &goal.request();
            let input = goal.digest.clone().or(goal.input.clone());
            let said = Goal { words, input, images: goal.images.clone(), brief: goal.brief.clone(), ..Goal::default() };
            let summary = summary.take();
            let undone = self.undone_news(number);
            let surroundings =
                GoalContext { summary: summary.as_deref(), undone: undone.as_deref(), files: None, ..told.news(goal) };
            messages.push(prompt::goal(&said, &surroundings));
            messages.extend(self.answer(number).into_iter().flat_map(|answer| prompt::answer(&answer, false)));
        }
        messages
    }

    /// Returns a goal's answer. An earlier goal that has none gets a closing line, so that the model does not resume
    /// it.
    fn answer(&self, number: usize) -> Option<String> {
        let goal = &self.goals[number];
        goal.bare_answer().map(str::to_owned).or((number + 1 < self.goals.len()).then(|| closing(goal)))
    }

    /// Returns one line for each of the latest summarised goals that fit in `bytes`. No model writes the summary, since
    /// that would take minutes and could introduce errors.
    fn summary(&self, mut bytes: usize) -> Option<String> {
        let goals = self.goals.iter().take(self.cuts.summarised).rev().filter(|goal| !goal.is_pinned);
        let fits = |line: &String| bytes.checked_sub(line.len() + 1).map(|left| bytes = left).is_some();
        let mut lines: Vec<_> = goals.map(summary_line).take_while(fits).collect();
        lines.reverse();
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    /// Removes the least useful part from the context window and returns a description of it, or `None` if nothing is
    /// left to remove. It removes a lot at once, since everything after the cut has to be prefilled again.
    pub(super) fn compact(&mut self) -> Option<&'static str> {
        let last = self.goals.len().checked_sub(1)?;
        let latest_step = (last, self.goals[last].steps.len().saturating_sub(1));
        if self.shrink_before((last, 0)) {
            Some("earlier results are left out")
        } else if self.hide_images_before(last) {
            Some("earlier images are left out")
        } else if self.cuts.summarised < last {
            self.cuts.summarised += (last - self.cuts.summarised).div_ceil(2);
            self.cuts.dropped = self.cuts.dropped.max((self.cuts.summarised, 0));
            Some("the oldest turns are summarised")
        } else if self.shrink_before(latest_step) {
            Some("this goal's earlier results are left out")
        } else if !std::mem::replace(&mut self.cuts.examples, true) {
            Some("the worked examples are left out")
        } else if self.cuts.dropped.max((last, 0)) < latest_step {
            self.cuts.dropped = latest_step;
            Some("this goal's earlier steps are left out")
        } else {
            None
        }
    }

    /// Summarises every goal but the last, and removes the long results of that one too if it has its answer. Returns
    /// true if anything was removed.
    pub(super) fn compact_earlier_goals(&mut self) -> bool {
        let Some(last) = self.goals.len().checked_sub(1) else { return false };
        let has_shrunk = self.shrink_before((last + usize::from(self.unfinished().is_none()), 0));
        let has_earlier = self.shown().any(|(number, goal)| number < last && !goal.is_pinned);
        self.cuts.summarised = self.cuts.summarised.max(last);
        self.cuts.dropped = self.cuts.dropped.max((last, 0));
        has_shrunk || has_earlier
    }

    /// Takes the images of the goals before `end` out of the context window. Returns true if there were any.
    fn hide_images_before(&mut self, end: usize) -> bool {
        let images = self.goals[..end].iter_mut().flat_map(|goal| &mut goal.images);
        let hidden = images.map(|image| std::mem::take(&mut image.is_shown)).filter(|&was_shown| was_shown).count();
        if hidden > 0 {
            self.cuts.imageless = end;
        }
        hidden > 0
    }

    /// Removes the long texts from all steps before `end`. Returns true if that makes the prompt shorter.
    fn shrink_before(&mut self, end: (usize, usize)) -> bool {
        let start = self.cuts.shrunk.max(self.cuts.dropped);
        self.cuts.shrunk = self.cuts.shrunk.max(end);
        self.shown().any(|(number, goal)| {
            let mut steps = goal.steps.iter().enumerate();
            steps.any(|(index, step)| (start..end).contains(&(number, index)) && shrunk(step) != *step)
        })
    }
}

fn closing(goal: &Goal) -> String {
    let stopped = || goal.fragment().map_or(STOPPED.to_owned(), |fragment| format!("{fragment}\n\n{STOPPED}"));
    goal.unfinished.as_ref().map_or_else(stopped, |reason| format!("That is unfinished: {reason}."))
}

/// Returns a copy of a step without its long texts. A step that loaded tools stays whole, to keep their descriptions.
fn shrunk(step: &Step) -> Step {
    if !step.loaded.is_empty() {
        return step.clone();
    }
    let short = |text: &str| if text.len() > SHORT_BYTES { LEFT_OUT } else { text }.to_owned();
    let mut arguments = step.call.arguments.clone();
    for value in arguments.as_object_mut().into_iter().flat_map(|arguments| arguments.values_mut()) {
        if let Value::String(text) = value {
            *text = short(text);
        }
    }
    let call = Call { name: step.call.name.clone(), arguments };
    Step { reasoning: String::new(), call, result: short(&step.result), ..step.clone() }
}

fn summary_line(goal: &Goal) -> String {
    let clip = |text: &str| {
        let line = text.split_whitespace().take(SHORT_BYTES).collect::<Vec<_>>().join(" ");
        console::truncate_str(&line, SHORT_BYTES, "…").into_owned()
    };
    let changed = goal.change_summary().map(|changes| format!(" ({})", clip(&changes))).unwrap_or_default();
    format!("- User: {} You{changed}: {}", clip(&goal.words), clip(&goal.answer.clone().unwrap_or(closing(goal))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use claw_tools::{PathChange, Registry};

    fn goal(number: usize, answer: Option<&str>) -> Goal {
        let step = |index| Step {
            changes: vec![PathChange { path: format!("file{number}"), before: None, after: Some("1".into()) }],
            call: Call { name: format!("tool{index}"), arguments: json!({"path": format!("file{number}")}) },
            outcome: Outcome::Changed,
            result: format!("result{number}.{index} ").repeat(20),
            ..Step::default()
        };
        let (words, files) = (format!("goal{number} {}end{number}", "and so on ".repeat(20)), Some("the-files".into()));
        Goal { words, files, steps: vec![step(0), step(1)], answer: answer.map(Into::into), ..Goal::default() }
    }

    #[test]
    fn compaction_keeps_calls_with_their_results_and_keeps_current_and_pinned_goals() {
        let mut goals: Vec<_> = (0..4).map(|number| goal(number, Some("Done."))).chain([goal(4, None)]).collect();
        goals[0].is_pinned = true;
        let mut conversation = Conversation { goals, cuts: Compaction::default() };
        let context = PromptContext {
            instructions: Some("Use tabs."),
            examples: prompt::examples(&Default::default(), &Registry::default(), true),
            finishes: true,
            has_headings: true,
            loaded_tools: &[],
            summary_bytes: 999,
        };
        let (mut parts, mut size) = (Vec::new(), usize::MAX);
        while let Some(part) = conversation.compact() {
            let messages = conversation.with_tools(&context);
            for pair in messages.windows(2) {
                let is_call = matches!(&pair[0], Message::Assistant(reply) if !reply.calls.is_empty());
                assert_eq!(is_call, matches!(pair[1], Message::Tool { .. }), "{part}");
            }
            let text = format!("{messages:?}");
            for kept in ["end0", "end4", "goal2", "file2", "result4.1", "Use tabs."] {
                assert!(text.contains(kept), "{part}: {kept}");
            }
            assert!(
                text.matches("the-files").count() == 1 && text.len() < std::mem::replace(&mut size, text.len()),
                "{part}"
            );
            parts.push(part.split(" are ").next().unwrap());
        }
        parts.dedup();
        let own = ["this goal's earlier results", "the worked examples", "this goal's earlier steps"];
        assert_eq!(parts, [&["earlier results", "the oldest turns"][..], &own].concat());
    }
}
