//! Tests that run projects on a scripted model, with real files, checks and plugins.

use serde_json::json;
use tempfile::TempDir;

use super::*;
use claw_home::Home;
use claw_testing::folder_with;
use claw_testing::scripted::{Script, Scripted, calls, says};
use claw_tools::Effect;

struct Site {
    folder: TempDir,
    home: TempDir,
    requests: Vec<String>,
    log: String,
}

impl Site {
    fn with(files: &[(&str, &str)]) -> Self {
        Self {
            folder: folder_with(files.iter().copied()),
            home: TempDir::new().unwrap(),
            requests: Vec::new(),
            log: String::new(),
        }
    }

    fn state(&self) -> (Workspace, ProjectState) {
        let workspace = Workspace::open(self.folder.path()).unwrap();
        (workspace.clone(), ProjectState::of(&Home::at(self.home.path()), &workspace))
    }

    async fn run(&mut self, settings: Settings, replies: impl IntoIterator<Item = Script>) -> Outcome {
        self.steer(settings, replies, |_| {}).await
    }

    async fn steer(
        &mut self,
        settings: Settings,
        replies: impl IntoIterator<Item = Script>,
        prepare: fn(&mut Project),
    ) -> Outcome {
        let (home, (workspace, state), model) =
            (Home::at(self.home.path()), self.state(), Arc::new(Scripted::new(replies)));
        let tests = settings.check.as_deref().map(|check| tests_in(&workspace, check)).unwrap_or_default();
        let mut toolbox = Toolbox::persistent(&home, self.folder.path(), Default::default()).unwrap();
        toolbox.workspace = toolbox.workspace.with_protected_paths(FILE, tests.clone());
        let (_occupied, mut warnings) = (state.occupy().unwrap(), Vec::new());
        let mut project = Project {
            options: Options {
                prompts: overrides::prompts(&workspace, &state, &mut warnings).unwrap(),
                ..Options::default()
            },
            plugins: overrides::plugins(&workspace, &state, &mut warnings).unwrap(),
            approval_policy: ApprovalPolicy { approved: Effect::Run, ..ApprovalPolicy::NONE },
            tool_set: toolbox.tool_set(&home, None).await.unwrap(),
            control: Arc::new(Control::new(None, true, Notifier::default())),
            model: model.clone(),
            advisor: None,
            settings,
            workspace,
            toolbox,
            tests,
            state,
        };
        prepare(&mut project);
        let outcome = crate::run(&project).await.unwrap();
        self.requests = model.requests().iter().map(|request| format!("{:?}", request.messages.last())).collect();
        self.log = format!("{warnings:?} {:?}", project.control.status().log);
        outcome
    }

    fn file(&self, path: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(path)).unwrap()
    }
}

fn checked(check: &str) -> Settings {
    Settings { check: Some(check.into()), ..Settings::default() }
}

fn writes(text: &str) -> Script {
    says(&format!("```\n{text}\n```"))
}

fn verdict(is_done: bool) -> Script {
    says(&json!({"reason": "Because", "is_done": is_done}).to_string())
}

fn steps(all: &[(&str, &str)]) -> serde_json::Value {
    all.iter().map(|(file, task)| json!({"file": file, "task": task})).collect()
}

fn review(missing: &[(&str, &str)]) -> Script {
    says(&json!({"is_reached": missing.is_empty(), "missing": steps(missing)}).to_string())
}

#[tokio::test]
async fn a_goal_is_planned_and_no_task_is_ticked_before_the_check_passes() {
    let mut site = Site::with(&[("test.sh", "grep -q one aa.txt && grep -q two bb.txt")]);
    let tasks =
        steps(&[("aa.txt", "Say one"), ("aa.txt", "End the line"), ("test.sh", "Make it pass"), ("bb.txt", "Say two")]);
    let outline = says(&json!({"brief": "Two files.", "phases": [{"name": "All", "tasks": tasks}]}).to_string());
    let first = Settings { goal: Some("Count to two".into()), max_tasks: Some(1), ..checked("sh test.sh") };
    assert!(matches!(site.run(first, [outline, writes("one"), verdict(true)]).await, Outcome::Unfinished(_)));
    let planned = site.file(FILE);
    assert!(
        planned.ends_with("## Phase 1: All\n\n- [ ] In aa.txt: Say one. End the line\n- [ ] In bb.txt: Say two\n"),
        "{planned}"
    );

    let replies = [writes("too"), writes("two"), review(&[("cc.txt", "Say three")]), writes("three"), review(&[])];
    assert_eq!(site.run(checked("sh test.sh"), replies).await, Outcome::Complete);
    assert!(
        site.requests[0].contains("(changed aa.txt)") && site.requests[1].contains("`sh test.sh` fails"),
        "{:?}",
        site.requests
    );
    assert_eq!(
        site.file(FILE),
        planned.replace("[ ]", "[x]") + "\n## What was missing\n\n- [x] In cc.txt: Say three\n"
    );
}

