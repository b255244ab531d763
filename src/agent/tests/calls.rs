//! Tests that a tool call either runs exactly as written or returns an error.

use proptest::prelude::*;
use serde_json::Value;

use super::*;

fn writes(path: &str, content: &str) -> Script {
    calls("file_write", json!({"path": path, "content": content}))
}

/// Combines these tool calls into one reply.
fn together(scripts: impl IntoIterator<Item = Script>) -> Script {
    let events = scripts.into_iter().flat_map(|mut script| script.drain(..script.len() - 1).collect::<Vec<_>>());
    events.chain([finish(FinishReason::ToolCalls)]).collect()
}

#[tokio::test]
async fn a_change_to_an_unread_file_is_an_error() {
    let mut bench = Bench::capable();
    bench.run("Go", [edits("conf/app.ini"), says("So.")]).await.unwrap();
    assert_eq!(bench.last_told(1), "conf/app.ini was not changed, because you have not read it. Read it first.");
    assert_eq!(bench.file("conf/app.ini"), SETTINGS);
}

#[tokio::test]
async fn a_change_to_a_stale_file_is_an_error() {
    let mut bench = Bench::capable();
    let script = [reads("notes.txt"), runs("echo theirs >> notes.txt"), writes("notes.txt", "mine"), says("So.")];
    bench.run("Go", script).await.unwrap();
    assert!(bench.last_told(3).contains("it has changed since you read it"));
    assert_eq!(bench.file("notes.txt"), "one\ntheirs\n");
}

#[tokio::test]
async fn a_missing_path_is_never_replaced_by_a_file_of_the_same_name() {
    let mut bench = Bench::capable();
    bench.run("Go", [reads("conf/app.ini"), edits("staging/app.ini"), says("So.")]).await.unwrap();
    assert_eq!(bench.last_told(2), "staging/app.ini does not exist. Similar: conf/app.ini");
    assert_eq!(bench.file("conf/app.ini"), SETTINGS);
}

#[tokio::test]
async fn the_same_change_is_not_made_twice() {
    let appends = || calls("file_append", json!({"path": "notes.txt", "content": "two"}));
    let mut bench = Bench::capable();
    bench.run("Go", [reads("notes.txt"), appends(), appends(), appends(), says("So.")]).await.unwrap();
    assert_eq!(bench.file("notes.txt"), "one\ntwo\n");
}

#[tokio::test]
async fn a_command_is_no_repeat_after_another_command() {
    let mut bench = Bench::capable();
    bench.run("Commit my work", [runs("ls"), runs("true"), runs("ls"), says("So.")]).await.unwrap();
    assert_eq!(bench.last_told(3), bench.last_told(1));
}

#[tokio::test]
async fn a_repeat_is_named_and_a_model_that_only_repeats_is_stuck() {
    let mut bench = Bench::capable();
    assert_eq!(bench.run("Go", (0..4).map(|_| reads("notes.txt"))).await, Ok(StopReason::Stuck));
    assert!(bench.last_told(2).ends_with(checks::REPEAT_NOTE));
    assert!(bench.requests.iter().all(|request| request.tool_choice == ToolChoice::Auto));
}

#[tokio::test]
async fn a_large_loss_of_text_needs_a_person_or_else_a_second_call() {
    let mut bench = Bench::capable();
    std::fs::write(bench.folder.path().join("notes.txt"), "line\n".repeat(200)).unwrap();
    bench.watcher.approvals.push_back(Approval::Nobody);
    let script = [reads("notes.txt"), writes("notes.txt", "x"), writes("notes.txt", "x"), says("So.")];
    bench.run("Go", script).await.unwrap();
    assert_eq!(bench.watcher.needs, [Need::LosesText, Need::Usual]);
    assert!(bench.last_told(2).contains("would be lost"));
    assert_eq!(bench.file("notes.txt"), "x");
}

#[tokio::test]
async fn a_read_only_run_changes_nothing() {
    let mut bench = Bench::new(|options| options.read_only = true);
    bench.run("Go", [writes("new.txt", "x"), runs("touch new.txt"), answers("So.")]).await.unwrap();
    assert!(bench.last_told(1).contains("read-only") && bench.last_told(2).contains("read-only"));
    assert!(!bench.folder.path().join("new.txt").exists());
}

#[tokio::test]
async fn a_capable_model_changes_fifty_files_with_parallel_calls() {
    let mut bench = Bench::capable();
    let paths: Vec<_> = (0..50).map(|number| format!("{number}.ini")).collect();
    paths.iter().for_each(|path| std::fs::write(bench.folder.path().join(path), "80").unwrap());
    let script =
        [together(paths.iter().map(|path| reads(path))), together(paths.iter().map(|path| edits(path))), says("So.")];
    assert_eq!(bench.run("Go", script).await, answered("So."));
    assert!(paths.iter().all(|path| bench.file(path) == "81"));
    assert!(matches!(&bench.requests[1].messages[2], Message::Assistant(reply) if reply.calls.len() == 50));
}

