//! Parses `PROJECT_PLAN.md` as Markdown, and edits it while changing as few bytes as possible.

use std::ops::Range;

use anyhow::Context;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use claw_tools::Workspace;

pub const FILE: &str = "PROJECT_PLAN.md";
const FORMAT: &str = "<!-- claw plan, format 1 -->";
const MAX_BYTES: usize = 1 << 20;
const MAX_TITLE_CHARACTERS: usize = 400;

#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub text: String,
    pub brief: String,
    pub goal: String,
    pub tasks: Vec<Task>,
    /// Number of list items that start with `[]` or the like, which Markdown does not recognise as a checkbox.
    pub near_misses: usize,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Task {
    pub key: Key,
    /// The task's text: its first line and everything indented below it, except its subtasks.
    pub words: String,
    pub check: Option<String>,
    pub status: TaskStatus,
    pub phase: String,
    pub depth: usize,
    /// Byte offset of the checkbox's `[`. `item` is the byte range of the whole list item.
    marker: usize,
    item: Range<usize>,
}

/// Identifies a task across edits of the file, by its title and the number of earlier tasks with the same title.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Key {
    pub title: String,
    pub twins: usize,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum TaskStatus {
    #[default]
    Open,
    Done,
    Blocked,
}

impl Plan {
    pub fn read(workspace: &Workspace) -> anyhow::Result<Option<Self>> {
        let text = workspace.editor().text(&path(workspace)).with_context(|| format!("cannot read {FILE}"))?;
        let Some(text) = text.filter(|text| !text.trim().is_empty()) else { return Ok(None) };
        anyhow::ensure!(
            text.len() <= MAX_BYTES,
            "{FILE} is over the limit of {} MiB; move finished phases out",
            MAX_BYTES >> 20
        );
        let format = regex!(r"(?i)<!-- claw plan, format (\d+)").captures(&text);
        anyhow::ensure!(format.is_none_or(|it| &it[1] == "1"), "{FILE} was written by a newer claw; update claw");
        Ok(Some(Self::parse(&text)))
    }

    /// Reads the plan, applies `change` and writes the result in one step, so that the user's edits are kept.
    pub fn change(workspace: &Workspace, change: impl FnOnce(&Self) -> String) -> anyhow::Result<()> {
        workspace
            .editor()
            .rewrite(&path(workspace), |text| change(&Self::parse(text)))
            .with_context(|| format!("cannot write {FILE}"))
    }

    pub fn parse(text: &str) -> Self {
        let mut plan = Self { text: text.to_owned(), ..Self::default() };
        // `items` is the stack of open list items, each with a flag that says whether it is a task.
        let (mut items, mut headings) = (Vec::<(Range<usize>, bool)>::new(), Vec::<(Range<usize>, String)>::new());
        for (event, range) in Parser::new_ext(text, Options::ENABLE_TASKLISTS).into_offset_iter() {
            match event {
                Event::Start(Tag::Heading { .. }) if items.is_empty() => {
                    let line = text[range.clone()].lines().next().unwrap_or_default();
                    headings.push((range, line.trim_matches(['#', ' ', '*', ':']).to_owned()));
                }
                Event::Start(Tag::Item) => {
                    plan.near_misses += usize::from(
                        regex!(r"(?i)^\s*(?:[-*+]|\d+[.)])\s+\[(?:(?:|\s\s+| x ?|x )\]| \]\S)")
                            .is_match(&text[range.clone()]),
                    );
                    items.push((range, false));
                }
                Event::Start(Tag::Paragraph) => {
                    plan.near_misses += regex!(r"(?im)^\s*[-*+]\[[ x]?\]").find_iter(&text[range]).count()
                }
                Event::End(TagEnd::Item) => drop(items.pop()),
                Event::TaskListMarker(is_done) => {
                    let depth = items.iter().filter(|(_, is_task)| *is_task).count();
                    let Some((item, is_task)) = items.last_mut() else { continue };
                    *is_task = true;
                    let marker = range.start + text[range].find('[').unwrap_or(0);
                    let status = if is_done { TaskStatus::Done } else { TaskStatus::Open };
                    let phase = headings.last().map(|(_, name)| name.clone()).unwrap_or_default();
                    plan.tasks.push(Task { status, phase, depth, marker, item: item.clone(), ..Task::default() });
                }
                _ => {}
            }
        }
        plan.describe_tasks();
        let section = |name: &str| {
            let at = headings
                .iter()
                .position(|(_, it)| regex!("(?i)^project ").replace(it, "").eq_ignore_ascii_case(name))?;
            let start = headings[at].0.end;
            let ends =
                headings.get(at + 1).map(|it| it.0.start).into_iter().chain(plan.tasks.iter().map(|it| it.item.start));
            let end = ends.filter(|&end| end >= start).min().unwrap_or(text.len());
            Some(
                regex!(r"(?im)^(\d*)\\([[:punct:]])")
                    .replace_all(text[start..end].trim(), "$1$2")
                    .replace("\r\n", "\n"),
            )
        };
        (plan.brief, plan.goal) = (section("brief").unwrap_or_default(), section("goal").unwrap_or_default());
        plan
    }

