//! Tests of messages that the user sends during a turn.

use super::*;

#[tokio::test]
async fn a_refusal_with_a_reason_lets_the_model_try_again() {
    let mut bench = Bench::capable();
    bench.watcher.approvals.push_back(Approval::NoBecause("no, say 25".into()));
    let second = calls("file_edit", json!({"path": "conf/app.ini", "find": "80", "replace": "25"}));
    let script = [reads("conf/app.ini"), edits("conf/app.ini"), second, says("So.")];
    assert_eq!(bench.run("Go", script).await, answered("So."));
    assert_eq!(bench.requests[2].messages.last(), Some(&Message::User("no, say 25".into())));
    assert_eq!(bench.file("conf/app.ini"), "host = a\r\nport = 25");
}

#[tokio::test]
async fn what_is_typed_during_a_step_reaches_the_next_request() {
    let mut bench = Bench::capable();
    bench.watcher.typed = [None, Some("the other file".into())].into();
    bench.run("Go", [reads("notes.txt"), says("So.")]).await.unwrap();
    assert_eq!(bench.requests[1].messages.last(), Some(&Message::User("the other file".into())));
}

#[tokio::test]
async fn what_is_typed_during_the_answer_keeps_the_turn_going() {
    let mut bench = Bench::capable();
    bench.watcher.typed = [None, Some("in French".into())].into();
    assert_eq!(bench.run("Go", [says("Yes."), says("Oui.")]).await, answered("Oui."));
    assert_eq!(bench.last_told(1), "in French");
}
