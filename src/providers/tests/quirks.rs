//! Tests of the changes to a request that the table lists for a provider, or that a refusal calls for.

use super::*;
use claw_chat::{Sampling, ToolChoice};

/// A server that refuses what `is_refused` finds, and a request that has it.
struct Case {
    /// The `provider/model` for which the table has the quirk.
    known: &'static str,
    request: Request,
    is_refused: fn(&Value) -> bool,
    refusal: (u16, String),
}

fn cases() -> Vec<Case> {
    let has_reasoning = |body: &Value| body["messages"][1].get("reasoning_content").is_some();
    let forbidden = json!({
        "loc": ["body", "messages", 1, "assistant", "reasoning_content"],
        "msg": "Extra inputs are not permitted",
    });
    let listed = |message: &str| (400, json!([{"error": {"code": 400, "message": message}}]).to_string());
    let mut steered = after_a_call(request(), "");
    steered.messages.push(Message::User("On".into()));
    vec![
        Case {
            known: "openai/gpt-5.6-luna",
            request: request(),
            is_refused: |body| body["reasoning_effort"] != "none",
            refusal: refuses(
                "Function tools with reasoning_effort are not supported for gpt-5.6-luna in /v1/chat/completions. To \
                 use function tools, use /v1/responses or set reasoning_effort to 'none'.",
            ),
        },
        Case {
            known: "cerebras/m",
            request: after_a_call(request(), "Hm."),
            is_refused: has_reasoning,
            refusal: (400, json!({"message": "property 'messages.1.reasoning_content' is unsupported"}).to_string()),
        },
        Case {
            known: "mistral/m",
            request: after_a_call(request(), "Hm."),
            is_refused: has_reasoning,
            refusal: (422, json!({"object": "error", "message": {"detail": [forbidden]}}).to_string()),
        },
        Case {
            known: "mistral/m",
            request: steered,
            is_refused: |body| body["messages"][3]["role"] != "assistant",
            refusal: refuses("Unexpected role 'user' after role 'tool'"),
        },
        Case {
            known: "deepseek/m",
            request: after_a_call(request(), ""),
            is_refused: |body| body["messages"][1].get("reasoning_content").is_none(),
            refusal: refuses("The `reasoning_content` in the thinking mode must be passed back to the API."),
        },
        Case {
            known: "deepseek/m",
            request: Request { schema: Some(json!({"type": "integer"})), ..request() },
            is_refused: |body| {
                body["response_format"]["type"] != "json_object" || !body["messages"].to_string().contains("integer")
            },
            refusal: refuses("This response_format type is unavailable now"),
        },
        Case {
            known: "gemini/m",
            request: after_a_call(request(), ""),
            is_refused: |body| {
                body.pointer("/messages/1/tool_calls/0/extra_content/google/thought_signature").is_none()
            },
            refusal: listed("Function call is missing a thought_signature in functionCall parts."),
        },
        Case {
            known: "gemini/m",
            request: Request { sampling: Sampling { seed: Some(1), ..Sampling::default() }, ..request() },
            is_refused: |body| body.get("seed").is_some(),
            refusal: listed("Invalid JSON payload received. Unknown name \"seed\": Cannot find field."),
        },
        Case {
            known: "lmstudio/m",
            request: Request { tool_choice: ToolChoice::Named("add".into()), ..request() },
            is_refused: |body| body["tool_choice"] != "required",
            refusal: refuses("Invalid tool_choice type: 'object'. Supported string values: none, auto, required"),
        },
    ]
}

/// Sends the case's request twice to `model`, and returns the number of requests that the server got.
async fn requests_for_two_replies(model: &str, Case { request, is_refused, refusal, .. }: Case) -> usize {
    let (remote, seen) = behaving(model, move |body| if is_refused(body) { refusal.clone() } else { says("1") }).await;
    for _ in 0..2 {
        assert_eq!(hear(&remote, request.clone()).await.unwrap().reply.text, "1");
    }
    seen.lock().unwrap().len()
}

#[tokio::test]
async fn a_known_name_brings_its_quirks_from_the_start_except_the_costly_ones() {
    for case in cases() {
        let known = case.known;
        let is_costly = ["role 'user'", "response_format", "tool_choice"].iter().any(|it| case.refusal.1.contains(*it));
        assert_eq!(requests_for_two_replies(known, case).await, 2 + usize::from(is_costly), "{known}");
    }
}

#[tokio::test]
async fn under_another_name_one_refusal_is_enough() {
    for case in cases() {
        let known = case.known;
        assert_eq!(requests_for_two_replies("mine/m", case).await, 3, "{known}");
    }
}

#[tokio::test]
async fn a_model_that_refuses_reasoning_only_beside_tools_still_reasons_without_them() {
    let (remote, seen) = behaving("openai/gpt-5.6", |_| says("1")).await;
    hear(&remote, Request { think: true, tools: Vec::new(), ..request() }).await.unwrap();
    assert_eq!(last(&seen)["reasoning_effort"], "high");
}

#[tokio::test]
async fn a_refusal_that_no_change_satisfies_is_reported() {
    let (remote, _) = behaving("mine/m", |_| refuses("Not supported: tools with reasoning_effort")).await;
    assert!(hear(&remote, request()).await.unwrap_err().to_string().contains("Not supported: tools"));
}

#[tokio::test]
async fn a_refusal_at_the_start_of_a_stream_is_learnt_from_too() {
    let refusal = (200, format!("data: {}\n\n", refuses("stream_options is not supported").1));
    let answer = move |body: &Value| if body["stream_options"].is_null() { says("1") } else { refusal.clone() };
    assert_eq!(hear(&behaving("mine/m", answer).await.0, request()).await.unwrap().reply.text, "1");
}