    fn describe_tasks(&mut self) {
        let mut seen = std::collections::HashMap::new();
        for at in 0..self.tasks.len() {
            let own = &self.own_text(&self.tasks[at]);
            let task = &mut self.tasks[at];
            let (blocked, check) = (
                regex!(r"(?im)[ \t]*\(blocked(?::.*)?\)[ \t]*\r?$"),
                regex!(
                    r"(?im)(?:\(|^[-*+ \t]*)check:[ \t]*(?:``\s?(.+?)\s?``\)?|`([^`\n]+)`\)?|([^`\n]+?)\)?[ \t]*\r?$)"
                ),
            );
            if task.status == TaskStatus::Open && blocked.is_match(own) {
                task.status = TaskStatus::Blocked;
            }
            // The leading `]` keeps a title that starts with "Check:" from being parsed as a check line.
            let own = format!("]{}", blocked.replace(own, ""));
            task.check =
                check.captures(&own).and_then(|it| Some(it.iter().skip(1).flatten().next()?.as_str().to_owned()));
            let own = check.replace(&own, "")[1..].to_owned();
            let lines: Vec<_> =
                own.lines().map(str::trim).filter(|line| !regex!(r"^[-*+>\s]*$").is_match(line)).collect();
            let title = lines.first().copied().unwrap_or_default().to_owned();
            let twins = *seen.entry(title.clone()).and_modify(|count| *count += 1).or_insert(0);
            (task.words, task.key) = (lines.join("\n"), Key { title, twins });
        }
        self.tasks.retain(|task| !task.words.is_empty());
    }

    /// Returns the text after a task's checkbox, without its subtasks.
    fn own_text(&self, task: &Task) -> String {
        let (mut pieces, mut start) = (Vec::new(), task.marker + 3);
        for subtask in self.subtasks(task) {
            pieces.extend(self.text.get(start..subtask.item.start));
            start = start.max(subtask.item.end);
        }
        pieces.extend(self.text.get(start..task.item.end));
        pieces.join("\n")
    }

    pub fn find(&self, key: &Key) -> Option<&Task> {
        self.tasks.iter().find(|task| task.key == *key)
    }

    pub fn subtasks(&self, task: &Task) -> impl Iterator<Item = &Task> {
        let (marker, end) = (task.marker, task.item.end);
        let after = self.tasks.partition_point(|it| it.marker <= marker);
        self.tasks[after..].iter().take_while(move |it| it.marker < end)
    }

    /// Returns the open tasks in order, except those nested under a blocked task and those with unfinished subtasks.
    pub fn ready(&self) -> impl Iterator<Item = &Task> {
        let mut closed_until = 0;
        self.tasks.iter().filter(move |task| {
            if task.status == TaskStatus::Blocked {
                closed_until = closed_until.max(task.item.end);
            }
            task.status == TaskStatus::Open
                && task.marker >= closed_until
                && self.subtasks(task).all(|it| it.status == TaskStatus::Done)
        })
    }