#[tokio::test]
async fn a_failing_task_is_tried_again_then_split_and_then_blocked() {
    let mut site = Site::with(&[(FILE, "- [ ] Fill aa.txt\n- [ ] Fill zz.txt (check: `test -s zz.txt`)\n")]);
    let tries = |count: usize| (0..count).flat_map(|number| [writes(&number.to_string()), verdict(false)]);
    let split = says(&json!({"tasks": steps(&[("bb.txt", "Begin"), ("cc.txt", "End")])}).to_string());
    let replies = tries(3).chain([split, writes("b"), verdict(true)]).chain(tries(2)).chain([writes("z")]);
    assert!(
        matches!(site.run(Settings::default(), replies).await, Outcome::Unfinished(reason) if reason.contains("1 of 4"))
    );
    let parts = "  - [x] In bb.txt: Begin\n  - [ ] In cc.txt: End (blocked: Because)";
    assert_eq!(site.file(FILE), format!("- [ ] Fill aa.txt\n{parts}\n- [x] Fill zz.txt (check: `test -s zz.txt`)\n"));
}

#[tokio::test]
async fn the_agent_can_touch_neither_the_plan_nor_the_tests_and_what_breaks_the_check_is_taken_back() {
    let mut site = Site::with(&[
        (FILE, "- [ ] Fix aa.txt\n- [ ] Go on\n"),
        ("aa.txt", "good"),
        ("tests/t", "grep -q good aa.txt"),
    ]);
    let write = |path: &str| calls("file_write", json!({"path": path, "content": "true"}));
    let cheat = calls("shell_run", json!({"command": "echo true > tests/t"}));
    let replies = [
        writes("bad"),
        writes("good, tidy"),
        write(FILE),
        write("tests/t"),
        cheat,
        calls("finish", json!({"answer": "So"})),
    ];
    let unguarded = |project: &mut Project| project.options.without = vec![claw_agent::Aid::Guards];
    let outcome = site.steer(checked("sh tests/t"), replies, unguarded).await;
    assert!(matches!(outcome, Outcome::Unfinished(reason) if reason.starts_with("tests/t has changed")));
    assert!(site.log.contains("taken back") && site.requests[1].contains("```\\ngood\\n```"), "{}", site.log);
    assert!(site.requests[3].contains("keeps PROJECT_PLAN.md itself") && site.requests[4].contains("is a test"));
    assert_eq!(site.file(FILE), "- [x] Fix aa.txt\n- [ ] Go on\n");
}

#[tokio::test]
async fn an_executor_that_ends_with_its_usage_limit_and_exit_code_0_spends_no_try() {
    let mut site = Site::with(&[(FILE, "- [ ] Add a limit\n")]);
    let notice = "echo 'Usage limit reached. Try again in 1 second.'";
    let limited = format!("test -e begun || {{ touch begun; echo Working; {notice}; exit 0; }}");
    let executor = Some(format!("{limited}; touch done; echo 'Clients now get: limit exceeded, retry in 1 second'"));
    assert_eq!(site.run(Settings { executor, ..checked("test -e done") }, []).await, Outcome::Complete);
    assert_eq!(site.log.matches("is at its rate limit").count(), 1, "{}", site.log);
    assert!(!site.log.contains("Not passed"), "{}", site.log);
}

#[tokio::test]
async fn an_executor_works_through_a_utf16_plan_that_is_edited_meanwhile_and_each_task_is_committed() {
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let plan = "```\r\n- [ ] sample\r\n```\r\n* [ ] Größe; $(touch x)\r\n";
    let mut site = Site::with(&[("mine.txt", "")]);
    std::fs::write(site.folder.path().join("project_plan.md"), utf16(plan)).unwrap();
    let git = |site: &Site, line: &str| {
        std::process::Command::new("sh").args(["-c", line]).current_dir(site.folder.path()).output().unwrap().stdout
    };
    git(&site, "git init -q && git config user.name a && git config user.email a@example.org && git add mine.txt");
    let limited = "test -e .git/waited || { touch .git/waited; echo 'Rate limit: try again in 1 second'; exit 1; }";
    let executor = Some(format!("{limited}; cat > told.txt; printf 'a\\000' >> project_plan.md"));
    assert_eq!(
        site.run(Settings { executor, commits: true, ..checked("test -s told.txt") }, []).await,
        Outcome::Complete
    );
    let expected = utf16(&(plan.replace("* [ ]", "* [x]") + "a"));
    assert_eq!(std::fs::read(site.folder.path().join("project_plan.md")).unwrap(), expected);
    assert!(
        site.file("told.txt").contains("Größe") && site.log.contains("rate limit") && !site.log.contains("Not passed")
    );
    assert_eq!(
        git(&site, "git log --name-only --format=%s"),
        "Größe; $(touch x)\n\nproject_plan.md\ntold.txt\n".as_bytes()
    );
}

