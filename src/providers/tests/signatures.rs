//! Tests that the signed parts of a reply go back to the server as they came.

use super::*;

const SIGNATURE: &str = "/messages/1/tool_calls/0/extra_content/google/thought_signature";

fn signed_call(arguments: &str, signature: &str) -> (u16, String) {
    let mut delta = whole_call(arguments);
    delta["tool_calls"][0]["extra_content"] = json!({"google": {"thought_signature": signature}});
    stream(&[delta], "stop")
}

/// Signs each call with the number of messages before it.
fn gemini(body: &Value) -> (u16, String) {
    signed_call("{\"n\":1}", &format!("after {}", body["messages"].as_array().unwrap().len()))
}

fn thinking_call() -> (u16, String) {
    let start = |index: u8, block: Value| json!({"index": index, "content_block": block});
    let events = [
        start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
        json!({"index": 0, "delta": {"type": "thinking_delta", "thinking": "H"}}),
        json!({"index": 0, "delta": {"type": "thinking_delta", "thinking": "m."}}),
        json!({"index": 0, "delta": {"type": "signature_delta", "signature": "sig"}}),
        start(1, json!({"type": "redacted_thinking", "data": "hidden"})),
        start(2, json!({"type": "tool_use", "id": "toolu_1", "name": "add"})),
        json!({"index": 2, "delta": {"type": "input_json_delta", "partial_json": "{\"n\":1}"}}),
        json!({"delta": {"stop_reason": "tool_use"}}),
    ];
    (200, events.iter().map(|event| format!("data: {event}\n\n")).collect())
}

/// Asks for a call, and then for the reply to its result.
async fn two_steps(remote: &RemoteModel) {
    let reasoning = hear(remote, request()).await.unwrap().reply.reasoning;
    hear(remote, after_a_call(request(), &reasoning)).await.unwrap();
}

#[tokio::test]
async fn each_of_two_equal_calls_gets_its_own_signature_back() {
    let (remote, seen) = behaving("mine/m", gemini).await;
    two_steps(&remote).await;
    hear(&remote, after_a_call(after_a_call(request(), ""), "")).await.unwrap();
    let sent = last(&seen);
    assert_eq!(sent.pointer(SIGNATURE).unwrap(), "after 1");
    assert_eq!(sent.pointer(&SIGNATURE.replace('1', "3")).unwrap(), "after 3");
    assert_ne!(sent["messages"][2]["tool_call_id"], sent["messages"][4]["tool_call_id"]);
}

#[tokio::test]
async fn a_call_that_took_two_attempts_keeps_the_signature_of_each() {
    let answers = vec![signed_call("{}", "first"), signed_call("{\"n\":1}", "second"), says("Done")];
    let (remote, seen) = mock(answers).await;
    two_steps(&remote).await;
    let seen = seen.lock().unwrap();
    assert_eq!([seen[1].pointer(SIGNATURE).unwrap(), seen[2].pointer(SIGNATURE).unwrap()], ["first", "second"]);
}

#[tokio::test]
async fn a_signature_outlives_its_process_but_goes_to_no_other_conversation_or_model() {
    let folder = tempfile::tempdir().unwrap();
    let (url, seen) = serve_by(|_, body| body.get("messages").map(|_| gemini(body))).await;
    let open = async |model: &str| connect(model, &url).await.unwrap().caching_in(folder.path());
    hear(&open("mine/m").await, request()).await.unwrap();

    hear(&open("mine/m").await, after_a_call(request(), "")).await.unwrap();
    assert_eq!(last(&seen).pointer(SIGNATURE).unwrap(), "after 1");
    let other = Request { messages: vec![Message::User("Other".into())], ..request() };
    for (model, request) in [("mine/m", other), ("mine/other", request())] {
        hear(&open(model).await, after_a_call(request, "")).await.unwrap();
        assert_eq!(last(&seen).pointer(SIGNATURE), None);
    }
}

#[tokio::test]
async fn reasoning_details_go_back_as_whole_blocks_with_the_id_that_they_refer_to() {
    let text = |text: &str| json!({"type": "reasoning.text", "index": 0, "text": text});
    let signature = json!({"type": "reasoning.text", "index": 0, "signature": "sig"});
    let encrypted = json!({"type": "reasoning.encrypted", "index": 0, "id": "x", "data": "hidden"});
    let pieces = [text("H"), text("m."), signature, encrypted.clone()].map(|it| json!({"reasoning_details": [it]}));
    let deltas = [&pieces[..], &[whole_call("{\"n\":1}")]].concat();
    let (remote, seen) = mock(vec![stream(&deltas, "tool_calls"), says("Done")]).await;
    two_steps(&remote).await;
    let whole = json!({"type": "reasoning.text", "index": 0, "text": "Hm.", "signature": "sig"});
    let messages = &last(&seen)["messages"];
    assert_eq!(messages[1]["reasoning_details"], json!([whole, encrypted]));
    assert_eq!([&messages[1]["tool_calls"][0]["id"], &messages[2]["tool_call_id"]], ["x", "x"]);
}

#[tokio::test]
async fn anthropics_thinking_blocks_go_back_before_their_call() {
    let (remote, seen) = behaving("anthropic/m", |_| thinking_call()).await;
    two_steps(&remote).await;
    let blocks = json!([
        {"type": "thinking", "thinking": "Hm.", "signature": "sig"},
        {"type": "redacted_thinking", "data": "hidden"},
        {"type": "tool_use", "id": "toolu_1", "name": "add", "input": {"n": 1}},
    ]);
    assert_eq!(last(&seen)["messages"][1]["content"], blocks);
}

#[tokio::test]
async fn a_signature_that_the_server_no_longer_accepts_is_left_out() {
    let answer = |body: &Value| match body["messages"][1]["content"][0]["type"].as_str() {
        Some("thinking") => refuses("messages.1.content.0: Invalid `signature` in `thinking` block."),
        _ => thinking_call(),
    };
    let (remote, seen) = behaving("anthropic/m", answer).await;
    two_steps(&remote).await;
    assert_eq!(seen.lock().unwrap().len(), 3);
}

#[tokio::test]
async fn an_older_anthropic_model_thinks_with_a_budget() {
    let answer = |body: &Value| match body["thinking"]["type"].as_str() {
        Some("adaptive") => refuses("adaptive thinking is not supported on this model"),
        _ => thinking_call(),
    };
    let (remote, seen) = behaving("anthropic/m", answer).await;
    hear(&remote, Request { think: true, ..request() }).await.unwrap();
    assert_eq!(last(&seen)["thinking"]["type"], "enabled");
}

#[tokio::test]
async fn an_unsigned_reply_does_not_get_the_signature_of_an_earlier_one() {
    let unsigned = stream(&[whole_call("{\"n\":1}")], "tool_calls");
    let (remote, seen) = mock(vec![signed_call("{\"n\":1}", "old"), unsigned, says("Done")]).await;
    hear(&remote, request()).await.unwrap();
    two_steps(&remote).await;
    assert_eq!(last(&seen).pointer(SIGNATURE), None);
}