    pub fn count(&self, status: TaskStatus) -> usize {
        self.tasks.iter().filter(|task| task.status == status).count()
    }

    /// Returns the plan's text with the task's checkbox set to `is_done`. At most one byte changes.
    pub fn ticked(&self, key: &Key, is_done: bool) -> String {
        let task = self.find(key).filter(|task| (task.status == TaskStatus::Done) != is_done);
        self.spliced(task.map(|task| task.marker + 1..task.marker + 2), if is_done { "x" } else { " " })
    }

    pub fn blocked(&self, key: &Key, reason: &str) -> String {
        let end = self
            .find(key)
            .map(|task| task.marker + self.text[task.marker..].lines().next().unwrap_or_default().trim_end().len());
        self.spliced(end.map(|end| end..end), &format!(" (blocked: {:.120})", one_line(reason).replace('`', "'")))
    }

    /// Returns the plan's text with `titles` added as subtasks of the task `key`.
    pub fn split(&self, key: &Key, titles: &[String]) -> String {
        let Some(task) = self.find(key) else { return self.text.clone() };
        let indent: String =
            self.lead(task).chars().map(|sign| if matches!(sign, '>' | '\t') { sign } else { ' ' }).collect();
        let end = task.item.start + self.text[task.item.clone()].trim_end().len();
        self.spliced(
            Some(end..end),
            &titles.iter().map(|title| format!("\n{indent}- [ ] {}", one_line(title))).collect::<String>(),
        )
    }

    /// Returns the plan's text with a new task inserted before the task `key`, or in a new phase if there is no such
    /// task.
    pub fn ahead_of(&self, key: Option<&Key>, title: &str) -> String {
        let Some(task) = key.and_then(|key| self.find(key)) else {
            return self.extended("Requests", &[title.to_owned()]);
        };
        let start = task.marker - self.lead(task).len();
        self.spliced(Some(start..start), &format!("{}[ ] {}\n", self.lead(task), one_line(title)))
    }

    /// Returns the plan's text with a new phase of tasks appended.
    pub fn extended(&self, phase: &str, titles: &[String]) -> String {
        let (end, gap) = (self.text.len(), if self.text.ends_with('\n') { "\n" } else { "\n\n" });
        let tasks: String = titles.iter().map(|title| format!("- [ ] {}\n", one_line(title))).collect();
        self.spliced(Some(end..end), &format!("{gap}## {}\n\n{tasks}", one_line(phase)))
    }

    /// Returns the text of a new plan that has no tasks yet. `brief` and `goal` are escaped, so that they cannot add a
    /// heading or a task.
    pub fn heading(brief: &str, goal: &str) -> String {
        let escaped = |text: &str| {
            let lines: Vec<_> = text.lines().map(str::trim).collect();
            regex!(r"(?im)^(\d*)([[:punct:]])").replace_all(&lines.join("\n").replace('\r', " "), r"$1\$2").into_owned()
        };
        format!("# Project plan\n\n{FORMAT}\n\n## Brief\n\n{}\n\n## Goal\n\n{}\n", escaped(brief), escaped(goal))
    }

    /// Returns the text before a task's checkbox on its line.
    fn lead(&self, task: &Task) -> &str {
        self.text[..task.marker].rsplit('\n').next().unwrap_or_default()
    }

    fn spliced(&self, range: Option<Range<usize>>, new: &str) -> String {
        let (mut text, line_end) = (self.text.clone(), if self.text.contains("\r\n") { "\r\n" } else { "\n" });
        range.into_iter().for_each(|range| text.replace_range(range, &new.replace('\n', line_end)));
        text
    }
}