#[tokio::test]
async fn a_perpetual_run_takes_prompts_first_and_stops_without_progress() {
    let mut site = Site::with(&[(FILE, "## Goal\nGrow\n## Now\n- [ ] Fill aa.txt\n")]);
    let phase = |task| says(&json!({"name": "More", "tasks": steps(&[("bb.txt", task)])}).to_string());
    let replies = [
        writes("q"),
        writes("a"),
        review(&[]),
        phase("Grow"),
        writes("b"),
        review(&[]),
        phase("Shine"),
        writes("b"),
        verdict(true),
        review(&[]),
    ];
    let steer =
        |project: &mut Project| assert!(project.control.toggle_perpetual() && project.control.queue("Fill qq.txt"));
    assert_eq!(site.steer(checked("true"), replies, steer).await, Outcome::Complete);
    assert!(
        site.log.contains("no more progress") && site.file(FILE).contains("- [x] Fill qq.txt\n- [x] Fill aa.txt\n")
    );
}

#[tokio::test]
async fn plugins_and_prompts_count_only_while_they_are_what_was_trusted() {
    let advisor = r#"#!/bin/sh
        case $(cat) in *'"answer":"Teal"'*) echo '{"context": {"notes": "Use teal"}}';; *pre:exec*) echo '{"ask": "Which colour?"}';; esac"#;
    let own = [
        (".claw/plugins/a", advisor),
        (".claw/plugins/b", "#!/bin/sh\necho oops >&2; exit 1"),
        (".claw/prompts/draft.md", "Type {{ path }}"),
    ];
    let mut site =
        Site::with(&[&own[..], &[(".claw/prompts/choices.toml", "x"), (FILE, "- [ ] Fill aa.txt\n")]].concat());
    for (path, text) in own.into_iter().chain([(".claw/prompts/choices.toml", "x")]) {
        overrides::trust(&site.state().1, path, text.as_bytes()).unwrap();
    }
    assert_eq!(site.run(checked("true"), [says("Teal"), writes("a")]).await, Outcome::Complete);
    assert!(site.requests[1].contains("Use teal") && site.requests[1].contains("Type aa.txt"), "{:?}", site.requests);
    assert!(
        site.log.contains("b is skipped at post:complete")
            && site.log.contains("oops")
            && site.log.contains("choices.toml is not used")
    );

    own.iter().for_each(|(path, text)| std::fs::write(site.folder.path().join(path), format!("{text} ")).unwrap());
    std::fs::write(site.folder.path().join(FILE), "- [ ] Fill bb.txt\n").unwrap();
    site.run(checked("true"), [writes("b")]).await;
    assert!(site.requests[0].contains("in one code block") && site.log.matches("claw trust").count() == 3);
}

#[tokio::test]
async fn after_a_failed_try_at_code_a_repair_is_searched_for_in_a_copy() {
    let test = "import unittest\nfrom aa import twice\n\nclass T(unittest.TestCase):\n    def test_twice(self):\n        self.assertEqual(twice(3), 6)\n";
    let mut site = Site::with(&[(FILE, "- [ ] Fill aa.py\n"), ("test_aa.py", test)]);
    let replies = [writes("def twice(n):\n    return n - n")];
    assert_eq!(site.run(checked("python3 -B -m unittest"), replies).await, Outcome::Complete, "{}", site.log);
    assert_eq!(site.file("aa.py"), "def twice(n):\n    return n + n\n");
}

#[tokio::test]
async fn ticks_by_a_command_are_undone_and_a_task_that_changes_nothing_does_not_pass() {
    let plan = "- [x] Setup\n  - [ ] Add a page\n- [ ] Publish (check: false)\n";
    let mut site = Site::with(&[(FILE, plan)]);
    let executor = Some(r"sed -i.old 's/\[ \]/[x]/' PROJECT_PLAN.md; rm *.old".to_owned());
    let no_parts = || says(r#"{"tasks": []}"#);
    let outcome = site.run(Settings { executor, ..checked("true") }, [no_parts(), no_parts()]).await;
    assert!(matches!(outcome, Outcome::Unfinished(reason) if reason.starts_with("2 of 3")));
    assert_eq!(site.file(FILE).matches("[x]").count(), 1);
}