#[tokio::test]
async fn words_before_a_call_are_no_part_of_the_answer() {
    let mut bench = Bench::capable();
    bench.run("Go", [together([says("Let me look."), reads("notes.txt")]), says("One.")]).await.unwrap();
    assert_eq!(bench.answer_pieces(), ["One."]);
}

const FILES: [(&str, &str); 5] = [
    ("sum.py", "total = p.cost\npad_x = 1\npad_y = 1\n"),
    ("agenda.txt", "08:00 Gym\n"),
    ("build/out.txt", "old\n"),
    ("docs/index.md", "# Docs\n"),
    ("templates/env.example", "KEY=\n"),
];

fn any_path() -> impl Strategy<Value = &'static str> {
    let new = [".gitignore", "index.md", ".env", "staging/sum.py", "docs"];
    prop::sample::select([&FILES.map(|(path, _)| path)[..], &new].concat())
}

fn any_call() -> impl Strategy<Value = (&'static str, Value)> {
    let text =
        || prop::sample::select(&["09:30| Dentist", "build\n", "p.cost", "pad_y = 1", "total + p.cost", "1| a"][..]);
    prop_oneof![
        (any_path(), text()).prop_map(|(path, content)| ("file_write", json!({"path": path, "content": content}))),
        (any_path(), text()).prop_map(|(path, content)| ("file_append", json!({"path": path, "content": content}))),
        (any_path(), text(), text())
            .prop_map(|(path, find, replace)| ("file_edit", json!({"path": path, "find": find, "replace": replace}))),
        (any_path(), any_path()).prop_map(|(path, to)| ("file_move", json!({"path": path, "to": to}))),
        (any_path(), any_path()).prop_map(|(path, to)| ("file_copy", json!({"path": path, "to": to}))),
        any_path().prop_map(|path| ("file_delete", json!({ "path": path }))),
        any_path().prop_map(|path| ("shell_run", json!({"command": format!("echo x >> {path}")}))),
    ]
}

fn any_goal() -> impl Strategy<Value = String> {
    let words = "add append delete remove show me what which is run tests if fail translate remember I prefer put in \
        docs build sum.py agenda.txt .env index.md new file ? verschiebe lösche 把 删除 before explain";
    let words: Vec<_> = words.split(' ').collect();
    prop::collection::vec(prop::sample::select(words), 1..9).prop_map(|words| words.join(" "))
}

fn all_files(folder: &TempDir) -> Vec<(std::path::PathBuf, Option<Vec<u8>>)> {
    let entries = ignore::WalkBuilder::new(folder.path()).standard_filters(false).sort_by_file_name(Ord::cmp).build();
    let entry =
        |path: &std::path::Path| (path.strip_prefix(folder.path()).unwrap().to_owned(), std::fs::read(path).ok());
    entries.flatten().map(|it| entry(it.path())).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn under_any_goal_the_files_end_as_if_the_calls_had_been_run_directly(
        goal in any_goal(),
        wants in prop::sample::select(&["find answer", "edit text", "delete file", "just chat", "remember fact"][..]),
        profile in prop::sample::select(&[ModelProfile::Small, ModelProfile::Capable][..]),
        mut changes in prop::collection::vec(any_call(), 1..6),
    ) {
        // Making the same change twice is the only case that the agent refuses on purpose.
        let mut made = Vec::new();
        changes.retain(|change| !made.contains(change) && { made.push(change.clone()); true });
        let (direct, looped) = (folder_with(FILES), folder_with(FILES));
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let registry = agent_in(&direct, Options::default()).setup.registry.clone();
            let mut script = Vec::new();
            for (name, arguments) in &changes {
                let Ok(action) = registry.get(name).unwrap().plan(arguments) else { continue };
                script.extend(action.must_know.iter().map(|path| reads(path)));
                script.push(calls(name, arguments.clone()));
                action.run().await.unwrap();
            }
            let model = Scripted::new(script.into_iter().chain([answers("So."), answers("So.")])).choosing("wants", wants);
            let mut agent = agent_in(&looped, Options { chosen_profile: Some(profile), ..Options::default() });
            agent.ask(&goal, None);
            agent.run(&model, &mut Watcher::default()).await.unwrap();
        });
        prop_assert_eq!(all_files(&looped), all_files(&direct));
    }
}