/// Returns the plan's file name, in the letter case that it has on disk.
pub fn path(workspace: &Workspace) -> String {
    claw_home::Home::at(workspace.root()).find(FILE).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Collapses a model's text to one line of limited length, and alters anything that would be parsed as a check or a
/// blocked marker.
pub fn one_line(text: &str) -> String {
    let line = text
        .split(|sign: char| sign.is_whitespace() || sign.is_control())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ");
    regex!(r"(?i)\((blocked)|\b(check):").replace_all(&format!("{line:.MAX_TITLE_CHARACTERS$}"), "$1$2").into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TYPED: &str = "Goal\r\n====\r\nShip it\r\n\r\n### Build:\r\n* [X] Old\r\n\r\nA note.\r\n\r\n1) [ ] Parent\r\n   + [ ] Same\r\n     \
        - Check: `make  it`\r\n\t+ [ ] Same (blocked: no)\r\n2) [] Missed\r\n\r\n```\r\n- [ ] sample\r\n```\r\n~~~\r\n- [ ] sample\r\n~~~\r\n- [ ] Last";

    #[test]
    fn a_plan_is_parsed_in_the_markdown_styles_that_people_type() {
        let plan = Plan::parse(TYPED);
        let tasks: Vec<_> = plan.tasks.iter().map(|it| (it.words.as_str(), it.depth, it.status)).collect();
        let (done, open) = (TaskStatus::Done, TaskStatus::Open);
        assert_eq!(
            tasks,
            [
                ("Old", 0, done),
                ("Parent", 0, open),
                ("Same", 1, open),
                ("Same", 1, TaskStatus::Blocked),
                ("Last", 0, open)
            ]
        );
        assert_eq!(
            (plan.goal.as_str(), plan.near_misses, plan.tasks[2].check.as_deref()),
            ("Ship it", 1, Some("make  it"))
        );
        assert_eq!(Vec::from_iter(plan.ready().map(|it| it.words.as_str())), ["Same", "Last"]);
        assert_eq!(plan.ticked(&plan.tasks[2].key, true), TYPED.replacen("+ [ ]", "+ [x]", 1));
        let split = Plan::parse(&plan.split(&plan.tasks[4].key, &["Part".into()]));
        assert!(split.text.ends_with("Last\r\n  - [ ] Part") && split.tasks[5].depth == 1);
    }

    #[test]
    fn a_note_or_a_check_may_follow_the_subtasks() {
        let plan = Plan::parse(
            "- [ ] Whole\n  - [ ] One\n    - [ ] Deep\n    - Small\n  - Mind this\n  - [ ] Two\n  - check: `make`\n",
        );
        let tasks = Vec::from_iter(plan.tasks.iter().map(|it| (it.words.as_str(), it.check.as_deref())));
        assert_eq!(
            tasks,
            [("Whole\n- Mind this", Some("make")), ("One\n- Small", None), ("Deep", None), ("Two", None)]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn a_change_to_any_text_keeps_its_tasks(text in "(- |\\* |1\\. |> |  |\t|\\[ \\] |\\[x\\] |é|a|\n|\r\n|\n\n|# |```){0,30}") {
            let plan = Plan::parse(&text);
            for task in plan.ready() {
                let ticked = plan.ticked(&task.key, true);
                prop_assert_eq!(ticked.bytes().zip(text.bytes()).filter(|(new, old)| new != old).count(), 1);
                prop_assert_eq!(Plan::parse(&ticked).count(TaskStatus::Done), plan.count(TaskStatus::Done) + 1);
                prop_assert_eq!(Plan::parse(&plan.blocked(&task.key, "why")).count(TaskStatus::Blocked), 1);
            }
        }

        #[test]
        fn markdown_in_a_goal_or_a_title_stays_plain_text(text in "a(- \\[ \\] a|1\\. \\[ \\] a|## b|```|<!--|===|\n|\\\\|\\(blocked: a\\)|check: `x`){0,12}") {
            let plan = Plan::parse(&Plan::parse(&Plan::heading("", &text)).extended(&text, std::slice::from_ref(&text)));
            prop_assert_eq!(plan.goal.as_str(), text.trim());
            prop_assert_eq!(Vec::from_iter(plan.tasks.iter().map(|it| (it.check.is_some(), it.status))), [(false, TaskStatus::Open)]);
        }
    }
}
