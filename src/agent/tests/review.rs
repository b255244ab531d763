//! Tests of the review, which checks an answer against the tool calls and their results.

use super::*;

const TEST: &str = "grep -q 81 conf/app.ini";

fn wanting_change() -> Bench {
    Bench::capable().choosing("wants", "edit text")
}

fn unfinished(reason: &str, answer: &str) -> Result<StopReason, Error> {
    Ok(StopReason::Unfinished { reason: reason.into(), answer: answer.into() })
}

#[tokio::test]
async fn a_claim_without_a_change_is_not_shown_and_the_model_hears_that() {
    let mut bench = wanting_change();
    let script = [says("Erledigt."), reads("conf/app.ini"), edits("conf/app.ini"), says("Jetzt.")];
    assert_eq!(bench.run("Erhöhe den Port", script).await, answered("Jetzt."));
    assert!(bench.last_told(1).starts_with("No file has been changed."));
    assert_eq!(bench.answer_pieces(), ["Jetzt."]);
}

#[tokio::test]
async fn a_second_answer_without_a_change_is_unfinished() {
    let mut bench = wanting_change();
    let stop_reason = bench.run("Go", [says("Done."), says("Done!")]).await;
    assert_eq!(stop_reason, unfinished("you asked for a change, but no file was changed", "Done!"));
    assert!(bench.answer_pieces().is_empty());
    assert_eq!(bench.agent.goal().answer, None);
}

#[tokio::test]
async fn the_answer_to_a_question_may_sound_like_a_claim() {
    let stop_reason = Bench::capable().run("Describe the last release", [says("Added dark mode.")]).await;
    assert_eq!(stop_reason, answered("Added dark mode."));
}

#[tokio::test]
async fn a_reverted_change_does_not_count_as_a_change() {
    let back = calls("file_edit", json!({"path": "conf/app.ini", "find": "81", "replace": "80"}));
    let script = [reads("conf/app.ini"), edits("conf/app.ini"), back, says("Done."), says("Done.")];
    assert!(matches!(wanting_change().run("Go", script).await, Ok(StopReason::Unfinished { .. })));
}

#[tokio::test]
async fn a_read_only_command_does_not_count_as_a_change() {
    let mut bench = wanting_change().choosing("commands_did_it", "no");
    let stop_reason = bench.run("Go", [runs("cat notes.txt"), says("Done."), says("Done.")]).await;
    assert!(matches!(stop_reason, Ok(StopReason::Unfinished { .. })));
}

#[tokio::test]
async fn a_conditional_order_is_unfinished_only_if_a_change_is_claimed() {
    let run = async |claims| {
        let mut bench = wanting_change().choosing("is_conditional", "condition").choosing("claims_change", claims);
        bench.run("Go", [reads("notes.txt"), says("So."), says("So.")]).await
    };
    assert_eq!(run("no").await, answered("So."));
    assert!(matches!(run("yes").await, Ok(StopReason::Unfinished { .. })));
}

#[tokio::test]
async fn a_command_that_failed_is_run_again_after_the_change() {
    let mut bench = wanting_change();
    let script = [runs(TEST), reads("conf/app.ini"), edits("conf/app.ini"), says("Fixed.")];
    assert_eq!(bench.run("Run the tests. If any fail, patch it.", script).await, answered("Fixed."));
    assert_eq!(bench.tools_called(), ["shell_run", "file_read", "file_edit", "shell_run"]);
}

#[tokio::test]
async fn a_command_that_still_fails_leaves_the_turn_unfinished() {
    let mut bench = wanting_change();
    let script = [runs("false"), reads("conf/app.ini"), edits("conf/app.ini"), says("Fixed."), says("Fixed.")];
    assert_eq!(bench.run("Go", script).await, unfinished("`false` still fails", "Fixed."));
    assert!(bench.last_told(4).starts_with("`false` still fails."));
}

#[tokio::test]
async fn a_failing_command_can_be_the_answer_to_a_question() {
    assert_eq!(Bench::capable().run("Does it pass?", [runs("false"), says("No.")]).await, answered("No."));
}

#[tokio::test]
async fn an_order_in_a_read_only_run_is_unfinished() {
    let mut bench = Bench::new(|options| options.read_only = true).choosing("wants", "edit text");
    let stop_reason = bench.run("Go", [answers("Done.")]).await;
    assert_eq!(stop_reason, unfinished("you asked for a change, but this run is read-only", "Done."));
}

#[tokio::test]
async fn the_line_of_changes_covers_file_tools_and_commands() {
    let mut bench = wanting_change();
    let script = [reads("conf/app.ini"), edits("conf/app.ini"), runs("mv notes.txt old.txt"), says("So.")];
    bench.run("Go", script).await.unwrap();
    assert_eq!(
        bench.agent.goal().change_summary().unwrap(),
        "Changed conf/app.ini. Created old.txt. Deleted notes.txt."
    );
}

#[tokio::test]
async fn a_later_command_does_not_hide_one_that_failed() {
    let script = [reads("conf/app.ini"), edits("conf/app.ini"), runs("false"), runs("true"), says("So."), says("So.")];
    assert_eq!(wanting_change().run("Go", script).await, unfinished("`false` still fails", "So."));
}

#[tokio::test]
async fn writing_a_file_does_not_satisfy_a_request_for_a_reminder() {
    let writes = calls("file_write", json!({"path": "reminder.txt", "content": "7"}));
    let mut bench = Bench::new(|_| {}).choosing("wants", "set reminder");
    let stop_reason = bench.run("Go", [writes, answers("Set."), answers("Set.")]).await;
    assert!(matches!(stop_reason, Ok(StopReason::Unfinished { .. })));
}

#[tokio::test]
async fn an_answer_that_skips_the_matching_table_is_questioned_once() {
    let mut bench = Bench::new(|options| options.read_only = true).choosing("wants", "find answer");
    std::fs::write(bench.folder.path().join("towns.csv"), "town,lakes\nAlder,2\nMulberry,7\n").unwrap();
    let stop_reason = bench.run("How many lakes has Mulberry?", [says("It is a fruit."), says("Seven.")]).await;
    assert_eq!(stop_reason, answered("Seven."));
    assert!(bench.last_told(1).starts_with("towns.csv has not been read."));
    assert_eq!(bench.answer_pieces(), ["Seven."]);
}

#[tokio::test]
async fn an_answer_after_a_timeout_is_unfinished_and_the_terminal_tools_are_offered() {
    let mut bench = Bench::capable();
    let server = calls("shell_run", json!({"command": "sleep 60", "timeout": 1}));
    let stop_reason = bench.run("Go", [server, says("It says hello."), says("It says hello.")]).await;
    assert_eq!(stop_reason, unfinished("`sleep 60` did not finish", "It says hello."));
    assert!(bench.last_told(1).contains("terminal_start"));
}
