//! Tests of `claw eval` and the commands built on it, using a model that is too small to pass the tasks.

use serde_json::Value;

use crate::run::world;
use crate::world::{Outcome, World, files_in};

fn with_task() -> World {
    let world = world();
    std::fs::create_dir(world.path("tasks")).unwrap();
    let task = "\u{feff}[[task]]\r\nname = 'hard'\r\nkind = 'chat'\r\ngoal = 'Say yes.'\r\nanswer = ['^xyzzy$']\r\n";
    std::fs::write(world.path("tasks/Mine.TOML"), task).unwrap();
    world
}

#[test]
fn a_failure_is_counted_and_its_transcript_kept_also_over_mcp() {
    let world = with_task();
    let output = world.claw("eval --dir tasks --json --via-mcp --without examples,calls").assert().success();
    let score: Value =
        serde_json::from_str(str::from_utf8(&output.get_output().stdout).unwrap().lines().last().unwrap()).unwrap();
    assert_eq!(["trials", "passes", "invalid_calls"].map(|key| &score["sets"]["Mine"][key]), [1, 0, 0]);
    let transcript = std::fs::read_to_string(&files_in(&world.path("home/evals"))[0]).unwrap();
    assert!(transcript.starts_with(">>> Say yes.") && transcript.contains("fault: "), "{transcript}");
}

#[test]
fn function_calling_cases_go_through_the_server() {
    let world = world();
    let case =
        r#"{"id": "none_1", "messages": [{"role": "user", "content": "Name the capital of France."}], "expected": []}"#;
    std::fs::write(world.path("cases.jsonl"), format!("{case}\n\n")).unwrap();
    world.claw("eval -v --bfcl cases.jsonl").ends(0, &["/v1/chat/completions: 200", "1/1"]);
    std::fs::write(world.path("cases.jsonl"), format!("{case}\n{{}}")).unwrap();
    world.claw("eval --bfcl cases.jsonl").ends(1, &["line 2", "id is missing"]);
}

#[test]
fn eval_commands_explain_missing_tasks_and_models() {
    let world = with_task();
    world.claw("eval --only nothing-like-it").ends(1, &["no such task"]);
    world.claw("eval --dir absent").ends(1, &["cannot read absent"]);
    world.claw("leaderboard").ends(1, &["no chat model"]);
    world.claw("probe --forget").ends(0, &["array format, small profile"]);
}
